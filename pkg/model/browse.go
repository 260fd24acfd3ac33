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

// WalkTo is Walk for that many levels below path, and spends no time on the rest. A depth of 0 means all.
func (t *Tree) WalkTo(path string, depth uint64) iter.Seq[*Object] {
	top := t.Get(path)
	if top == nil || depth == 0 {
		return t.Walk(path)
	}
	return func(yield func(*Object) bool) { t.descend(top, depth, yield) }
}

// descend reports whether yield wants more.
func (t *Tree) descend(o *Object, depth uint64, yield func(*Object) bool) bool {
	if more := yield(o); !more || depth == 0 {
		return more
	}
	for child := range t.paths.children(o.Path) {
		if !t.descend(child, depth-1, yield) {
			return false
		}
	}
	return true
}

// HasChildren reports whether any object is below path.
func (t *Tree) HasChildren(path string) bool { return t.paths.firstFrom(path, below(path)) != nil }
