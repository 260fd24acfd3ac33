package node_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"penstock/integration/service"
	"penstock/pkg/cli"
	"penstock/pkg/client"
	"penstock/pkg/journal"
	"penstock/pkg/journal/crashfs"
	"penstock/pkg/node"
	"penstock/pkg/node/founding"
	"penstock/pkg/program"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	master = "/System/Core"
	plant  = master + "/Plant"
	line   = plant + "/Line"
	buffer = plant + "/Buffer"
)

// logEach logs each point's value, and acknowledges it.
const logEach = `
local iter = ...
for saf_id, _, v in iter() do
  print(v)
  iter:ack(saf_id)
end`

// count keeps the number of points seen and their sum in two items of its host, and fails on a point out of order.
const count = `
local iter = ...
local state, last = iter.state, nil
for saf_id, _, v in iter() do
  if type(v) == "string" then v = #v end
  assert(saf_id > (state.id or 0), "out of order")
  state.id, state.count, state.sum, last = saf_id, (state.count or 0) + 1, (state.sum or 0) + v, saf_id
end
if last then
  syslib.setvalue(syslib.getselfpath() .. "/count", state.count)
  syslib.setvalue(syslib.getselfpath() .. "/sum", state.sum)
  iter:ack(last)
end`

// site is a master, a local core and a connector in this process. The connector's points go to one buffer on the local core.
type site struct {
	t       *testing.T
	dir     string
	context client.Context
	nodes   map[string]*process // by component
	// disks, unless nil, has the journal of each component.
	disks map[string]*crashfs.Disk
}

type process struct {
	node.Options
	stop func() error // nil unless it runs
	// life counts its starts.
	life int
}

func newSite(t *testing.T, script string, properties ...string) *site {
	return newSiteOn(t, nil, script, properties...)
}

func newSiteOn(t *testing.T, disks map[string]*crashfs.Disk, script string, properties ...string) *site {
	t.Parallel()
	s := &site{t: t, dir: t.TempDir(), nodes: map[string]*process{}, disks: disks}
	t.Cleanup(func() {
		for path := range s.nodes {
			s.stop(path)
		}
	})
	s.nodes[master] = &process{Options: node.Options{Data: filepath.Join(s.dir, "master"), Listen: service.FreeAddress(t)}}
	s.check(founding.New(s.nodes[master].Data, s.nodes[master].Listen))
	var err error
	s.context, err = client.LoadContext(filepath.Join(s.nodes[master].Data, node.AdminFile))
	s.check(err)
	s.start(master)
	s.ctl("set", master, "archive=none")
	s.ctl("create", "LocalCore", plant)
	s.addBuffer(buffer, script, properties...)
	s.useStores(buffer)
	s.ctl("create", "Connector", line, "archive=cloud")
	s.join(plant)
	s.join(line)
	return s
}

func (s *site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) addBuffer(path, script string, properties ...string) {
	s.t.Helper()
	s.ctl(append([]string{"create", "Buffer", path, "archive=none", "processing.retry_latency=20ms", "script=" + script}, properties...)...)
}

func (s *site) useStores(stores ...string) {
	s.t.Helper()
	list, _ := json.Marshal(stores)
	s.ctl("set", plant, `data_store_sets=[{"name": "cloud", "stores": `+string(list)+`}]`)
}

func (s *site) options(path string) node.Options {
	return node.Options{
		Data: filepath.Join(s.t.TempDir(), "data"), Listen: service.FreeAddress(s.t), Join: s.ctl("token", path),
		Connector: strings.Contains(s.ctl("get", path, "-o", "json"), `"Connector"`), Log: slog.New(slog.DiscardHandler),
	}
}

func (s *site) join(path string) {
	s.t.Helper()
	s.nodes[path] = &process{Options: s.options(path)}
	s.t.Cleanup(func() { s.stop(path) }) // before its folder goes
	s.start(path)
	s.awaitState(path, "good")
}

func (s *site) start(path string) {
	s.t.Helper()
	p := s.nodes[path]
	p.Log = slog.New(slog.NewTextHandler(s.t.Output(), nil)).With("node", path)
	if disk := s.disks[path]; disk != nil {
		p.WrapFS = func(journal.FS) journal.FS { return disk.Mount() }
	}
	ctx, cancel := context.WithCancel(context.Background())
	n, err := node.New(ctx, p.Options)
	if err != nil {
		cancel()
		s.t.Fatal(err)
	}
	p.life++
	stopped := make(chan error)
	go func() { stopped <- n.Run(ctx) }()
	p.stop = func() error {
		cancel()
		p.stop = nil
		return <-stopped
	}
}

func (s *site) stop(path string) {
	if p := s.nodes[path]; p.stop != nil {
		if err := p.stop(); err != nil && !errors.Is(err, node.ErrRemoved) {
			s.t.Errorf("%s did not stop cleanly: %v", path, err)
		}
	}
}

// run runs ctl, and gives its standard output and error.
func (s *site) run(args ...string) (stdout, stderr string, ok bool) {
	var out, complaint bytes.Buffer
	cmd := cli.NewCommand()
	cmd.SetArgs(append([]string{"--context", filepath.Join(s.nodes[master].Data, node.AdminFile)}, args...))
	cmd.SetOut(&out)
	cmd.SetErr(&complaint)
	ok = program.Execute(context.Background(), cmd) == 0
	return out.String(), complaint.String(), ok
}

