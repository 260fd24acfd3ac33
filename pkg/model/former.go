package model

import (
	"hash/crc32"
	"slices"
)

// keptPaths is how many former paths an object remembers: its first, and the latest others.
const keptPaths = 16

func pathHash(path string) uint32 { return crc32.ChecksumIEEE([]byte(path)) }

// leaving gives the former paths of an object that is about to move.
func (o *Object) leaving() []uint32 {
	if slices.Contains(o.formerPaths, pathHash(o.Path)) {
		return o.formerPaths
	}
	former := append(slices.Clip(o.formerPaths), pathHash(o.Path))
	if len(former) > keptPaths {
		return slices.Delete(former, 1, 2)
	}
	return former
}

func (o *Object) had(path string) bool {
	return path == o.Path || slices.Contains(o.formerPaths, pathHash(path))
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
