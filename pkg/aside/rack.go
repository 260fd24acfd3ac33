package aside

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"penstock/pkg/journal"
	pb "penstock/proto/penstock/node/v1"
)

// stream is one epoch of one source.
type stream struct{ source, epoch uint64 }

// point is what an entry counts as in the ledger. A safID of 0 is no point.
type point struct {
	stream
	safID uint64
}

func pointOf(entry *pb.ShelfEntry) point {
	return point{stream{entry.Source, entry.Aside.Epoch}, entry.Aside.SafId}
}

// slot is where an entry lies in the shelf's journal.
type slot struct {
	point
	id, shelfEpoch, position uint64
}

func idsOf(slots []slot) (ids []uint64) {
	for _, s := range slots {
		ids = append(ids, s.id)
	}
	return ids
}

// rack is the index of one store's entries.
type rack struct {
	// adding is held from the check of the limit until the entries are in. It is taken before the shelf's mu.
	adding sync.Mutex

	slots   map[uint64]slot // by id
	entries map[point]int
	// unacked has the entries' saf_ids by their own ids, until their point is acknowledged, even if they leave before.
	unacked map[stream]map[uint64]uint64
	tally   *pb.ShelfTally
	version uint64 // of the stored tally
}

func newRack() *rack {
	return &rack{
		slots: map[uint64]slot{}, entries: map[point]int{}, unacked: map[stream]map[uint64]uint64{},
		tally: &pb.ShelfTally{Sources: map[uint64]*pb.PointTally{}},
	}
}

func (r *rack) source(id uint64) *pb.PointTally {
	if r.tally.Sources == nil {
		r.tally.Sources = map[uint64]*pb.PointTally{}
	}
	r.tally.Sources[id] = cmp.Or(r.tally.Sources[id], &pb.PointTally{})
	return r.tally.Sources[id]
}

// knows reports whether the entry is here, or was while its point was being tried.
func (r *rack) knows(entry *pb.ShelfEntry) bool {
	p := pointOf(entry)
	held, ok := r.slots[entry.Aside.Id]
	return ok && held.point == p || p.safID != 0 && r.unacked[p.stream][entry.Aside.Id] == p.safID
}

func (r *rack) hold(entry *pb.ShelfEntry, at journal.Found) {
	p := pointOf(entry)
	r.slots[entry.Aside.Id] = slot{p, entry.Aside.Id, at.Epoch, at.Position}
	if r.entries[p]++; r.entries[p] == 1 && p.safID != 0 {
		r.source(p.source).Held++
	}
}

// release counts a point when its last entry leaves.
func (r *rack) release(s slot, count func(*pb.PointTally)) {
	delete(r.slots, s.id)
	if r.entries[s.point]--; r.entries[s.point] > 0 {
		return
	}
	if delete(r.entries, s.point); s.safID != 0 {
		r.source(s.source).Held--
		count(r.source(s.source))
	}
}

// expect notes that an entry's point may yet be acknowledged.
func (r *rack) expect(entry *pb.ShelfEntry) {
	p := pointOf(entry)
	if p.safID == 0 {
		return
	}
	if r.unacked[p.stream] == nil {
		r.unacked[p.stream] = map[uint64]uint64{}
	}
	r.unacked[p.stream][entry.Aside.Id] = p.safID
}

// settle takes an ack of the saf_ids from first to last, and counts those that were set aside.
func (r *rack) settle(from stream, first, last uint64) int {
	var acked []uint64
	maps.DeleteFunc(r.unacked[from], func(_, safID uint64) bool {
		if first <= safID && safID <= last {
			acked = append(acked, safID)
		}
		return safID <= last
	})
	if len(r.unacked[from]) == 0 {
		delete(r.unacked, from)
	}
	slices.Sort(acked)
	return len(slices.Compact(acked))
}

// pick gives the slots with those ids, or all, oldest first.
func (r *rack) pick(ids []uint64) (slots []slot) {
	if len(ids) == 0 {
		slots = slices.Collect(maps.Values(r.slots))
	}
	for _, id := range ids {
		if s, ok := r.slots[id]; ok {
			slots = append(slots, s)
		}
	}
	slices.SortFunc(slots, func(a, b slot) int { return cmp.Compare(a.position, b.position) })
	return slices.Compact(slots)
}
