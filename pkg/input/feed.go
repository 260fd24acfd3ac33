package input

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"penstock/pkg/aside"
	"penstock/pkg/model"
	"penstock/pkg/vqt"
	"penstock/pkg/wake"
)

// grace is how long a feed goes on writing what it has taken, once its run is to end.
const grace = 3 * time.Second

// Feed takes messages and points into the journals, in order. One goroutine calls Take, Put and Item; any may call the rest.
// Its own goroutine syncs one pile while the next gathers, and waits out a full journal or an owner that is away.
type Feed struct {
	// Log names the input.
	Log *slog.Logger
	// Gaps is for what upstream does not keep until it is taken.
	Gaps *Gaps

	in      *Input
	run     context.Context
	decoder Decoder
	points  Points
	// writing outlasts run by the grace.
	writing context.Context
	stop    context.CancelCauseFunc
	woken   chan struct{}
	running sync.WaitGroup
	// units is by path, and nil until there are some.
	units atomic.Pointer[map[string]string]

	mu   sync.Mutex
	open *pile
	// swapped, if anyone waits for room, is closed when there is a new open pile.
	swapped chan struct{}
}

// Open starts a feed, for an actor that needs no Run. It must be closed before the next is opened.
// Only Take needs a decoder. The object's Spec must embed kind.Intake.
func (in *Input) Open(ctx context.Context, object *model.Object, decoder Decoder) *Feed {
	f := &Feed{
		Log: in.env.Log.With("source", object.Path), Gaps: &in.Gaps, in: in, run: ctx, decoder: decoder,
		woken: make(chan struct{}, 1), open: &pile{},
	}
	f.writing, f.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	in.fail(&in.down, nil)
	c := &committer{in: in, writer: newWriter(in.env.Router, in.id), limit: object.Spec.(interface{ AsideLimit() int }).AsideLimit()}
	f.running.Go(func() {
		defer context.AfterFunc(ctx, func() { time.AfterFunc(grace, func() { f.stop(errStopped) }) })()
		f.stop(c.run(f.writing, f.next))
	})
	return f
}

// Close writes what was taken, within the grace. No function given to Then runs after it.
func (f *Feed) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	_ = f.Sync(ctx) // what is left was not acknowledged
	f.stop(errStopped)
	f.running.Wait()
	f.in.lose(f.open, errStopped)
	f.Gaps.Close()
	f.in.unkept.Close()
	f.in.fail(&f.in.held, nil)
	f.in.mu.Lock()
	defer f.in.mu.Unlock()
	f.in.counts.Connected = false
	clear(f.in.warnings)
}

// next waits for a pile with anything in it, and puts an empty one in its place.
func (f *Feed) next(empty *pile) *pile {
	select {
	case <-f.writing.Done():
		return nil
	case <-f.woken:
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	p := f.open
	if f.open = empty; f.swapped != nil {
		close(f.swapped)
		f.swapped = nil
	}
	return p
}

// unlock ends a change of the open pile.
func (f *Feed) unlock() {
	f.mu.Unlock()
	wake.Signal(f.woken)
}

// lockRoom takes mu once the open pile has room, unless it fails.
func (f *Feed) lockRoom(ctx context.Context) error {
	for f.mu.Lock(); f.open.full(); f.mu.Lock() {
		if f.swapped == nil {
			f.swapped = make(chan struct{})
		}
		swapped := f.swapped
		f.mu.Unlock()
		select {
		case <-swapped:
		case <-ctx.Done():
			return ctx.Err()
		case <-f.writing.Done():
			return context.Cause(f.writing)
		}
	}
	return nil
}

// Take decodes a message and queues its points, or sets it aside. It waits while the feed is full.
// With an error the message is not taken: the run is ending, or it is the decoder's ErrLater.
func (f *Feed) Take(m *Message) error {
	refusal := f.points.decode(f.run, f.decoder, m)
	switch {
	case refusal == nil:
	case f.run.Err() != nil:
		return f.run.Err()
	case errors.Is(refusal, ErrLater):
		return refusal
	case errors.Is(refusal, ErrSkip):
		f.Skip(1)
		return nil
	}
	return f.add(m, refusal)
}

// SetAside is Take for a message that is known to be of no use.
func (f *Feed) SetAside(m *Message, reason error) error {
	f.points.batch.Reset()
	return f.add(m, reason)
}

func (f *Feed) add(m *Message, refusal error) error {
	if err := f.lockRoom(f.run); err != nil {
		return err
	}
	defer f.unlock()
	f.open.addMessage(m, &f.points.batch, refusal)
	f.open.names = f.points.names
	return nil
}

// Item gives the Point.Item for Put of a path, which is absolute or relative to the input.
func (f *Feed) Item(name string) uint64 { return f.points.Item(name) }

// Put is Take for points that need no decoding. Each counts as a message, and is set aside by itself.
func (f *Feed) Put(points *vqt.Batch) error {
	if err := f.lockRoom(f.run); err != nil {
		return err
	}
	defer f.unlock()
	for i := range points.Len() {
		f.open.addPoint(points.At(i))
	}
	f.open.names = f.points.names
	return nil
}

// Skip counts messages that are left out on purpose.
func (f *Feed) Skip(messages int) {
	f.mu.Lock()
	defer f.unlock()
	f.open.skipped += uint64(messages)
}

// Then calls ack once all that was taken before is synced or set aside, or never if the feed is closed first.
// The calls are in order, on the feed's goroutine, and may come after their connection has ended. They must not wait for the feed.
func (f *Feed) Then(ack func()) {
	f.mu.Lock()
	defer f.unlock()
	f.open.then = append(f.open.then, ack)
}

// Sync waits until all that was taken is synced or set aside, and acknowledged. It works for a grace after the run has ended.
func (f *Feed) Sync(ctx context.Context) error {
	synced := make(chan struct{})
	f.Then(func() { close(synced) })
	select {
	case <-synced:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-f.writing.Done():
		return context.Cause(f.writing)
	}
}

// Connected turns the input good.
func (f *Feed) Connected() {
	f.in.mu.Lock()
	defer f.in.mu.Unlock()
	if !f.in.counts.Connected {
		f.Log.Info("connected")
	}
	f.in.counts.Connected, f.in.down = true, ""
}

// Lost turns the input bad, and marks its items after all that was taken. Only a source that reconnects within Connect calls it.
func (f *Feed) Lost(cause error) {
	f.in.fail(&f.in.down, cause)
	f.in.mu.Lock()
	f.in.counts.Connected = false
	f.in.mu.Unlock()
	f.mu.Lock()
	defer f.unlock()
	if f.open.lostAt == 0 {
		f.open.lostAt = time.Now().UnixNano()
	}
}

// Warn shows a warning in the status until the feed is closed, in place of the last on that subject. An empty one shows none.
func (f *Feed) Warn(subject, warning string) {
	f.in.mu.Lock()
	defer f.in.mu.Unlock()
	if f.in.warnings[subject] = aside.Brief(warning); warning == "" {
		delete(f.in.warnings, subject)
	}
}
