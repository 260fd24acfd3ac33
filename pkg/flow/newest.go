package flow

import (
	"slices"
	"sort"

	"penstock/pkg/vqt"
	pb "penstock/proto/penstock/node/v1"
)

// maxRanges is how many ranges a store completes before it joins some, in place of taking the newest points.
const maxRanges = 2 * maxGaps

// definitionKey keeps the definitions of backlog apart, since live frames overtake it.
type definitionKey struct {
	prpID   uint64
	backlog bool
}

// reserve is the part of the window that backlog leaves free.
func (in *Inbound) reserve() amount {
	if !in.box.newestFirst {
		return amount{}
	}
	return amount{in.limit.points / 4, in.limit.size / 4, in.limit.memory / 4}
}

// rank moves a frame's blocks, which follow the earlier ones in the queue, to their place under newest first.
// Any block may now be taken before any other, so each is given the definitions of all its items.
func (in *Inbound) rank(data *pb.Data, earlier int) {
	for _, item := range data.Items {
		in.defined[definitionKey{item.PrpId, data.Backlog}] = item
	}
	in.incoming = nil
	blocks := slices.Clone(in.queue[earlier:])
	if len(blocks) == 0 {
		return
	}
	var ids []uint64
	for _, block := range blocks {
		ids, _ = vqt.Block(block.Points).Items(ids[:0])
		block.items = make([]*pb.Item, 0, len(ids))
		for _, id := range ids {
			if item := in.defined[definitionKey{id, data.Backlog}]; item != nil {
				block.items = append(block.items, item)
			}
		}
	}
	// A frame's blocks are adjacent, and descend.
	in.queue = slices.Insert(in.queue[:earlier], below(in.queue[:earlier], blocks[0].Position), blocks...)
}

// below gives the index of the first block that starts before a position.
func below(queue []*held, position uint64) int {
	return sort.Search(len(queue), func(i int) bool { return queue[i].Position < position })
}

// next is the queue from the block that is to be taken next.
func (in *Inbound) next() []*held {
	if !in.box.newestFirst {
		return in.queue
	}
	ranges, newest := 0, uint64(0)
	for _, progress := range in.completed.GetEpochs() {
		if done := progress.GetDone(); len(done) > 0 {
			ranges, newest = ranges+len(done)/2-1, max(newest, done[len(done)-1])
		}
	}
	if older := in.queue[below(in.queue, newest):]; ranges >= maxRanges && len(older) > 0 {
		return older
	}
	return in.queue
}
