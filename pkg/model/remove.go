package model

import (
	"slices"

	"penstock/pkg/kind"
	nodev1 "penstock/proto/penstock/node/v1"
	penstockv1 "penstock/proto/penstock/v1"
)

// maxDropped is how many stores removed by force are remembered. Points for an
// older one would wait, like those for any unknown store.
const maxDropped = 1 << 15

func (d *draft) remove(root *Object, force bool) error {
	if builtIn(root.Path) {
		return Invalid("%s is built in and cannot be removed", root.Path)
	}
	shared := slices.Collect(d.shared.within(root.Path))
	for _, o := range shared {
		d.noteHistory(o, nil)
	}
	if !force && slices.ContainsFunc(shared, func(o *Object) bool {
		return o.Kind.IsStore() || o.Kind.IsInput() || o.Joined() || o.Kind == kind.TopicKind
	}) {
		d.markRemoving(root, true)
		d.report("removing", root)
		return nil
	}
	for _, o := range shared {
		if o.Kind.IsStore() {
			registry := d.ownRegistry()
			registry.Dropped = append(registry.Dropped[max(len(registry.Dropped)-maxDropped+1, 0):], o.ID)
		}
	}
	return d.erase(root)
}

func (d *draft) finishRemoval(finish *nodev1.FinishRemoval) error {
	o := d.ByID(finish.GetId())
	if o == nil || !o.Removing || finish.Version != 0 && finish.Version != o.Version {
		return nil
	}
	return d.erase(o)
}

func (d *draft) cancelRemoval(root *Object) *Object {
	d.markRemoving(root, false)
	d.report("changed", root).Properties = []*penstockv1.PropertyDifference{{Name: "removing", Old: "true", New: "false"}}
	return d.Get(root.Path)
}

// markRemoving marks root and the shared objects below it, or unmarks all below it.
func (d *draft) markRemoving(root *Object, removing bool) {
	for _, old := range slices.Collect(d.Walk(root.Path)) {
		if want := old.Ended() || removing && (old == root || old.shared() || old.Removing); want != old.Removing {
			o := *old
			o.Removing, o.Version = want, d.version
			d.put(&o)
		}
	}
}

// erase takes out a subtree, and its stores out of all sets.
func (d *draft) erase(root *Object) error {
	// A folder that waited only for what goes now goes too, or nothing would ever finish it.
	for parent := d.Get(Dir(root.Path)); d.IsRemoving(parent.Path) && d.onlyShared(parent, root); parent = d.Get(Dir(parent.Path)) {
		root = parent
	}
	objects := slices.Collect(d.Walk(root.Path))
	d.deleteAll(objects)
	for _, o := range objects {
		d.detachAll(o)
		if o == root || o.shared() {
			d.report("removed", o)
		}
	}
	if !slices.ContainsFunc(objects, func(o *Object) bool { return o.Kind.IsStore() }) {
		return nil
	}
	d.pruneVanished()
	return d.rewriteSets(func(path string) string {
		if Within(path, root.Path) {
			return ""
		}
		return path
	})
}

// onlyShared reports whether all shared objects within parent are within child.
func (d *draft) onlyShared(parent, child *Object) bool {
	for o := range d.shared.within(parent.Path) {
		if !Within(o.Path, child.Path) {
			return false
		}
	}
	return true
}

// deleteAll takes a walk. It goes backward, so that each object still has its owner.
func (d *draft) deleteAll(objects []*Object) {
	for _, o := range slices.Backward(objects) {
		d.count(o, -1)
		d.delete(o)
	}
}
