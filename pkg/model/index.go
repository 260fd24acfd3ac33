package model

import (
	"encoding/binary"
	"iter"

	iradix "github.com/hashicorp/go-immutable-radix/v2"
)

// index is a persistent ordered map of objects. Between begin and commit it can
// be written, and reads see the writes; an iteration must not span a write.
type index struct {
	tree *iradix.Tree[*Object]
	txn  *iradix.Txn[*Object]
}

func newIndex() index { return index{tree: iradix.New[*Object]()} }

func (x *index) begin()  { x.txn = x.tree.Txn() }
func (x *index) commit() { x.tree, x.txn = x.txn.CommitOnly(), nil }

func (x *index) root() *iradix.Node[*Object] {
	if x.txn != nil {
		return x.txn.Root()
	}
	return x.tree.Root()
}

func (x *index) get(key []byte) *Object {
	o, _ := x.root().Get(key)
	return o
}

// from gives the first object whose key is at least key, or nil.
func (x *index) from(key []byte) *Object {
	it := x.root().Iterator()
	it.SeekLowerBound(key)
	_, o, _ := it.Next()
	return o
}

// within yields the objects at and below path, depth first.
func (x *index) within(path string) iter.Seq[*Object] {
	return func(yield func(*Object) bool) {
		x.root().WalkPrefix(pathKey(path), func(_ []byte, o *Object) bool { return !yield(o) })
	}
}

func (x *index) anyWithin(path string) bool {
	for range x.within(path) {
		return true
	}
	return false
}

// nearest gives the deepest object at or above path that matches, or nil.
func (x *index) nearest(path string, match func(*Object) bool) (found *Object) {
	x.root().WalkPath(pathKey(path), func(_ []byte, o *Object) bool {
		if match(o) {
			found = o
		}
		return false
	})
	return found
}

func idKey(id uint64) []byte { return binary.BigEndian.AppendUint64(nil, id) }
