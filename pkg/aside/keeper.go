package aside

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"

	"penstock/pkg/flow"
	"penstock/pkg/model"
	"penstock/pkg/sink"
	"penstock/pkg/vqt"
	pb "penstock/proto/penstock/node/v1"
	api "penstock/proto/penstock/v1"
)

// Keeper sets things aside for one handler of a store. A call is Begin, any Points and Sends, Sync and Settle.
type Keeper struct {
	shelf Shelf
	store uint64
	limit int
	// replaying keeps nothing, since the point at hand is still on a shelf.
	replaying bool
	codec     vqt.Codec

	// Of the call in progress.
	delivery *flow.Delivery
	tree     *model.Tree
	unsynced []*pb.ShelfEntry
	equals   map[uint64]uint64 // how many entries each identity has
	refusal  string            // in a replay, the first reason
	ends     []int             // the index after each run's last point; empty until it is needed
}

// Keeper makes a keeper for a store that may have up to limit entries.
func (s Shelf) Keeper(store uint64, limit int) *Keeper {
	return &Keeper{shelf: s, store: store, limit: limit}
}

// Replaying reports whether the handler's points come from a shelf.
func (k *Keeper) Replaying() bool { return k.replaying }

// Begin starts a call.
func (k *Keeper) Begin(d *flow.Delivery, tree *model.Tree) {
	k.delivery, k.tree, k.unsynced, k.equals, k.refusal, k.ends = d, tree, nil, nil, "", k.ends[:0]
}

// Point sets aside the call's point at index, with the next Sync.
func (k *Keeper) Point(index int, reason string) {
	k.unsynced = append(k.unsynced, k.point(index, reason))
}

func (k *Keeper) point(index int, reason string) *pb.ShelfEntry {
	d, entry := k.delivery, k.newEntry(index, reason, nil)
	var alone vqt.Batch
	alone.Append(d.Points.At(index))
	item := d.Items[alone.Items[0]]
	entry.Aside.Item = item.GetPath()
	entry.Body = &pb.ShelfEntry_Point{Point: &pb.ShelvedPoint{Block: append([]byte{}, k.codec.Encode(&alone)...), Item: item, Via: d.Via}}
	return entry
}

// Send sends messages, and gives the length of the prefix that the broker confirmed or that is synced on the shelf.
// Topic is the sink's default. Origin gives the index of the point that a message counts as, and whether it is known to stem from it.
func (k *Keeper) Send(ctx context.Context, to sink.Sink, topic string, b sink.Batch, origin func(message int) (int, bool)) (int, error) {
	b.Key = []byte(k.sourcePath())
	result := to.Send(ctx, b)
	var entries []*pb.ShelfEntry
	for _, rejection := range result.Rejected {
		m := b.Messages[rejection.Index]
		index, known := origin(rejection.Index)
		entry := k.newEntry(index, rejection.Reason, &m)
		entry.Aside.Topic, entry.Body = Brief(cmp.Or(m.Topic, topic)), &pb.ShelfEntry_Message{Message: shelveMessage(m)}
		if known {
			entry.Aside.Item = k.delivery.Items[k.delivery.Points.Items[index]].GetPath()
		}
		entries = append(entries, entry)
	}
	if err := k.keep(entries); err != nil {
		return result.Rejected[0].Index, err
	}
	return result.Settled, result.Err
}

// Sync must succeed before any of the call's points is acknowledged.
func (k *Keeper) Sync() error {
	entries := k.unsynced
	k.unsynced = nil
	return k.keep(entries)
}

func (k *Keeper) keep(entries []*pb.ShelfEntry) error {
	if !k.replaying {
		return k.shelf.add(k.store, k.limit, entries)
	}
	if len(entries) > 0 {
		k.refusal = cmp.Or(k.refusal, "set aside again: "+entries[0].Aside.Reason)
	}
	return nil
}

// Settle is told how many points the call acknowledged, and gives how many of them were set aside, in this try or an earlier one.
func (k *Keeper) Settle(acked int) int {
	if acked == 0 || k.replaying {
		return 0
	}
	k.ends = k.ends[:0] // a call may be settled in parts, each with its own runs
	k.shelf.mu.Lock()
	defer k.shelf.mu.Unlock()
	return k.shelf.rack(k.store).settle(stream{k.delivery.Source, k.delivery.Epoch}, k.safID(0), k.safID(acked-1))
}

// newEntry derives the id from what the entry is, so that it is the same in each try and on each host.
func (k *Keeper) newEntry(index int, reason string, m *sink.Message) *pb.ShelfEntry {
	d := k.delivery
	shown := &api.Aside{Reason: Brief(reason), Source: k.sourcePath(), Epoch: d.Epoch, SafId: k.safID(index)}
	identity := fmt.Appendf(nil, "%d %d %d", d.Source, d.Epoch, shown.SafId)
	if m != nil {
		identity = fmt.Appendf(identity, " %q %q %x", m.Topic, m.Key, sha256.Sum256(m.Payload))
	}
	if shown.SafId == 0 { // an empty call is no try of an earlier one
		identity = append(identity, rand.Text()...)
	}
	if k.equals == nil {
		k.equals = map[uint64]uint64{}
	}
	first := idOf(identity)
	shown.Id = first + k.equals[first] // a call's equal messages get successive ids
	k.equals[first]++
	return &pb.ShelfEntry{Aside: shown, Source: d.Source}
}

// safID gives the id of the call's point at index, or 0 if it has no points.
func (k *Keeper) safID(index int) uint64 {
	runs := k.delivery.Runs
	if len(k.ends) == 0 {
		end := 0
		for _, run := range runs {
			end += run.Count
			k.ends = append(k.ends, end)
		}
	}
	i, _ := slices.BinarySearch(k.ends, index+1)
	if i == len(runs) {
		return 0
	}
	return runs[i].FirstID + uint64(index-(k.ends[i]-runs[i].Count))
}

func (k *Keeper) sourcePath() string {
	if source := k.tree.ByID(k.delivery.Source); source != nil {
		return source.Path
	}
	return ""
}
