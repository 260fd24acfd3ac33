package model

import (
	"encoding/binary"
	"iter"

	"github.com/tidwall/btree"
)

// An index is a B-tree whose forks share the nodes that neither has written. Only a draft
// writes, to forks of its own, and an iteration must not span a write.
type (
	idIndex = btree.Map[uint64, *Object]
	// pathIndex is in depth-first order.
	pathIndex struct {
		tree *btree.BTreeG[entry]
		// hint, unless nil, starts each search where the last one ended, and serves one goroutine.
		hint *btree.PathHint
	}
)

// entry has its object's path at hand, which also lets a search do without an object.
type entry struct {
	path   string
	object *Object
}

// depthFirst orders paths as text in which the slash comes before all else, so that a subtree follows its root.
func depthFirst(a, b entry) bool {
	const word = 8
	x, y := a.path, b.path
	for len(x) >= word && len(y) >= word && binary.NativeEndian.Uint64([]byte(x[:word])) == binary.NativeEndian.Uint64([]byte(y[:word])) {
		x, y = x[word:], y[word:]
	}
	for i := range min(len(x), len(y)) {
		if x[i] != y[i] {
			return x[i] == '/' || y[i] != '/' && x[i] < y[i]
		}
	}
	return len(x) < len(y)
}

// fork takes the map by value, since Copy also writes to its receiver, which others may be reading.
func fork[K uint64 | string, V any](m btree.Map[K, V]) *btree.Map[K, V] { return m.Copy() }

func newPathIndex() pathIndex {
	return pathIndex{tree: btree.NewBTreeGOptions(depthFirst, btree.Options{NoLocks: true})}
}

func (x pathIndex) fork() pathIndex {
	tree := *x.tree // as in fork
	return pathIndex{tree: tree.Copy()}
}

// hinted is quicker for paths that come in order.
func (x pathIndex) hinted() pathIndex { return pathIndex{x.tree, new(btree.PathHint)} }

func (x pathIndex) len() int { return x.tree.Len() }

func (x pathIndex) get(path string) *Object {
	found, _ := x.tree.GetHint(entry{path: path}, x.hint)
	return found.object
}

// put gives the object that it replaced, or nil.
func (x pathIndex) put(o *Object) *Object {
	old, _ := x.tree.SetHint(entry{o.Path, o}, x.hint)
	return old.object
}

func (x pathIndex) delete(path string) { x.tree.DeleteHint(entry{path: path}, x.hint) }

// within yields the objects at and below path, depth first.
func (x pathIndex) within(path string) iter.Seq[*Object] { return x.withinFrom(path, path) }

// withinFrom is within, without the objects that come before first.
func (x pathIndex) withinFrom(path, first string) iter.Seq[*Object] {
	return func(yield func(*Object) bool) {
		x.tree.Ascend(entry{path: first}, func(e entry) bool { return Within(e.path, path) && yield(e.object) })
	}
}

// firstFrom gives the first object of withinFrom, or nil.
func (x pathIndex) firstFrom(path, first string) *Object {
	for o := range x.withinFrom(path, first) {
		return o
	}
	return nil
}

func (x pathIndex) anyWithin(path string) bool { return x.firstFrom(path, path) != nil }

// children yields the objects directly below path, in an index that holds all ancestors.
func (x pathIndex) children(path string) iter.Seq[*Object] { return x.childrenFrom(path, below(path)) }

func (x pathIndex) childrenFrom(path, first string) iter.Seq[*Object] {
	return func(yield func(*Object) bool) {
		child := x.firstFrom(path, first)
		for child != nil && yield(child) {
			child = x.firstFrom(path, pastSubtree(child.Path))
		}
	}
}

// pastSubtree sorts between all that is within path and all that follows.
func pastSubtree(path string) string { return path + "\x00" }

// deepest gives the last object on the way to path, or nil. It is mostly the one that sorts just before.
func (x pathIndex) deepest(path string) *Object {
	for ; path != "/"; path = Dir(path) {
		var before *Object
		x.tree.Descend(entry{path: path}, func(e entry) bool {
			before = e.object
			return false
		})
		if before == nil || Within(path, before.Path) {
			return before
		}
	}
	return nil
}

// nearest shows match the objects at and above path, from the top, and gives the deepest that matches, or nil.
func (x pathIndex) nearest(path string, match func(*Object) bool) (found *Object) {
	o := x.deepest(path)
	if o == nil {
		return nil
	}
	if found = x.nearest(Dir(o.Path), match); match(o) {
		return o
	}
	return found
}
