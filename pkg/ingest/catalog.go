package ingest

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/vqt"
	pb "penstock/proto/penstock/journal/v1"
)

// item is what the journal's owner knows of a tag. Ingest.mu guards it.
type item struct {
	id   uint64 // prp_id, or 0 until its first point is accepted
	path string

	// As of the model when it was last resolved.
	route    *route
	written  *written // nil unless it is a Kafka input's tag
	declared vqt.Type
	defined  uint64 // the prp_id that the model has for it, or 0

	// slot is its place in the latest of the block that last took a point of it.
	slot int

	// A commit touches only these, which fill a cache line of their own.
	current  vqt.Point
	hasValue bool
}

// catalog joins the model's items with those created here, which the master learns of later.
type catalog struct {
	tree *model.Tree
	self *model.Object
	tags []model.Tags
	// revision rises whenever a path or an id may have changed its meaning.
	revision uint64

	items    map[uint64]*item  // by prp_id: all that the journal has had points of
	local    map[string]*item  // by path: those that the model does not have yet
	resolved map[string]*item  // by path, for this revision
	routes   map[string]*route // by set, for this revision
	nextItem uint64            // the first unused object id of the lease
	unlisted []*item
	// former holds names whose ids the model gave to other items. Only a restored data folder causes that.
	former  map[uint64][]*pb.ItemName
	cutoffs []uint64 // every Until of former, ascending

	// For the next commit.
	unnoted, notedOnce []*pb.ItemName
	legendChanged      bool
	// stores has the path of each store that was addressed, for whoever reads the journal without the model.
	stores map[uint64]string
}

func newCatalog(self *model.Object) catalog {
	return catalog{
		self: self, nextItem: self.ID + model.IDStep,
		items: map[uint64]*item{}, local: map[string]*item{}, former: map[uint64][]*pb.ItemName{}, stores: map[uint64]string{},
	}
}

// Stored names are relative to the component, so that it can be renamed.
func (c *catalog) relative(path string) string { return strings.TrimPrefix(path, c.self.Path+"/") }
func (c *catalog) absolute(name string) string { return c.self.Path + "/" + name }

func (c *catalog) name(it *item) *pb.ItemName {
	return &pb.ItemName{Id: it.id, Path: c.relative(it.path), Local: c.local[it.path] == it}
}

// setModel gives the names that the model contradicts, which must be retired.
func (c *catalog) setModel(tree *model.Tree) (contradicted []*pb.ItemName) {
	previous, listed := c.tree, c.self.Node.NextItem
	// A registration must not cost a new look at all the other items.
	unchanged := previous != nil && tree.OnlyAdds(previous, func(o *model.Object) bool {
		if it := c.local[o.Path]; it != nil {
			return it.id == model.ValueID(o.ID)
		}
		return c.items[model.ValueID(o.ID)] == nil && tree.Owner(o.Path).ID != c.self.ComponentID()
	})
	c.tree, c.tags = tree, tree.AllTags()
	if self := tree.ByID(c.self.ID); self != nil {
		c.moveTo(self)
	}
	if previous == nil || c.self.Node.NextItem < listed {
		c.unlist()
	}
	c.nextItem = max(c.nextItem, c.self.Node.NextItem)
	for len(c.unlisted) > 0 && model.ObjectID(c.unlisted[0].id) < c.self.Node.NextItem {
		it := c.unlisted[0]
		if c.unlisted[0], c.unlisted = nil, c.unlisted[1:]; c.local[it.path] == it {
			delete(c.local, it.path)
		}
		if object := tree.ByID(model.ObjectID(it.id)); object != nil && object.Path == it.path {
			c.inherit(model.ValueID(object.ID), it)
			continue
		}
		name := &pb.ItemName{Id: it.id, Path: c.relative(it.path), Until: math.MaxUint64}
		c.former[it.id], contradicted = append(c.former[it.id], name), append(contradicted, name)
		delete(c.items, it.id)
		c.notedOnce = nil // or a repeat would bring the name back
	}
	if !unchanged || len(contradicted) > 0 {
		c.revision, c.resolved, c.routes = c.revision+1, make(map[string]*item, len(c.resolved)), map[string]*route{}
	}
	return contradicted
}

// unlist makes the items local again that the master once had, and has lost by a restore.
// It learns of a lease's items in order, so those are the ones from its NextItem on.
func (c *catalog) unlist() {
	byID := func(a, b *item) int { return cmp.Compare(a.id, b.id) }
	for id, it := range c.items {
		if object := model.ObjectID(id); object >= c.self.Node.NextItem && model.InLease(c.self.ID, object) {
			if c.unlisted = append(c.unlisted, it); c.local[it.path] == nil || c.local[it.path].id < id {
				c.local[it.path] = it
			}
		}
	}
	slices.SortFunc(c.unlisted, byID)
	c.unlisted = slices.Compact(c.unlisted)
}

func (c *catalog) moveTo(self *model.Object) {
	if self.Path != c.self.Path {
		local := map[string]*item{}
		for _, it := range c.items {
			isLocal := c.local[it.path] == it
			if it.path = self.Path + "/" + c.relative(it.path); isLocal {
				local[it.path] = it
			}
		}
		c.local, c.legendChanged = local, true
	}
	c.self = self
}

