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
		x.NextId = record.FirstId + record.Count
		segment.Entries += record.Count
		for i, cursor := range record.Cursors {
			x.extend(segment, cursor, record.Epoch, record.Positions[i]+record.Count)
		}
	}
	for cursor, ack := range commit.Acks {
		if c := x.Cursors[cursor]; c != nil {
			acknowledge(c, ack)
		}
	}
}

// extend gives a cursor the positions up to end. Any that damage skipped are
// included, and count as dropped when a reader fails to find them.
func (x index) extend(segment *pb.Segment, cursor, epoch, end uint64) {
	c := x.Cursors[cursor]
	if c == nil {
		c = &pb.Cursor{}
		x.Cursors[cursor] = c
	}
	if len(c.Spans) == 0 || c.Spans[len(c.Spans)-1].Epoch != epoch {
		c.Spans = append(c.Spans, &pb.Span{Epoch: epoch, First: c.Accepted, Progress: &pb.Progress{}})
	}
	if segment.Extents == nil {
		segment.Extents = map[uint64]*pb.Extent{}
	}
	if segment.Extents[cursor] == nil {
		segment.Extents[cursor] = &pb.Extent{First: c.Accepted}
	}
	c.Accepted, c.Spans[len(c.Spans)-1].End, segment.Extents[cursor].End = end, end, end
}

func acknowledge(c *pb.Cursor, ack *pb.Ack) {
	c.Memo = newerMemo(c.Memo, ack.Memo)
	for _, span := range c.Spans {
		if progress := ack.Epochs[span.Epoch]; progress != nil {
			span.Progress = mergeProgress(span.Progress, progress)
			span.Progress.Done = Ranges(span.Progress.Done).Within(span.First, span.End)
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
		}
	}
}

// spent gives a test for whether every cursor has completed all that a segment holds.
func (x index) spent() func(*pb.Segment) bool {
	done := make(map[uint64]Ranges, len(x.Cursors))
	for cursor, c := range x.Cursors {
		done[cursor] = completed(c, nil)
	}
	return func(segment *pb.Segment) bool {
		for cursor, extent := range segment.Extents {
			if open, _ := done[cursor].Gap(extent.First); open < extent.End {
				return false
			}
		}
		return true
	}
}
