package status

import (
	"cmp"
	"fmt"
	"hash/crc64"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"penstock/pkg/flow"
	"penstock/pkg/model"
	api "penstock/proto/penstock/v1"
)

// NodeOf tells the node that runs a component from those that it replaced.
func NodeOf(component *model.Object) uint64 {
	return crc64.Checksum(component.Node.JoinKey, crc64.MakeTable(crc64.ECMA))
}

// flow gives the figures from a component's journals to a store, or nil if there is no sign of such a flow.
func (s *Survey) flow(component *model.Object, store uint64) *api.FlowStatus {
	if component.ID != model.MasterID {
		return s.nodeFlow(component, store)
	}
	var flows []*api.FlowStatus
	for _, node := range s.nodesOf(component) {
		if f := s.nodeFlow(node, store); f != nil {
			flows = append(flows, f)
		}
	}
	if flows == nil {
		return nil
	}
	all := flows[0]
	for _, f := range flows[1:] {
		all.Connected, all.AsOf, all.OldestQueued = all.Connected || f.Connected, earlier(all.AsOf, f.AsOf), earlier(all.OldestQueued, f.OldestQueued)
	}
	all.Ledger, all.Stale = sum(flows)
	return all
}

func earlier(a, b *timestamppb.Timestamp) *timestamppb.Timestamp {
	if a == nil || b != nil && b.AsTime().Before(a.AsTime()) {
		return b
	}
	return a
}

func (s *Survey) nodeFlow(source *model.Object, storeID uint64) *api.FlowStatus {
	f, vanished := s.figuresOf(source, storeID)
	if f == nil && (!source.Joined() || !s.tree.CanAddress(source.ComponentID(), storeID)) {
		return nil
	}
	f = cmp.Or(f, &api.FlowStatus{})
	f.Source, f.Store, f.Stale = source.Path, fmt.Sprintf("(removed store %d)", storeID), !s.answered[source.ID] && (source.Joined() || !vanished)
	if store := s.tree.ByID(storeID); store != nil {
		host := s.tree.Owner(store.Path).ID
		running := s.figures[host].GetActors()[storeID] != nil && s.answered[host] && s.tree.Enabled(store.Path)
		f.Store, f.Connected = store.Path, running && s.answered[source.ID]
	}
	if f.Ledger == nil && !f.Stale {
		f.Ledger = &api.Ledger{}
	}
	if unexplained := s.followShelves(f.Ledger, source.ID, storeID); unexplained > 0 && s.unheard {
		f.Stale = true
	}
	return f
}

// figuresOf gives a copy of the latest figures of a flow that any node has, or nil. If they are those of a journal that has
// vanished, what it had queued counts as dropped. Its successor takes them over with its first point for the store.
func (s *Survey) figuresOf(source *model.Object, store uint64) (f *api.FlowStatus, vanished bool) {
	own := s.figures[source.ID]
	if f = proto.CloneOf(own.GetFlows()[store]); f != nil && s.answered[source.ID] {
		return f, false
	}
	node, epoch := own.GetNode(), own.GetEpoch()
	for _, report := range s.reports[source.ID][store] {
		if f == nil || supersedes(flow.StatusOf(report), f) {
			f, node, epoch = flow.StatusOf(report), report.Node, report.Epoch
		}
	}
	if vanished = f != nil && (node != NodeOf(source) || s.answered[source.ID] && epoch != own.Epoch); vanished {
		f.Ledger.Dropped, f.Ledger.Queued, f.OldestQueued = f.Ledger.Dropped+f.Ledger.Queued, 0, nil
	}
	return f, vanished
}

// supersedes goes by the figures, since clocks may step.
func supersedes(a, b *api.FlowStatus) bool {
	return cmp.Or(cmp.Compare(a.Ledger.Accepted, b.Ledger.Accepted), cmp.Compare(b.Ledger.Queued, a.Ledger.Queued)) > 0
}

// Backlog says what a node would take with it, as far as is known.
func (s *Survey) Backlog(c *model.Object) (notes []string) {
	for _, store := range s.actors {
		if f := s.nodeFlow(c, store.ID); f.GetLedger().GetQueued() > 0 {
			notes = append(notes, fmt.Sprintf("what was queued for %s counts as dropped (%d), as of %s", f.Store, f.Ledger.Queued, f.AsOf.AsTime().Format(time.RFC3339)))
		}
	}
	if !s.answered[c.ID] {
		notes = append(notes, "points that "+s.tree.Label(c)+" accepted while it was out of reach are in no ledger")
	}
	return append(notes, "if its disk can be read, `ctl journal dump DIR | ctl push -` recovers what it holds")
}
