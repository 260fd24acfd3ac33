package journal

import (
	"maps"
	"slices"

	pb "penstock/proto/penstock/journal/v1"
)

// Merge is all that either ack says. It changes neither, and may share their memory.
func Merge(a, b *pb.Ack) *pb.Ack {
	merged := &pb.Ack{Epochs: map[uint64]*pb.Progress{}, Memo: newerMemo(a.GetMemo(), b.GetMemo())}
	maps.Copy(merged.Epochs, a.GetEpochs())
	for epoch, progress := range b.GetEpochs() {
		merged.Epochs[epoch] = mergeProgress(merged.Epochs[epoch], progress)
	}
	return merged
}

func mergeProgress(a, b *pb.Progress) *pb.Progress {
	return &pb.Progress{
		Done:     Ranges(a.GetDone()).Union(b.GetDone()),
		Filtered: max(a.GetFiltered(), b.GetFiltered()),
		SetAside: max(a.GetSetAside(), b.GetSetAside()),
		Dropped:  max(a.GetDropped(), b.GetDropped()),
	}
}

func newerMemo(a, b *pb.Memo) *pb.Memo {
	if b.GetVersion() > a.GetVersion() {
		return b
	}
	return a
}

// Ledger counts the entries addressed to one cursor.
type Ledger struct {
	Accepted, Delivered, Queued, Filtered, SetAside, Dropped uint64
}

// add counts done entries. After a restore the causes can outnumber them, so each is capped.
func (l *Ledger) add(done uint64, p *pb.Progress) {
	dropped := min(p.GetDropped(), done)
	setAside := min(p.GetSetAside(), done-dropped)
	filtered := min(p.GetFiltered(), done-dropped-setAside)
	l.Dropped, l.SetAside, l.Filtered = l.Dropped+dropped, l.SetAside+setAside, l.Filtered+filtered
	l.Delivered += done - dropped - setAside - filtered
}

// retiredEnd is the position before which a cursor has completed everything.
func retiredEnd(c *pb.Cursor) uint64 {
	if len(c.GetSpans()) == 0 {
		return c.GetAccepted()
	}
	return c.Spans[0].First
}

// completed is the positions that the cursor has done, plus those of an ack.
// An ack counts only within its epoch's span, so an old one never covers new entries.
func completed(c *pb.Cursor, ack *pb.Ack) Ranges {
	done := Ranges{0, retiredEnd(c)}.Union(nil)
	for _, span := range c.GetSpans() {
		claimed := Ranges(ack.GetEpochs()[span.Epoch].GetDone()).Within(span.First, span.End)
		done = done.Union(span.Progress.GetDone()).Union(claimed)
	}
	return done
}

// Cursors lists every cursor that a record was ever addressed to.
func (j *Journal) Cursors() []uint64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Sorted(maps.Keys(j.index.Cursors))
}

// Ledger gives a cursor's durable figures. Queued is counted from what the segments hold.
func (j *Journal) Ledger(cursor uint64) Ledger {
	j.mu.Lock()
	defer j.mu.Unlock()
	c := j.index.Cursors[cursor]
	ledger := Ledger{Accepted: c.GetAccepted()}
	ledger.add(retiredEnd(c), c.GetRetired())
	for _, span := range c.GetSpans() {
		ledger.add(Ranges(span.Progress.GetDone()).Count(), span.Progress)
	}
	done := completed(c, nil)
	for _, segment := range j.index.Segments {
		ledger.Queued += waiting(segment.Extents[cursor], done)
	}
	return ledger
}

func waiting(e *pb.Extent, done Ranges) uint64 {
	return e.GetEnd() - e.GetFirst() - done.Within(e.GetFirst(), e.GetEnd()).Count()
}

// Acked is what a cursor has completed, with an entry for each epoch that an
// ack could still matter to: the present one, and those not yet retired.
func (j *Journal) Acked(cursor uint64) *pb.Ack {
	j.mu.Lock()
	defer j.mu.Unlock()
	c := j.index.Cursors[cursor]
	ack := &pb.Ack{Epochs: map[uint64]*pb.Progress{j.epoch: {}}, Memo: c.GetMemo()}
	for _, span := range c.GetSpans() {
		ack.Epochs[span.Epoch] = span.Progress
	}
	return ack
}

// Completed is the positions that a cursor has done, plus those that an ack validly claims.
func (j *Journal) Completed(cursor uint64, claim *pb.Ack) Ranges {
	j.mu.Lock()
	defer j.mu.Unlock()
	return completed(j.index.Cursors[cursor], claim)
}

// Acknowledge merges an ack into a cursor, with the next commit.
func (j *Journal) Acknowledge(cursor uint64, ack *pb.Ack) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.acks[cursor] = Merge(j.acks[cursor], ack)
	j.wake()
}

// Drop gives up on a cursor's open positions from first up to end, durably, and says how many there were.
func (j *Journal) Drop(cursor, first, end uint64) (count uint64, err error) {
	if err := j.Flush(); err != nil {
		return 0, err
	}
	ack := &pb.Ack{Epochs: map[uint64]*pb.Progress{}}
	j.mu.Lock()
	for _, span := range j.index.Cursors[cursor].GetSpans() {
		done := Ranges(span.Progress.GetDone())
		all := done.Union(Ranges{first, end}.Within(span.First, span.End))
		if lost := all.Count() - done.Count(); lost > 0 {
			ack.Epochs[span.Epoch] = &pb.Progress{Done: all, Dropped: span.Progress.GetDropped() + lost}
			count += lost
		}
	}
	j.mu.Unlock()
	if count > 0 {
		j.Acknowledge(cursor, ack)
	}
	return count, j.Flush()
}
