package model

import (
	"fmt"
	"slices"

	"penstock/pkg/kind"
	"penstock/pkg/schema"
)

// checkReferences refuses an object that names a set or a store that does not exist.
func (t *Tree) checkReferences(o *Object) error {
	if name := o.Spec.Base().Archive; name != "" && name != kind.NoArchive && t.set(o.Path, name) == nil {
		return inProperty("archive", t.missingSet(o.Path, name))
	}
	for i, set := range o.sets() {
		for j, path := range set.Stores {
			if store := t.Get(path); store == nil || !store.Kind.JoinsSets() {
				return inProperty(fmt.Sprintf("data_store_sets.%d.stores.%d", i, j), t.missingStore(path))
			}
		}
	}
	return nil
}

func (t *Tree) missingSet(path, name string) error {
	if path == SystemPath {
		path = MasterPath
	}
	var names []string
	for c := t.Owner(path); c != nil; c = t.Parent(c) {
		for _, set := range c.sets() {
			names = append(names, set.Name)
		}
	}
	return Invalid("no core at or above it has a data store set %.64q; the nearest is %q",
		name, schema.Nearest(name, append(names, kind.NoArchive)))
}

func (t *Tree) missingStore(path string) error {
	var paths []string
	for _, store := range t.sharedWhere(func(o *Object) bool { return o.Kind.JoinsSets() }) {
		paths = append(paths, store.Path)
	}
	return Invalid("there is no store %.200q; the nearest is %s", path, schema.Nearest(path, paths))
}

// checkUses refuses to take away a set that is in use, or all of its stores: the
// points of its items would be accepted and go nowhere. An empty set passes if
// forced, or if it was so before. On failure it gives the component and set too.
func (t *Tree) checkUses(before *Tree, forced bool) (*Object, string, error) {
	for _, c := range t.Components() {
		if c.Removing {
			continue
		}
		for _, name := range t.setsInUse(c) {
			switch set := t.set(c.Path, name); {
			case set == nil:
				return c, name, Invalid("data store set %q would be gone, but %s uses it: change its archive first", name, t.userOf(c, name))
			case len(t.liveStores(set)) == 0 && !forced && !before.usesEmptySet(c.ID, name):
				return c, name, Invalid("data store set %q would have no store, but %s uses it: add a store to the set or change archive first, or force the change",
					name, t.userOf(c, name))
			}
		}
	}
	return nil, "", nil
}

func (t *Tree) usesEmptySet(component uint64, name string) bool {
	c := t.ByID(component)
	return c != nil && slices.Contains(t.setsInUse(c), name) && len(t.liveStores(t.set(c.Path, name))) == 0
}

// userOf gives the path of one of a component's objects that uses a set.
func (t *Tree) userOf(component *Object, name string) string {
	if t.Archive(component.Path) != name {
		for o := range t.Walk(component.Path) {
			if o.Spec.Base().Archive == name && t.Owner(o.Path) == component {
				return o.Path
			}
		}
	}
	return component.Path
}

// checkPlace refuses a kind at a path where it cannot be.
func (t *Tree) checkPlace(path string, k kind.Name) error {
	owner := t.Owner(Dir(path))
	switch {
	case owner == nil:
		return Invalid("%s is not below %s, where all objects are", path, MasterPath)
	case k.IsComponent() && !owner.Kind.IsCore():
		return Invalid("a %s must be below a core, and %s is a %s", k, owner.Path, owner.Kind)
	}
	if o := t.ruling.nearest(Dir(path), isRemoving); o != nil {
		return Invalid("%s is being removed, so nothing can be put below it", o.Path)
	}
	return nil
}

// checkGrowth refuses a draft that has grown past a number of objects.
func (d *draft) checkGrowth(limit int) error {
	if d.Len() > max(limit, d.before.Len()) {
		return Invalid("the model would hold more than %d objects, which is the limit", limit)
	}
	return nil
}

func builtIn(path string) bool {
	return path == SystemPath || path == MasterPath || path == ProductionPath || path == TestPath
}
