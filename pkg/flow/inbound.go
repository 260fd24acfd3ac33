package flow

import (
	"math/rand/v2"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"penstock/pkg/journal"
	journalpb "penstock/proto/penstock/journal/v1"
	pb "penstock/proto/penstock/node/v1"
)

// Inbound is one flow at its store. Its exported methods serve one goroutine, the consumer.
type Inbound struct {
	// Source is the comp_id of the sending component.
	Source uint64

	store    uint64
	receiver *Receiver
	box      *inbox
	items    map[uint64]*pb.Item // the consumer's alone

	offered    bool
	admitted   bool
	refusal    error                      // of the last frame, which closed it until Retry
	named      naming                     // in this generation
	generation uint64                     // 0 while closed
	queue      []*held                    // in the order of delivery
	defined    map[definitionKey]*pb.Item // under newest first, in this generation
	incoming   []*pb.Item                 // definitions that wait for their block
	holding    amount                     // in the queue
	overtaken  int                        // leading points of the queue that another host has completed
	arrived    amount                     // in this generation
	limit      amount                     // on holding, as last told to the source

	completed *journalpb.Ack
	received  *journalpb.Ack  // completed, queued, or passed with acks suppressed
	memo      *journalpb.Memo // while acks are suppressed
	epoch     uint64          // of the last point taken off the queue
	lastID    uint64
	report    *pb.Report
}

// held is a block in the queue, still encoded.
type held struct {
	*pb.Block
	items []*pb.Item
	count int
	taken int // leading points that are already off the queue
	// ids is trimmed as points are taken, so that a call never walks all of a compacted block's gaps.
	ids  journal.IDs
	next uint64 // the index in ids of the first point that is not taken
	// vanished says that its journal no longer has it.
	vanished bool
}

func (b *held) spent() bool { return b.taken == b.count }

// known is the source's last report, brought up to what this end knows; or nil.
func (in *Inbound) known() *pb.Report {
	r := in.report
	if r == nil {
		return nil
	}
	return &pb.Report{AsOf: r.AsOf, Epoch: r.Epoch, Node: r.Node, Cursor: journal.Advance(r.Cursor, r.Epoch, in.received, in.completed)}
}

// reconcile notices a journal that was wiped or restored, and tells it what it had, so that the ledger carries on.
func (in *Inbound) reconcile(report *pb.Report) {
	known := in.known()
	if in.report = report; known == nil {
		return
	}
	if fork, vanished := journal.Lapse(known.Cursor, report.GetCursor(), known.Epoch, report.GetEpoch()); vanished != nil {
		vanished.TimeNs = time.Now().UnixNano()
		in.completed = journal.Merge(in.completed, &journalpb.Ack{Vanished: vanished})
		for _, block := range in.queue {
			block.vanished = block.vanished || block.Position >= fork
		}
	}
	if vanished := in.completed.GetVanished(); journal.Later(vanished, report.GetCursor().GetVanished()) {
		ack := &pb.Ack{CompId: in.Source, Completed: &journalpb.Ack{Vanished: vanished}}
		in.receiver.network.SendFlow(in.Source, &pb.Flow{Store: in.store, Body: &pb.Flow_Ack{Ack: ack}})
	}
}

func (in *Inbound) offer(offer *pb.Offer) {
	in.reconcile(offer.Report)
	if !in.box.newestFirst && offer.Completed.GetMemo().GetVersion() > in.completed.GetMemo().GetVersion() {
		in.overtaken = in.leadingDone(offer.Completed)
	}
	// Epochs that the source no longer lists cannot be sent again.
	current := func(ack *journalpb.Ack) *journalpb.Ack {
		ack = journal.Merge(ack, offer.Completed)
		for epoch := range ack.Epochs {
			if _, listed := offer.Completed.GetEpochs()[epoch]; !listed {
				delete(ack.Epochs, epoch)
			}
		}
		return ack
	}
	in.completed, in.received, in.offered = current(in.completed), current(in.received), true
	if in.box.arrived != nil {
		in.open()
	}
}

// leadingDone counts the points at the head of the queue that the source is done with.
func (in *Inbound) leadingDone(ack *journalpb.Ack) (count int) {
	for _, block := range in.queue {
		first, left := block.Position+uint64(block.taken), uint64(block.count-block.taken)
		done := left // its epoch is retired
		if block.vanished {
			done = 0
		} else if progress, listed := ack.GetEpochs()[block.Epoch]; listed {
			open, _ := journal.Ranges(progress.GetDone()).Gap(first)
			done = min(left, open-first)
		}
		if count += int(done); done < left {
			break
		}
	}
	return count
}

func (in *Inbound) open() {
	in.named = naming{}
	in.generation, in.arrived, in.incoming, in.defined = rand.Uint64()|1, amount{}, nil, map[definitionKey]*pb.Item{}
	open := &pb.Open{Ack: in.grant(&pb.Ack{Completed: in.completed}), Received: in.received, NewestFirst: in.box.newestFirst}
	in.receiver.network.SendFlow(in.Source, &pb.Flow{Store: in.store, Generation: in.generation, Body: &pb.Flow_Open{Open: open}})
	in.box.arrived(in)
}

// grant adds the credit that would fill the window.
func (in *Inbound) grant(ack *pb.Ack) *pb.Ack {
	in.limit = amount{in.box.window.Points, in.box.window.Size, in.receiver.allowance(in)}
	if in.box.metered && !in.admitted {
		in.limit = amount{}
	}
	ack.CompId, ack.Credit = in.Source, in.arrived.plus(in.limit).minus(in.holding).credit()
	if in.box.newestFirst {
		ack.Reserve = in.reserve().credit()
	}
	return ack
}

