package node

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"google.golang.org/grpc"
)

// Run works until ctx ends or the node fails, and then closes it.
func (n *Node) Run(ctx context.Context) error {
	failed := make(chan error, 1)
	// start runs jobs, and gives the function that stops them and waits.
	start := func(jobs ...func(context.Context) error) (stop func()) {
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		var running sync.WaitGroup
		for _, job := range jobs {
			running.Go(func() {
				if err := job(ctx); err != nil {
					select {
					case failed <- err:
					default:
					}
				}
			})
		}
		return func() { cancel(); running.Wait() }
	}
	network := []func(context.Context) error{n.links.Run, n.serve(n.listener), n.serve(n.links.Listener()), n.serveHTTP}
	upkeep := []func(context.Context) error{n.announce, n.register, n.local.Run, n.keepReceipts}
	if n.master != nil {
		upkeep = append(upkeep, n.followCluster, n.master.Run)
	} else {
		network, upkeep = append(network, n.linkUp), append(upkeep, n.followMaster)
	}

	n.apply(n.model.Tree())
	stopNetwork := start(network...)
	stopFlows := start(n.source.Run, n.ingest.Journal.Run, n.shelf.Journal.Run)
	stopIngest := start(n.ingest.Run)
	stopUpkeep := start(upkeep...)
	n.Log.Info("running", "component", n.name(n.id), "listen", n.Address())

	var err error
	select {
	case <-ctx.Done():
	case err = <-failed:
	}
	// Each part stops before those that it needs: a script's last call may write, and its ack must travel.
	stopUpkeep()
	n.troupe.Stop()
	stopIngest()
	stopFlows()
	stopNetwork()
	n.calls.Close()
	return errors.Join(err, n.close())
}

// serve ends all calls with its context. A client that retries with a session loses and repeats nothing.
func (n *Node) serve(listener net.Listener) func(context.Context) error {
	return func(ctx context.Context) error {
		defer context.AfterFunc(ctx, n.server.Stop)()
		err := n.server.Serve(closingListener{listener, ctx})
		if ctx.Err() != nil || errors.Is(err, grpc.ErrServerStopped) {
			n.server.Stop() // waits for the handlers
			return nil
		}
		return err
	}
}

// closingListener closes its connections when ctx ends. gRPC's Stop would wait two minutes for one that is silent in its handshake.
type closingListener struct {
	net.Listener
	ctx context.Context
}

func (l closingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &closingConn{conn, context.AfterFunc(l.ctx, func() { _ = conn.Close() })}, nil
}

type closingConn struct {
	net.Conn
	forget func() bool
}

func (c *closingConn) Close() error {
	c.forget()
	return c.Conn.Close()
}

// HTTPAddress is where the node serves HTTP, or "".
func (n *Node) HTTPAddress() string {
	if n.http == nil {
		return ""
	}
	return n.http.Addr().String()
}

func (n *Node) serveHTTP(ctx context.Context) error {
	if n.http == nil {
		return nil
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(n.http); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
