package consume

import (
	"context"
	"fmt"
	"time"

	"penstock/pkg/flow"
	"penstock/pkg/vqt"
	"penstock/pkg/wake"
)

// restAfter is how long without points makes a worker let go of the memory of its largest call.
const restAfter = 5 * time.Second

// worker calls one handler for its sources in turn.
type worker struct {
	loop  *loop
	lanes []*lane // guarded by loop.mu, and only ever appended to or replaced
	woken chan struct{}

	turn     int
	handler  Handler
	delivery flow.Delivery
	busy     time.Time // when the latest call with points began
}

// lane is one source. With no flow it stands in for the sources to come.
type lane struct {
	in *flow.Inbound
	// since is when the last call began, or a little before if that was empty.
	since time.Time
	// declined is how many points the last call saw and acknowledged none of.
	// They alone are no reason to call again.
	declined int64
	failed   bool
	// whole says that the handler is waiting for more points, so a crowd must not keep any back.
	whole bool
}

// run works until ctx ends. A call in progress goes on until calls ends.
func (w *worker) run(ctx, calls context.Context) {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for ctx.Err() == nil {
		next, wait := w.next()
		if next != nil {
			if !w.spent(next) {
				w.call(calls, next)
			} else if w.loop.leave(w, next) {
				break
			}
			continue
		}
		timer.Reset(wait)
		select {
		case <-ctx.Done():
		case <-w.woken:
		case <-timer.C:
		}
	}
	_ = w.loop.gate.Acquire(context.WithoutCancel(ctx), 1) // fails only with its context
	defer w.loop.gate.Release(1)
	if w.handler != nil {
		w.handler.Close()
	}
}

func (w *worker) wake() { wake.Signal(w.woken) }

// spent reports whether a lane's source is gone and has left no points.
func (w *worker) spent(lane *lane) bool {
	return lane.in != nil && w.loop.Gone != nil && w.loop.Gone(lane.in.Source) && lane.in.Backlog().Points == 0
}

// next gives a lane that is due, or how long until one will be.
func (w *worker) next() (*lane, time.Duration) {
	l, now := w.loop, time.Now()
	l.mu.Lock()
	lanes, halted := w.lanes, l.resumeAt.Sub(now)
	l.mu.Unlock()
	if halted > 0 {
		return nil, halted
	}
	wait := time.Hour
	for range lanes {
		w.turn = (w.turn + 1) % len(lanes)
		lane := lanes[w.turn]
		if wait = min(wait, lane.since.Add(l.Latency).Sub(now)); wait <= 0 || lane.failed {
			return lane, 0
		}
		if lane.in != nil {
			if backlog := lane.in.Backlog(); backlog.Points > lane.declined && l.enough(backlog) {
				return lane, 0
			}
		}
	}
	return nil, wait
}

func (w *worker) call(ctx context.Context, lane *lane) {
	l := w.loop
	if l.gate.Acquire(l.running, 1) != nil {
		return
	}
	defer l.gate.Release(1)
	lane.since = time.Now()
	err := w.deliver(ctx, lane)
	if w.busy.Before(lane.since) { // idle lanes drift onto one beat, so that a node wakes once for them all
		lane.since = lane.since.Add(-min(time.Duration(lane.since.UnixNano())%l.Latency, l.Latency/10))
	}
	if ctx.Err() != nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if lane.in == nil && len(l.workers) > 0 { // a real source has replaced this lane
		return
	}
	l.health.record(w.delivery.Source, err)
	if lane.failed = err != nil; lane.failed {
		l.resumeAt = time.Now().Add(l.RetryLatency)
	}
}

func (w *worker) deliver(ctx context.Context, lane *lane) error {
	l, d := w.loop, &w.delivery
	if w.handler == nil {
		w.handler = l.NewHandler()
	}
	if lane.in == nil {
		*d = flow.Delivery{Source: l.Host, Points: &vqt.Batch{}}
		_, err := w.handler.Handle(ctx, d)
		return err
	}
	waiting := lane.in.Backlog().Points
	if waiting > 0 {
		w.busy = lane.since
	} else if lane.since.Sub(w.busy) >= restAfter {
		*d = flow.Delivery{}
	}
	limit, leave := l.Crowd.join(waiting, l.CallPoints)
	defer leave()
	if limit = max(limit, int(l.MinPoints)); int64(limit) >= waiting || l.MinSize > 0 || lane.whole {
		limit = l.CallPoints
	}
	acked, err := w.offer(ctx, lane.in, limit)
	lane.whole = acked == 0 && (lane.whole || err == nil && d.Points.Len() > 0)
	if lane.declined = 0; acked > 0 || limit < l.CallPoints && err == nil { // a full call follows at once
		return err
	}
	if lane.declined = d.Backlog.Points; err == nil && d.Capped {
		return fmt.Errorf("a full call of %d points was not acknowledged, and no later point can be offered until one is: "+
			"call iter:ack, or raise the limits", d.Points.Len())
	}
	return err
}

// offer makes one call with up to limit points, and gives how many it acknowledged.
func (w *worker) offer(ctx context.Context, in *flow.Inbound, limit int) (acked int, err error) {
	if err := in.Peek(&w.delivery, limit); err != nil {
		return 0, err
	}
	outcome, err := w.handler.Handle(ctx, &w.delivery)
	outcome.Suppress = w.loop.SuppressAcks
	in.Complete(&w.delivery, outcome)
	return outcome.Count, err
}
