package model

import (
	"iter"
	"strings"

	"github.com/tidwall/btree"
)

// An index is a B-tree whose forks share the nodes that neither has written. Only a draft
// writes, to forks of its own, and an iteration must not span a write.
type (
	idIndex = btree.Map[uint64, *Object]
	// pathIndex is in depth-first order.
	pathIndex struct{ tree *btree.Map[string, *Object] }
)

// fork takes the map by value, since Copy also writes to its receiver, which others may be reading.
func fork[K uint64 | string, V any](m btree.Map[K, V]) *btree.Map[K, V] { return m.Copy() }

func newPathIndex() pathIndex { return pathIndex{new(btree.Map[string, *Object])} }

func (x pathIndex) fork() pathIndex { return pathIndex{fork(*x.tree)} }

func (x pathIndex) len() int { return x.tree.Len() }

func (x pathIndex) get(path string) *Object {
	o, _ := x.tree.Get(pathKey(path))
	return o
}

// put gives the object that it replaced, or nil.
func (x pathIndex) put(o *Object) *Object {
	old, _ := x.tree.Set(pathKey(o.Path), o)
	return old
}

func (x pathIndex) delete(path string) { x.tree.Delete(pathKey(path)) }

// within yields the objects at and below path, depth first.
func (x pathIndex) within(path string) iter.Seq[*Object] {
	return func(yield func(*Object) bool) {
		prefix := pathKey(path)
		x.tree.Ascend(prefix, func(key string, o *Object) bool { return strings.HasPrefix(key, prefix) && yield(o) })
	}
}

func (x pathIndex) anyWithin(path string) bool {
	for range x.within(path) {
		return true
	}
	return false
}

// children yields the objects directly below path, in an index that holds all ancestors.
func (x pathIndex) children(path string) iter.Seq[*Object] {
	return x.childrenFrom(path, pathKey(path)+"\x00")
}

func (x pathIndex) childrenFrom(path, firstKey string) iter.Seq[*Object] {
	return func(yield func(*Object) bool) {
		prefix := pathKey(path)
		for from := firstKey; ; {
			var child *Object
			x.tree.Ascend(from, func(key string, o *Object) bool {
				if strings.HasPrefix(key, prefix) {
					child, from = o, key[:len(key)-1]+"\x01" // past its subtree
				}
				return false
			})
			if child == nil || !yield(child) {
				return
			}
		}
	}
}

// nearest shows match the objects at and above path, from the top, and gives the deepest that matches, or nil.
func (x pathIndex) nearest(path string, match func(*Object) bool) (found *Object) {
	key := pathKey(path)
	for i := range len(key) {
		if key[i] != 0 {
			continue
		}
		if o, ok := x.tree.Get(key[:i+1]); ok && match(o) {
			found = o
		}
	}
	return found
}

// pathKey ends each name with a zero byte. So an ancestor's key is a prefix, and keys sort depth first.
func pathKey(path string) string {
	var key strings.Builder
	key.Grow(len(path))
	for rest := strings.TrimPrefix(path, "/"); rest != ""; {
		var step string
		step, rest = cutStep(rest)
		key.WriteString(step)
		key.WriteByte(0)
	}
	return key.String()
}
