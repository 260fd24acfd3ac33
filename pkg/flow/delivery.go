package flow

import (
	"cmp"
	"fmt"
	"slices"

	"penstock/pkg/vqt"
	pb "penstock/proto/penstock/node/v1"
)

// Run is points with consecutive saf_ids.
type Run struct {
	FirstID uint64
	Count   int
}

// Delivery is the points that a flow holds and that are next in its order, all of one epoch. Peek reuses its memory.
type Delivery struct {
	Source, Epoch uint64
	Points        *vqt.Batch
	Runs          []Run
	// Items defines the points' items, by prp_id.
	Items map[uint64]*pb.Item
	// Via lists the buffers that any of the points came through.
	Via []uint64
	// Memo is the consumer's state, and LastID the last saf_id of the epoch, as of the last Outcome.
	Memo   []byte
	LastID uint64
	// Backlog is all that the flow held. Capped says that no later point could be added.
	Backlog Backlog
	Capped  bool

	codec   vqt.Codec
	decoded vqt.Batch
	// first is the block that decoded starts with. If it is alone there, it serves the next call too.
	first *held
	// blocks is those that the points may come from.
	blocks []*held
}

// Peek fills d with up to limit points, and leaves them in the queue.
func (in *Inbound) Peek(d *Delivery, limit int) error {
	in.receiver.mu.Lock()
	window := in.box.window
	limit = min(limit, int(window.Points))
	if in.overtaken > 0 { // they come alone, since what the consumer makes of them is ignored
		limit = min(limit, in.overtaken)
	}
	d.choose(in.next(), limit)
	d.Source, d.Epoch, d.LastID, d.Backlog, d.Items = in.Source, in.epoch, in.lastID, in.backlog(), in.items
	if d.Memo = in.completed.GetMemo().GetData(); in.memo != nil {
		d.Memo = in.memo.Data
	}
	in.receiver.mu.Unlock()

	queue := d.blocks
	if len(queue) == 0 || queue[0] != d.first || d.decoded.Len() != d.first.count {
		d.decoded.Reset()
		d.first = nil
	}
	d.Runs, d.Via = d.Runs[:0], d.Via[:0]
	taken := 0
	for i, block := range queue {
		if i == 0 {
			if taken = block.taken; block.Epoch != d.Epoch {
				d.Epoch, d.LastID = block.Epoch, 0
			}
		} else if block.taken > 0 || block.Epoch != d.Epoch || in.renames(block) {
			break
		}
		if err := d.add(block, limit); err != nil {
			return err
		}
	}
	d.Points = d.decoded.Slice(taken, d.decoded.Len())
	d.Points = d.Points.Slice(0, max(min(1, d.Points.Len()), d.Points.Fit(limit, int(window.Size))))
	for i, left := 0, d.Points.Len(); i < len(d.Runs); i++ {
		if d.Runs[i].Count = min(d.Runs[i].Count, left); left == d.Runs[i].Count {
			d.Runs = d.Runs[:i+1]
		}
		left -= d.Runs[i].Count
	}
	d.Capped = d.Backlog.Full || d.Points.Len() == limit || int64(d.Points.Len()) < d.Backlog.Points
	return nil
}

// choose copies the leading blocks that hold limit points, since the queue may change while they are decoded.
func (d *Delivery) choose(queue []*held, limit int) {
	clear(d.blocks)
	d.blocks = d.blocks[:0]
	for _, block := range queue {
		d.blocks = append(d.blocks, block)
		if limit -= block.count - block.taken; limit <= 0 {
			break
		}
	}
}

// renames reports whether a block gives an id another path than earlier points know it by.
func (in *Inbound) renames(block *held) bool {
	return slices.ContainsFunc(block.items, func(item *pb.Item) bool {
		known := in.items[item.PrpId]
		return known != nil && known.Path != item.Path
	})
}

func (d *Delivery) add(block *held, limit int) error {
	if block != d.first {
		if err := d.codec.Decode(block.Points, &d.decoded); err != nil {
			return fmt.Errorf("the points from saf_id %d: %w", block.FirstId, err)
		}
		d.first = cmp.Or(d.first, block)
	}
	for _, item := range block.items {
		d.Items[item.PrpId] = item
	}
	for _, buffer := range block.Via {
		if !slices.Contains(d.Via, buffer) {
			d.Via = append(d.Via, buffer)
		}
	}
	for first, count := range block.ids.Slice(block.next, block.next+uint64(limit)).Runs() {
		if last := len(d.Runs) - 1; last >= 0 && d.Runs[last].FirstID+uint64(d.Runs[last].Count) == first {
			d.Runs[last].Count += int(count)
		} else {
			d.Runs = append(d.Runs, Run{first, int(count)})
		}
	}
	return nil
}
