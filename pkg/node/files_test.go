package node_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"penstock/integration/service"
	"penstock/pkg/cli"
	"penstock/pkg/client"
	"penstock/pkg/node"
	"penstock/pkg/program"
	api "penstock/proto/penstock/v1"
)

// awaitSum waits until the script count has seen that many points, with that sum.
func (s *site) awaitSum(points, sum int) {
	s.t.Helper()
	s.awaitLedger(buffer, delivered(points))
	s.awaitValue(buffer+"/sum", sum)
}

// ones gives rows of the item flow with the value 1.
func ones(from, to int) string {
	var rows strings.Builder
	for n := from; n < to; n++ {
		fmt.Fprintf(&rows, "flow,%d,1\n", 1_700_000_000+n)
	}
	return rows.String()
}

func TestAMendedFileStoresOnlyTheRest(t *testing.T) {
	s := newSite(t, count)
	s.ctl("create", "Item", line+"/small", "type=int8")
	// The push goes through the master, so the refusal and the question about the session are both passed on.
	push := []string{"push", "--records", t.TempDir(), "--under", line}
	const header = "item,time,value\n"
	_, failure := s.try(append(push, s.file(header+ones(0, 20_000)+"small,1700000000,3\nsmall,1700000000,300\n"+ones(20_000, 30_000)))...)
	s.contains(failure, "line 20003: "+line+"/small is declared as int8")
	s.contains(failure, "of 30002 points")

	// Another file passes whole, though it has the same items and times.
	s.contains(s.ctl(append(push, s.file(header+"flow,1700000005,1000\n"))...), "pushed 1 point of 1 item\n")

	// The mend also removes the first row, changes the second and adds one.
	mended := "Mended\n" + header + "flow,1700000001,100\nflow,1600000000,10\n" + ones(2, 20_000) + "small,1700000000,3\nsmall,1700000000,30\n" + ones(20_000, 30_000)
	s.contains(s.ctl(append(push, s.file(mended))...), "that a failed push had accepted")
	s.awaitSum(30_005, 30_000+1000+100+10+3+30)
}

func TestAMendedPipeStoresOnlyTheRest(t *testing.T) {
	s := newSite(t, count)
	pipe := func(text string, flags ...string) string {
		var out bytes.Buffer
		cmd := cli.NewCommand()
		cmd.SetArgs(append([]string{"--context", filepath.Join(s.nodes[master].Data, node.AdminFile), s.at(line), "push", "-", "--records", s.dir}, flags...))
		cmd.SetIn(strings.NewReader(text))
		cmd.SetOut(&out)
		cmd.SetErr(&out)
		program.Execute(context.Background(), cmd)
		return out.String()
	}
	s.contains(pipe("item,time,value\n"+ones(0, 5)+"flow,soon,1\n"+ones(6, 10)), "line 7")
	s.contains(pipe("item,time,value\n"+ones(0, 1), "--again"), "pushed 1 point of 1 item\n")
	s.contains(pipe("item,time,value\n"+ones(0, 10)), "pushed 5 points of 1 item, and left out 5")

	const untimed = `{"item": "flow", "value": 100}` + "\n"
	s.contains(pipe(untimed+"{"), "with --resume")
	s.refused("--resume if this is that file, or --again", s.at(line), "push", s.file(untimed+untimed), "--records", s.dir)
	s.contains(pipe(untimed+untimed, "--resume"), "pushed 1 point of 1 item, and left out 1")
	s.awaitSum(13, 211)
}

func TestAnotherComponentAtTheSameAddressGetsEveryPoint(t *testing.T) {
	s := newSite(t, count)
	s.ctl("create", "Item", line+"/small", "type=int8")
	push := []string{s.at(line), "push", "--records", t.TempDir(), s.file("item,time,value\n" + ones(0, 10_000) + "small,1700000000,300\n")}
	_, failure := s.try(push...)
	s.contains(failure, "accepted 8192 of")
	s.stop(line)
	s.stop(plant)
	s.nodes[plant].Listen = s.nodes[line].Listen
	s.start(plant)
	s.contains(s.ctl(push...), "pushed 10001 points of 2 items\n")
}

