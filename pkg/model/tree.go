// Package model is the tree of all objects: what can be asked of it, the
// commands that change it, and the deltas that carry it to components.
//
// A Tree is immutable and safe to share. Apply and Patch are pure functions
// from one tree to the next, which shares all that did not change.
package model

import (
	"cmp"
	"iter"
	"slices"

	"penstock/pkg/kind"
	"penstock/pkg/schema"
	nodev1 "penstock/proto/penstock/node/v1"
)

// Tree is one version of the model, or of a component's slice of it. Every
// object's ancestors are in it too. Lookups give nil where there is nothing.
type Tree struct {
	version    uint64
	paths      pathIndex
	ids        *idIndex  // aliases too
	shared     pathIndex // the components, stores, sources and connections, by path
	ruling     pathIndex // those and all others that bear on what is below them
	components pathIndex
	topics     *Topics

	registry *nodev1.Registry
	users    []*nodev1.User
	history  []*revision // oldest first; each leads to the next, and the last to version

	// Only the master has these.
	log         changeLog
	attachments *attachmentIndex // by the object's id and the name
}

// Empty gives the tree before anything was founded or received.
func Empty() *Tree {
	return &Tree{
		paths: newPathIndex(), ids: new(idIndex), shared: newPathIndex(), ruling: newPathIndex(), components: newPathIndex(), topics: newTopics(),
		registry: &nodev1.Registry{}, attachments: new(attachmentIndex),
	}
}

// Version rises with every change, though not by one. It is 0 for the empty tree.
func (t *Tree) Version() uint64 { return t.version }

// Len is the number of objects.
func (t *Tree) Len() int { return t.paths.len() }

// Get finds an object by its path.
func (t *Tree) Get(path string) *Object { return t.paths.get(path) }

// ByID finds an object by its id or by an alias.
func (t *Tree) ByID(id uint64) *Object {
	o, _ := t.ids.Get(id)
	return o
}

// Missing gives the ErrNotFound for a path, which names the nearest that exists.
func (t *Tree) Missing(path string) error {
	const considered = 1000 // children at each step, so that a huge folder costs no more
	nearest := "/"
	for _, name := range Split(path) {
		if t.Get(below(nearest)+Escape(name)) == nil {
			var names []string
			for child := range t.paths.children(nearest) {
				if names = append(names, child.Name()); len(names) == considered {
					break
				}
			}
			if name = schema.Nearest(name, names); name == "" {
				break
			}
		}
		nearest = below(nearest) + Escape(name)
	}
	if nearest == "/" || nearest == path {
		return Refuse(ErrNotFound, "%s does not exist", path)
	}
	return Refuse(ErrNotFound, "%s does not exist; the nearest is %s", path, nearest)
}

// Children lists the objects directly below path, by name.
func (t *Tree) Children(path string) []*Object { return slices.Collect(t.paths.children(path)) }

// Walk yields the object at path and those below it, depth first.
func (t *Tree) Walk(path string) iter.Seq[*Object] { return t.paths.within(path) }

// Components lists all components, parents first.
func (t *Tree) Components() []*Object { return slices.Collect(t.components.within("/")) }

// Actors lists all stores and sources, by path.
func (t *Tree) Actors() []*Object {
	return t.sharedWhere(func(o *Object) bool { return o.Kind.IsStore() || o.Kind.IsSource() })
}

func (t *Tree) sharedWhere(match func(*Object) bool) []*Object {
	var found []*Object
	for o := range t.shared.within("/") {
		if match(o) {
			found = append(found, o)
		}
	}
	return found
}

// Owner gives the nearest component at or above path, which need not exist.
func (t *Tree) Owner(path string) *Object { return t.components.deepest(path) }

// Parent gives the component that a component dials, or nil for the master.
func (t *Tree) Parent(component *Object) *Object { return t.Owner(Dir(component.Path)) }

// Place is what holds at a path, by its object and those above it.
type Place struct {
	// Object is nil if there is none at the path, and Owner if no component is at or above it.
	Object, Owner *Object
	Enabled       bool
	// Archive is the name of a data store set, or kind.NoArchive.
	Archive string
}

// Place gives what holds at a path, which need not exist.
func (t *Tree) Place(path string) Place {
	p := Place{Object: t.Get(path), Enabled: true, Archive: defaultSet}
	t.ruling.nearest(path, func(o *Object) bool {
		if o.Node != nil {
			p.Owner = o
		}
		common := o.Spec.Base()
		p.Enabled, p.Archive = p.Enabled && common.Enabled, cmp.Or(common.Archive, p.Archive)
		return false
	})
	return p
}

// Enabled reports whether nothing at or above path is disabled.
func (t *Tree) Enabled(path string) bool { return t.Place(path).Enabled }

// IsRemoving reports whether anything at or above path is being removed.
func (t *Tree) IsRemoving(path string) bool { return t.ruling.nearest(path, isRemoving) != nil }

func isRemoving(o *Object) bool { return o.Removing }

// Removals lists the objects that wait for a FinishRemoval, but not those below another such.
func (t *Tree) Removals() []*Object {
	var roots []*Object
	for _, o := range t.sharedWhere(isRemoving) {
		if o = t.removalOf(o); len(roots) == 0 || roots[len(roots)-1] != o {
			roots = append(roots, o)
		}
	}
	return roots
}

// removalOf gives the object whose removal takes o with it.
func (t *Tree) removalOf(o *Object) *Object {
	for t.IsRemoving(Dir(o.Path)) {
		o = t.Get(Dir(o.Path))
	}
	return o
}

// Dropped reports whether a store was removed by force, so that sources drop its backlog.
func (t *Tree) Dropped(store uint64) bool { return slices.Contains(t.registry.Dropped, store) }

// CanHoldItem says why not, unless path is an item or may become one. A folder
// may, because items have children and a child can be pushed first.
func (t *Tree) CanHoldItem(path string) error {
	if !Within(path, MasterPath) {
		return Invalid("%s is not below %s, where all items are", path, MasterPath)
	}
	if o := t.Get(path); o != nil && o.Kind != kind.ItemKind && o.Kind != kind.FolderKind {
		return Invalid("%s is not an item: its kind is %s", path, o.Kind)
	}
	return nil
}

// Library gives the source of the nearest script library of that name at or above path.
func (t *Tree) Library(path, name string) (source string, ok bool) {
	t.ruling.nearest(path, func(o *Object) bool {
		if text, has := o.Spec.Base().ScriptLibraries[name]; has {
			source, ok = text, true
		}
		return false
	})
	return source, ok
}

// Authority gives the CA's certificate, and on the master its key.
func (t *Tree) Authority() *nodev1.Authority { return t.registry.Authority }
