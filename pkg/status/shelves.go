package status

import (
	"fmt"
	"slices"

	"penstock/pkg/model"
	api "penstock/proto/penstock/v1"
)

// followShelves moves a flow's points that have left the shelves from set_aside to delivered and dropped.
// A store's entries stay where they were set aside, so any component may have some. The source and the
// shelves are read at different times, and a move can shelve a point twice, so no more moves than the source counted.
// It gives the points in set_aside that no shelf is known to hold.
func (s *Survey) followShelves(ledger *api.Ledger, source, store uint64) (unexplained uint64) {
	if ledger == nil {
		return 0
	}
	t := s.shelved[[2]uint64{source, store}]
	gone := ledger.SetAside - min(t.held, ledger.SetAside)
	purged := min(t.purged, gone)
	replayed := min(t.replayed, gone-purged)
	ledger.SetAside, ledger.Delivered, ledger.Dropped = ledger.SetAside-replayed-purged, ledger.Delivered+replayed, ledger.Dropped+purged
	return gone - replayed - purged
}

func (s *Survey) entries(component, store uint64) uint64 {
	return s.figures[component].GetShelf()[store].GetEntries()
}

// unexplained counts the points that a store has set aside and no shelf is known to hold.
func (s *Survey) unexplained(store uint64) (points uint64) {
	for source, figures := range s.figures {
		points += s.followShelves(&api.Ledger{SetAside: figures.Flows[store].GetLedger().GetSetAside()}, source, store)
	}
	return points
}

// Shelves gives the components that hold a store's entries, its host last, and those out of reach that may.
func (s *Survey) Shelves(store *model.Object) (holders, missing []*model.Object) {
	host, unexplained := s.tree.Host(store), s.unexplained(store.ID) > 0
	others := slices.DeleteFunc(slices.Clone(s.nodes), func(c *model.Object) bool { return c.ComponentID() == host.ID })
	for _, c := range append(others, s.tree.NodesOf(host)...) {
		switch holds := s.entries(c.ID, store.ID) > 0; {
		case s.answered[c.ID] && holds:
			holders = append(holders, c)
		case !s.answered[c.ID] && c.Joined() && (holds || unexplained || c.ID == host.ID || c.Member > 0 && !s.answered[host.ID] && host.ID == model.MasterID):
			missing = append(missing, c)
		}
	}
	return holders, missing
}

func (s *Survey) describeShelves(store *model.Object, status *api.ObjectStatus) {
	for _, c := range s.nodes {
		status.AsideEntries += s.entries(c.ID, store.ID)
	}
	if status.AsideEntries > 0 {
		warn(status, "entries are set aside (%d): see `ctl aside list`", status.AsideEntries)
	}
}

// unshelved says which set-aside entries would go with the components and stores at or below a path, or gives "".
func (s *Survey) unshelved(path string) string {
	for _, store := range s.actors {
		going := model.Within(store.Path, path)
		for _, c := range s.nodes {
			if count := s.entries(c.ID, store.ID); count > 0 && (going || model.Within(c.Path, path)) {
				return fmt.Sprintf("%s has entries set aside on %s (%d), for `ctl aside replay` or `purge`", store.Path, c.Path, count)
			}
		}
		// An entry may have come after its shelf answered, and before its source did.
		if count := s.unexplained(store.ID); going && count > 0 {
			return fmt.Sprintf("%s has points set aside that no node lists (%d)", store.Path, count)
		}
	}
	return ""
}