func TestAnEndedSessionTellsEachOwnersLastBatchAndTakesNoMore(t *testing.T) {
	s := newSite(t, count)
	conn := s.client(plant).Conn()
	push := func(batch uint64, item string) error {
		_, err := api.NewPointServiceClient(conn).Push(t.Context(), &api.PushRequest{Session: "s", Batch: batch, Points: []*api.Point{row(item, 1)}})
		return err
	}
	s.check(push(3, "own"))
	s.check(push(5, "Line/flow"))
	for range 2 {
		answer, err := api.NewSessionServiceClient(conn).EndSession(t.Context(), &api.EndSessionRequest{Session: "s", Names: []string{"Line/a", "b", master + "/c"}})
		s.check(err)
		expect(s, "the batches", fmt.Sprint(answer.Batches), "[5 3 0]")
	}
	expect(s, "the code of a late request", status.Code(push(6, "Line/flow")), codes.InvalidArgument)
}

func TestPushOverHTTP(t *testing.T) {
	s := newSite(t, count)
	s.ctl("create", "Item", line+"/small", "type=int8")
	s.stop(line)
	s.nodes[line].HTTP = service.FreeAddress(t)
	s.start(line)
	s.awaitState(line, "good")
	pusher, viewer := s.addUser("p", "--role=pusher", "--under", line), s.addUser("v", "--role=viewer")
	web := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	post := func(token, query, body string) string {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+s.nodes[line].HTTP+"/api/push?"+query, strings.NewReader(body))
		s.check(err)
		req.Header.Set("Authorization", "Bearer "+token)
		req.Header.Set("Expect", "100-continue")
		resp, err := web.Do(req)
		s.check(err)
		defer resp.Body.Close()
		answer, err := io.ReadAll(resp.Body)
		s.check(err)
		return fmt.Sprint(resp.StatusCode, " ", string(answer))
	}
	packed := func(text string) string {
		var body bytes.Buffer
		w := gzip.NewWriter(&body)
		_, _ = io.WriteString(w, text)
		s.check(w.Close())
		return body.String()
	}
	const one, csv = `{"item": "flow", "value": 1}` + "\n", "time;flow\n01/02/2020 08:00;2,5\n13/02/2020 08:00;7,5\n"
	for _, c := range []struct{ token, query, body, want string }{
		{"wrong", "", one, "401 "},
		{viewer, "", one, "403 "},
		{pusher, "", one + `{"item": "/System/Core/x", "value": 1}`, "403 line 2: user p is limited to"},
		{pusher, "", one + one + "{", "400 line 3: this is not valid JSON"},
		{pusher, "", one + `{"item": "small", "value": 3}` + "\n" + `{"item": "small", "value": 300}`, "400 line 3: " + line + "/small is declared as int8"},
		{pusher, "", csv, "pass the parameter timezone"},
		{pusher, "", "", "400 the file is empty\nnothing was accepted\n"},
		{pusher, "", "PK\x03\x04", "400 this is a workbook"},
		{pusher, "zone=UTC", one, `400 unknown parameter "zone"`},
		{pusher, "session=s", one, "needs a batch number"},
		{pusher, "batch=1", one, "needs a session"},
		{pusher, "", packed(strings.Repeat(" ", 1<<20) + "\n")[:100], "cut short"},
		{pusher, "dry-run", one, `200 {"points":1,"items":1}`},

		{pusher, "session=s&batch=1", one + one, `200 {"points":2,"items":1}`},
		{pusher, "session=s&batch=1", one + one, `200 {"points":2,"items":1}`},
		{pusher, "session=s&batch=2&timezone=+01:00&under=pump", packed(csv), `200 {"points":2,"items":1}`},
	} {
		s.contains(post(c.token, c.query, c.body), c.want)
	}
	web.Transport.(*http.Transport).ExpectContinueTimeout = oneDay // so that the body is never sent
	s.contains(post(pusher, "", strings.Repeat(" ", client.MaxRequestSize+1)), "413 the body is larger than the limit of 16 MiB")
	s.contains(s.ctl("read", line+"/pump/flow"), "2020-02-13T07:00:00Z")
	s.awaitSum(4, 12)
}

func TestAPusherRidesOutARestart(t *testing.T) {
	s := newSite(t, count)
	p := s.client(line).NewPusher(t.Context(), client.StreamOptions{})
	s.check(p.Add(client.Point{Item: "flow", Value: 1}))
	s.awaitSum(1, 1) // with no flush
	const points = 30_000
	for n := 2; n <= points; n++ {
		switch s.check(p.Add(client.Point{Item: "flow", Value: 1})); n {
		case 10_000:
			s.stop(line)
		case 20_000:
			s.start(line)
		}
	}
	s.check(p.Close())
	expect(s, "the accepted points", p.Accepted(), points)
	s.awaitSum(points, points)
}
