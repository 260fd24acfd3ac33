package journal

import (
	pb "penstock/proto/penstock/journal/v1"
)

// index is what the journal knows without reading a segment. Only commits
// change it, in the same way when they are written and when they are replayed.
type index struct{ *pb.Checkpoint }

func (x index) active() *pb.Segment { return x.Segments[len(x.Segments)-1] }

// apply takes in a commit of the active segment that ends at offset end.
func (x index) apply(commit *pb.Commit, end int64) {
	segment := x.active()
	segment.Size = end
	for _, record := range commit.Records {
		x.NextId = max(x.NextId, IDsOf(record).At(record.Count-1)+1)
		segment.Entries += record.Count
		for i, cursor := range record.Cursors {
			x.extend(segment, cursor, record.Epoch, record.Positions[i], record.Positions[i]+record.Count)
		}
	}
	x.acknowledge(commit.Acks)
}

// extend gives a cursor the positions up to end. Any before first that damage
// skipped are included, and count as dropped when a reader fails to find them.
func (x index) extend(segment *pb.Segment, cursor, epoch, first, end uint64) {
	c := x.Cursors[cursor]
	if c == nil {
		c = &pb.Cursor{}
		x.Cursors[cursor] = c
	}
	if segment.Extents == nil {
		segment.Extents = map[uint64]*pb.Extent{}
	}
	if segment.Extents[cursor] == nil {
		segment.Extents[cursor] = &pb.Extent{First: min(first, c.Accepted)}
	}
	segment.Extents[cursor].End = end
	extend(c, epoch, end)
}

func (x index) acknowledge(acks map[uint64]*pb.Ack) {
	for cursor, ack := range acks {
		if c := x.Cursors[cursor]; c != nil {
			acknowledge(c, ack)
		}
	}
}

// retire folds each cursor's oldest epochs into its totals, once they are over and complete.
func (x index) retire(present uint64) {
	for _, c := range x.Cursors {
		for len(c.Spans) > 0 {
			span := c.Spans[0]
			if span.Epoch == present || Ranges(span.Progress.GetDone()).Count() < span.End-span.First {
				break
			}
			var sum Ledger
			sum.add(span.First, c.Retired)
			sum.add(span.End-span.First, span.Progress)
			c.Retired, c.Spans = &pb.Progress{Filtered: sum.Filtered, SetAside: sum.SetAside, Dropped: sum.Dropped}, c.Spans[1:]
			c.RetiredEpoch = span.Epoch
		}
	}
}

// progress is the completed positions, by cursor.
type progress map[uint64]Ranges

func (x index) progress() progress {
	p := make(progress, len(x.Cursors))
	for cursor, c := range x.Cursors {
		p[cursor] = completed(c, nil)
	}
	return p
}

// covers reports whether a cursor has completed the positions from first up to end.
func (p progress) covers(cursor, first, end uint64) bool {
	open, _ := p[cursor].Gap(first)
	return open >= end
}

// needs reports whether a cursor has yet to complete what a segment holds for it.
func (p progress) needs(cursor uint64, segment *pb.Segment) bool {
	extent := segment.Extents[cursor]
	return !p.covers(cursor, extent.GetFirst(), extent.GetEnd())
}

// spent reports whether no cursor needs a segment.
func (p progress) spent(segment *pb.Segment) bool {
	for cursor := range segment.Extents {
		if p.needs(cursor, segment) {
			return false
		}
	}
	return true
}
