package status

import (
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/proto"

	"penstock/pkg/actor"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
	api "penstock/proto/penstock/v1"
)

// Survey is the figures of all components at one time.
type Survey struct {
	tree       *model.Tree
	components []*model.Object
	answered   map[uint64]bool
	// figures has the last known ones of a component that did not answer.
	figures map[uint64]*nodev1.InspectResponse
}

// Of gives the status of a component, store or source.
func (s *Survey) Of(o *model.Object) *api.ObjectStatus {
	host := s.tree.Owner(o.Path)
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
	}
	switch {
	case !s.tree.Enabled(o.Path):
		status.State = actor.Disabled
	case !s.answered[host.ID]:
		status.State = actor.Offline
	}
	if !host.Joined() {
		warn(status, "no node has joined as %s yet: get a token for one with `ctl token`", host.Path)
	}
	if o.Removing {
		warn(status, "it is being removed, and goes once nothing is queued or set aside")
	}
	return status
}

func warn(status *api.ObjectStatus, format string, args ...any) {
	status.Warnings = append(status.Warnings, fmt.Sprintf(format, args...))
}

func (s *Survey) describeComponent(c *model.Object, status *api.ObjectStatus) {
	figures := s.figures[c.ID]
	if status.Journal = figures.GetJournal(); figures.GetFailure() != "" {
		status.State, status.LastError = actor.Bad, figures.Failure
	}
	for _, witness := range s.components {
		if s.answered[witness.ID] {
			status.Warnings = append(status.Warnings, s.figures[witness.ID].Warnings[c.ID].GetList()...)
		}
	}
	if c.Joined() {
		role := map[kind.Name]string{kind.CoreKind: "master", kind.LocalCoreKind: "local_core", kind.ConnectorKind: "connector"}[c.Kind]
		status.Nodes = []*api.NodeStatus{{Address: c.Node.Address, Role: role, Leader: c.ID == model.MasterID && s.answered[c.ID]}}
	}
	if set := s.tree.Archive(c.Path); set != kind.NoArchive && len(s.tree.Stores(c.Path)) == 0 {
		warn(status, "its data store set %q has no store left, so only current values are kept", set)
	}
	stores := slices.Collect(maps.Keys(figures.GetFlows()))
	for _, store := range s.tree.Actors() {
		stores = append(stores, store.ID)
	}
	slices.Sort(stores)
	for _, store := range slices.Compact(stores) {
		if f := s.flow(c, store); f != nil {
			status.Flows = append(status.Flows, f)
		}
		if f, vanished := s.figuresOf(c, store); vanished && c.Joined() && s.tree.ByID(store) != nil {
			status.Warnings = append(status.Warnings, wentBack(s.tree.ByID(store).Path, f.Ledger.Accepted, f.Ledger.Dropped))
		}
	}
	sum(status)
}

func (s *Survey) describeStore(store *model.Object, status *api.ObjectStatus) {
	buffer, _ := store.Spec.(*kind.Buffer)
	suppressed := buffer != nil && buffer.Processing.SuppressAcks
	if suppressed {
		warn(status, "suppress_acks is on, so its sources' journals release nothing")
	}
	s.describeShelves(store, status)
	for _, source := range s.components {
		f := s.flow(source, store.ID)
		if f == nil {
			continue
		}
		status.Flows = append(status.Flows, f)
		if full := s.figures[source.ID].GetJournal().GetTimeUntilFull(); suppressed && full != nil {
			now := f.AsOf.AsTime()
			warn(status, "at the present rate the journal of %s is full %s", source.Path, humanize.RelTime(now, now.Add(full.AsDuration()), "from now", ""))
		}
	}
	if sum(status); store.Kind == kind.ArchiveKind {
		if status.State = actor.Offline; status.Ledger.GetQueued() > 0 {
			warn(status, "archives do not store points yet, so these stay queued in their journals")
		}
	}
}

// sum adds up the flows. Unknown figures are never shown as zero.
func sum(status *api.ObjectStatus) {
	total, known := &api.Ledger{}, len(status.Flows) == 0 && !status.Stale
	for _, f := range status.Flows {
		l := f.Ledger
		status.Stale, known = status.Stale || f.Stale, known || l != nil
		total.Accepted += l.GetAccepted()
		total.Delivered += l.GetDelivered()
		total.Queued += l.GetQueued()
		total.Filtered += l.GetFiltered()
		total.SetAside += l.GetSetAside()
		total.Dropped += l.GetDropped()
	}
	if known {
		status.Ledger = total
	}
}

// Undrained says why the components and stores at or below a path cannot go yet, or gives "".
// Any component may hold points for a store, from sets that have since changed.
func (s *Survey) Undrained(path string, current map[uint64]bool) string {
	holdsStore := slices.ContainsFunc(s.tree.Actors(), func(o *model.Object) bool { return o.Kind.IsStore() && model.Within(o.Path, path) })
	for _, c := range s.components {
		going := model.Within(c.Path, path)
		if !c.Joined() || !going && !holdsStore {
			continue
		}
		if !current[c.ID] || !s.answered[c.ID] {
			return c.Path + " cannot be reached, and may hold points"
		}
		for id, f := range s.figures[c.ID].Flows {
			if store := s.tree.ByID(id); store != nil && f.Ledger.Queued > 0 && (going || model.Within(store.Path, path)) {
				return fmt.Sprintf("%s has points queued for %s (%d)", c.Path, store.Path, f.Ledger.Queued)
			}
		}
	}
	return s.unshelved(path)
}
