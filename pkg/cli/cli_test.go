package cli_test

import (
	"net"
	"path/filepath"
	"strings"
	"testing"

	penstockv1 "penstock/proto/penstock/v1"
)

func TestCredentialsArePrintedAlone(t *testing.T) {
	s := newSite(t)
	s.equal(s.ok("token", plant, "-o", "json"), "join:"+plant+"\n")
	s.equal(s.ok("user", "add", "scada", "--role", "pusher", "--under", plant), "scada:pusher:"+plant+"\n")
	s.equal(s.ok("ca"), s.context.CA)
}

func TestEnvironmentStandsInForFlags(t *testing.T) {
	s := newSite(t)
	run := func(args ...string) result { return execute(t.Context(), nil, args...) }
	t.Setenv("PENSTOCK_CONTEXT", "")
	s.has(run("tree").stderr, "--context", "PENSTOCK_CONTEXT")
	t.Setenv("PENSTOCK_CONTEXT", filepath.Join(s.dir, "admin.json"))
	t.Setenv("PENSTOCK_ROLE", "viewer")
	s.equal(run("user", "add", "a").stdout, "a:viewer:\n")
	s.equal(run("user", "add", "a", "--role", "admin").stdout, "a:admin:\n")
	t.Setenv("PENSTOCK_OUTPUT", "xml")
	s.has(run("tree").stderr, "PENSTOCK_OUTPUT", "table, json, yaml")
}

func TestFailuresNameTheirCause(t *testing.T) {
	s := newSite(t)
	s.equal(s.fails("apply", "-f", s.plantFile(), "--token", "wrong"), "ctl: the token is not valid\n")
	s.has(s.fails("tree", "--context", s.plantFile()), "not a context file")
	s.has(s.fails("aside", "lsit"), "unknown command", "list, purge")
	s.has(s.fails("apply"), "name a model file")
	s.has(s.fails("create", "Buffer", buffer, "script=@mean.lua"), "script_file=mean.lua")
	s.has(s.fails("tree", "--deep"), "see ctl tree --help")

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	listener.Close()
	s.has(s.fails("tree", "--server", listener.Addr().String()), "cannot reach the node: "+listener.Addr().String())
}

func TestUsersTextCannotSteerTheTerminal(t *testing.T) {
	const text = "a\x1b[2J\r\u202e\u009bb"
	s := newSite(t, func(s *site) {
		s.status.objects = []*penstockv1.ObjectStatus{{Path: buffer, LastError: text}}
		s.status.lines = []*penstockv1.LogLine{{Level: "info", Message: text}}
		s.status.aside = []*penstockv1.Aside{{Id: 1, Reason: text, Payload: []byte(text)}}
	})
	for _, output := range []string{
		s.ok("create", "Folder", plant, "description="+text, "custom.string=one\n"+text),
		s.ok("set", plant, "custom.string=two\n"+text+"\n"),
		s.ok("get", plant), s.ok("get", plant, "custom.string"),
		s.ok("status"), s.ok("logs", buffer), s.ok("aside", "show", buffer),
	} {
		if strings.ContainsAny(output, "\x1b\r\u202e\u009b") || !strings.Contains(output, `[2J\r\u202e\u009bb`) {
			t.Errorf("got %q", output)
		}
	}
}
