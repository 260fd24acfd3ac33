package node_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/status"

	"penstock/pkg/client"
	"penstock/pkg/node"
	api "penstock/proto/penstock/v1"
)

func TestRevocationAndExpiryEndOpenCallsEvenWhenCutOff(t *testing.T) {
	s := newClockedSite(t)
	// open gives a function that waits for the ends of a push stream and a tail.
	open := func(at, token string) (ends func(cause string)) {
		c, err := client.Dial(client.Context{Server: s.nodes[at].Listen, CA: s.context.CA, Token: token})
		s.check(err)
		t.Cleanup(func() { s.check(c.Close()) })
		push, err := api.NewPointServiceClient(c.Conn()).PushStream(t.Context())
		s.check(err)
		s.check(push.Send(&api.PushRequest{Points: []*api.Point{row(line+"/flow", 1)}}))
		_, err = push.Recv()
		s.check(err)
		tail, err := c.Tail(t.Context(), line+"/quiet")
		s.check(err)
		return func(cause string) {
			_, err := push.Recv()
			s.contains(status.Convert(err).Message(), cause)
			for _, err := range tail {
				s.contains(status.Convert(err).Message(), cause)
			}
		}
	}
	ann, bob := s.addUser("ann", "--role=admin"), s.addUser("bob", "--role=admin", "--expires=30d")
	annsEnd, bobsEnd := open(master, ann), open(line, bob)
	s.ctl("user", "revoke", "ann")
	annsEnd("was revoked")

	s.stop(master)
	s.restart(plant)
	s.refused("was revoked", s.at(plant), "--token", ann, "status")
	s.ahead.Store(int64(31 * oneDay))
	bobsEnd("expired at")
	s.refused("expired at", s.at(line), "--token", bob, "read", "flow")
}

func TestManagingUsers(t *testing.T) {
	s := newSite(t, logEach)
	old := s.addUser("ann", "--role=viewer", "--under", line, "--expires=2999-01-31")
	s.contains(s.ctl("user", "list"), "ann    viewer  "+line+"  2999-01-31T00:00:00Z  active")
	s.ctl("user", "revoke", "ann")
	s.contains(s.ctl("user", "list", "-o", "json"), `"state": "revoked"`)
	renewed := strings.TrimSpace(s.ctl("user", "token", "ann", "--expires=never"))
	s.ctl(s.at(line), "--token", renewed, "status")
	s.refused("is wrong", "--token", old, "status")
	s.ctl("user", "rm", "ann")
	s.refused("is wrong", s.at(line), "--token", renewed, "status")
	s.refused("no user", "user", "rm", "ann")
	s.refused("expired already", "user", "add", "ann", "--role=viewer", "--expires=2001-01-01")
	s.refused("such as 30d", "user", "add", "ann", "--role=viewer", "--expires=30")

	brief := "--token=" + s.addUser("brief", "--role=admin", "--expires=1d")
	s.refused("lasts longer", brief, "user", "token", "brief", "--expires=never")
	s.refused("lasts longer", brief, "user", "add", "heir", "--role=admin")
	s.addUser("local", "--role=admin", "--under", master)
	for _, verb := range []string{"rm", "revoke", "token"} {
		s.refused("the last admin", "user", verb, "admin")
	}

	data := s.nodes[master].Data
	s.check(os.Remove(filepath.Join(data, node.AdminFile)))
	s.refused("not a data folder of the master", "user", "recover", s.nodes[plant].Data)
	s.ctl("user", "recover", data)
	s.ctl(s.at(line), "status")
	s.refused("is wrong", "--token", s.context.Token, "status")
}

