package aside

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"penstock/pkg/consume"
	"penstock/pkg/flow"
	"penstock/pkg/model"
	"penstock/pkg/sink"
	pb "penstock/proto/penstock/node/v1"
	api "penstock/proto/penstock/v1"
)

const (
	// A replay goes in chunks, between which the store's own calls go on. A crash repeats at most one.
	chunkEntries = 256
	chunkSize    = 4 << 20

	listedFailures = 100
	// clearPatience is for taking off what was delivered, which goes on even if the caller has left.
	clearPatience = 30 * time.Second
)

// ErrStarting is the error of a Store that will have a desk in a moment.
var ErrStarting = errors.New("the store is starting")

// Store is an actor that sets things aside.
type Store interface {
	// Desk gives the desk of the Run that has the object's settings, or why there is none.
	Desk(*model.Object) (*Desk, error)
}

// Check says why an entry's message may not be sent now. The entry then stays.
type Check func(*api.Aside, sink.Message) error

// Desk does for one Run of a store what an operator asks.
type Desk struct {
	Control consume.Control
	// Keeper is the desk's own.
	Keeper *Keeper
	Model  *model.Live
	// Sink and Check may be nil.
	Sink       sink.Sink
	Check      Check
	NewHandler func(*Keeper) consume.Handler
	// Retake is for an input's own entries, which have no source component. One that is no store needs none of the above.
	Retake Retake

	replaying sync.Mutex
}

// Skip sets aside the point that the store keeps failing on.
func (d *Desk) Skip(ctx context.Context) (*api.Aside, error) {
	if d.NewHandler == nil {
		return nil, errors.New("an input sets aside by itself what it cannot take")
	}
	var entry *pb.ShelfEntry
	err := d.Control.Skip(ctx, func(failing *flow.Delivery, cause error) error {
		d.Keeper.Begin(failing, d.Model.Tree())
		entry = d.Keeper.point(0, cause.Error())
		if err := d.Keeper.keep([]*pb.ShelfEntry{entry}); err != nil {
			return err
		}
		d.Keeper.Settle(1)
		return nil
	})
	if err != nil {
		return nil, err
	}
	entry.Aside.Time = timestamppb.Now()
	return Show(entry)
}

// Replay gives entries to the store again, in order, and passes the ids of those that it took to taken.
func (d *Desk) Replay(
	ctx context.Context, entries iter.Seq2[*pb.ShelfEntry, error], taken func(context.Context, []uint64) error,
) (*api.ReplayAsideResponse, error) {
	if !d.replaying.TryLock() {
		return nil, errors.New("another replay is running")
	}
	defer d.replaying.Unlock()
	r := &replay{Desk: d, taken: taken, keeper: &Keeper{replaying: true}, result: &api.ReplayAsideResponse{}}
	if d.NewHandler != nil {
		r.handler = d.NewHandler(r.keeper)
		defer r.handler.Close()
	}
	var chunk []*pb.ShelfEntry
	size := 0
	for entry, err := range entries {
		if err != nil {
			return nil, err
		}
		if len(chunk) == chunkEntries || size >= chunkSize {
			if err := r.chunk(ctx, chunk); err != nil {
				return nil, err
			}
			chunk, size = nil, 0
		}
		chunk, size = append(chunk, entry), size+proto.Size(entry)
	}
	return r.result, r.chunk(ctx, chunk)
}

func alike(a, b *pb.ShelfEntry) bool {
	return a.Source == b.Source && a.Aside.Source == b.Aside.Source && (a.GetMessage() == nil) == (b.GetMessage() == nil)
}

// replay is one Replay. Its handler is its own, so that old points leave the live one's memory alone.
type replay struct {
	*Desk
	taken   func(context.Context, []uint64) error
	keeper  *Keeper
	handler consume.Handler
	result  *api.ReplayAsideResponse
	done    []uint64
	// halt is a failure that is no entry's fault. It stands for all later entries, which would each wait for it.
	halt error
}

// chunk takes off what was delivered in one step, however its sources alternate.
func (r *replay) chunk(ctx context.Context, entries []*pb.ShelfEntry) error {
	for r.done, entries = nil, slices.DeleteFunc(entries, r.barred); len(entries) > 0; {
		end := 1
		for end < len(entries) && alike(entries[0], entries[end]) {
			end++
		}
		r.give(ctx, entries[:end])
		entries = entries[end:]
	}
	if len(r.done) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), clearPatience)
	defer cancel()
	if err := r.taken(ctx, r.done); err != nil {
		return fmt.Errorf("%d entries were replayed but are still listed: %w", len(r.done), err)
	}
	r.result.Replayed += uint64(len(r.done))
	return nil
}

// barred fails an entry that does not pass the Check.
func (r *replay) barred(entry *pb.ShelfEntry) bool {
	if r.Check == nil || entry.GetMessage() == nil {
		return false
	}
	err := r.Check(entry.Aside, messageOf(entry.GetMessage()))
	if err != nil {
		r.fail(entry, err.Error())
	}
	return err != nil
}

// give takes entries that are alike.
func (r *replay) give(ctx context.Context, entries []*pb.ShelfEntry) {
	tried := 0
	switch {
	case r.halt != nil:
	case r.Retake != nil && entries[0].Source == 0:
		tried, r.halt = r.retake(ctx, entries)
	default:
		r.halt = r.Control.Alone(ctx, func(ctx context.Context) (err error) {
			if entries[0].GetMessage() != nil {
				tried, err = r.send(ctx, entries)
			} else {
				tried, err = r.offer(ctx, entries)
			}
			return err
		})
	}
	for _, entry := range entries[tried:] {
		r.fail(entry, r.halt.Error())
	}
}

func (r *replay) fail(entry *pb.ShelfEntry, reason string) {
	if r.result.Failed++; r.result.Failed <= listedFailures {
		r.result.Failures = append(r.result.Failures, &api.ReplayFailure{Id: entry.Aside.Id, Reason: Brief(reason)})
	}
}

func (r *replay) send(ctx context.Context, entries []*pb.ShelfEntry) (tried int, err error) {
	batch := sink.Batch{Key: []byte(entries[0].Aside.Source)}
	if r.Sink == nil {
		for _, entry := range entries {
			r.fail(entry, "the store has no sink now")
		}
		return len(entries), nil
	}
	for _, entry := range entries {
		batch.Messages = append(batch.Messages, messageOf(entry.GetMessage()))
	}
	result := r.Sink.Send(ctx, batch)
	for i, entry := range entries[:result.Settled] {
		if len(result.Rejected) > 0 && result.Rejected[0].Index == i {
			r.fail(entry, result.Rejected[0].Reason)
			result.Rejected = result.Rejected[1:]
		} else {
			r.done = append(r.done, entry.Aside.Id)
		}
	}
	return result.Settled, result.Err
}

func (r *replay) offer(ctx context.Context, entries []*pb.ShelfEntry) (tried int, err error) {
	for i, entry := range entries {
		d, err := deliveryOf(entry)
		if err != nil {
			r.fail(entry, err.Error())
			continue
		}
		switch outcome, err := r.handler.Handle(ctx, d); {
		case outcome.Count > 0 && r.keeper.refusal == "":
			r.done = append(r.done, entry.Aside.Id)
		case err == nil:
			r.fail(entry, cmp.Or(r.keeper.refusal, "it was not acknowledged"))
		case consume.IsPointError(err):
			r.fail(entry, err.Error())
		default:
			return i, err
		}
	}
	return len(entries), nil
}
