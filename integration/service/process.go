package service

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"
)

// process is a server that can be stopped and started again.
type process struct {
	name   string
	argv   []string
	log    string // path of its output
	cmd    *exec.Cmd
	exited chan struct{}
}

func newProcess(tb testing.TB, name, dir string, argv ...string) *process {
	p := &process{name: name, argv: argv, log: filepath.Join(dir, "output.log")}
	tb.Cleanup(func() {
		p.stop(tb, syscall.SIGKILL)
		p.logFailure(tb)
	})
	return p
}

func (p *process) logFailure(tb testing.TB) {
	if tb.Failed() {
		tb.Logf("last output of %s:\n%s", p.name, p.tail())
	}
}

// start runs the server and waits until ready succeeds.
func (p *process) start(tb testing.TB, ready func() error) {
	tb.Helper()
	if p.cmd != nil {
		tb.Fatalf("%s is already running", p.name)
	}
	out, err := os.OpenFile(p.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	must(tb, err)
	defer out.Close()
	cmd := exec.Command(p.argv[0], p.argv[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = filepath.Dir(p.log), out, out, dieWithParent()

	started, exited := make(chan error), make(chan struct{})
	go func() {
		defer close(exited)
		// The parent that the child dies with is a thread, so keep this one.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // a signal is the usual end
		}
	}()
	must(tb, <-started)
	p.cmd, p.exited = cmd, exited
	waitFor(tb, p.name+" to start", func() error {
		select {
		case <-exited:
			tb.Fatalf("%s exited: %v\n%s", p.name, cmd.ProcessState, p.tail())
		default:
		}
		return ready()
	})
}

// stop signals the server, if it runs, and waits for its end.
func (p *process) stop(tb testing.TB, signal syscall.Signal) {
	tb.Helper()
	if p.cmd == nil {
		return
	}
	_ = p.cmd.Process.Signal(signal) // fails only if it has exited
	select {
	case <-p.exited:
		p.cmd = nil
	case <-time.After(patience):
		tb.Fatalf("%s ignored the signal %q", p.name, signal)
	}
}

func (p *process) output() string {
	out, _ := os.ReadFile(p.log) // there is none before the first start
	return string(out)
}

func (p *process) tail() string {
	out := p.output()
	return out[max(0, len(out)-3000):]
}
