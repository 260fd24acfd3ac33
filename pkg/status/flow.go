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
	journalv1 "penstock/proto/penstock/journal/v1"
	nodev1 "penstock/proto/penstock/node/v1"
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
	if v := source.Node.Vanished[store]; v.GetCount() > f.GetLedger().GetAccepted() {
		return flow.StatusOf(&nodev1.Report{AsOf: timestamppb.New(time.Unix(0, v.TimeNs)), Cursor: &journalv1.Cursor{Vanished: v}}), true
	}
	return f, vanished
}

// supersedes goes by the figures, since clocks may step.
func supersedes(a, b *api.FlowStatus) bool {
	return cmp.Or(cmp.Compare(a.Ledger.Accepted, b.Ledger.Accepted), cmp.Compare(b.Ledger.Queued, a.Ledger.Queued)) > 0
}

// WriteOff gives a node's last known figures by store, with its backlog as dropped, and says so in words.
func (s *Survey) WriteOff(c *model.Object) (vanished map[uint64]*journalv1.Vanished, notes []string) {
	vanished = map[uint64]*journalv1.Vanished{}
	for _, store := range s.actors {
		f, _ := s.figuresOf(c, store.ID)
		if f == nil {
			continue
		}
		l := f.Ledger
		vanished[store.ID] = &journalv1.Vanished{
			Count: l.Accepted, Filtered: l.Filtered, SetAside: l.SetAside, Dropped: l.Dropped + l.Queued, TimeNs: time.Now().UnixNano(),
		}
		if l.Queued > 0 {
			notes = append(notes, fmt.Sprintf("what was queued for %s counts as dropped (%d), as of %s", store.Path, l.Queued, f.AsOf.AsTime().Format(time.RFC3339)))
		}
	}
	if !s.answered[c.ID] {
		notes = append(notes, "points that "+s.tree.Label(c)+" accepted while it was out of reach are in no ledger")
	}
	return vanished, append(notes, "if its disk can be read, `ctl journal dump DIR | ctl push -` recovers what it holds")
}
