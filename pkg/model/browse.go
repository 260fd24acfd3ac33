package model

import "iter"

// ChildrenAfter yields the objects directly below path that follow one of them, which need not exist. With no after, it yields all.
func (t *Tree) ChildrenAfter(path, after string) iter.Seq[*Object] {
	if after == "" {
		return t.paths.children(path)
	}
	return t.paths.childrenFrom(path, pastSubtree(after))
}

// WalkAfter yields the objects below path that follow one of them, depth first. With no after, it yields all.
func (t *Tree) WalkAfter(path, after string) iter.Seq[*Object] {
	if depthFirst(entry{path: after}, entry{path: path}) {
		after = path
	}
	return t.paths.withinFrom(path, below(after))
}

// HasChildren reports whether any object is below path.
func (t *Tree) HasChildren(path string) bool { return t.paths.firstFrom(path, below(path)) != nil }
