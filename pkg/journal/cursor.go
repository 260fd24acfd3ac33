package journal

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "penstock/proto/penstock/journal/v1"
)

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
	ledger, done := LedgerOf(c), completed(c, nil)
	ledger.Queued = 0
	for _, segment := range j.index.Segments {
		ledger.Queued += done.Missing(segment.Extents[cursor].GetFirst(), segment.Extents[cursor].GetEnd())
	}
	return ledger
}

// Cursor gives a copy of a cursor's durable state, without its memo.
func (j *Journal) Cursor(cursor uint64) *pb.Cursor {
	j.mu.Lock()
	defer j.mu.Unlock()
	c := j.index.Cursors[cursor]
	return proto.CloneOf(&pb.Cursor{Accepted: c.GetAccepted(), Spans: c.GetSpans(), Retired: c.GetRetired(), RetiredEpoch: c.GetRetiredEpoch(), Vanished: c.GetVanished()})
}

// Acked is what a cursor has completed, with an entry for each epoch that an
// ack could still matter to: the present one, and those not yet retired.
func (j *Journal) Acked(cursor uint64) *pb.Ack {
	j.mu.Lock()
	defer j.mu.Unlock()
	c := j.index.Cursors[cursor]
	ack := &pb.Ack{Epochs: map[uint64]*pb.Progress{j.epoch: {}}, Memo: c.GetMemo(), Vanished: c.GetVanished()}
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
