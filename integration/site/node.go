package site

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"google.golang.org/grpc/health/grpc_health_v1"

	"penstock/pkg/client"
)

// Node is a component's process, which keeps its port and folder across starts.
// Only one goroutine at a time may start or end it.
type Node struct {
	// Path is the component's place in the model.
	Path    string
	Address string
	Data    string
	// LogFile takes the output of every start.
	LogFile string
	// Flags follow --data and --listen at the next start.
	Flags []string
	// Env has further variables for the next start.
	Env []string

	site    *Site
	program string
	claim   io.Closer
	cmd     *exec.Cmd // nil while stopped
	exited  chan struct{}
}

// Start runs the node, and waits until it answers calls.
func (n *Node) Start() error {
	if n.cmd != nil {
		return fmt.Errorf("%s is running already", n.Path)
	}
	if err := n.spawn(); err != nil {
		return fmt.Errorf("start %s: %w", n.Path, err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for tick := time.Tick(10 * time.Millisecond); ; {
		err := n.probe(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-tick:
		case <-ctx.Done():
			n.Kill()
			return fmt.Errorf("%s does not answer: %w\n%s", n.Path, err, n.Log())
		case <-n.exited:
			return fmt.Errorf("%s ended as it started: %v\n%s", n.Path, n.reap(), n.Log())
		}
	}
}

func (n *Node) spawn() error {
	out, err := os.OpenFile(n.LogFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer out.Close()
	cmd := Command(n.site.bin, n.program, append([]string{"run", "--data", n.Data, "--listen", n.Address}, n.Flags...)...)
	cmd.Stdout, cmd.Stderr, cmd.Env = out, out, append(cmd.Env, n.Env...)

	started, exited := make(chan error), make(chan struct{})
	go func() {
		defer close(exited)
		// The parent that the child dies with is a thread, so keep this one.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if started <- err; err == nil {
			_ = cmd.Wait() // reap gives the result
		}
	}()
	if err := <-started; err != nil {
		return err
	}
	n.cmd, n.exited = cmd, exited
	return nil
}

// probe dials afresh, so that gRPC's backoff does not lengthen a start.
func (n *Node) probe(ctx context.Context) error {
	c, err := n.Client()
	if err != nil {
		return err
	}
	defer c.Close()
	_, err = grpc_health_v1.NewHealthClient(c.Conn()).Check(ctx, &grpc_health_v1.HealthCheckRequest{})
	return err
}

// Stop sends SIGTERM and waits. It fails unless the node was running and exits with status 0.
func (n *Node) Stop() error {
	if n.cmd == nil {
		return fmt.Errorf("%s is not running", n.Path)
	}
	_ = n.cmd.Process.Signal(syscall.SIGTERM) // if it has exited, its result says why
	select {
	case <-n.exited:
		if state := n.reap(); !state.Success() {
			return fmt.Errorf("stop %s: %v", n.Path, state)
		}
		return nil
	case <-time.After(patience):
		n.Kill()
		return fmt.Errorf("%s ignored SIGTERM", n.Path)
	}
}

// Kill sends SIGKILL, if the node runs, and waits for its end.
func (n *Node) Kill() {
	if n.cmd != nil {
		_ = n.cmd.Process.Kill() // fails only if it has exited
		n.reap()
	}
}

// reap waits for the process to end, and says how it did.
func (n *Node) reap() *os.ProcessState {
	<-n.exited
	state := n.cmd.ProcessState
	n.cmd = nil
	return state
}

// PID is the process's id, or 0 after Stop or Kill.
func (n *Node) PID() int {
	if n.cmd == nil {
		return 0
	}
	return n.cmd.Process.Pid
}

// Log is all that the node has printed.
func (n *Node) Log() string {
	out, _ := os.ReadFile(n.LogFile) // there is none before the first start
	return string(out)
}

// Context is the administrator's, with this node as the server.
func (n *Node) Context() client.Context {
	c := n.site.admin
	c.Server = n.Address
	return c
}

// Client makes a new client of this node, which the caller must close.
func (n *Node) Client() (*client.Client, error) { return client.Dial(n.Context()) }
