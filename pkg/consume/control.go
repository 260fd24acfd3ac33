package consume

import (
	"context"
	"errors"
	"fmt"
	"time"

	"penstock/pkg/flow"
	"penstock/pkg/vqt"
)

const (
	wholeGate = 1 << 30
	// gatePatience bounds the wait for calls in progress, since no other call starts meanwhile.
	gatePatience = 10 * time.Second
)

// ErrStopped is the error of a Control whose Run has ended.
var ErrStopped = errors.New("the store was stopped or edited meanwhile")

// PointError is a handler's failure that one of the call's points may have
// caused, unlike that of a broker, a disk or a link.
type PointError struct {
	Err error
	// Last describes the point that the handler had come to, if that is known.
	Last string
}

func (e PointError) Error() string { return e.Err.Error() }
func (e PointError) Unwrap() error { return e.Err }

// IsPointError reports whether err wraps a PointError.
func IsPointError(err error) bool { return errors.As(err, new(PointError)) }

// Control lets an operator step in between a store's calls.
type Control struct{ loop *loop }

// Alone runs work while no handler is being called. Its context also ends with the Run.
func (c Control) Alone(ctx context.Context, work func(context.Context) error) error {
	l := c.loop
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.calls, cancel)()
	patient, giveUp := context.WithTimeout(ctx, gatePatience)
	defer giveUp()
	err := l.gate.Acquire(patient, wholeGate)
	if err == nil {
		defer l.gate.Release(wholeGate)
	}
	switch {
	case l.running.Err() != nil:
		return ErrStopped
	case err != nil:
		return errors.New("the store is waiting in a call: see `ctl status`")
	}
	return work(ctx)
}

// Skip finds the point that the handler keeps failing on, by offering fewer and fewer
// points until it fails on one alone. The points before it are handled as ever.
// Once keep has set that point aside, it is acknowledged.
func (c Control) Skip(ctx context.Context, keep func(d *flow.Delivery, cause error) error) error {
	l := c.loop
	source, failure := l.health.failure()
	if failure == nil {
		return errors.New("no call of the store is failing, so there is no point to skip")
	} else if !IsPointError(failure) {
		return notAPoint(failure)
	}
	return c.Alone(ctx, func(ctx context.Context) error {
		defer l.resume()
		w, in := l.serving(source)
		if w == nil {
			return notAPoint(failure)
		}
		cause, err := w.narrow(ctx, in)
		if err == nil {
			err = keep(&w.delivery, cause)
		}
		if err == nil {
			in.Complete(&w.delivery, flow.Outcome{Count: 1, SetAside: 1, Suppress: l.SuppressAcks})
			l.health.forget(source)
		}
		return err
	})
}

func notAPoint(failure error) error {
	return fmt.Errorf("the failure is not tied to a point, so none was skipped: %w", failure)
}

func (l *loop) serving(source uint64) (*worker, *flow.Inbound) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for in, w := range l.workers {
		if in.Source == source {
			return w, in
		}
	}
	return nil, nil
}

// resume ends the halt that follows an error.
func (l *loop) resume() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.resumeAt = time.Time{}
	for _, w := range l.workers {
		w.wake()
	}
}

// narrow leaves the failing point as the worker's delivery, and gives the handler's error for it.
func (w *worker) narrow(ctx context.Context, in *flow.Inbound) (cause, err error) {
	d := &w.delivery
	left := min(int(in.Backlog().Points), w.loop.CallPoints)
	for size := left; left > 0; {
		acked, failure := w.offer(ctx, in, min(size, left))
		switch left -= acked; {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case failure == nil && acked == 0:
			return nil, fmt.Errorf("the next %d points neither fail nor get acknowledged, and a point can be skipped only after those before it", d.Points.Len())
		case failure == nil:
		case !IsPointError(failure):
			return nil, notAPoint(failure)
		case acked > 0 || d.Points.Len() > 1:
			size = max(1, (d.Points.Len()-acked)/2)
		default:
			empty := flow.Delivery{Source: d.Source, Epoch: d.Epoch, Points: &vqt.Batch{}, Items: d.Items, Memo: d.Memo, LastID: d.LastID}
			if _, without := w.handler.Handle(ctx, &empty); without != nil && without.Error() == failure.Error() {
				return nil, notAPoint(failure)
			}
			return failure, nil
		}
	}
	return nil, errors.New("no point fails by itself, so none was skipped: all went through in smaller calls")
}
