package model

import (
	"hash/crc32"
	"slices"

	nodev1 "penstock/proto/penstock/node/v1"
)

// former is what else an object has been known by.
type former struct {
	// aliases are further ids, of an item that was created in two places.
	aliases []uint64
	// paths are hashes of where it was before it was moved.
	paths []uint32
	// folder is the id that an archive had before it was removed and brought back.
	folder uint64
}

func formerOf(p *nodev1.Object) *former {
	if len(p.Aliases)+len(p.FormerPaths) == 0 && p.Folder == 0 {
		return nil
	}
	return &former{p.Aliases, p.FormerPaths, p.Folder}
}

// past gives a copy, which may be appended to.
func (o *Object) past() former {
	if o.former == nil {
		return former{}
	}
	return former{slices.Clip(o.former.aliases), slices.Clip(o.former.paths), o.former.folder}
}

// IDs gives an object's id, and then its aliases.
func (o *Object) IDs() []uint64 { return append([]uint64{o.ID}, o.past().aliases...) }

// keptPaths is how many former paths an object remembers: its first, and the latest others.
const keptPaths = 16

func pathHash(path string) uint32 { return crc32.ChecksumIEEE([]byte(path)) }

// leaving adds the path of an object that is about to move.
func (o *Object) leaving() *former {
	past := o.past()
	if !slices.Contains(past.paths, pathHash(o.Path)) {
		past.paths = append(past.paths, pathHash(o.Path))
	}
	if len(past.paths) > keptPaths {
		past.paths = slices.Delete(past.paths, 1, 2)
	}
	return &past
}

func (o *Object) had(path string) bool {
	return path == o.Path || slices.Contains(o.past().paths, pathHash(path))
}

// WasAt reports whether an item has or once had a path. Its owner, while cut off, may have named it by a former path of its own.
func (t *Tree) WasAt(item *Object, path string) bool {
	owner := t.Owner(item.Path)
	for i := range len(path) {
		if path[i] == '/' && owner.had(path[:i]) && item.had(owner.Path+path[i:]) {
			return true
		}
	}
	return item.had(path)
}

// hadAbove reports whether a path lies below one that the object has or had.
func (o *Object) hadAbove(path string) bool {
	for i := range min(len(path), MaxPathBytes+1) {
		if path[i] == '/' && o.had(path[:i]) {
			return true
		}
	}
	return false
}
