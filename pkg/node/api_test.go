package node_test

import (
	"context"
	"math"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"penstock/integration/service"
	"penstock/pkg/client"
	"penstock/pkg/node"
	"penstock/pkg/node/founding"
	nodev1 "penstock/proto/penstock/node/v1"
	api "penstock/proto/penstock/v1"
)

func TestEveryTypeSurvivesAForwardedPushATailAndARestart(t *testing.T) {
	s := newSite(t, `error("held")`)
	var points []client.Point
	for i, value := range []any{
		nil, true, int8(-128), int16(2), int32(3), int64(math.MinInt64), uint8(255), uint16(5), uint32(6), uint64(math.MaxUint64),
		float32(0.1), math.Inf(-1), 0.1 + 0.2, "naïve", []byte{0, 255}, time.Unix(1, 2).UTC(), []int16{-1, 1}, []string{"a", ""},
	} {
		points = append(points, client.Point{Item: line + "/" + string(rune('a'+i)), Value: value, Quality: uint32(i), Time: time.Unix(1700000000, 123456789).UTC()})
	}
	c := s.client(master)
	tail, err := c.Tail(t.Context(), plant)
	s.check(err)
	s.check(c.Push(t.Context(), points...))
	var tailed []client.Point
	for p, err := range tail {
		s.check(err)
		if tailed = append(tailed, p); len(tailed) == len(points) {
			break
		}
	}
	if !reflect.DeepEqual(tailed, points) {
		t.Errorf("tailed %v, want %v", tailed, points)
	}

	s.stop(line)
	s.start(line)
	s.awaitState(line, "good")
	for _, want := range points {
		if got, err := c.Read(t.Context(), want.Item); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("read %v, %v, want %v", got, err, want)
		}
	}
}

func row(item string, value float64) *api.Point {
	return &api.Point{Item: item, Value: &api.Point_DoubleValue{DoubleValue: value}}
}

func TestABadPushIsRefusedWhole(t *testing.T) {
	s := newSite(t, logEach)
	s.ctl("create", "Item", line+"/typed", "type=uint8")
	s.ctl("create", "Item", line+"/off", "enabled=false")
	points := api.NewPointServiceClient(s.client(line).Conn())
	huge := &api.Point{Item: "a", Value: &api.Point_BytesValue{BytesValue: make([]byte, client.MaxRequestSize)}}
	for cause, req := range map[string]*api.PushRequest{
		"the item name is empty":  {Points: []*api.Point{row("a", 1), row("", 1)}},
		"holds an empty name":     {Points: []*api.Point{row("a", 1), row("b//c", 1)}},
		"declared as uint8":       {Points: []*api.Point{row("a", 1), row("typed", 256)}},
		"is disabled":             {Points: []*api.Point{row("a", 1), row("off", 1)}},
		"outside every component": {Points: []*api.Point{row("a", 1), row("/Elsewhere", 1)}},
		"needs a batch number":    {Points: []*api.Point{row("a", 1)}, Session: "s"},
		"beyond the 1 names":      {Columns: &api.Columns{Names: []string{"a"}, Items: []uint32{0, 1}}},
		"larger than max":         {Points: []*api.Point{huge}},
	} {
		_, err := points.Push(t.Context(), req)
		if s.contains(status.Convert(err).Message(), cause); status.Code(err) == codes.Unavailable {
			t.Errorf("%s: a retry is invited", cause)
		}
	}
	s.ctl("set", line, "create_items=false")
	_, err := points.Push(t.Context(), &api.PushRequest{Points: []*api.Point{row("typod", 1)}})
	s.contains(status.Convert(err).Message(), "the nearest is "+line+"/typed")
	s.contains(s.value(line+"/a"), "does not exist")
	expect(s, "the ledger", s.status(buffer).Ledger, ledger{})
}

