package flow

import (
	"cmp"
	"math/bits"
	"slices"
	"sync"

	pb "penstock/proto/penstock/node/v1"
)

// Window limits what a store holds from each source.
type Window struct{ Points, Size int64 }

// Receiver is the stores' end of all flows into a node.
type Receiver struct {
	network Network

	mu      sync.Mutex // guards every inbox and Inbound too
	inboxes map[uint64]*inbox
	guard   Guard // or nil
	budget  int64
	shares  int   // the budget is split this many ways
	holding int64 // memory, over all flows
}

// inbox is the flows into one store. It exists from the first offer on, whether or not the store runs.
type inbox struct {
	flows       map[uint64]*Inbound
	window      Window
	newestFirst bool
	metered     bool
	arrived     func(*Inbound) // nil while the store takes no points
}

// NewReceiver makes a receiver that goes on from the receipts of an earlier one, which may be nil.
func NewReceiver(network Network, receipts *pb.Receipts) *Receiver {
	r := &Receiver{network: network, inboxes: map[uint64]*inbox{}, shares: 1}
	for _, receipt := range receipts.GetFlows() {
		in := r.flow(receipt.Store, receipt.Source)
		in.completed, in.received, in.report = receipt.Completed, receipt.Completed, receipt.Report
	}
	return r
}

// Receipts is what a later receiver needs so that nothing is repeated.
func (r *Receiver) Receipts() *pb.Receipts {
	r.mu.Lock()
	defer r.mu.Unlock()
	var receipts pb.Receipts
	for in := range r.flows {
		receipts.Flows = append(receipts.Flows, &pb.Receipt{Store: in.store, Source: in.Source, Completed: in.completed, Report: in.known()})
	}
	slices.SortFunc(receipts.Flows, func(a, b *pb.Receipt) int {
		return cmp.Or(cmp.Compare(a.Store, b.Store), cmp.Compare(a.Source, b.Source))
	})
	return &receipts
}

func (r *Receiver) flows(yield func(*Inbound) bool) {
	for _, box := range r.inboxes {
		for _, in := range box.flows {
			if !yield(in) {
				return
			}
		}
	}
}

func (r *Receiver) inbox(store uint64) *inbox {
	if r.inboxes[store] == nil {
		r.inboxes[store] = &inbox{flows: map[uint64]*Inbound{}}
	}
	return r.inboxes[store]
}

func (r *Receiver) flow(store, source uint64) *Inbound {
	box := r.inbox(store)
	if box.flows[source] == nil {
		box.flows[source] = &Inbound{Source: source, store: store, receiver: r, box: box, items: map[uint64]*pb.Item{}}
	}
	return box.flows[source]
}

// SetOrder comes before Attach. A change of order is a Detach.
func (r *Receiver) SetOrder(store uint64, newestFirst bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if box := r.inbox(store); box.newestFirst != newestFirst {
		box.newestFirst = newestFirst
		r.detach(box)
	}
}

// Attach opens a store's flows, now and as they are offered. It calls arrived,
// which must neither block nor call back, for each flow and whenever one has new points.
func (r *Receiver) Attach(store uint64, window Window, arrived func(*Inbound)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	box := r.inbox(store)
	box.window, box.arrived = window, arrived
	for _, in := range box.flows {
		switch {
		case in.generation != 0:
			in.sendAck(&pb.Ack{})
			arrived(in)
		case in.offered:
			in.open()
		case len(in.queue) > 0:
			arrived(in)
		}
	}
	r.reshare()
}

// Detach stops a store's flows and forgets every point that is not completed,
// so that it is sent again. No Delivery may be in use.
func (r *Receiver) Detach(store uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.detach(r.inbox(store))
}

func (r *Receiver) detach(box *inbox) {
	box.arrived = nil
	for _, in := range box.flows {
		in.release(in.holding)
		in.generation, in.queue, in.overtaken, in.received, in.memo = 0, nil, 0, in.completed, nil
	}
	r.reshare()
}

// SetBudget limits the memory of the points that all flows hold together.
func (r *Receiver) SetBudget(bytes int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if bytes != r.budget {
		r.budget, r.shares = bytes, 0
		r.reshare()
	}
}

// reshare splits the budget anew when the open flows have doubled or halved.
func (r *Receiver) reshare() {
	open := 0
	for in := range r.flows {
		if in.generation != 0 {
			open++
		}
	}
	shares := 1 << bits.Len(uint(max(open, 1)-1))
	if shares == r.shares {
		return
	}
	r.shares = shares
	for in := range r.flows {
		if in.generation != 0 {
			in.sendAck(&pb.Ack{})
		}
	}
}

// allowance is the memory that a flow may hold. Half the budget is shared out
// as credit; the other half covers what flows took while there were fewer.
func (r *Receiver) allowance(in *Inbound) int64 {
	const least = 64 << 10 // so that stalled flows never stop another
	others := r.holding - in.holding.memory
	return max(least, min(r.budget/2/int64(r.shares), r.budget/2-others))
}

// Receive takes in a frame. It ignores those meant for a Source.
func (r *Receiver) Receive(from uint64, frame *pb.Flow) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch body := frame.Body.(type) {
	case *pb.Flow_Offer:
		r.flow(frame.Store, from).offer(body.Offer)
		r.reshare()
	case *pb.Flow_Data:
		if in := r.flow(frame.Store, from); in.generation != 0 && frame.Generation == in.generation && in.vet(body.Data) {
			in.hold(body.Data)
		}
	case *pb.Flow_Report:
		r.flow(frame.Store, from).report = body.Report
	}
}

// Reset closes the flows from a component until it offers them again. The points held stay.
func (r *Receiver) Reset(peer uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, box := range r.inboxes {
		if in := box.flows[peer]; in != nil {
			in.offered, in.generation = false, 0
		}
	}
}

// Reports gives, by store, the last figures of each source with what the store has done since.
func (r *Receiver) Reports() map[uint64]*pb.Reports {
	reports := map[uint64]*pb.Reports{}
	for _, receipt := range r.Receipts().Flows {
		if reports[receipt.Store] == nil {
			reports[receipt.Store] = &pb.Reports{BySource: map[uint64]*pb.Report{}}
		}
		if receipt.Report != nil {
			reports[receipt.Store].BySource[receipt.Source] = receipt.Report
		}
	}
	return reports
}
