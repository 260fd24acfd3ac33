// Package embedded is the archive's back end that needs nothing but a folder.
//
// A write is appended to a log, and its points join the head in memory. A full
// head is flushed to a segment, which has them in chunks by series, and segments
// of like size are merged. A manifest lists the files, of which only the log changes.
package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"penstock/pkg/archive"
	"penstock/pkg/journal"
	"penstock/pkg/vqt"
	"penstock/pkg/wake"
	pb "penstock/proto/penstock/node/v1"
)

// Options are a store's settings.
type Options struct {
	// Memory gives the present bound on the head, and with it on the log that a start must read.
	Memory func() int64
	// Floor is the free space below which it takes no points.
	Floor int64
	// Ballot goes into each manifest.
	Ballot uint64
	Log    *slog.Logger
}

// Store is an archive.Backend.
type Store struct {
	Options
	folder journal.FS

	// writing is held for each change of the folder's log or manifest. It guards these, and lets its holder read what mu guards.
	writing sync.Mutex
	log     *recordFile // nil while only a flush can make the folder take writes
	marks   marks
	renamed map[uint64]bool // the items with names that only the log has
	codec   vqt.Codec
	// unsure says that the folder may have another manifest than this process, so no file may go.
	unsure  bool
	closed  bool
	merging string // the file that a merge is writing

	mu       sync.RWMutex
	manifest *pb.Manifest // immutable
	logSize  int64
	head     archive.Head
	names    catalog
	changed  chan struct{} // closed and replaced when the manifest or logSize changes

	pinning sync.Mutex
	pins    map[*pb.Manifest]int // of those whose files are being read

	upkeep
}

// Open reads a folder, and starts its upkeep. It succeeds even if the disk takes no writes, so that history can be read.
func Open(folder journal.FS, o Options) (*Store, error) {
	s, err := load(folder, o)
	if err != nil {
		return nil, err
	}
	if err := s.flush(); err != nil {
		s.Log.Warn("cannot write to the archive", "error", err)
	}
	s.startUpkeep()
	return s, nil
}

func load(folder journal.FS, o Options) (*Store, error) {
	m, err := ReadManifest(folder)
	if m == nil && err == nil {
		m, err = &pb.Manifest{}, checkUnused(folder)
	}
	if err != nil {
		return nil, err
	}
	s := &Store{
		Options: o, folder: folder, manifest: m, marks: marks{}, renamed: map[uint64]bool{},
		names:   catalog{byItem: map[uint64][]archive.Name{}, byPath: map[string][]uint64{}},
		changed: make(chan struct{}), pins: map[*pb.Manifest]int{}, upkeep: newUpkeep(),
	}
	for _, mark := range m.Marks {
		s.marks.set(mark)
	}
	for _, file := range m.NameFiles {
		if whole, _, err := replay(folder, file.Name, s.restore); err != nil {
			return nil, err
		} else if whole != file.Size {
			return nil, damaged(file.Name)
		}
	}
	if clear(s.renamed); m.Log == "" {
		return s, nil
	}
	_, damage, err := replay(folder, m.Log, s.restore)
	if damage > 0 {
		s.lost = fmt.Errorf("%w: the points in %d of its bytes are lost", damaged(m.Log), damage)
		s.Log.Error("the archive has lost points", "error", s.lost)
	}
	return s, err
}

func (s *Store) restore(record *pb.ArchiveRecord) error {
	names, err := unpackNames(record.Names)
	var points vqt.Batch
	for _, block := range record.Blocks {
		err = cmp.Or(err, s.codec.Decode(block, &points))
	}
	s.absorb(record.Mark, names, &points)
	return err
}

// absorb puts a record into effect. It needs both writing and mu held.
func (s *Store) absorb(mark *pb.Mark, names []archive.Name, points *vqt.Batch) {
	if mark != nil {
		s.marks.set(mark)
	}
	for _, name := range names {
		s.names.add(name)
		s.renamed[name.Item] = true
	}
	s.head.Add(points, int(s.Memory()/archive.PointMemory))
}

// Write implements archive.Backend.
func (s *Store) Write(_ context.Context, w *archive.Write) (err error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.closed {
		return fs.ErrClosed
	}
	if err := CheckFloor(s.folder, s.Floor); err != nil {
		return err
	}
	if s.log == nil || max(s.head.Memory(), s.logSize) >= s.Memory() {
		if err := s.flush(); err != nil {
			return err
		}
	}
	record, points, names := &pb.ArchiveRecord{}, w.After(s.marks.lastID(w.Source, w.Epoch)), s.names.news(w.Names)
	if points.Len() > 0 {
		record.Mark = &pb.Mark{Source: w.Source, Epoch: w.Epoch, LastId: w.LastID()}
	} else if len(names) == 0 {
		return nil
	}
	for some := range archive.Cut(points, vqt.MaxBlockPoints, vqt.MaxValueSize) {
		record.Blocks = append(record.Blocks, s.codec.Encode(some))
	}
	if record.Names, err = packNames(names); err != nil {
		return err
	}
	if err = s.log.append(record); err == nil {
		err = s.log.Sync()
	}
	if err != nil { // nothing tells what the log has now
		return errors.Join(err, s.closeLog())
	}
	s.change(func() {
		s.absorb(record.Mark, names, points)
		s.logSize = s.log.size
	})
	return nil
}

func (s *Store) change(apply func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	apply()
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *Store) closeLog() (err error) {
	if s.log != nil {
		err, s.log = s.log.Close(), nil
	}
	return err
}

// Pin gives what the folder durably holds, and keeps those files until release. The channel closes when it holds more.
func (s *Store) Pin() (_ *pb.Holding, changed <-chan struct{}, release func()) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	m := s.pin()
	return &pb.Holding{Manifest: m, LogSize: s.logSize}, s.changed, func() { s.unpin(m) }
}

// pin needs mu held.
func (s *Store) pin() *pb.Manifest {
	s.pinning.Lock()
	defer s.pinning.Unlock()
	s.pins[s.manifest]++
	return s.manifest
}

func (s *Store) unpin(m *pb.Manifest) {
	s.mu.RLock()
	outdated := m != s.manifest
	s.mu.RUnlock()
	s.pinning.Lock()
	defer s.pinning.Unlock()
	if s.pins[m]--; s.pins[m] == 0 {
		if delete(s.pins, m); outdated {
			wake.Signal(s.woken)
		}
	}
}

// sweep removes the files that nothing needs. It needs writing held.
func (s *Store) sweep() {
	if s.unsure {
		return
	}
	s.pinning.Lock()
	needed := append(slices.Collect(maps.Keys(s.pins)), s.manifest)
	s.pinning.Unlock()
	if err := Sweep(s.folder, needed, s.merging); err != nil {
		s.Log.Warn("cannot remove a file that the archive no longer needs", "error", err)
	}
}

// Close implements archive.Backend. All that was written is durable already.
func (s *Store) Close() error {
	s.stopUpkeep()
	s.writing.Lock()
	defer s.writing.Unlock()
	s.closed = true
	return s.closeLog()
}
