package client

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
	"google.golang.org/grpc/status"

	penstockv1 "penstock/proto/penstock/v1"
)

// connection leads to the first node that answers, and stays with it while it does.
type connection struct {
	shared   *grpc.ClientConn
	context  Context
	options  []grpc.DialOption
	resolver *manual.Resolver
	// several says that there is a choice of nodes.
	several atomic.Bool

	// learn starts the watch on the master's nodes, once. Its first answer closes learnt.
	learn    func()
	learnt   chan struct{}
	stop     context.CancelFunc
	watching sync.WaitGroup

	mu     sync.Mutex
	direct map[string]*grpc.ClientConn // by address; nil once closed
}

func newConnection(to Context, options ...grpc.DialOption) (c *connection, err error) {
	// gRPC's DNS resolver would look up a service config, which stalls for seconds on a plant network with no DNS.
	c = &connection{context: to, options: options, resolver: manual.NewBuilderWithScheme("penstock"), learnt: make(chan struct{}), direct: map[string]*grpc.ClientConn{}}
	c.resolver.InitialState(c.choices(to.Nodes))
	if c.shared, err = grpc.NewClient("penstock:///"+to.Server, append(slices.Clip(options), grpc.WithResolvers(c.resolver))...); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	c.stop, c.learn = stop, sync.OnceFunc(func() { c.watching.Go(func() { c.watch(ctx) }) })
	return c, nil
}

func (c *connection) choices(nodes []string) resolver.State {
	addresses := []resolver.Address{{Addr: c.context.Server}}
	for _, node := range nodes {
		if node != c.context.Server && node != "" && !c.context.pinned() {
			addresses = append(addresses, resolver.Address{Addr: node})
		}
	}
	if len(addresses) > 1 {
		c.several.Store(true)
	}
	return resolver.State{Addresses: addresses}
}

// watch follows the master's nodes until ctx ends, or the node will not tell.
func (c *connection) watch(ctx context.Context) {
	learnt := sync.OnceFunc(func() { close(c.learnt) })
	defer learnt()
	for !c.context.pinned() {
		stream, err := penstockv1.NewStatusServiceClient(c.shared).WatchNodes(ctx, &penstockv1.WatchNodesRequest{}, grpc.WaitForReady(true))
		for err == nil {
			var nodes *penstockv1.WatchNodesResponse
			if nodes, err = stream.Recv(); err == nil {
				c.adopt(nodes.Addresses)
				learnt()
			}
		}
		if status.Code(err) != codes.Unavailable {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(longestPause):
		}
	}
}

func (c *connection) adopt(nodes []string) {
	c.resolver.UpdateState(c.choices(nodes))
	if c.context.file != "" {
		_ = RememberNodes(c.context.file, nodes) // a context may well be read-only
	}
}

// Invoke implements grpc.ClientConnInterface.
func (c *connection) Invoke(ctx context.Context, method string, args, reply any, options ...grpc.CallOption) error {
	c.learn()
	return c.shared.Invoke(ctx, method, args, reply, options...)
}

// NewStream implements grpc.ClientConnInterface.
func (c *connection) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	c.learn()
	return c.shared.NewStream(ctx, desc, method, options...)
}

// to gives a connection to just one node.
func (c *connection) to(address string) (conn *grpc.ClientConn, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.direct == nil {
		return nil, status.Error(codes.Canceled, "the client is closed")
	}
	if conn = c.direct[address]; conn == nil {
		if conn, err = grpc.NewClient("passthrough:///"+address, c.options...); err == nil {
			c.direct[address] = conn
		}
	}
	return conn, err
}

// close lets a program that made one quick call still hear of the nodes, for its next run.
func (c *connection) close() error {
	if c.context.file != "" && c.shared.GetState() == connectivity.Ready {
		select {
		case <-c.learnt:
		case <-time.After(longestPause):
		}
	}
	c.stop()
	c.learn() // so that no later call starts it
	c.watching.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.shared.Close()
	for _, conn := range c.direct {
		err = errors.Join(err, conn.Close())
	}
	c.direct = nil
	return err
}
