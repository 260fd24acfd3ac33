package model

import (
	"hash/crc32"
	"slices"
)

// former is what else an object has been known by.
type former struct {
	// aliases are further ids, of an item that was created in two places.
	aliases []uint64
	// paths are hashes of where it was before it was moved.
	paths []uint32
}

func newFormer(aliases []uint64, paths []uint32) *former {
	if len(aliases)+len(paths) == 0 {
		return nil
	}
	return &former{slices.Clip(aliases), slices.Clip(paths)}
}

func (o *Object) aliases() []uint64 {
	if o.former == nil {
		return nil
	}
	return o.former.aliases
}

func (o *Object) formerPaths() []uint32 {
	if o.former == nil {
		return nil
	}
	return o.former.paths
}

// IDs gives an object's id, and then its aliases.
func (o *Object) IDs() []uint64 { return append([]uint64{o.ID}, o.aliases()...) }

// keptPaths is how many former paths an object remembers: its first, and the latest others.
const keptPaths = 16

func pathHash(path string) uint32 { return crc32.ChecksumIEEE([]byte(path)) }

// leaving adds the path of an object that is about to move.
func (o *Object) leaving() *former {
	if slices.Contains(o.formerPaths(), pathHash(o.Path)) {
		return o.former
	}
	paths := append(o.formerPaths(), pathHash(o.Path))
	if len(paths) > keptPaths {
		paths = slices.Delete(paths, 1, 2)
	}
	return newFormer(o.aliases(), paths)
}

func (o *Object) had(path string) bool {
	return path == o.Path || slices.Contains(o.formerPaths(), pathHash(path))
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
