package journal

import (
	"maps"

	"google.golang.org/protobuf/proto"

	pb "penstock/proto/penstock/journal/v1"
)

// Merge is all that either ack says. It changes neither, and may share their memory.
func Merge(a, b *pb.Ack) *pb.Ack {
	merged := &pb.Ack{
		Epochs: map[uint64]*pb.Progress{},
		Memo:   newerMemo(a.GetMemo(), b.GetMemo()), Vanished: mergeVanished(a.GetVanished(), b.GetVanished()),
	}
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
		Taken:    max(a.GetTaken(), b.GetTaken()),
	}
}

func newerMemo(a, b *pb.Memo) *pb.Memo {
	if b.GetVersion() > a.GetVersion() {
		return b
	}
	return a
}

// extend gives a cursor the positions up to end, in an epoch.
func extend(c *pb.Cursor, epoch, end uint64) {
	if end <= c.Accepted {
		return
	}
	if len(c.Spans) == 0 || c.Spans[len(c.Spans)-1].Epoch != epoch {
		c.Spans = append(c.Spans, &pb.Span{Epoch: epoch, First: c.Accepted, Progress: &pb.Progress{}})
	}
	c.Accepted, c.Spans[len(c.Spans)-1].End = end, end
}

func acknowledge(c *pb.Cursor, ack *pb.Ack) {
	c.Memo, c.Vanished = newerMemo(c.Memo, ack.GetMemo()), mergeVanished(c.Vanished, ack.GetVanished())
	for _, span := range c.Spans {
		if progress := ack.GetEpochs()[span.Epoch]; progress != nil {
			span.Progress = mergeProgress(span.Progress, progress)
			span.Progress.Done = Ranges(span.Progress.Done).Within(span.First, span.End)
		}
	}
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

// Ledger counts the entries addressed to one cursor.
type Ledger struct {
	Accepted, Delivered, Queued, Filtered, SetAside, Dropped uint64
}

// add counts done entries. After a restore the causes can outnumber them, so each is capped.
func (l *Ledger) add(done uint64, p *pb.Progress) {
	dropped := min(p.GetDropped(), excess(done, p.GetTaken()))
	setAside := min(p.GetSetAside(), done-dropped)
	filtered := min(p.GetFiltered(), done-dropped-setAside)
	l.Dropped, l.SetAside, l.Filtered = l.Dropped+dropped, l.SetAside+setAside, l.Filtered+filtered
	l.Delivered += done - dropped - setAside - filtered
}

func excess(a, b uint64) uint64 { return a - min(a, b) }

// ownLedger leaves out the journal's earlier lives.
func ownLedger(c *pb.Cursor) Ledger {
	ledger := Ledger{Accepted: c.GetAccepted(), Queued: completed(c, nil).Missing(0, c.GetAccepted())}
	ledger.add(retiredEnd(c), c.GetRetired())
	for _, span := range c.GetSpans() {
		ledger.add(Ranges(span.Progress.GetDone()).Count(), span.Progress)
	}
	return ledger
}

// LedgerOf gives the figures of a copy of a cursor.
func LedgerOf(c *pb.Cursor) Ledger {
	ledger, v := ownLedger(c), c.GetVanished()
	ledger.Accepted += v.GetCount()
	ledger.add(v.GetCount(), &pb.Progress{Filtered: v.GetFiltered(), SetAside: v.GetSetAside(), Dropped: excess(v.GetDropped(), v.GetRescued())})
	return ledger
}

// Advance gives a copy of a cursor as its consumer knows it: with what it has since received in the journal's epoch, and completed.
func Advance(c *pb.Cursor, epoch uint64, received, completed *pb.Ack) *pb.Cursor {
	c = proto.CloneOf(c)
	if done := received.GetEpochs()[epoch].GetDone(); len(done) > 0 {
		extend(c, epoch, done[len(done)-1])
	}
	acknowledge(c, completed)
	c.Memo = nil
	return c
}
