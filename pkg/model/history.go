package model

import (
	"slices"

	"penstock/pkg/kind"
	"penstock/pkg/schema"
)

// A tree remembers its latest revisions, within these limits. Whoever is further
// behind gets a whole slice.
const (
	maxRevisions = 1024
	maxTouches   = 1 << 18 // not counting the latest revision's
)

// revision says where one version differs from the one before.
type revision struct {
	since uint64
	// local paths matter to the components above them, and wide ones to all. In a tree, both are sorted.
	local, wide []string
	// moved are the components whose path changed, and with it their whole slice.
	moved    []uint64
	registry bool // it or the users changed
	altered  bool // see alters
}

// alters is false for a new item or folder without properties, for news of a component's node,
// and for its unchanged ancestors, which a core passes on with that news. Old may be nil.
func alters(old, o *Object) bool {
	if old != nil {
		return old.ID != o.ID || old.likeness() != o.likeness() || o.Node == nil && o.former != nil
	}
	return o.Kind != kind.ItemKind && o.Kind != kind.FolderKind || o.Properties != schema.None || o.Removing || o.ConfinedTo != "" || o.former != nil
}

// OnlyAdds reports whether all that the tree has beyond an earlier one is what pushes create: folders, and
// items for which harmless is true. The records of nodes and users may differ too. It may miss that this is so.
func (t *Tree) OnlyAdds(earlier *Tree, harmless func(item *Object) bool) bool {
	revisions, paths := t.revisionsSince(earlier.version), t.paths.hinted()
	return revisions != nil && !slices.ContainsFunc(revisions, func(r *revision) bool {
		return r.altered || slices.ContainsFunc(r.local, func(path string) bool {
			o := paths.get(path)
			return o == nil || o.Kind == kind.ItemKind && !harmless(o)
		})
	})
}

// touch notes that the object at a path came, went or changed.
func (d *draft) touch(o *Object) {
	switch r := &d.revision; {
	case o.shared():
		// Its ancestors enter and leave the slices with it.
		for path := o.Path; path != "/"; path = Dir(path) {
			r.wide = append(r.wide, path)
		}
		for _, used := range kind.ReferencesOf(o.Spec) { // its secrets come and go with its users
			r.wide = append(r.wide, used.Path)
		}
	case d.shared.anyWithin(o.Path):
		r.wide = append(r.wide, o.Path)
	default:
		r.local = append(r.local, o.Path)
	}
}

func (r *revision) touches() int { return len(r.local) + len(r.wide) }

// localWithin gives the local paths at and below root, without a look at those of other components.
func (r *revision) localWithin(root string) []string {
	from := func(path string) int {
		i, _ := slices.BinarySearch(r.local, path)
		return i
	}
	prefix := below(root)
	pastPrefix := prefix[:len(prefix)-1] + string('/'+1)
	return slices.Concat(r.local[from(root):from(root+"\x00")], r.local[from(prefix):from(pastPrefix)])
}

func extend(history []*revision, latest *revision) []*revision {
	slices.Sort(latest.local)
	slices.Sort(latest.wide)
	latest.wide = slices.Clone(slices.Compact(latest.wide))
	first, touches := len(history), 0
	for first > 0 && len(history)-first < maxRevisions-1 {
		if touches += history[first-1].touches(); touches > maxTouches {
			break
		}
		first--
	}
	return append(slices.Clip(history[first:]), latest)
}

// revisionsSince gives nil if the tree does not remember having had that version.
func (t *Tree) revisionsSince(version uint64) []*revision {
	for i, r := range slices.Backward(t.history) {
		if r.since == version && version != 0 {
			return t.history[i:]
		}
	}
	return nil
}