func TestALimitedAdminCannotExceedItsSubtree(t *testing.T) {
	s, own, far := newSite(t, logEach), plant+"/Own", master+"/Far"
	s.addBuffer(far, logEach)
	s.ctl("set", buffer, "enabled=false", "sink.mqtt.broker=tcp://127.0.0.1:1", "sink.mqtt.username=u", "sink.mqtt.password=hunter2")
	local := "--token=" + s.addUser("local", "--role=admin", "--under", plant)
	expect(s, "the lines of its list of users", strings.Count(s.ctl(local, "user", "list"), "\n"), 2)
	kafka := []string{"create", "Buffer", own, "sink.kafka.bootstrap_servers=127.0.0.1:1"}
	for _, refusal := range [][]string{
		{"limited to", "user", "token", "admin"},
		{"limited to", "user", "rm", "admin"},
		{"limited to", "mv", far, own},
		{"limited to", "mv", buffer, master + "/Out"},
		{"no --under", "token", line},
		{"may not add the store", "set", plant, `data_store_sets=[{"name": "cloud", "stores": ["` + far + `"]}]`},
		{"give the secret again", "set", buffer, "sink.mqtt.broker=tcp://127.0.0.1:2"},
		{"give the secret again", "set", buffer, "sink.mqtt.broker=tcp://127.0.0.1:2", "sink.mqtt.password=<redacted>"},
		{"the host's files", "set", buffer, "sink.mqtt.password=${env:PENSTOCK_TEST_UNSET}"},
		append([]string{"the host's files"}, append(kafka, "sink.kafka.security_protocol=ssl", "sink.kafka.tls.ca_file="+s.file(""))...),
		append([]string{"the host's files"}, append(kafka, "sink.kafka.properties.https.ca.location="+s.file(""))...),
	} {
		s.refused(refusal[0], append([]string{local}, refusal[1:]...)...)
	}
	s.contains(s.ctl(local, "apply", "-f", s.file(s.ctl(local, "export", plant))), "no difference")
	for _, command := range []string{"tree", "export"} {
		expect(s, command+" with no path", s.ctl(local, command), s.ctl(local, command, plant))
	}
	s.contains(s.ctl(local, "set", buffer, "sink.mqtt.broker=tcp://127.0.0.1:2", "sink.mqtt.password=mine"), "confined_to")
}

func TestAScriptIsConfinedToTheSubtreeOfWhoeverSteersIt(t *testing.T) {
	const outside = master + "/outside"
	s := newSite(t, `
local iter = ...
for saf_id, _, v in iter() do
  local function can(f, ...) return tostring((pcall(f, ...))) end
  print(can(syslib.setvalue, "`+line+`/inside", v) .. " " .. can(syslib.setvalue, "`+outside+`", v) .. " "
    .. can(syslib.getvalue, "`+outside+`") .. " " .. tostring(syslib.getobject("`+outside+`") ~= nil))
  iter:ack(saf_id)
end`)
	s.ctl("create", "Item", outside)
	s.ctl("create", "Item", line+"/inside", "archive=none")
	local := "--token=" + s.addUser("local", "--role=admin", "--under", plant)
	var want []string
	step := func(outcome string, args ...string) {
		s.ctl(args...)
		want = append(want, outcome)
		s.push(line, 1, 1)
		s.awaitPrinted(buffer, want...)
	}
	const free, confined = "true true true true", "true false false false"
	step(free, local, "set", buffer, "description=harmless")
	step(confined, local, "set", plant, "script_libraries.own=return 1")
	step(confined, local, "trust", plant)
	step(confined, "set", plant, "script_libraries.other=return 2")
	s.refused("trust that", "trust", buffer)
	s.ctl("mv", plant, master+"/Renamed")
	s.contains(s.ctl("get", master+"/Renamed", "-o", "json"), `"confined_to": "`+master+`/Renamed"`)
	step(confined, "mv", master+"/Renamed", plant)
	step(free, "trust", plant)
}

