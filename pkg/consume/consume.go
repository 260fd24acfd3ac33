// Package consume is the loop behind every store. It decides when a handler is
// given points, and owns limits, retries and the record of errors.
package consume

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"penstock/pkg/flow"
)

// stopGrace is how long a stop waits for a running call, whose points would otherwise be repeated.
const stopGrace = 3 * time.Second

// Handler is what a store does with points. It serves one goroutine.
type Handler interface {
	// Handle may leave points unacknowledged, to be offered again. Its outcome stands even with an error.
	Handle(context.Context, *flow.Delivery) (flow.Outcome, error)
	Close()
}

// Config is a store's settings. All limits count per source.
type Config struct {
	Store uint64
	// Host stands in as the source of the empty calls made before there is a real one.
	Host   uint64
	Window flow.Window
	// NewestFirst gives the handler the newest points that wait, so live ones go before a backlog. The points of
	// one push keep their order. Points left unacknowledged may come behind newer ones in the next call.
	NewestFirst bool
	// The handler is called at either minimum, or after Latency. A minimum of 0 is unset.
	MinPoints, MinSize int64
	Latency            time.Duration
	CallPoints         int
	// Crowd, if set, may make a call smaller than CallPoints, but not than a minimum.
	Crowd *Crowd
	// Parallel gives each source its own handler and goroutine.
	Parallel     bool
	SuppressAcks bool
	// RetryLatency is how long an error halts all sources.
	RetryLatency time.Duration
	NewHandler   func() Handler
	// Gone, if set, reports whether a source no longer exists. It then gets no more empty calls.
	Gone func(source uint64) bool
	// Started, if set, is given the means to step in. They last as long as the Run.
	Started func(Control)
}

// loop is one Run.
type loop struct {
	Config
	health *Health
	// running ends when the Run should, and calls when those in progress must.
	running, calls context.Context
	// gate is held by a share for each call, and whole by a Control.
	gate *semaphore.Weighted

	mu       sync.Mutex
	workers  map[*flow.Inbound]*worker
	first    *worker // takes every source, or in parallel mode none
	start    func(*worker)
	resumeAt time.Time
}

// Run consumes a store's flows until ctx ends; if that has a cause, calls in progress end at once.
// The points held stay in the receiver for a later Run.
func Run(ctx context.Context, receiver *flow.Receiver, config Config, health *Health) {
	calls, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	var running sync.WaitGroup
	l := &loop{Config: config, health: health, running: ctx, calls: calls, gate: semaphore.NewWeighted(wholeGate), workers: map[*flow.Inbound]*worker{}}
	l.start = func(w *worker) { running.Go(func() { w.run(ctx, calls) }) }
	l.first = l.newWorker()
	l.first.lanes = []*lane{{since: time.Now()}}
	health.restart()

	receiver.SetOrder(config.Store, config.NewestFirst)
	receiver.Attach(config.Store, config.Window, l.arrived)
	l.start(l.first)
	if config.Started != nil {
		config.Started(Control{l})
	}
	<-ctx.Done()

	l.mu.Lock()
	l.start = func(*worker) {}
	l.mu.Unlock()
	if !errors.Is(context.Cause(ctx), context.Canceled) { // another node may be at work already
		abort()
	}
	defer time.AfterFunc(stopGrace, abort).Stop()
	running.Wait()
}

func (l *loop) newWorker() *worker { return &worker{loop: l, woken: make(chan struct{}, 1)} }

func (l *loop) arrived(in *flow.Inbound) {
	l.mu.Lock()
	defer l.mu.Unlock()
	w := l.workers[in]
	if w == nil {
		if len(l.workers) == 0 {
			l.first.lanes = nil
			l.health.forget(l.Host)
		}
		if w = l.first; l.Parallel {
			w = l.newWorker()
			l.start(w)
		}
		l.workers[in], w.lanes = w, append(w.lanes, &lane{in: in, since: time.Now()})
	}
	w.wake()
}

// leave undoes arrived, and reports whether the worker goes too.
func (l *loop) leave(w *worker, left *lane) bool {
	l.mu.Lock()
	delete(l.workers, left.in)
	l.health.forget(left.in.Source)
	w.lanes = slices.DeleteFunc(slices.Clone(w.lanes), func(other *lane) bool { return other == left })
	if len(l.workers) == 0 {
		l.first.lanes = []*lane{{since: time.Now()}}
		l.first.wake()
	}
	l.mu.Unlock()
	if left.in.Backlog().Points > 0 { // from a source that is too new for this node to know
		l.arrived(left.in)
	}
	return w != l.first
}

// enough reports whether a backlog calls for the handler before its latency is up.
func (c *Config) enough(b flow.Backlog) bool {
	if b.Points == 0 {
		return false
	}
	return b.Full || c.MinPoints == 0 && c.MinSize == 0 ||
		c.MinPoints > 0 && b.Points >= c.MinPoints || c.MinSize > 0 && b.Size >= c.MinSize
}
