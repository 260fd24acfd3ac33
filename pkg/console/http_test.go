package console_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "penstock/proto/penstock/v1"
)

// visitor makes the requests that a page does.
type visitor struct {
	*site
	base   string
	cookie *http.Cookie
}

func (s *site) logIn(at, token string) *visitor {
	s.t.Helper()
	v := &visitor{site: s, base: s.url(at)}
	s.contains(v.post("login", `{"token": "`+token+`"}`), `"code":"OK"`)
	return v
}

// open sends a request with further headers, as names and values. It keeps a cookie even when told to drop it.
func (v *visitor) open(method, route, body string, headers ...string) *http.Response {
	v.t.Helper()
	request, err := http.NewRequestWithContext(v.t.Context(), method, v.base+route, strings.NewReader(body))
	v.check(err)
	request.Header.Set("Content-Type", "application/json")
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	if v.cookie != nil {
		request.AddCookie(v.cookie)
	}
	response, err := http.DefaultClient.Do(request)
	v.check(err)
	if set := response.Cookies(); len(set) > 0 && set[0].Value != "" {
		v.cookie = set[0]
	}
	return response
}

func (v *visitor) post(route, body string, headers ...string) string {
	v.t.Helper()
	response := v.open(http.MethodPost, route, body, headers...)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	v.check(err)
	return string(answer)
}

func (v *visitor) call(method string, request, answer proto.Message) {
	v.t.Helper()
	text := v.post("call/"+method, protojson.Format(request))
	var first struct{ Message json.RawMessage }
	if v.check(json.NewDecoder(strings.NewReader(text)).Decode(&first)); first.Message == nil {
		v.t.Fatalf("%s: %s", method, text)
	}
	v.check(protojson.Unmarshal(first.Message, answer))
}

const status = "call/StatusService/Status"

func TestASessionEndsWithLogoutRevocationOrIdleness(t *testing.T) {
	s := newSite(t, ackAll)
	stranger := &visitor{site: s, base: s.url(master)}
	s.contains(stranger.post(status, "{}"), "Unauthenticated")
	for token, cause := range map[string]string{
		"": "token is wrong", "wrong": "token is wrong", `a\nb`: "not a token", strings.Repeat("a", 2000): "may take 1024 bytes", s.addUser("p", "pusher", line): "is a pusher",
	} {
		if s.contains(stranger.post("login", `{"token": "`+token+`"}`), cause); stranger.cookie != nil {
			t.Fatalf("%.20q got a session", token)
		}
	}

	v := s.logIn(master, s.admin)
	if c := v.cookie; !c.HttpOnly || c.SameSite != http.SameSiteStrictMode || c.Path != "/console/" || strings.Contains(s.admin, c.Value) {
		t.Errorf("the cookie is %v", c)
	}
	tail := v.open(http.MethodPost, "call/PointService/Tail", `{"path": "`+line+`"}`)
	defer tail.Body.Close()
	v.post("logout", "{}")
	rest, err := io.ReadAll(tail.Body)
	s.check(err)
	s.contains(string(rest), "Canceled")
	s.contains(v.post(status, "{}"), "Unauthenticated")

	v = s.logIn(line, s.addUser("ann", "viewer", line))
	s.contains(v.post(status, "{}"), buffer)
	s.ctl("user", "revoke", "ann")
	s.contains(v.post(status, "{}"), "was revoked")

	first := s.logIn(master, s.admin)
	for range 32 {
		v = s.logIn(master, s.admin)
	}
	s.contains(first.post(status, "{}"), "Unauthenticated")
	s.contains(v.post(status, "{}"), buffer)
	s.ahead.Store(int64(13 * time.Hour))
	s.contains(v.post(status, "{}"), "Unauthenticated")
}