func TestASecretOnTheHostIsAwaitedAndSurvivesAnExport(t *testing.T) {
	s, file := newSite(t, logEach), filepath.Join(t.TempDir(), "password")
	broker, err := net.Listen("tcp", "127.0.0.1:0")
	s.check(err)
	defer broker.Close()
	s.ctl("set", buffer, "script=local _, sink = ... sink:SEND('a')", "sink.mqtt.broker=tcp://"+broker.Addr().String(),
		"sink.mqtt.topic=t", "sink.mqtt.timeout=100ms", "sink.mqtt.username=u", "sink.mqtt.password=${env:PENSTOCK_TEST_UNSET}")
	awaitError := func(want string) {
		await(s, "the error's naming "+want, true, func() bool {
			got := s.status(buffer)
			return got.State == "bad" && strings.Contains(got.LastError, want)
		})
	}
	awaitError("sink.mqtt.password: the variable PENSTOCK_TEST_UNSET is not set")
	s.ctl("set", buffer, "sink.mqtt.password=${file:"+file+"}")
	awaitError(file)
	s.check(os.WriteFile(file, []byte("hunter2\n"), 0o600))
	s.push(line, 1, 1)
	conn, err := broker.Accept()
	s.check(err)
	connect := make([]byte, 1024)
	n, err := conn.Read(connect)
	s.check(err)
	s.check(conn.Close())
	expect(s, "the login's ending in the password", strings.HasSuffix(string(connect[:n]), "\x00\x07hunter2"), true)

	s.ctl("create", "Buffer", plant+"/Other", "enabled=false", "sink.kafka.bootstrap_servers=127.0.0.1:1", "sink.kafka.security_protocol=ssl",
		"sink.kafka.tls.keystore=${file:"+file+"}", "sink.kafka.tls.keystore_password=hunter2", "custom.properties.proxy=http://u:hunter2@proxy")
	s.refused("must not hold a login", "set", plant+"/Other", "sink.kafka.bootstrap_servers=u:hunter2@127.0.0.1:1")
	export := s.ctl("export")
	s.contains(export, "${file:"+file+"}")
	expect(s, "a secret's showing", strings.Contains(export+s.ctl("get", plant+"/Other")+s.ctl("status")+s.ctl("logs", buffer), "hunter2"), false)
	s.contains(s.ctl("apply", "-f", s.file(export)), "no difference")
}

func TestAJoinTokenExpires(t *testing.T) {
	s := newClockedSite(t)
	s.ctl("create", "Connector", neighbour)
	s.refused("must expire", "token", neighbour, "--expires=never")
	o := s.options(neighbour)
	o.Join = s.ctl("token", neighbour, "--expires=1h")
	s.ahead.Store(int64(2 * time.Hour))
	_, err := node.New(t.Context(), o)
	s.contains(fmt.Sprint(err), "expired at")
}

func TestACertificateIsRenewedEvenAfterItHasExpired(t *testing.T) {
	s := newClockedSite(t)
	daysLeft := func(path string) func() time.Duration {
		return func() time.Duration {
			block, _ := pem.Decode([]byte(s.selfOf(path).Certificate))
			cert, err := x509.ParseCertificate(block.Bytes)
			s.check(err)
			return cert.NotAfter.Sub(s.nodes[path].Now()).Round(oneDay) / oneDay
		}
	}
	key := s.selfOf(line).Key
	s.stop(plant)
	s.ahead.Store(int64(1000 * oneDay))
	await(s.site, "the days left for the master", 730, daysLeft(master))
	expect(s.site, "the days left for the site", daysLeft(line)(), -270)
	s.restart(plant)
	await(s.site, "the days left for the site", 730, daysLeft(line))
	expect(s.site, "the key", s.selfOf(line).Key, key)

	// With the master's clock far behind, it issues certificates that have expired by this machine's.
	s.push(line, 1, 1)
	s.ahead.Store(int64(-1000 * oneDay))
	for _, path := range []string{master, plant, line} {
		await(s.site, "the days left for "+path, 730, daysLeft(path))
	}
	s.ahead.Store(0)
	s.restart(plant)
	await(s.site, "the days left for the site", 730, daysLeft(line))
}

