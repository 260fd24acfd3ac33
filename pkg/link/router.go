// Package link joins nodes into a tree and routes frames between any two components.
//
// Each end of a link tells the other which components lie behind it. Every
// route has a stamp that changes when any link on it is replaced, so both ends
// of a route learn that frames may have been lost, before any later frame.
package link

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	pb "penstock/proto/penstock/node/v1"
)

var (
	errReplaced = errors.New("a newer link replaced this one")
	errRerouted = errors.New("a component that seemed to lie behind two links has left the other")
)

// Handler is given a node's flow frames. Its methods must not block.
type Handler interface {
	Receive(from uint64, frame *pb.Flow)
	// Reset says that the route to a component went, came or was replaced.
	Reset(peer uint64)
}

// Stream is either end of a link. Only a Wire keeps to priorities and a cap.
type Stream interface {
	Send(*pb.Frame) error
	Recv() (*pb.Frame, error)
}

// Router is one node's share of the tree.
type Router struct {
	self     uint64
	loopback *link
	tunnels  *tunnels
	handlers []Handler

	mu     sync.Mutex
	links  map[uint64]*link     // by neighbour
	routes map[uint64]route     // by destination
	lost   map[uint64]time.Time // when each route that is gone went
	// rerouted is closed and replaced whenever routes change.
	rerouted chan struct{}
}

type route struct {
	link  *link
	stamp uint64
}

type link struct {
	queue  *queue
	salt   uint64
	up     bool            // it leads to the parent
	claims map[uint64]bool // the destinations that it offers, whether or not they are routed through it
	stop   context.CancelCauseFunc
	done   chan struct{} // closed once its routes are withdrawn

	// receiving is held while a frame is handled, so that none follows the withdrawal.
	receiving sync.Mutex
	closed    bool
}

// NewRouter makes the router of a component.
func NewRouter(self uint64) *Router {
	r := &Router{self: self, loopback: &link{queue: newQueue()}, links: map[uint64]*link{}, lost: map[uint64]time.Time{}, rerouted: make(chan struct{})}
	r.routes = map[uint64]route{self: {r.loopback, 1}}
	r.tunnels = newTunnels(r)
	return r
}

// Handle sets the handlers. It comes before Run and Serve.
func (r *Router) Handle(handlers ...Handler) { r.handlers = handlers }

// Run delivers the frames that the node sends to itself, until ctx ends.
func (r *Router) Run(ctx context.Context) error {
	defer r.tunnels.closeAll()
	for {
		frame, err := r.loopback.queue.pop(ctx)
		if err != nil {
			return nil // the context ended
		}
		r.deliver(frame)
	}
}

// Serve runs the link to a child, in place of any earlier one, until it
// fails or ctx ends. The caller must then end the stream.
func (r *Router) Serve(ctx context.Context, child uint64, stream Stream) error {
	return r.serve(ctx, child, false, stream)
}

// ServeParent is Serve for the one link upward.
func (r *Router) ServeParent(ctx context.Context, stream Stream) error {
	return r.serve(ctx, 0, true, stream)
}

func (r *Router) serve(ctx context.Context, neighbour uint64, up bool, stream Stream) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	l := &link{queue: newQueue(), salt: rand.Uint64(), up: up, claims: map[uint64]bool{}, stop: stop, done: make(chan struct{})}
	sendNext := func(ctx context.Context) error {
		frame, err := l.queue.pop(ctx)
		if err != nil {
			return err
		}
		return stream.Send(frame)
	}
	if wire, ok := stream.(*Wire); ok {
		l.queue, sendNext = wire.queue, wire.sendNext
	}
	r.attach(neighbour, l)
	defer r.detach(neighbour, l)

	// Only the end of the stream unblocks these two, so they are not waited for.
	go func() {
		for ctx.Err() == nil {
			if sendNext(ctx) != nil {
				return // Recv gives the cause
			}
		}
	}()
	go func() {
		for ctx.Err() == nil {
			if frame, err := stream.Recv(); err != nil {
				stop(err)
			} else {
				r.receive(l, frame)
			}
		}
	}()
	<-ctx.Done()
	return context.Cause(ctx)
}

func (r *Router) attach(neighbour uint64, l *link) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for old := r.links[neighbour]; old != nil; old = r.links[neighbour] {
		r.mu.Unlock()
		old.stop(errReplaced)
		<-old.done
		r.mu.Lock()
	}
	stamps := make(map[uint64]uint64, len(r.routes))
	for destination, route := range r.routes {
		stamps[destination] = route.stamp
	}
	r.links[neighbour] = l
	l.queue.push(routesFrame(stamps))
}

