package ingest

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"penstock/pkg/journal"
	"penstock/pkg/vqt"
	pb "penstock/proto/penstock/journal/v1"
)

// A block is closed at either limit. Larger ones compress no better.
const (
	blockPoints = 8192
	blockSize   = 512 << 10
)

// group is the pushes that share a sync. Ingest.mu guards it until it is sealed.
type group struct {
	blocks      []*block
	count, size int
	sessions    map[string]uint64
	// retired is names that hold up to this group's last point.
	retired []*pb.ItemName
	note    *pb.Note
	sealed  bool

	done chan struct{}
	err  error
}

// route is the stores of a set. Its items share one, so they compare by pointer.
type route struct {
	stores []uint64
	// lanes are where its points keep their order: the stores, and 0 for the current values of a set that has none.
	lanes []uint64
}

// block is points that will be one record.
type block struct {
	route  *route
	via    []uint64
	points vqt.Batch
	latest []latest
	size   int
}

// latest is an item's last point in a block. A pointer beside every point would keep the collector busy.
type latest struct {
	item  *item
	point int
}

// note takes the items of the points that are about to be added.
func (b *block) note(items []*item) {
	list, start := b.latest, b.points.Len()
	for i, it := range items {
		if it.slot >= len(list) || list[it.slot].item != it {
			it.slot, list = len(list), append(list, latest{item: it})
		}
		list[it.slot].point = start + i
	}
	b.latest = list
}

func (b *block) emptied() *block {
	b.points.Reset()
	b.latest, b.size = b.latest[:0], 0
	return b
}

// add appends points of one route to a group, after all earlier points for any of its stores.
func (in *Ingest) add(g *group, points *vqt.Batch, items []*item, route *route, via []uint64) {
	for from := 0; from < points.Len(); {
		b := in.openBlock(g, route, via)
		rest := points.Slice(from, points.Len())
		part := rest.Slice(0, max(1, rest.Fit(blockPoints-b.points.Len(), blockSize-b.size)))
		size := part.Size()
		b.note(items[from:][:part.Len()])
		b.points.Extend(part)
		b.size += size
		g.count, g.size, from = g.count+part.Len(), g.size+size, from+part.Len()
	}
}

// openBlock gives a block of the last group that points can join without overtaking any in the same lane.
func (in *Ingest) openBlock(g *group, r *route, via []uint64) *block {
	b := in.latest[r.lanes[0]]
	if b != nil && b.route == r && slices.Equal(b.via, via) && b.points.Len() < blockPoints && b.size < blockSize &&
		!slices.ContainsFunc(r.lanes[1:], func(lane uint64) bool { return in.latest[lane] != b }) {
		return b
	}
	if b, _ = in.spare.Get().(*block); b == nil {
		b = new(block)
	}
	b.route, b.via, g.blocks = r, via, append(g.blocks, b)
	for _, lane := range r.lanes {
		in.latest[lane] = b
	}
	return b
}

func (g *group) encode(codec *vqt.Codec) (entry journal.Entry, err error) {
	for _, b := range g.blocks {
		entry.Records = append(entry.Records, &pb.Record{
			Count: uint64(b.points.Len()), Cursors: b.route.stores, Via: b.via, Payload: codec.Encode(&b.points),
		})
	}
	for name, batch := range g.sessions {
		g.note.Sessions = append(g.note.Sessions, &pb.Session{Name: name, Batch: batch})
	}
	entry.Note, err = proto.Marshal(g.note)
	return entry, err
}

func (g *group) finish(err error) {
	g.blocks, g.note, g.err = nil, nil, err
	close(g.done)
}

// Receipt stands for points on their way to the disk. The zero Receipt stands for none.
type Receipt struct{ group *group }

// Ready reports whether Wait would return at once.
func (r Receipt) Ready() bool {
	if r.group == nil {
		return true
	}
	select {
	case <-r.group.done:
		return true
	default:
		return false
	}
}

// Wait returns nil once the points are synced, with all that their writer wrote before.
func (r Receipt) Wait(ctx context.Context) error {
	if r.group == nil {
		return nil
	}
	select {
	case <-r.group.done:
		return r.group.err
	case <-ctx.Done():
		return ctx.Err()
	}
}
