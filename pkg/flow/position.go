package flow

import (
	"maps"
	"slices"

	"penstock/pkg/journal"
	journalpb "penstock/proto/penstock/journal/v1"
	pb "penstock/proto/penstock/node/v1"
)

// Positions gives those of the leading points, until they are completed.
func (d *Delivery) Positions(count int) (positions journal.Ranges) {
	for blocks := d.blocks; count > 0; blocks = blocks[1:] {
		block := blocks[0]
		n, first := min(count, block.count-block.taken), block.Position+uint64(block.taken)
		positions, count = append(positions, first, first+uint64(n)), count-n
	}
	slices.Sort(positions)
	return positions
}

// Advance gives an epoch's progress with the outcome added, whose points are at those positions.
func (o Outcome) Advance(before *journalpb.Progress, positions journal.Ranges) *journalpb.Progress {
	return &journalpb.Progress{
		Done:     positions.Union(before.GetDone()),
		Taken:    before.GetTaken() + uint64(o.Count),
		Filtered: before.GetFiltered() + uint64(o.Filtered),
		SetAside: before.GetSetAside() + uint64(o.SetAside),
		Dropped:  before.GetDropped(),
	}
}

// Progress is what a store has completed of one epoch of a source, or nil.
func (r *Receiver) Progress(store, source, epoch uint64) *journalpb.Progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.flow(store, source).completed.GetEpochs()[epoch]
}

// Acknowledge completes points that are not in the queue: those that passed with acks suppressed,
// or, while the store is detached, those that it knows to be done from a record of its own.
func (r *Receiver) Acknowledge(store, source uint64, ack *journalpb.Ack) {
	r.mu.Lock()
	defer r.mu.Unlock()
	in := r.flow(store, source)
	in.completed, in.received = journal.Merge(in.completed, ack), journal.Merge(in.received, ack)
	if in.box.arrived != nil { // otherwise the next Open tells
		in.sendAck(&pb.Ack{Completed: ack})
	}
}

// Sources lists those that have had a flow to a store.
func (r *Receiver) Sources(store uint64) []uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.inbox(store).flows))
}

// Meter comes before Attach. A metered store's flows get no credit unless they are admitted, so their points wait in the journals.
func (r *Receiver) Meter(store uint64, metered bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inbox(store).metered = metered
}

// Admit gives a flow of a metered store credit, or takes it back. Points that are under way still arrive.
func (r *Receiver) Admit(store, source uint64, admitted bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if in := r.flow(store, source); in.admitted != admitted {
		if in.admitted = admitted; in.generation != 0 {
			in.sendAck(&pb.Ack{})
		}
	}
}
