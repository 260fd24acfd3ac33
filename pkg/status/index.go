package status

import (
	"maps"
	"slices"
	"time"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

// Survey is the figures of the nodes at one time. It serves one goroutine.
type Survey struct {
	tree                      *model.Tree
	nodes, components, actors []*model.Object
	// By node. The master's own id stands for its leader, which runs its stores and sources.
	answered map[uint64]bool
	// figures has the last known ones of a node that did not answer, or was not asked.
	figures map[uint64]*nodev1.InspectResponse

	// lost gives when the route to a component went, or the zero time.
	lost func(component uint64) time.Time

	// What any node says of a source, by source and then by store.
	reports map[uint64]map[uint64][]*nodev1.Report
	shelved map[[2]uint64]shelved
	// warnings is what the nodes in reach say of a node.
	warnings map[uint64][]string
	// unheard says that some node has given no figures at all.
	unheard bool
	stores  map[uint64][]uint64 // what storesOf has found
}

// shelved counts one flow's points on all shelves.
type shelved struct{ held, replayed, purged uint64 }

func newSurvey(tree *model.Tree, answered map[uint64]bool, figures map[uint64]*nodev1.InspectResponse, lost func(uint64) time.Time) *Survey {
	s := &Survey{
		tree: tree, nodes: tree.Nodes(), components: tree.Components(), actors: tree.Actors(), answered: answered, figures: figures, lost: lost,
		reports: map[uint64]map[uint64][]*nodev1.Report{}, shelved: map[[2]uint64]shelved{}, warnings: map[uint64][]string{}, stores: map[uint64][]uint64{},
	}
	for _, node := range slices.Sorted(maps.Keys(figures)) {
		s.index(figures[node], answered[node])
	}
	s.unheard = slices.ContainsFunc(s.nodes, func(c *model.Object) bool { return c.Joined() && figures[c.ID] == nil })
	return s
}

func (s *Survey) index(figures *nodev1.InspectResponse, current bool) {
	for store, reports := range figures.Reports {
		for source, report := range reports.GetBySource() {
			if s.reports[source] == nil {
				s.reports[source] = map[uint64][]*nodev1.Report{}
			}
			s.reports[source][store] = append(s.reports[source][store], report)
		}
	}
	for store, tally := range figures.Shelf {
		for source, t := range tally.GetSources() {
			sum := s.shelved[[2]uint64{source, store}]
			s.shelved[[2]uint64{source, store}] = shelved{sum.held + t.GetHeld(), sum.replayed + t.GetReplayed(), sum.purged + t.GetPurged()}
		}
	}
	for node, warnings := range figures.Warnings {
		if current {
			s.warnings[node] = append(s.warnings[node], warnings.GetList()...)
		}
	}
}

// storesOf gives the ids, ascending, of the stores that a component is known to have addressed, or can address.
func (s *Survey) storesOf(c *model.Object) []uint64 {
	if stores, known := s.stores[c.ID]; known {
		return stores
	}
	var stores []uint64
	for _, node := range s.nodesOf(c) {
		stores = slices.AppendSeq(stores, maps.Keys(s.figures[node.ID].GetFlows()))
		for store := range s.reports[node.ID] {
			if s.tree.ByID(store) != nil {
				stores = append(stores, store)
			}
		}
	}
	for above := c; above != nil; above = s.tree.Parent(above) {
		core, _ := above.Spec.(*kind.Core)
		if core == nil {
			continue
		}
		for _, set := range core.DataStoreSets {
			for _, path := range set.Stores {
				if store := s.tree.Get(path); store != nil && s.tree.CanAddress(c.ID, store.ID) {
					stores = append(stores, store.ID)
				}
			}
		}
	}
	slices.Sort(stores)
	s.stores[c.ID] = slices.Compact(stores)
	return s.stores[c.ID]
}

// nodesOf lists what has or had a journal of a component.
func (s *Survey) nodesOf(c *model.Object) []*model.Object {
	if c.ID != model.MasterID {
		return []*model.Object{c}
	}
	members := 0
	for members < len(s.nodes) && s.nodes[members].Member > 0 {
		members++
	}
	return s.nodes[:members]
}

// sourcesOf lists the components whose storesOf has a store.
func (s *Survey) sourcesOf(store uint64) (sources []*model.Object) {
	for _, c := range s.components {
		if _, found := slices.BinarySearch(s.storesOf(c), store); found {
			sources = append(sources, c)
		}
	}
	return sources
}

// silent reports whether a component was asked, and did not answer.
func (s *Survey) silent(c *model.Object) bool {
	answered, asked := s.answered[c.ID]
	return asked && !answered
}

// bearingOn gives the nodes that an object's status needs, as far as these figures tell.
func (s *Survey) bearingOn(o *model.Object) map[uint64]bool {
	host := s.tree.Host(o)
	components, stores := []*model.Object{host}, []uint64(nil)
	for c := host; s.silent(c) && s.tree.Parent(c) != nil; c = s.tree.Parent(c) { // up to the broken link
		components = append(components, s.tree.Parent(c))
	}
	var doubt bool
	switch {
	case o.Kind.IsComponent():
		stores = s.storesOf(o)
		if parent := s.tree.Parent(o); parent != nil {
			components = append(components, parent)
		}
	case o.Kind.IsStore():
		components, stores = append(components, s.sourcesOf(o.ID)...), []uint64{o.ID}
		// Only the host knows of the sources whose sets have since changed.
		doubt = s.silent(host) || !host.Joined()
	}
	needed := map[uint64]bool{}
	for _, id := range stores {
		if store := s.tree.ByID(id); store != nil {
			components = append(components, s.tree.Owner(store.Path))
		}
		doubt = doubt || s.unexplained(id) > 0
	}
	for _, c := range components {
		needed[c.ID] = true
		for _, node := range s.nodesOf(c) {
			needed[node.ID] = true
		}
	}
	for _, node := range s.nodes {
		figures := s.figures[node.ID]
		if doubt || figures == nil || slices.ContainsFunc(stores, func(id uint64) bool { return figures.Shelf[id] != nil }) {
			needed[node.ID] = true
		}
	}
	return needed
}
