package model

import (
	"iter"
	"strings"
)

// ChildrenAfter yields the objects directly below path that follow one of them, which need not exist. With no after, it yields all.
func (t *Tree) ChildrenAfter(path, after string) iter.Seq[*Object] {
	if after == "" {
		return t.paths.children(path)
	}
	return t.paths.childrenFrom(path, strings.TrimSuffix(pathKey(after), "\x00")+"\x01")
}

// WalkAfter yields the objects below path that follow one of them, depth first. With no after, it yields all.
func (t *Tree) WalkAfter(path, after string) iter.Seq[*Object] {
	return func(yield func(*Object) bool) {
		prefix := pathKey(path)
		t.paths.tree.Ascend(max(prefix, pathKey(after))+"\x00", func(key string, o *Object) bool { return strings.HasPrefix(key, prefix) && yield(o) })
	}
}

// HasChildren reports whether any object is below path.
func (t *Tree) HasChildren(path string) bool {
	for range t.paths.children(path) {
		return true
	}
	return false
}
