package journal

import (
	"iter"
	"time"

	pb "penstock/proto/penstock/journal/v1"
)

// FirstID is the least id. Scripts use ids as table keys, and gopher-lua pads a table for small integer keys.
const FirstID = 1<<32 + 1

// IDAt gives a LeastID that follows the clock, so that a wiped or restored folder does not repeat the ids of its earlier life.
func IDAt(now time.Time) uint64 {
	const century = 100 * 365 * 24 * time.Hour // of microseconds, which leaves room below 2^53
	if since := now.Sub(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)); since > 0 && since < century {
		return FirstID + uint64(since.Microseconds())
	}
	return FirstID
}

// IDs numbers the entries of a record, or of a piece of one.
type IDs struct {
	First, Count uint64
	// Gaps is pairs of a number of entries, and how many ids are left out after them.
	Gaps []uint64
}

// IDsOf gives a record's ids.
func IDsOf(r *pb.Record) IDs { return IDs{r.FirstId, r.Count, r.Gaps} }

// Runs yields the first id and the length of each run of consecutive ids.
func (ids IDs) Runs() iter.Seq2[uint64, uint64] {
	return func(yield func(first, count uint64) bool) {
		for ; len(ids.Gaps) > 1 && ids.Gaps[0] < ids.Count; ids.Gaps = ids.Gaps[2:] {
			if !yield(ids.First, ids.Gaps[0]) {
				return
			}
			ids.First, ids.Count = ids.First+ids.Gaps[0]+ids.Gaps[1], ids.Count-ids.Gaps[0]
		}
		yield(ids.First, ids.Count)
	}
}

// At is the id of an entry.
func (ids IDs) At(index uint64) (id uint64) {
	for first, count := range ids.Runs() {
		if id = first + index; index < count {
			break
		}
		index -= count
	}
	return id
}

// Trim leaves out the runs that end before an entry, and gives that entry's index in the rest.
func (ids IDs) Trim(index uint64) (IDs, uint64) {
	for ; len(ids.Gaps) > 1 && ids.Gaps[0] <= index; ids.Gaps = ids.Gaps[2:] {
		ids.First, ids.Count, index = ids.First+ids.Gaps[0]+ids.Gaps[1], ids.Count-ids.Gaps[0], index-ids.Gaps[0]
	}
	return ids, index
}

// Slice is the ids of the entries from one index up to another.
func (ids IDs) Slice(from, to uint64) IDs {
	var b idsBuilder
	for first, count := range ids.Runs() {
		if from < min(count, to) {
			b.add(first+from, min(count, to)-from)
		}
		if from, to = excess(from, count), excess(to, count); to == 0 {
			break
		}
	}
	return b.IDs
}

type idsBuilder struct {
	IDs
	run, end uint64 // the last run's length, and the id after it
}

func (b *idsBuilder) add(first, count uint64) {
	if b.Count == 0 {
		b.First = first
	} else if first != b.end {
		b.Gaps, b.run = append(b.Gaps, b.run, first-b.end), 0
	}
	b.Count, b.run, b.end = b.Count+count, b.run+count, first+count
}