func TestTheFirstRefusalEndsAStreamAfterItsAnswers(t *testing.T) {
	s := newSite(t, logEach)
	stream := client.NewStream(t.Context(), s.client(line).Conn(), client.StreamOptions{})
	for _, p := range []*api.Point{row("a", 1), row("a", 2), row("", 3), row("a", 4)} {
		_, _ = stream.Send(&api.PushRequest{Points: []*api.Point{p}}) // Close gives the refusal
	}
	expect(s, "the code", status.Code(stream.Close()), codes.InvalidArgument)
	accepted, _ := stream.Accepted()
	expect(s, "the accepted requests", accepted, 2)
	s.awaitLedger(buffer, delivered(2))
}

func TestASessionMakesARetryHarmlessEvenAfterARestart(t *testing.T) {
	s := newSite(t, logEach)
	push := func(at string, batch uint64) {
		req := &api.PushRequest{Points: []*api.Point{row("a", float64(batch))}, Under: line, Session: "s", Batch: batch}
		_, err := api.NewPointServiceClient(s.client(at).Conn()).Push(t.Context(), req)
		s.check(err)
	}
	push(line, 1)
	push(master, 1)
	s.stop(line)
	s.start(line)
	push(line, 1)
	push(line, 2)
	s.awaitPrinted(buffer, "1", "2")
}

func TestUsersGetOnlyTheirRoleAndSubtree(t *testing.T) {
	s := newSite(t, logEach)
	user := func(name string, flags ...string) string {
		return "--token=" + strings.TrimSpace(s.ctl(append([]string{"user", "add", name}, flags...)...))
	}
	pusher, viewer := user("p", "--role=pusher", "--under", line+"/own"), user("v", "--role=viewer")
	admin := user("a", "--role=admin", "--under", line)
	file := s.file(`{"item": "own/a", "value": 1}`)
	for _, at := range []string{s.at(master), s.at(line)} {
		s.ctl(at, pusher, "push", file, "--under", line)
		s.refused("limited to", at, pusher, "push", file, "--under", plant)
		s.refused("is a pusher", at, pusher, "read", line+"/own/a")
		s.ctl(at, viewer, "read", line+"/own/a")
		s.refused("is a viewer", at, viewer, "push", file, "--under", line)
		s.refused("is a viewer", at, viewer, "disable", line)
		s.refused("is a viewer", at, viewer, "token", line)
		s.refused("is a viewer", at, viewer, "aside", "purge", buffer)
		s.refused("is a viewer", at, viewer, "attach", "add", line, file)
		s.refused("limited to", at, admin, "disable", buffer)
		s.refused("limited to", at, admin, "mv", line, plant+"/Renamed")
		s.refused("limited to", at, admin, "user", "add", "wider", "--role=admin")
		s.refused("limited to", at, admin, "status", buffer)
		for _, args := range [][]string{{"push", file}, {"tree"}, {"status"}, {"tail", line}, {"logs", buffer}, {"disable", line}, {"attach", "list", line}} {
			s.refused("the bearer token is wrong", append(args, at, "--token=wrong")...)
		}
	}
	expect(s, "the accepted points", s.status(buffer).Ledger.Accepted, 2)

	conn := s.client(master).Conn()
	_, err := nodev1.NewPeerServiceClient(conn).Inspect(t.Context(), &nodev1.InspectRequest{})
	expect(s, "the code of a node's call by a user", status.Code(err), codes.PermissionDenied)
	health, err := grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{})
	s.check(err)
	expect(s, "the health", health.Status, grpc_health_v1.HealthCheckResponse_SERVING)
}

func TestAWrongModelChangesNothing(t *testing.T) {
	s := newSite(t, logEach)
	before := s.ctl("export")
	const start = "objects:\n  - {path: /System/Core/New, kind: Folder}\n  - path: /System/Core/B\n    kind: Buffer\n"
	for cause, rest := range map[string]string{
		":5: /System/Core/B: script: script:1:": "    script: if then\n",
		"max_items":                             "    limits: {max_itmes: 1}\n",
		":5: /System/Core/B: sink.mqtt":         "    sink: {mqtt: {broker: 'tcp://user:secret@host'}}\n",
		"script_libraries.broken":               "    script_libraries: {broken: 'end'}\n",
	} {
		s.refused(cause, s.at(line), "apply", "-f", s.file(start+rest))
	}
	s.contains(s.ctl("apply", "--dry-run", "-f", s.file(start)), "created Folder /System/Core/New")
	expect(s, "the model", s.ctl("export"), before)
}