func (r *Router) detach(neighbour uint64, l *link) {
	l.receiving.Lock()
	l.closed = true
	l.receiving.Unlock()

	r.mu.Lock()
	gone := map[uint64]uint64{}
	for destination := range l.claims {
		gone[destination] = 0
	}
	r.mu.Unlock()
	r.learn(l, gone)

	r.mu.Lock()
	delete(r.links, neighbour)
	r.mu.Unlock()
	close(l.done)
}

func routesFrame(stamps map[uint64]uint64) *pb.Frame {
	return &pb.Frame{Body: &pb.Frame_Routes{Routes: &pb.Routes{Stamps: stamps}}}
}

// learn takes in what changed behind a link, and tells the other links and this node.
//
// A child that goes from one node of the master to another lies behind two links, until its old one times out.
// The later claim wins, but never the parent's over a child's, or two nodes could each point at the other.
func (r *Router) learn(from *link, stamps map[uint64]uint64) {
	changed := map[uint64]uint64{}
	r.mu.Lock()
	for destination, stamp := range stamps {
		if from.claims[destination] = true; stamp == 0 {
			delete(from.claims, destination)
		}
		switch present := r.routes[destination].link; {
		case destination == r.self:
		case stamp != 0 && (!from.up || present == nil || present == from):
			changed[destination] = (stamp + from.salt) | 1
			r.routes[destination] = route{from, changed[destination]}
			delete(r.lost, destination)
		case stamp == 0 && present == from:
			changed[destination], r.lost[destination] = 0, time.Now()
			delete(r.routes, destination)
			for _, other := range r.links {
				if other.claims[destination] {
					other.stop(errRerouted) // frames from there were lost, so both ends must start over
				}
			}
		}
	}
	for _, l := range r.links {
		if l != from && len(changed) > 0 {
			l.queue.forget(changed)
			l.queue.push(routesFrame(changed))
		}
	}
	close(r.rerouted)
	r.rerouted = make(chan struct{})
	r.mu.Unlock()

	for peer := range changed {
		r.tunnels.reset(peer)
		for _, handler := range r.handlers {
			handler.Reset(peer)
		}
	}
}

func (r *Router) receive(l *link, frame *pb.Frame) {
	l.receiving.Lock()
	defer l.receiving.Unlock()
	switch {
	case l.closed:
	case frame.GetRoutes() != nil:
		r.learn(l, frame.GetRoutes().Stamps)
	case r.route(frame.From).link != l: // a frame cannot claim a sender that is not behind its link
	case frame.To == r.self:
		r.deliver(frame)
	default:
		r.forward(frame)
	}
}

func (r *Router) deliver(frame *pb.Frame) {
	switch body := frame.Body.(type) {
	case *pb.Frame_Tunnel:
		r.tunnels.receive(frame)
	case *pb.Frame_Flow:
		for _, handler := range r.handlers {
			handler.Receive(frame.From, body.Flow)
		}
	}
}

// forward queues a frame on the link towards its destination. With no route it is lost.
func (r *Router) forward(frame *pb.Frame) {
	if l := r.route(frame.To).link; l != nil {
		l.queue.push(frame)
	}
}

func (r *Router) route(destination uint64) route {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.routes[destination]
}

// SendFlow sends a frame to a component, which may be this one. It never blocks.
func (r *Router) SendFlow(to uint64, frame *pb.Flow) {
	r.forward(&pb.Frame{From: r.self, To: to, Body: &pb.Frame_Flow{Flow: frame}})
}

// Reaches reports whether there is a route to a component.
func (r *Router) Reaches(component uint64) bool { return r.route(component).link != nil }

// Lost is when the route to a component went. It is the zero time if there is one, or never was.
func (r *Router) Lost(component uint64) time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lost[component]
}

// Await returns nil once there is a route to a component.
func (r *Router) Await(ctx context.Context, component uint64) error {
	for {
		r.mu.Lock()
		reached, rerouted := r.routes[component].link != nil, r.rerouted
		r.mu.Unlock()
		if reached {
			return ctx.Err()
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-rerouted:
		}
	}
}

// AwaitAbsence returns once there has been no route to a component for some time, or ctx ends.
func (r *Router) AwaitAbsence(ctx context.Context, component uint64, patience time.Duration) error {
	for ctx.Err() == nil {
		r.mu.Lock()
		rerouted := r.rerouted
		r.mu.Unlock()
		waiting, cancel := context.WithTimeout(ctx, patience)
		err := r.Await(waiting, component)
		if cancel(); err != nil {
			return ErrUnreachable
		}
		select {
		case <-ctx.Done():
		case <-rerouted:
		}
	}
	return ctx.Err()
}
