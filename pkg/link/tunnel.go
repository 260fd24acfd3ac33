package link

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"time"

	"penstock/pkg/wake"
	pb "penstock/proto/penstock/node/v1"
)

// ErrUnreachable reports that there is no route to a component.
var ErrUnreachable = errors.New("the component is not connected")

// tunnels are byte streams between components, carried in frames. Routed calls
// are plain gRPC over them, which brings its own flow control and cancellation.
type tunnels struct {
	router   *Router
	accepted chan net.Conn
	closed   chan struct{}
	close    func()

	mu   sync.Mutex
	open map[tunnelKey]*tunnel
}

// tunnelKey tells the two ends apart by the id's lowest bit, as both may be on one node.
type tunnelKey struct{ peer, id uint64 }

type tunnel struct {
	key   tunnelKey
	stamp uint64
	pipe  net.Conn // the far end of what the user holds
	inbox *queue   // frames that the user has yet to read
	// flight keeps bytes out of the links' queues, where a call or a ping could not pass a long answer.
	flight *flight
	echoed chan struct{}
	close  func()
}

func newTunnels(r *Router) *tunnels {
	t := &tunnels{router: r, accepted: make(chan net.Conn), closed: make(chan struct{}), open: map[tunnelKey]*tunnel{}}
	t.close = sync.OnceFunc(func() { close(t.closed) })
	return t
}

// Dial opens a tunnel to a component's Listener.
func (r *Router) Dial(component uint64) (net.Conn, error) {
	if !r.Reaches(component) {
		return nil, ErrUnreachable
	}
	key := tunnelKey{component, rand.Uint64()}
	conn := r.tunnels.start(key, &pb.Tunnel{Open: true})
	return conn, nil
}

// Listener accepts the tunnels that other components dial.
func (r *Router) Listener() net.Listener { return r.tunnels }

func (t *tunnels) send(key tunnelKey, frame *pb.Tunnel) {
	frame.Id = key.id ^ 1
	t.router.forward(&pb.Frame{From: t.router.self, To: key.peer, Body: &pb.Frame_Tunnel{Tunnel: frame}})
}

// start makes one end of a tunnel. Its two goroutines end when either side closes it.
func (t *tunnels) start(key tunnelKey, greeting *pb.Tunnel) net.Conn {
	conn, pipe := net.Pipe()
	ctx, cancel := context.WithCancel(context.Background())
	x := &tunnel{key: key, pipe: pipe, inbox: newQueue(), flight: newFlight(), echoed: make(chan struct{}, 1)}
	x.close = func() { cancel(); _ = pipe.Close() }
	t.mu.Lock()
	x.stamp, t.open[key] = t.router.route(key.peer).stamp, x
	t.mu.Unlock()
	if greeting != nil {
		t.send(key, greeting)
	}
	go t.carry(ctx, x)
	return conn
}

func (t *tunnels) carry(ctx context.Context, x *tunnel) {
	defer x.close()
	go func() {
		defer x.close()
		for {
			frame, err := x.inbox.pop(ctx)
			if err != nil || frame.GetTunnel().Close {
				return
			}
			if _, err := x.pipe.Write(frame.GetTunnel().Data); err != nil {
				return
			}
		}
	}()
	buffer := make([]byte, 17<<10) // a TLS record
	for ctx.Err() == nil {
		room := x.flight.room()
		if room == 0 {
			select {
			case <-x.echoed:
			case <-ctx.Done():
			}
			continue
		}
		n, err := x.pipe.Read(buffer[:min(room, len(buffer))])
		if err != nil {
			break
		}
		t.send(x.key, &pb.Tunnel{Data: bytes.Clone(buffer[:n]), Marked: x.flight.depart(n, time.Now())})
	}
	t.send(x.key, &pb.Tunnel{Close: true})
	t.mu.Lock()
	delete(t.open, x.key)
	t.mu.Unlock()
}

func (t *tunnels) receive(frame *pb.Frame) {
	body := frame.GetTunnel()
	key := tunnelKey{frame.From, body.Id}
	t.mu.Lock()
	x := t.open[key]
	t.mu.Unlock()
	switch {
	case x != nil && body.Echo:
		x.flight.echo(time.Now())
		wake.Signal(x.echoed)
	case x != nil:
		if body.Marked {
			t.send(key, &pb.Tunnel{Echo: true})
		}
		x.inbox.push(frame)
	case body.Open:
		conn := t.start(key, nil)
		go func() {
			select {
			case t.accepted <- conn:
			case <-t.closed:
				_ = conn.Close()
			}
		}()
	case !body.Close:
		t.send(key, &pb.Tunnel{Close: true})
	}
}

// reset closes the tunnels that were opened on an earlier route to a peer.
func (t *tunnels) reset(peer uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	stamp := t.router.route(peer).stamp
	for key, x := range t.open {
		if key.peer == peer && x.stamp != stamp {
			x.close()
		}
	}
}

func (t *tunnels) closeAll() {
	t.close()
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, x := range t.open {
		x.close()
	}
}

// Accept implements net.Listener.
func (t *tunnels) Accept() (net.Conn, error) {
	select {
	case conn := <-t.accepted:
		return conn, nil
	case <-t.closed:
		return nil, net.ErrClosed
	}
}

// Close implements net.Listener.
func (t *tunnels) Close() error {
	t.close()
	return nil
}

// Addr implements net.Listener.
func (t *tunnels) Addr() net.Addr {
	return &net.UnixAddr{Net: "tunnel", Name: strconv.FormatUint(t.router.self, 10)}
}