func (in *Inbound) sendAck(ack *pb.Ack) {
	in.receiver.network.SendFlow(in.Source, &pb.Flow{Store: in.store, Generation: in.generation, Body: &pb.Flow_Ack{Ack: in.grant(ack)}})
}

func (in *Inbound) hold(data *pb.Data) {
	in.incoming = append(in.incoming, data.Items...)
	ranges, earlier := map[uint64]*journalpb.Progress{}, len(in.queue)
	for _, block := range data.Blocks {
		size := measure(block.Points)
		ids := journal.IDs{First: block.FirstId, Count: uint64(size.points), Gaps: block.Gaps}
		in.queue = append(in.queue, &held{Block: block, items: in.incoming, count: int(size.points), ids: ids})
		in.incoming, in.arrived, in.holding = nil, in.arrived.plus(size), in.holding.plus(size)
		in.receiver.holding += size.memory
		if ranges[block.Epoch] == nil {
			ranges[block.Epoch] = &journalpb.Progress{}
		}
		ranges[block.Epoch].Done = append(ranges[block.Epoch].Done, block.Position, block.Position+uint64(size.points))
	}
	if in.box.newestFirst {
		in.rank(data, earlier)
		for _, progress := range ranges {
			slices.Sort(progress.Done)
		}
	}
	in.received = journal.Merge(in.received, &journalpb.Ack{Epochs: ranges})
	in.box.arrived(in)
}

func (in *Inbound) release(size amount) {
	in.holding = in.holding.minus(size)
	in.receiver.holding -= size.memory
}

// Backlog is what a flow holds.
type Backlog struct {
	Points, Size int64
	// Full says that nothing more comes until some is acknowledged.
	Full bool
}

// Backlog says what the flow holds now.
func (in *Inbound) Backlog() Backlog {
	in.receiver.mu.Lock()
	defer in.receiver.mu.Unlock()
	return in.backlog()
}

func (in *Inbound) backlog() Backlog {
	return Backlog{in.holding.points, in.holding.size, len(in.queue) > 0 && !in.limit.minus(in.holding).minus(in.reserve()).admits()}
}

// Outcome is what a store made of a Delivery.
type Outcome struct {
	// Count is how many leading points are done with. Of those, some may not have been delivered.
	Count, Filtered, SetAside int
	// Memo, unless nil, replaces the consumer's state together with the ack.
	Memo []byte
	// Suppress takes the points off the queue but leaves them in their journal, until Detach.
	Suppress bool
}

// Complete takes points off the queue, acknowledges them and grants credit for more.
func (in *Inbound) Complete(d *Delivery, o Outcome) {
	if o.Count == 0 && o.Memo == nil {
		return
	}
	size := int64(d.Points.Slice(0, o.Count).Size())
	in.receiver.mu.Lock()
	defer in.receiver.mu.Unlock()
	if in.overtaken > 0 && o.Count <= in.overtaken { // the other host's state and counts stand
		o.Memo, o.Filtered, o.SetAside = nil, 0, 0
	}
	in.overtaken = max(0, in.overtaken-o.Count)
	ack, change := &pb.Ack{}, &journalpb.Ack{}
	version := in.completed.GetMemo().GetVersion() + 1
	if o.Count > 0 {
		done := d.Positions(o.Count)
		if rescued := in.take(d.blocks, o.Count, size); rescued > 0 {
			change.Vanished = proto.CloneOf(in.completed.Vanished)
			change.Vanished.Rescued += rescued
		}
		// Of two hosts' memos, the one that got further must win. The low bits count changes with no ack.
		version = max(version, done[len(done)-1]<<16)
		change.Epochs = map[uint64]*journalpb.Progress{d.Epoch: o.Advance(in.completed.GetEpochs()[d.Epoch], done)}
		ack.PrpId, ack.SafId = d.Points.Items[o.Count-1], in.lastID
	}
	if o.Memo != nil {
		change.Memo = &journalpb.Memo{Version: version, Data: o.Memo}
	}
	if o.Suppress {
		if ack = (&pb.Ack{}); o.Memo != nil {
			in.memo = change.Memo
		}
	} else {
		in.completed = journal.Merge(in.completed, change)
		// The whole progress, so that a memo or a count never arrives without the ranges that it stands for.
		ack.Completed, change.Epochs = change, in.completed.Epochs
	}
	in.sendAck(ack)
}

// take removes the leading points of some blocks from the queue and gives how many of them had vanished.
func (in *Inbound) take(blocks []*held, count int, size int64) (rescued uint64) {
	freed := amount{points: int64(count), size: size}
	spent := 0
	for ; count > 0; blocks = blocks[1:] {
		block := blocks[0]
		n := min(count, block.count-block.taken)
		block.taken, count = block.taken+n, count-n
		if !in.box.newestFirst { // no other block can come between
			block.items = nil
		}
		in.epoch, in.lastID = block.Epoch, block.ids.At(block.next+uint64(n)-1)
		block.ids, block.next = block.ids.Trim(block.next + uint64(n))
		if block.vanished {
			rescued += uint64(n)
		}
		if block.spent() {
			freed.memory += measure(block.Points).memory
			spent++
		}
	}
	for ; spent > 0 && in.queue[0].spent(); spent-- {
		in.queue[0], in.queue = nil, in.queue[1:]
	}
	if spent > 0 {
		in.queue = slices.DeleteFunc(in.queue, (*held).spent)
	}
	in.release(freed)
	return rescued
}
