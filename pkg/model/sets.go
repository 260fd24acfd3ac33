package model

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"penstock/pkg/kind"
	"penstock/pkg/schema"
)

const defaultSet = "production"

// Archive gives the name of the data store set of an item at path, or kind.NoArchive.
func (t *Tree) Archive(path string) string { return t.Place(path).Archive }

// Stores gives the ids, ascending, of the stores that a new point of an item at
// path is addressed to. The item need not exist.
func (t *Tree) Stores(path string) []uint64 { return t.liveStores(t.set(path, t.Archive(path))) }

// CheckLoop refuses points for an item with those stores that would go back to a buffer that they came through.
func (t *Tree) CheckLoop(path string, stores, via []uint64) error {
	for _, store := range stores {
		if slices.Contains(via, store) {
			return Invalid("a write to %s would come back to the buffer %s and loop for ever: "+
				"set that item's archive to none, or to a set without the buffer", path, t.ByID(store).Path)
		}
	}
	return nil
}

// CanAddress reports whether a set that a component or one of its objects uses
// holds a store, even one that is being removed. It speaks of the present: the
// component's journal may also hold points from when the sets were different.
func (t *Tree) CanAddress(component, store uint64) bool {
	c, s := t.ByID(component), t.ByID(store)
	if c == nil || c.Node == nil || s == nil {
		return false
	}
	return t.hasTagsOn(s, c) || slices.ContainsFunc(t.setsInUse(c), func(name string) bool {
		set := t.set(c.Path, name)
		return set != nil && slices.Contains(set.Stores, s.Path)
	})
}

// set finds a set on the nearest core at or above path that has it.
func (t *Tree) set(path, name string) (set *kind.DataStoreSet) {
	if path == SystemPath {
		path = MasterPath
	}
	t.components.nearest(path, func(o *Object) bool {
		sets := o.sets()
		if i := slices.IndexFunc(sets, func(s kind.DataStoreSet) bool { return s.Name == name }); i >= 0 {
			set = &sets[i]
		}
		return false
	})
	return set
}

func (t *Tree) liveStores(set *kind.DataStoreSet) []uint64 {
	if set == nil {
		return nil
	}
	var ids []uint64
	for _, path := range set.Stores {
		if store := t.shared.get(path); store != nil && !store.Removing {
			ids = append(ids, store.ID)
		}
	}
	slices.Sort(ids)
	return ids
}

func (t *Tree) setsInUse(component *Object) []string {
	names := append(slices.Collect(maps.Keys(component.Node.archives)), t.Archive(component.Path))
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == kind.NoArchive })
}

// count adds delta to the uses of the set that o names.
func (d *draft) count(o *Object, delta int64) {
	name := o.Spec.Base().Archive
	if name == "" || o.Node != nil { // setsInUse looks at a component itself
		return
	}
	if owner := d.Owner(o.Path); owner != nil {
		if d.uses[owner.ID] == nil {
			d.uses[owner.ID] = map[string]int64{}
		}
		d.uses[owner.ID][name] += delta
	}
}

// settleCounts writes what count has gathered into the components.
func (d *draft) settleCounts() {
	for _, id := range slices.Sorted(maps.Keys(d.uses)) {
		component, counts := d.ByID(id), d.uses[id]
		if component == nil {
			continue
		}
		for name, n := range component.Node.archives {
			counts[name] += n
		}
		maps.DeleteFunc(counts, func(_ string, n int64) bool { return n == 0 })
		if !maps.Equal(counts, component.Node.archives) {
			d.updateNode(component, func(n *Node) { n.archives = counts })
		}
	}
	clear(d.uses)
}

// rewriteSets replaces each store's path in every set, and takes out those that become "".
func (d *draft) rewriteSets(rewrite func(path string) string) error {
	for _, core := range d.Components() {
		sets, changed := slices.Clone(core.sets()), false
		for i, set := range sets {
			sets[i].Stores = nil
			for _, path := range set.Stores {
				if path = rewrite(path); path != "" && !slices.Contains(sets[i].Stores, path) {
					sets[i].Stores = append(sets[i].Stores, path)
				}
			}
			changed = changed || !slices.Equal(set.Stores, sets[i].Stores)
		}
		if !changed {
			continue
		}
		properties, err := withSets(core.Properties, sets)
		if err != nil {
			return err
		}
		if _, err := d.update(core, core.Kind, properties); err != nil {
			return err
		}
	}
	return nil
}

// withBuiltInSets adds production and test to the master's properties, unless they have them.
func (d *draft) withBuiltInSets(properties string) (string, error) {
	spec, err := d.decode(kind.CoreKind, properties)
	if err != nil {
		return "", err
	}
	own := spec.(*kind.Core).DataStoreSets
	sets := slices.Clone(own)
	for _, builtIn := range []kind.DataStoreSet{
		{Name: defaultSet, Stores: []string{ProductionPath}},
		{Name: "test", Stores: []string{TestPath}},
	} {
		if !slices.ContainsFunc(own, func(s kind.DataStoreSet) bool { return s.Name == builtIn.Name }) {
			sets = append(sets, builtIn)
		}
	}
	if len(sets) == len(own) {
		return properties, nil
	}
	return withSets(properties, sets)
}

func withSets(properties string, sets []kind.DataStoreSet) (string, error) {
	var list []map[string]any
	for _, set := range sets {
		entry := map[string]any{"name": set.Name, "stores": append([]string{}, set.Stores...)}
		if set.Description != "" {
			entry["description"] = set.Description
		}
		list = append(list, entry)
	}
	patch, err := json.Marshal(map[string]any{"data_store_sets": list})
	if err != nil {
		return "", fmt.Errorf("encode data store sets: %w", err)
	}
	return schema.Merge(properties, string(patch))
}