func TestJoiningRefusesWhatIsWrong(t *testing.T) {
	s := newSite(t, logEach)
	refused := func(cause string, o node.Options) {
		t.Helper()
		if _, err := node.New(context.Background(), o); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
	s.ctl("create", "LocalCore", master+"/Far")
	s.ctl("create", "Connector", master+"/Far/Line")
	s.refused("has never joined", "token", master+"/Far/Line")
	s.refused("only a LocalCore or a Connector", "token", buffer)

	replaced, o := s.options(master+"/Far"), s.options(master+"/Far")
	refused("a newer one has replaced it", replaced)
	o.Parent = s.nodes[plant].Listen
	refused("another component", o)
	o.Parent, o.Connector = "", true
	refused("core run", o)
	o.Join = s.nodes[line].Join
	refused("used by another node", o)
	o.Join = ""
	refused("holds no node", o)
	refused("in use by another process", s.nodes[line].Options)
	if err := founding.New(filepath.Join(s.dir, "other"), "0.0.0.0:7420"); err == nil {
		t.Error("a master was founded at an address that nobody can dial")
	}
}

func TestANewNodeForAComponentShutsOutTheOld(t *testing.T) {
	s := newSite(t, logEach)
	s.nodes["old"] = s.nodes[line]
	defer s.stop("old")
	s.join(line)
	await(s, "the old node's view of the buffer", "offline", func() string { return s.status(buffer, s.at("old")).State })
	s.push("old", 1, 1)
	s.push(line, 2, 2)
	s.awaitPrinted(buffer, "2")
}

func TestAChildFollowsItsParentsAnnouncedAddress(t *testing.T) {
	s := newSite(t, logEach)
	s.nodes[plant].Advertise = service.FreeAddress(t)
	s.stop(plant)
	s.nodes[line].Parent = s.nodes[plant].Listen
	s.stop(line)
	s.start(plant)
	s.start(line)
	await(s, "the address that the connector knows", true, func() bool {
		return strings.Contains(s.ctl(s.at(line), "status", plant), s.nodes[plant].Advertise)
	})

	s.stop(line)
	s.stop(plant)
	s.nodes[plant].Listen, s.nodes[line].Parent = s.nodes[plant].Advertise, ""
	s.start(plant)
	s.start(line)
	s.push(line, 1, 1)
	s.awaitLedger(buffer, delivered(1))
}

func TestAttachmentsFollowTheirObject(t *testing.T) {
	s := newSite(t, logEach)
	content := strings.Repeat("\x00\xff", client.MaxAttachmentSize/2)
	s.ctl("create", "Folder", line+"/pump")
	s.ctl(s.at(line), "attach", "add", line+"/pump", s.file(content), "sheet.pdf")
	s.refused("may take 8MiB", "attach", "add", line+"/pump", s.file(content+"."))
	s.ctl("mv", line+"/pump", line+"/flow")
	s.push(line, 1, 1)
	await(s, "the folder's becoming an item", true, func() bool { return strings.Contains(s.ctl("tree", line+"/flow"), "Item") })
	s.stop(master)
	s.start(master)
	s.contains(s.ctl("attach", "list", line+"/flow"), "sheet.pdf  8.0 MiB")
	expect(s, "the content's equality", s.ctl("attach", "get", line+"/flow", "sheet.pdf") == content, true)
	s.ctl("attach", "rm", line+"/flow", "sheet.pdf")
	s.refused("has no attachment", "attach", "get", line+"/flow", "sheet.pdf")
}
