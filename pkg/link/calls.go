package link

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Calls routes gRPC calls to components through tunnels.
type Calls struct {
	router  *Router
	options func(component uint64) []grpc.DialOption
	name    func(component uint64) string

	expected atomic.Pointer[Expected]

	mu    sync.Mutex
	conns map[uint64]stampedConn
}

type stampedConn struct {
	*grpc.ClientConn
	stamp uint64
}

// NewCalls dials each component with its options, and uses its name in errors.
func NewCalls(router *Router, options func(component uint64) []grpc.DialOption, name func(component uint64) string) *Calls {
	return &Calls{router: router, options: options, name: name, conns: map[uint64]stampedConn{}}
}

// Expected is a component whose absence is usually brief.
type Expected struct {
	Component uint64
	Patience  time.Duration
	// Grace, if set, gives how long calls wait in any case, counted from when the route was lost.
	Grace func() time.Duration
	// Absence is the error's text once the patience is over.
	Absence string
}

// Expect makes calls wait for a route to a component.
func (c *Calls) Expect(e Expected) { c.expected.Store(&e) }

func (c *Calls) await(ctx context.Context, component uint64) (*grpc.ClientConn, error) {
	if e := c.expected.Load(); e != nil && e.Component == component && !c.router.Reaches(component) {
		patience := e.Patience
		if e.Grace != nil {
			patience = max(patience, e.Grace()-time.Since(c.router.Lost(component)))
		}
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		if c.router.Await(ctx, component) != nil {
			return nil, status.Error(codes.Unavailable, e.Absence)
		}
	}
	return c.conn(component)
}

// To gives a connection to a component. A call on it fails at once while there is no route.
func (c *Calls) To(component uint64) grpc.ClientConnInterface { return routed{c, component} }

// conn starts afresh on each new route, so that no call waits out the backoff of an old one.
func (c *Calls) conn(component uint64) (*grpc.ClientConn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	stamp := c.router.route(component).stamp
	if old, ok := c.conns[component]; ok && old.stamp == stamp {
		return old.ClientConn, nil
	} else if ok {
		delete(c.conns, component)
		_ = old.Close() // fails only if closed before
	}
	if stamp == 0 {
		return nil, status.Errorf(codes.Unavailable, "%s cannot be reached from %s (`ctl status` says why)", c.name(component), c.name(c.router.self))
	}
	dial := grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return c.router.Dial(component) })
	conn, err := grpc.NewClient("passthrough:///tunnel", append(c.options(component), dial)...)
	if err == nil {
		c.conns[component] = stampedConn{conn, stamp}
	}
	return conn, err
}

// Close ends all calls.
func (c *Calls) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for component, conn := range c.conns {
		delete(c.conns, component)
		_ = conn.Close() // fails only if closed before
	}
}

type routed struct {
	calls     *Calls
	component uint64
}

func (r routed) Invoke(ctx context.Context, method string, args, reply any, options ...grpc.CallOption) error {
	conn, err := r.calls.await(ctx, r.component)
	if err != nil {
		return err
	}
	return conn.Invoke(ctx, method, args, reply, options...)
}

func (r routed) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	conn, err := r.calls.await(ctx, r.component)
	if err != nil {
		return nil, err
	}
	return conn.NewStream(ctx, desc, method, options...)
}
