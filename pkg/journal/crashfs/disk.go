// Package crashfs is an in-memory disk and page cache for tests, which a power
// cut treats as badly as a real disk may. All its choices come from a seed.
//
// It keeps only the promises that docs/journal.md asks of a disk: synced bytes
// stay, a write does not harm the bytes around it, and a rename is atomic.
package crashfs

import (
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"

	"penstock/pkg/journal"
)

// Disk holds one folder, and is safe for concurrent use.
type Disk struct {
	mu          sync.Mutex
	random      *rand.Rand
	names       map[string]*inode // as a process sees them
	stored      map[string]*inode // as of the folder's last sync
	changes     []change          // from stored to names
	open        map[*inode]int    // a removed file keeps its space while it is open
	life        int               // handles of an earlier life are dead
	capacity    int64
	ignoresSync bool
	calls       int
	intercept   func(Call) Fault
}

// change is a creation (no from), a removal (no to) or a rename.
type change struct {
	from, to string
	file     *inode
}

func (c change) apply(names map[string]*inode) {
	delete(names, c.from)
	if c.to != "" {
		names[c.to] = c.file
	}
}

// New gives an empty disk of 1 TiB.
func New(seed uint64) *Disk {
	return &Disk{
		random: rand.New(rand.NewPCG(seed, 0)), capacity: 1 << 40,
		names: map[string]*inode{}, stored: map[string]*inode{}, open: map[*inode]int{},
	}
}

// Mount gives the folder to a process. It and its files work until the next Kill or PowerCut.
func (d *Disk) Mount() journal.FS {
	d.mu.Lock()
	defer d.mu.Unlock()
	return mount{d, d.life}
}

// Kill ends the process. The page cache keeps what it wrote, still unsynced.
func (d *Disk) Kill() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.kill()
}

func (d *Disk) kill() {
	d.life++
	clear(d.open)
}

// PowerCut ends the process and keeps none, some or all of what is unsynced.
func (d *Disk) PowerCut() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.cut(d.luck)
}

// DropUnsynced is the power cut that keeps nothing unsynced.
func (d *Disk) DropUnsynced() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.cut(func() luck { return luck{d.random, 0} })
}

// cut draws anew for the folder and for each file, since a disk orders nothing among them.
func (d *Disk) cut(draw func() luck) {
	d.kill()
	folder := draw()
	for _, c := range d.changes {
		if folder.holds() {
			c.apply(d.stored)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(d.stored)) {
		file := d.stored[name]
		file.writeBack(draw())
		d.stored[name] = &inode{cached: slices.Clone(file.stored), stored: slices.Clone(file.stored)}
	}
	d.names, d.changes = maps.Clone(d.stored), nil
}

// luck decides which unsynced changes reach the disk.
type luck struct {
	random *rand.Rand
	share  float64
}

func (l luck) holds() bool { return l.share == 1 || l.share > 0 && l.random.Float64() < l.share }

func (d *Disk) luck() luck {
	shares := [...]float64{0, 0, 0.5, 0.5, 0.9, 1}
	return luck{d.random, shares[d.random.IntN(len(shares))]}
}

// IgnoreSync makes every later sync succeed and do nothing, as on a disk that lies.
func (d *Disk) IgnoreSync() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ignoresSync = true
}

// SetCapacity sets the disk's size. Files take whole blocks of 4 KiB.
func (d *Disk) SetCapacity(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacity = bytes
}

// SetFree has another program take or give back space, until so many bytes are free.
func (d *Disk) SetFree(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacity = d.used() + bytes
}

// Used is the space that the files take.
func (d *Disk) Used() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.used()
}

func (d *Disk) used() (used int64) {
	for _, file := range d.names {
		if d.open[file] == 0 {
			used += allocated(file.size())
		}
	}
	for file := range d.open {
		used += allocated(file.size())
	}
	return used
}

func (d *Disk) free() int64 { return max(d.capacity-d.used(), 0) }

// Files gives a copy of each file as a process would read it.
func (d *Disk) Files() map[string][]byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	files := map[string][]byte{}
	for name, file := range d.names {
		files[name] = slices.Clone(file.cached)
	}
	return files
}

// FlipBit damages a file, on the disk and in the cache. Bits count from the start of the file.
func (d *Disk) FlipBit(name string, bit int64) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	file := d.names[name]
	if file == nil {
		return &fs.PathError{Op: "flip", Path: name, Err: fs.ErrNotExist}
	}
	if bit < 0 || bit/8 >= file.size() {
		return fmt.Errorf("%s has %d bytes, and so no bit %d", name, file.size(), bit)
	}
	file.cached[bit/8] ^= 1 << (bit % 8)
	if bit/8 < int64(len(file.stored)) {
		file.stored[bit/8] ^= 1 << (bit % 8)
	}
	return nil
}

// Clone copies the disk with its page cache, so that one state can meet many faults.
// The copy has its own seed, no calls counted and none intercepted.
func (d *Disk) Clone(seed uint64) *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	copies := map[*inode]*inode{}
	copyOf := func(file *inode) *inode {
		if copies[file] == nil {
			copies[file] = &inode{slices.Clone(file.cached), slices.Clone(file.stored), slices.Clone(file.dirty)}
		}
		return copies[file]
	}
	clone := New(seed)
	clone.capacity, clone.ignoresSync = d.capacity, d.ignoresSync
	for name, file := range d.names {
		clone.names[name] = copyOf(file)
	}
	for name, file := range d.stored {
		clone.stored[name] = copyOf(file)
	}
	for _, c := range d.changes {
		clone.changes = append(clone.changes, change{c.from, c.to, copyOf(c.file)})
	}
	return clone
}
