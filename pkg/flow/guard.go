package flow

import (
	"bytes"
	"fmt"

	"penstock/pkg/vqt"
	pb "penstock/proto/penstock/node/v1"
)

// Guard keeps a source from sending points in the name of another's items. It must not block or call back.
type Guard interface {
	// Check says why a source may not give these definitions. It may amend them.
	Check(source uint64, items []*pb.Item) error
	// Refused tells of a flow that was closed, and not of its retries.
	Refused(source, store uint64, cause error)
}

// SetGuard has a guard judge all later frames, and retries.
func (r *Receiver) SetGuard(guard Guard) {
	r.mu.Lock()
	r.guard = guard
	r.mu.Unlock()
	r.Retry()
}

// Retry opens the flows that were refused. It is due now and then, since a source may have been the one that was behind.
func (r *Receiver) Retry() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for in := range r.flows {
		if in.refused() {
			in.open()
		}
	}
}

func (in *Inbound) refused() bool {
	return in.refusal != nil && in.generation == 0 && in.offered && in.box.arrived != nil
}

// Refusal is a flow that its guard has closed.
type Refusal struct {
	Source, Store uint64
	Cause         error
}

// Refusals lists those that hold now.
func (r *Receiver) Refusals() (list []Refusal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for in := range r.flows {
		if in.refused() {
			list = append(list, Refusal{in.Source, in.store, in.refusal})
		}
	}
	return list
}

// naming is the items that a source has defined.
type naming struct {
	told   definitions
	ids    []uint64
	prefix []byte // of the last block, which all blocks with the same items start with
}

// vet closes the flow unless a frame may be taken. Its points then wait in their journal.
func (in *Inbound) vet(data *pb.Data) bool {
	guard := in.receiver.guard
	if guard == nil {
		return true
	}
	err := guard.Check(in.Source, data.Items)
	if err == nil {
		err = in.named.cover(data)
	}
	if err != nil && in.refusal == nil {
		guard.Refused(in.Source, in.store, err)
	}
	if in.refusal = err; err != nil {
		in.generation = 0
	}
	return err == nil
}

// cover refuses a point that has only an id, which no guard has seen.
func (n *naming) cover(data *pb.Data) error {
	for _, item := range data.Items {
		n.told.at(item.PrpId).known = true
	}
	for _, block := range data.Blocks {
		if len(n.prefix) > 0 && bytes.HasPrefix(block.Points, n.prefix) {
			continue
		}
		var prefix []byte
		n.ids, prefix = vqt.Block(block.Points).Items(n.ids[:0])
		for _, id := range n.ids {
			if !n.told.at(id).known {
				return fmt.Errorf("it has not defined the item with prp_id %d", id)
			}
		}
		n.prefix = append(n.prefix[:0], prefix...)
	}
	return nil
}
