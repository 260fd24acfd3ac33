package journal

import (
	"errors"
	"iter"
	"log/slog"
	"os"
	"slices"

	pb "penstock/proto/penstock/journal/v1"
)

// Examined is a journal as recovery would find it, read without changing its folder.
type Examined struct {
	j    *Journal
	done progress
}

// Examine reads a folder that no running journal uses.
func Examine(fs FS, owner Owner) (*Examined, error) {
	names, err := fs.List()
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(names, func(name string) bool { return name == checkpointName || parseSegmentName(name) != nil }) {
		return nil, errors.New("it holds no journal")
	}
	j, err := load(Options{FS: readOnlyFS{fs}, Owner: owner, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	return &Examined{j, j.index.progress()}, nil
}

// Cursors is as for a Journal.
func (e *Examined) Cursors() []uint64 { return e.j.Cursors() }

// Ledger is as for a Journal.
func (e *Examined) Ledger(cursor uint64) Ledger { return e.j.Ledger(cursor) }

// Usage is as for a Journal.
func (e *Examined) Usage() Usage { return e.j.Usage() }

// Damage is complete once all Records are read.
func (e *Examined) Damage() []Damage { return e.j.Troubles().Damage }

// Records yields every intact record, in each cursor's order. After an error it goes on with the next segment.
func (e *Examined) Records() iter.Seq2[*pb.Record, error] {
	return func(yield func(*pb.Record, error) bool) {
		for _, segment := range e.j.index.Segments {
			for record, err := range e.j.records(segment) {
				if !yield(record, err) {
					return
				}
			}
		}
	}
}

// Queued gives the indexes of a record's entries that a cursor has yet to complete.
func (e *Examined) Queued(r *pb.Record, cursor uint64) (indexes Ranges) {
	i := slices.Index(r.Cursors, cursor)
	if i < 0 {
		return nil
	}
	start := r.Positions[i]
	for first, end := e.done[cursor].Gap(start); first < start+r.Count; first, end = e.done[cursor].Gap(end) {
		indexes = append(indexes, first-start, min(end-start, r.Count))
	}
	return indexes
}

// readOnlyFS lets recovery run, and ignores all that it would change.
type readOnlyFS struct{ FS }

type readOnlyFile struct{ File }

func (fs readOnlyFS) Open(name string, _ int) (File, error) {
	file, err := fs.FS.Open(name, os.O_RDONLY)
	return readOnlyFile{file}, err
}

func (readOnlyFS) Rename(_, _ string) error                 { return nil }
func (readOnlyFS) Remove(string) error                      { return nil }
func (readOnlyFS) Sync() error                              { return nil }
func (readOnlyFile) WriteAt(p []byte, _ int64) (int, error) { return len(p), nil }
func (readOnlyFile) Truncate(int64) error                   { return nil }
func (readOnlyFile) Sync() error                            { return nil }
