package node

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"

	"penstock/pkg/link"
	nodev1 "penstock/proto/penstock/node/v1"
)

// job works until its context ends. An error ends the node.
type job = func(context.Context) error

// crew runs jobs, and keeps the first failure.
type crew struct{ failed chan error }

func newCrew() crew { return crew{make(chan error, 1)} }

// start gives the function that stops the jobs and waits for them.
func (c crew) start(jobs ...job) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for _, job := range jobs {
		running.Go(func() {
			if err := job(ctx); err != nil {
				select {
				case c.failed <- err:
				default:
				}
			}
		})
	}
	return func() { cancel(); running.Wait() }
}

// Run works until ctx ends or the node fails, and then closes it.
func (n *Node) Run(ctx context.Context) error {
	network := []job{n.links.Run, serve(n.server, n.listener), serve(n.server, n.links.Listener()), n.serveHTTP}
	upkeep := []job{n.announce, n.register, n.local.Run, func(ctx context.Context) error { return n.keepReceipts(ctx, n.stage) }}
	if n.cluster != nil {
		network, upkeep = append(network, n.linkToLeader), append(upkeep, n.keepFollowingCluster, n.awaitRemoval, n.lead, n.recoverAdmin, n.attachments.Run)
	} else {
		network, upkeep = append(network, n.linkToParent), append(upkeep, n.followMaster)
	}

	n.apply(n.model.Tree())
	jobs := newCrew()
	stopNetwork := jobs.start(network...)
	stopFlows := jobs.start(n.source.Run, n.ingest.Journal.Run, n.shelf.Journal.Run)
	stopIngest := jobs.start(n.ingest.Run)
	stopUpkeep := jobs.start(upkeep...)
	n.Log.Info("running", "component", n.name(n.id), "listen", n.Address())

	var err error
	select {
	case <-ctx.Done():
	case err = <-jobs.failed:
	}
	// Each part stops before those that it needs: a script's last call may write, and its ack must travel.
	stopUpkeep()
	n.troupe.Stop()
	stopIngest()
	stopFlows()
	n.awaitReports()
	stopNetwork()
	n.calls.Close()
	n.saveReceipts(n.stage)
	return errors.Join(err, n.close())
}

// awaitReports gives the flows' last reports a moment to reach their stores' hosts. A call travels behind them.
func (n *Node) awaitReports() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	var asking sync.WaitGroup
	for _, store := range n.ingest.Journal.Cursors() {
		if host := n.target(store).Host; n.links.Reaches(host) {
			asking.Go(func() { _, _ = nodev1.NewPeerServiceClient(n.calls.To(host)).Identify(ctx, &nodev1.IdentifyRequest{}) })
		}
	}
	asking.Wait()
}

// serve ends all calls with its context. A client that retries with a session loses and repeats nothing.
func serve(server *grpc.Server, listener net.Listener) job {
	return func(ctx context.Context) error {
		defer context.AfterFunc(ctx, server.Stop)()
		err := server.Serve(closingListener{listener, ctx})
		if ctx.Err() != nil || errors.Is(err, grpc.ErrServerStopped) {
			server.Stop() // waits for the handlers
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
	return link.CloseWith(l.ctx, conn), nil
}