// try runs ctl, and gives what it wrote to standard error as the failure.
func (s *site) try(args ...string) (output, failure string) {
	stdout, stderr, ok := s.run(args...)
	if !ok {
		return "", stderr
	}
	return stdout + stderr, ""
}

func (s *site) ctl(args ...string) string {
	s.t.Helper()
	output, failure := s.try(args...)
	if failure != "" {
		s.t.Fatalf("ctl %s: %s", args, failure)
	}
	return output
}

func (s *site) refused(cause string, args ...string) {
	s.t.Helper()
	if _, failure := s.try(args...); !strings.Contains(failure, cause) {
		s.t.Errorf("ctl %s failed with %q, want %q", args, failure, cause)
	}
}

// at is the flag for talking to a component's node.
func (s *site) at(path string) string { return "--server=" + s.nodes[path].Listen }

func (s *site) client(path string) *client.Client {
	s.t.Helper()
	c, err := client.Dial(client.Context{Server: s.nodes[path].Listen, CA: s.context.CA, Token: s.context.Token})
	s.check(err)
	s.t.Cleanup(func() { s.check(c.Close()) })
	return c
}

// push sends the numbers from first to last to one item of a component.
func (s *site) push(path string, first, last int) {
	s.t.Helper()
	var points []client.Point
	for n := first; n <= last; n++ {
		points = append(points, client.Point{Item: "flow", Value: n})
	}
	s.check(s.client(path).Push(s.t.Context(), points...))
}

// await waits until observe gives want.
func await[T any](s *site, what string, want T, observe func() T) {
	s.t.Helper()
	deadline := time.After(time.Minute)
	for tick := time.Tick(10 * time.Millisecond); ; {
		got := observe()
		if fmt.Sprintf("%+v", got) == fmt.Sprintf("%+v", want) {
			return
		}
		select {
		case <-tick:
		case <-deadline:
			s.t.Fatalf("%s is %+v, want %+v", what, got, want)
		}
	}
}

type ledger struct {
	Accepted, Delivered, Queued, Dropped int
	SetAside                             int `json:"set_aside"`
}

type objectStatus struct {
	State     string
	Stale     bool
	Warnings  []string
	LastError string     `json:"last_error"`
	Errors    int        `json:"script_error_count"`
	LastRun   *time.Time `json:"last_execution_time"`
	Ledger    ledger
	Flows     []struct {
		Source           string
		Connected, Stale bool
		OldestQueued     *time.Time `json:"oldest_queued"`
	}
	Journal struct {
		Bytes, Segments int
		Trimmed         int `json:"trimmed_bytes"`
	}
}

func (s *site) status(path string, flags ...string) (status objectStatus) {
	s.t.Helper()
	s.check(json.Unmarshal([]byte(s.ctl(append(flags, "status", path, "-o", "json")...)), &status))
	return status
}

func (s *site) awaitState(path, want string) objectStatus {
	s.t.Helper()
	var status objectStatus
	await(s, "the state of "+path, want, func() string { status = s.status(path); return status.State })
	return status
}

func (s *site) awaitLedger(path string, want ledger) {
	s.t.Helper()
	await(s, "the ledger of "+path, want, func() ledger { return s.status(path).Ledger })
}

func delivered(n int) ledger { return ledger{Accepted: n, Delivered: n} }

// value is an item's current value as text, or why it has none.
func (s *site) value(path string, flags ...string) string {
	output, failure := s.try(append(flags, "read", path, "-o", "json")...)
	var point struct{ Value json.RawMessage }
	if json.Unmarshal([]byte(output), &point) != nil {
		return failure
	}
	return strings.TrimSuffix(string(point.Value), ".0")
}

func (s *site) awaitValue(path string, want any, flags ...string) {
	s.t.Helper()
	await(s, path, fmt.Sprint(want), func() string { return s.value(path, flags...) })
}

// printed gives what a buffer's script has printed.
func (s *site) printed(path string) (messages []string) {
	s.t.Helper()
	var lines []struct{ Level, Message string }
	s.check(json.Unmarshal([]byte(s.ctl("logs", path, "-o", "json")), &lines))
	for _, l := range lines {
		if l.Level == "info" {
			messages = append(messages, l.Message)
		}
	}
	return messages
}

func (s *site) awaitPrinted(path string, want ...string) {
	s.t.Helper()
	await(s, "the log of "+path, strings.Join(want, "|"), func() string { return strings.Join(s.printed(path), "|") })
}

func numbers(first, last int) (list []string) {
	for n := first; n <= last; n++ {
		list = append(list, strconv.Itoa(n))
	}
	return list
}

func (s *site) segments(path string) []string {
	s.t.Helper()
	files, err := filepath.Glob(filepath.Join(s.nodes[path].Data, "journal", "*.seg"))
	s.check(err)
	return slices.Sorted(slices.Values(files))
}

func (s *site) file(content string) string {
	s.t.Helper()
	path := filepath.Join(s.t.TempDir(), "file")
	s.check(os.WriteFile(path, []byte(content), 0o600))
	return path
}

func expect[T comparable](s *site, what string, got, want T) {
	s.t.Helper()
	if got != want {
		s.t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func (s *site) contains(got, want string) {
	s.t.Helper()
	if !strings.Contains(got, want) {
		s.t.Errorf("%q lacks %q", got, want)
	}
}