// inherit hands a local item's current value to the model's item of the same path, which has another id if both sides created it.
func (c *catalog) inherit(id uint64, from *item) {
	if c.items[id] == nil {
		c.items[id] = &item{id: id, path: from.path}
		c.unnoted = append(c.unnoted, c.name(c.items[id]))
	}
	if to := c.items[id]; !to.hasValue {
		to.current, to.hasValue = from.current, from.hasValue
	}
}

// retire ends names before a saf_id, and gives them.
func (c *catalog) retire(names []*pb.ItemName, until uint64) []*pb.ItemName {
	for _, name := range names {
		name.Until = until
	}
	if len(names) > 0 {
		c.cutoffs, c.revision = append(c.cutoffs, until), c.revision+1
	}
	return names
}

// takeUnnoted gives the next commit's note. Each name goes into two, so that damage to one leaves no later point without it.
func (c *catalog) takeUnnoted() *pb.Note {
	note := &pb.Note{Items: slices.Concat(c.notedOnce, c.unnoted)}
	c.notedOnce = slices.DeleteFunc(c.unnoted, func(name *pb.ItemName) bool { return name.Until != 0 })
	if c.unnoted = nil; c.legendChanged {
		note.Component, note.Stores, c.legendChanged = c.self.Path, maps.Clone(c.stores), false
	}
	return note
}

// find gives the item at a path, if it has had points.
func (c *catalog) find(path string) *item {
	if object := c.tree.Get(path); object != nil && c.items[model.ValueID(object.ID)] != nil {
		return c.items[model.ValueID(object.ID)]
	}
	return c.local[path]
}

// resolve gives the item that takes a path's points. It has no id if it has had none.
func (c *catalog) resolve(path string) (*item, error) {
	if it := c.resolved[path]; it != nil {
		return it, nil
	}
	place := c.tree.Place(path)
	if err := c.check(path, place); err != nil {
		return nil, err
	}
	it, defined, declared := c.local[path], uint64(0), vqt.Null
	if object := place.Object; object != nil && object.Kind == kind.ItemKind {
		defined, declared = model.ValueID(object.ID), object.Spec.(*kind.Item).Type
		it = c.items[defined]
	} else if it == nil && !c.self.Component().CreateItems {
		return nil, fmt.Errorf("%w, and %s has create_items turned off", c.tree.Missing(path), c.self.Path)
	}
	if it == nil {
		it = &item{path: path}
	} else if c.resolved[path] = it; it.path != path {
		it.path = path
		c.unnoted = append(c.unnoted, c.name(it))
	}
	it.route, it.defined, it.declared = c.route(path, place.Archive), defined, declared
	it.written = c.writtenRoute(path, it.route)
	return it, nil
}

func (c *catalog) check(path string, place model.Place) error {
	switch {
	case place.Owner == nil || place.Owner.ID != c.self.ComponentID():
		return fmt.Errorf("%w: %s is not an item of %s", ErrNotOwner, path, c.self.Path)
	case !place.Enabled:
		return model.Invalid("%s is disabled, itself or by an object above it", path)
	case place.Object != nil && place.Object.Kind != kind.ItemKind:
		return c.tree.CanHoldItem(path)
	}
	return nil
}

// checkWriter refuses points for a component that is being removed, unless its own stores write them: those must drain.
func (c *catalog) checkWriter(via []uint64) error {
	if !c.self.Removing {
		return nil
	}
	if len(via) > 0 {
		if store := c.tree.ByID(via[len(via)-1]); store != nil && model.Within(store.Path, c.self.Path) {
			return nil
		}
	}
	return model.Invalid("%s is being removed", c.self.Path)
}

// route gives the stores of a set, whose name means the same for all of a component's items.
func (c *catalog) route(path, set string) *route {
	if c.routes[set] == nil {
		c.routes[set] = c.newRoute(c.tree.Stores(path))
	}
	return c.routes[set]
}

func (c *catalog) newRoute(stores []uint64) *route {
	for _, id := range stores {
		if store := c.tree.ByID(id).Path; store != c.stores[id] {
			c.stores[id], c.legendChanged = store, true
		}
	}
	if len(stores) == 0 {
		return &route{lanes: []uint64{0}}
	}
	return &route{stores, stores}
}

func (c *catalog) checkLease(count int) error {
	if c.nextItem+uint64(count)*model.IDStep > model.LeaseEnd(c.self.ID) {
		return model.Invalid("%s has created all the %d items that one component can: declare further ones in the model", c.self.Path, model.LeaseSize-1)
	}
	return nil
}

// create gives an item its id, when its first point is accepted.
func (c *catalog) create(it *item) uint64 {
	if it.id = it.defined; it.id == 0 {
		it.id, c.nextItem = model.ValueID(c.nextItem), c.nextItem+model.IDStep
		c.local[it.path], c.unlisted = it, append(c.unlisted, it)
	}
	c.items[it.id], c.resolved[it.path], c.unnoted = it, it, append(c.unnoted, c.name(it))
	return it.id
}
