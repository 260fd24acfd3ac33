package status

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/proto"

	"penstock/pkg/actor"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	api "penstock/proto/penstock/v1"
)

// Of gives the status of a component, store or source.
func (s *Survey) Of(o *model.Object) *api.ObjectStatus {
	host := s.tree.Host(o)
	status := &api.ObjectStatus{State: actor.Good}
	if running := s.figures[host.ID].GetActors()[o.ID]; running != nil {
		status = proto.CloneOf(running)
	}
	status.Path, status.Kind, status.Stale = o.Path, string(o.Kind), host.Joined() && !s.answered[host.ID]
	switch {
	case o.Kind.IsComponent():
		s.describeComponent(o, status)
	case o.Kind.IsStore():
		s.describeStore(o, status)
		if o.Kind.IsInput() && status.Ledger.GetAccepted() == 0 { // it counts only writes, and zeros would pass for what was read
			status.Ledger, status.Flows = nil, nil
		}
	case o.Kind.IsSource():
		s.describeShelves(o, status)
	}
	switch {
	case !s.tree.Enabled(o.Path):
		status.State = actor.Disabled
		if publisher, ok := o.Spec.(*kind.Publisher); ok && publisher.GoodQualityWhenDisabled {
			status.State = actor.Good
			warn(status, "it is disabled, so nothing is published")
		}
	case o.ID == model.MasterID && !s.answered[o.ID] && slices.ContainsFunc(status.Nodes, (*api.NodeStatus).GetReachable):
		status.State, status.LastError = actor.Bad, NoLeader
	case !s.answered[host.ID]:
		if status.State = actor.Offline; host.Joined() {
			status.Warnings = slices.Insert(status.Warnings, 0, s.absence(host))
		}
	}
	if reads(o) && status.State == actor.Good && !status.GetInput().GetConnected() {
		warn(status, "it is connecting")
	}
	if !host.Joined() {
		warn(status, "no node has joined as %s yet: get a token for one with `ctl token`", s.tree.Label(host))
	}
	if o.Removing {
		warn(status, "it is being removed, and goes once nothing is queued or set aside")
	}
	return status
}

// reads reports whether an object is an input that should be connected to its server.
func reads(o *model.Object) bool {
	kafka, _ := o.Spec.(*kind.KafkaInput)
	return o.Kind.IsInput() && !o.Removing && (kafka == nil || !kafka.WriteOnly)
}

func warn(status *api.ObjectStatus, format string, args ...any) {
	status.Warnings = append(status.Warnings, fmt.Sprintf(format, args...))
}

func (s *Survey) describeStore(store *model.Object, status *api.ObjectStatus) {
	buffer, _ := store.Spec.(*kind.Buffer)
	suppressed := buffer != nil && buffer.Processing.SuppressAcks
	if suppressed {
		warn(status, "suppress_acks is on, so its sources' journals release nothing")
	}
	reaches := func(c *model.Object) bool { return s.tree.CanAddress(c.ID, store.ID) }
	if store.Kind == kind.PublisherKind && !slices.ContainsFunc(s.components, reaches) {
		warn(status, "no new points reach it: list it in a data store set, and name that set in the items' archive")
	}
	s.describeShelves(store, status)
	for _, source := range s.sourcesOf(store.ID) {
		f := s.flow(source, store.ID)
		if f == nil {
			continue
		}
		status.Flows = append(status.Flows, f)
		if full := s.journal(source).GetTimeUntilFull(); suppressed && full != nil {
			now := f.AsOf.AsTime()
			warn(status, "at the present rate the journal of %s is full %s", source.Path, humanize.RelTime(now, now.Add(full.AsDuration()), "from now", ""))
		}
	}
	sumFlows(status)
}

// sum adds up flows. Unknown figures are never shown as zero: if none is known, neither is the total.
func sum(flows []*api.FlowStatus) (total *api.Ledger, stale bool) {
	for _, f := range flows {
		if stale = stale || f.Stale; f.Ledger == nil {
			continue
		}
		l := f.Ledger
		total = cmp.Or(total, &api.Ledger{})
		total.Accepted += l.Accepted
		total.Delivered += l.Delivered
		total.Queued += l.Queued
		total.Filtered += l.Filtered
		total.SetAside += l.SetAside
		total.Dropped += l.Dropped
	}
	return total, stale
}

func sumFlows(status *api.ObjectStatus) {
	total, stale := sum(status.Flows)
	if status.Ledger, status.Stale = total, status.Stale || stale; len(status.Flows) == 0 && !status.Stale {
		status.Ledger = &api.Ledger{}
	}
}

// Holding says what a node may still hold, or gives "".
func (s *Survey) Holding(node *model.Object) string {
	if !s.answered[node.ID] {
		return s.tree.Label(node) + " cannot be reached, and may hold points"
	}
	for _, store := range s.actors {
		if held := s.figures[node.ID].Flows[store.ID].GetLedger().GetQueued() + s.entries(node.ID, store.ID); held > 0 {
			return fmt.Sprintf("%s has points queued or set aside for %s (%d)", s.tree.Label(node), store.Path, held)
		}
	}
	return ""
}

// Undrained says why the components and stores at or below a path cannot go yet, or gives "".
// Any component may hold points for a store, from sets that have since changed.
func (s *Survey) Undrained(path string, current map[uint64]bool) string {
	holdsStore := slices.ContainsFunc(s.actors, func(o *model.Object) bool { return o.Kind.IsStore() && model.Within(o.Path, path) })
	for _, c := range s.nodes {
		going := model.Within(c.Path, path)
		if !c.Joined() || !going && !holdsStore {
			continue
		}
		if !current[c.ID] || !s.answered[c.ID] {
			return s.tree.Label(c) + " cannot be reached, and may hold points"
		}
		for id, f := range s.figures[c.ID].Flows {
			if store := s.tree.ByID(id); store != nil && f.Ledger.Queued > 0 && (going || model.Within(store.Path, path)) {
				return fmt.Sprintf("%s has points queued for %s (%d)", s.tree.Label(c), store.Path, f.Ledger.Queued)
			}
		}
	}
	return cmp.Or(s.unforwarded(path, current), s.unshelved(path))
}