func TestTheBridgeAddsNoRights(t *testing.T) {
	s := newSite(t, ackAll)
	admin, viewer := s.logIn(master, s.admin), s.logIn(line, s.addUser("ann", "viewer", line))
	const change, disable = "call/ModelService/Change", `{"edits": [{"operation": "OPERATION_SET", "path": "` + line + `", "properties": "{\"enabled\": false}"}]}`
	s.contains(admin.post(change, disable, "Sec-Fetch-Site", "same-site"), "cross-origin")
	s.contains(admin.post(change, disable, "Origin", "http://127.0.0.1:1"), "cross-origin")
	s.contains(admin.post(change, disable, "Content-Type", "text/plain"), "must be application/json")
	s.contains(viewer.post(change, disable), "PermissionDenied")
	s.lacks(s.ctl("get", line), "enabled: false")
	for _, method := range []string{"StatusService/Status", "ModelService/List", "ConsoleService/Explore"} {
		s.contains(viewer.post("call/"+method, `{"path": "`+master+`"}`), "PermissionDenied")
	}
	s.contains(viewer.post("call/ConsoleService/Explore", `{"store": "`+master+`/Production"}`), "PermissionDenied")
	for _, method := range []string{"PeerService/Inspect", "penstock.node.v1.PeerService/Inspect", "Point/item", "StatusService/Nothing"} {
		s.contains(admin.post("call/"+method, "{}"), "Unimplemented")
	}
	s.contains(admin.post(status, `{"paht": ""}`), "InvalidArgument", "paht")
	s.contains(admin.post(status, strings.Repeat(" ", 4<<20)+"{}"), "InvalidArgument", "may take")

	page := admin.open(http.MethodGet, "", "")
	defer page.Body.Close()
	s.contains(page.Header.Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'", "trusted-types 'none'")
}

// browseAll gives the paths of all pages, from the connector down.
func (v *visitor) browseAll(request *pb.ExploreRequest) string {
	var paths []string
	for page := (&pb.ExploreResponse{More: true}); page.More; {
		v.call("ConsoleService/Explore", request, page)
		for _, entry := range page.Entries {
			paths, request.After = append(paths, strings.TrimPrefix(entry.Path, line+"/")), entry.Path
		}
	}
	return strings.Join(paths, ",")
}

func TestBrowsingPagesAndSearches(t *testing.T) {
	s := newSite(t, ackAll)
	for _, name := range []string{"a/x", "a/y/z", "a b", "a^/c", "b"} {
		s.ctl("create", "Item", line+"/"+name)
	}
	s.ctl("set", line+"/b", "description=Feed PUMP", "archive=none")
	v := s.logIn(line, s.admin)
	for want, request := range map[string]*pb.ExploreRequest{
		"Buffer,a,a b,a^/c,b": {Path: line},
		"a/x,a/y,a/y/z":       {Path: line + "/a", Search: "LINE"},
		"b":                   {Search: "pump feed"},
		"a/x,a/y/z,a b,a^/c":  {Store: buffer},
		"a b,a^/c,b":          {Path: line, After: line + "/a "},
		"":                    {Search: "nothing"},
	} {
		for _, limit := range []uint32{1, 2, 0} {
			paged := proto.CloneOf(request)
			if paged.Limit = limit; v.browseAll(paged) != want {
				t.Errorf("%v in pages of %d did not give %q", request, limit, want)
			}
		}
	}
	s.contains(v.post("call/ConsoleService/Explore", `{"path": "`+line+`/a", "after": "`+line+`/b"}`), "InvalidArgument")

	s.stops[master]()
	s.await(`"cut_off":true`, func() string { return v.post("call/ConsoleService/Explore", `{"path": "`+line+`"}`) })
	s.contains(v.browseAll(&pb.ExploreRequest{Path: line}), "a b")
}

func TestATrialReadsTheSystemAndChangesNothing(t *testing.T) {
	s := newSite(t, "")
	s.ctl("create", "Item", master+"/limit", "archive=none")
	s.push(`{"item": "flow", "value": 7}`, `{"item": "`+master+`/limit", "value": 99}`)
	try := func(v *visitor, script string) *pb.TryScriptResponse {
		t.Helper()
		answer := &pb.TryScriptResponse{}
		v.call("ConsoleService/TryScript", &pb.TryScriptRequest{Path: buffer, Script: script}, answer)
		return answer
	}
	const script = `local iter, sink = ...
for saf_id, prp_id, v in iter() do
  print(syslib.getobject(prp_id).ObjectName, (syslib.getvalue("/System/Core/limit")))
  syslib.setvalue("Buffer/twice", 2 * v)
  sink:SEND("got " .. syslib.getvalue("Buffer/twice"))
  iter:ack(saf_id)
end`
	admin := s.logIn(master, s.admin)
	var got *pb.TryScriptResponse
	s.await("flow", func() string { got = try(admin, script); return got.Transcript }) // once the connector's slice has the item
	if s.contains(got.Transcript, "flow\t99", "wrote "+buffer+"/twice: 14", "sent: got 14"); got.Error != "" || got.Acked != 1 || got.Sent != 1 || got.Written != 1 {
		t.Errorf("got %v", got)
	}
	s.contains(s.ctl("status", buffer, "-o", "json"), `"queued": 1`)
	if output, exists := s.try("read", buffer+"/twice"); exists {
		t.Errorf("the trial wrote %s", output)
	}

	s.contains(try(s.logIn(master, s.addUser("ann", "admin", line)), script).Error, "script:3:", "outside "+line)
	s.contains(try(admin, "\nlocal = 1").Error, "script:2:")
	if got := try(admin, `for i = 1, 1000 do print(("x"):rep(1000)) end`); !got.TranscriptCut || len(got.Transcript) != 256<<10 {
		t.Errorf("the transcript has %d bytes", len(got.Transcript))
	}

	s.ctl("create", "Buffer", master+"/Unstarted", "enabled=false")
	s.contains(admin.post("call/ConsoleService/TryScript", `{"path": "`+master+`/Unstarted", "script": "print(6 * 7)"}`), `"transcript":"42\n"`)

	// The point that the script fails on lies deep in its call.
	var points []string
	for i := range 500 {
		points = append(points, fmt.Sprintf(`{"item": "flow", "value": %d}`, i))
	}
	s.push(points...)
	const failing = `for _, _, v in (...)() do assert(v ~= 300, "too much") end`
	s.ctl("set", buffer, "script="+failing)
	s.awaitCtl("too much", "status", buffer)
	s.ctl("disable", buffer)
	if got := try(admin, failing); !strings.Contains(got.Error, "too much") || len(got.Points) != 100 || got.Points[99].GetIntValue() != 300 {
		t.Errorf("got %q on %d points", got.Error, len(got.Points))
	}
}
