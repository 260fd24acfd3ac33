package console_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"penstock/integration/service"
	"penstock/pkg/cli"
	"penstock/pkg/client"
	"penstock/pkg/node"
	"penstock/pkg/node/founding"
	"penstock/pkg/program"
)

const (
	master = "/System/Core"
	line   = master + "/Line"
	buffer = line + "/Buffer"

	patience = time.Minute
)

const ackAll = `local iter = ...
for saf_id in iter() do iter:ack(saf_id) end`

// site is a master and a connector in this process. The connector's points go to a buffer on it.
type site struct {
	t     *testing.T
	dir   string
	admin string // token
	ahead atomic.Int64
	nodes map[string]*node.Node
	stops map[string]func()
}

func newSite(t *testing.T, script string) *site {
	t.Parallel() // much of a test's time is spent waiting for a page's next poll
	s := &site{t: t, dir: t.TempDir(), nodes: map[string]*node.Node{}, stops: map[string]func(){}}
	s.check(founding.New(s.dir, service.FreeAddress(t)))
	admin, err := client.LoadContext(filepath.Join(s.dir, node.AdminFile))
	s.check(err)
	s.admin = admin.Token
	s.start(master, node.Options{Data: s.dir})
	s.ctl("create", "Connector", line)
	s.ctl("create", "Buffer", buffer, "archive=none", "processing.retry_latency=50ms", "script="+script)
	s.useStores(buffer)
	s.ctl("set", line, "archive=plant")
	s.start(line, node.Options{Data: t.TempDir(), Listen: service.FreeAddress(t), Join: s.ctl("token", line), Connector: true})
	s.awaitCtl(`"state": "good"`, "status", line, "-o", "json")
	return s
}

func (s *site) useStores(stores ...string) {
	s.ctl("set", master, fmt.Sprintf(`data_store_sets=[{"name": "production", "stores": ["%s/Production"]}, {"name": "plant", "stores": ["%s"]}]`,
		master, strings.Join(stores, `", "`)))
}

func (s *site) start(path string, o node.Options) {
	o.HTTP, o.Log = "127.0.0.1:0", slog.New(slog.DiscardHandler)
	o.Now = func() time.Time { return time.Now().Add(time.Duration(s.ahead.Load())) }
	ctx, cancel := context.WithCancel(context.Background())
	n, err := node.New(ctx, o)
	if err != nil {
		cancel()
		s.t.Fatal(err)
	}
	stopped := make(chan error)
	go func() { stopped <- n.Run(ctx) }()
	s.nodes[path], s.stops[path] = n, sync.OnceFunc(func() { cancel(); s.check(<-stopped) })
	s.t.Cleanup(s.stops[path])
}

func (s *site) url(path string) string { return "http://" + s.nodes[path].HTTPAddress() + "/console/" }

func (s *site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) try(args ...string) (output string, ok bool) {
	var out, complaint bytes.Buffer
	cmd := cli.NewCommand()
	cmd.SetArgs(append([]string{"--context", filepath.Join(s.dir, node.AdminFile)}, args...))
	cmd.SetOut(&out)
	cmd.SetErr(&complaint)
	if program.Execute(context.Background(), cmd) != 0 {
		return complaint.String(), false
	}
	return strings.TrimSpace(out.String()), true
}

func (s *site) ctl(args ...string) string {
	s.t.Helper()
	output, ok := s.try(args...)
	if !ok {
		s.t.Fatalf("ctl %s: %s", args, output)
	}
	return output
}

func (s *site) addUser(name, role, under string) (token string) {
	return strings.Fields(s.ctl("user", "add", name, "--role", role, "--under", under))[0]
}

// push takes points as JSON Lines, with names relative to the connector.
func (s *site) push(points ...string) {
	s.t.Helper()
	file := filepath.Join(s.t.TempDir(), "points.jsonl")
	s.check(os.WriteFile(file, []byte(strings.Join(points, "\n")), 0o600))
	s.ctl("push", file, "--under", line)
}

// await waits until what observe gives holds want.
func (s *site) await(want string, observe func() string) {
	s.t.Helper()
	deadline := time.After(patience)
	for tick := time.Tick(25 * time.Millisecond); ; {
		got := observe()
		if strings.Contains(got, want) {
			return
		}
		select {
		case <-tick:
		case <-deadline:
			s.t.Fatalf("%q is not in:\n%.3000s", want, got)
		}
	}
}

func (s *site) awaitCtl(want string, args ...string) {
	s.t.Helper()
	s.await(want, func() string { output, _ := s.try(args...); return output })
}

func (s *site) contains(got string, wanted ...string) {
	s.t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			s.t.Errorf("%q is not in:\n%.3000s", want, got)
		}
	}
}

func (s *site) lacks(got string, unwanted ...string) {
	s.t.Helper()
	for _, text := range unwanted {
		if strings.Contains(got, text) {
			s.t.Errorf("%q is in:\n%.3000s", text, got)
		}
	}
}