// watchedLog reports whether a text was logged.
type watchedLog struct {
	text string
	seen chan struct{}
}

func (w watchedLog) Write(line []byte) (int, error) {
	if strings.Contains(string(line), w.text) {
		select {
		case w.seen <- struct{}{}:
		default:
		}
	}
	return len(line), nil
}

// awaitRefusal has a child dial a node whose key it must refuse.
func (s *clockedSite) awaitRefusal(child, parent string) {
	log := watchedLog{"key was revoked", make(chan struct{}, 1)}
	s.stop(child)
	s.nodes[child].Parent, s.nodes[child].Log = s.nodes[parent].Listen, slog.New(slog.NewTextHandler(log, nil))
	s.restart(child)
	await(s.site, "the child's refusals", 1, func() int { return len(log.seen) })
}

func TestAChildRefusesARemovedNodeOfTheMaster(t *testing.T) {
	s := newClockedSite(t)
	s.addMembers(second, third)
	s.stop(third) // or it would hear of its removal, and end
	s.removeMember("3", "--force")
	await(s.site, "the child's model", 2, func() int { return len(s.members(plant)) })
	s.start(third)
	s.awaitRefusal(plant, third)
}

func TestAChildTakesAReplacedParentAndRefusesTheOldOne(t *testing.T) {
	s := newClockedSite(t)
	s.stop(line)
	s.stop(plant)
	s.ctl("replace", plant)
	s.nodes["old"] = s.nodes[plant]
	s.join(plant)
	s.nodes[line].Parent = s.nodes[plant].Listen
	s.restart(line) // whose model still has the old key
	s.awaitState(line, "good")
	s.ctl("set", line, "description=current")

	s.start("old")
	defer s.stop("old")
	s.awaitRefusal(line, "old")

	s.ctl("create", "Connector", neighbour)
	o := s.options(neighbour)
	o.Parent = s.nodes["old"].Listen
	_, err := node.New(t.Context(), o)
	s.contains(fmt.Sprint(err), "key was revoked")
}

func TestHTTPTakesTheSameLogins(t *testing.T) {
	s := newClockedSite(t)
	viewer, pusher := s.addUser("v", "--role=viewer", "--under", line), s.addUser("p", "--role=pusher")
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(s.context.CA))
	browser := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	s.nodes[line].HTTP = "127.0.0.1:0"
	for _, scheme := range []string{"http", "https"} {
		s.restart(line, func(n *node.Node) {
			if scheme == "https" {
				n.FeignPublicHTTP()
			}
		})
		_, port, _ := net.SplitHostPort(s.running[line].HTTPAddress())
		for _, c := range []struct{ login, bearer, path, want string }{
			{"", "", "/healthz", "200 ok"},
			{"", "", "/api/status", "401 the call has no token"},
			{"", "wrong", "/api/status", "401 the bearer token is wrong"},
			{"any:wrong@", "", "/api/status", "401 the bearer token is wrong"},
			{"", pusher, "/api/status", "403 user p is a pusher"},
			{"", viewer, "/api/status?path=" + plant, "403 user v is limited"},
			{"", viewer, "/api/status?path=" + line + "/none", "404 "},
			{"", viewer, "/api/status", `200 {"objects":[{"path":"` + line},
			{"any:" + viewer + "@", "", "/api/status", `200 {"objects":[{"path":"` + line},
		} {
			req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, scheme+"://"+c.login+"127.0.0.1:"+port+c.path, nil)
			if s.check(err); c.bearer != "" {
				req.Header.Set("Authorization", "Bearer "+c.bearer)
			}
			resp, err := browser.Do(req)
			s.check(err)
			body, err := io.ReadAll(resp.Body)
			s.check(err)
			s.check(resp.Body.Close())
			s.contains(fmt.Sprint(resp.StatusCode, " ", string(body)), c.want)
		}
	}
}
