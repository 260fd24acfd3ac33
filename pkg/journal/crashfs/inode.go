package crashfs

import "slices"

const (
	sectorSize = 512  // a disk writes one whole or not at all
	blockSize  = 4096 // the unit of space
)

func allocated(size int64) int64 { return roundUp(size, blockSize) }

func roundUp(n, unit int64) int64 { return (n + unit - 1) / unit * unit }

// inode is a file's content, whatever its name.
type inode struct {
	cached []byte // what a read gives
	stored []byte // what the disk holds
	dirty  []update
}

// update is an unsynced write or truncation. It never changes, so clones share it.
type update struct {
	size    int64 // of the file afterwards
	offset  int64
	sectors []byte // all those that a write touched, as it left them; nil for a truncation
}

func (f *inode) size() int64 { return int64(len(f.cached)) }

func resize(content []byte, size int64) []byte {
	if grown := size - int64(len(content)); grown > 0 {
		return append(content, make([]byte, grown)...)
	}
	return content[:size]
}

func (f *inode) truncate(size int64) {
	f.cached = resize(f.cached, size)
	f.dirty = append(f.dirty, update{size: size})
}

func (f *inode) write(p []byte, offset int64) {
	if len(p) == 0 {
		return
	}
	end := offset + int64(len(p))
	f.cached = resize(f.cached, max(f.size(), end))
	copy(f.cached[offset:], p)
	first := offset - offset%sectorSize
	f.dirty = append(f.dirty, update{f.size(), first, slices.Clone(f.cached[first:min(roundUp(end, sectorSize), f.size())])})
}

// writeBack stores the lucky sizes and sectors, and counts all as clean.
func (f *inode) writeBack(l luck) {
	for _, u := range f.dirty {
		before := int64(len(f.stored))
		if (u.sectors == nil || u.size > before) && l.holds() {
			f.stored = resize(f.stored, u.size)
			if u.sectors != nil && u.offset < u.size && !l.holds() && l.random.IntN(2) == 0 {
				// Newly allocated blocks show what another file left there.
				for i := max(before, u.offset); i < u.size; i++ {
					f.stored[i] = byte(l.random.Uint32())
				}
			}
		}
		offset := u.offset
		for sector := range slices.Chunk(u.sectors, sectorSize) {
			if offset < int64(len(f.stored)) && l.holds() {
				copy(f.stored[offset:], sector)
			}
			offset += sectorSize
		}
	}
	f.dirty = nil
}

func (f *inode) sync() {
	f.writeBack(luck{share: 1})
	f.stored = resize(f.stored, f.size()) // a failed sync may have lost a change of size
}
