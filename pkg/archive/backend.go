// Package archive is the store that keeps history. A Backend holds chunks of
// points; this package feeds it, and makes pages and aggregates of its chunks.
package archive

import (
	"context"
	"errors"
	"iter"

	"penstock/pkg/flow"
	"penstock/pkg/vqt"
)

// ErrReopen is wrapped by the Trouble of a back end that must be closed and opened again.
var ErrReopen = errors.New("the archive must be opened again")

// Backend is where an archive's points are kept. Package archivetest is its contract.
// Writes come one at a time, and the other calls at any time before Close.
type Backend interface {
	// Write returns nil only once all of w is durable. It ignores each point whose saf_id is not above
	// the greatest that it has stored of that source and epoch. After an error, or a crash, the points
	// come again, perhaps cut into other writes and to another node, and must still be stored once.
	// It may keep w's strings, but none of its slices.
	Write(ctx context.Context, w *Write) error
	// Names gives, in any order, the names that have that path, or one of those items.
	Names(ctx context.Context, path string, items []uint64) ([]Name, error)
	// Chunks yields the chunks of a series that reach into a range, by ascending From and then Order. They may overlap.
	// Together they hold once each point of the range whose Write has returned.
	Chunks(ctx context.Context, series uint64, r Range) iter.Seq2[Chunk, error]
	// Expire frees the space of points before a time. It may leave some of them, and leaves all names and later points.
	Expire(ctx context.Context, before int64) error
	// Trouble says what is wrong at present, if anything, without waiting.
	Trouble() error
	Close() error
}

// Write is points of one epoch of one journal, by ascending saf_id.
type Write struct {
	Source, Epoch uint64
	// Runs gives the points' saf_ids. There is at least one point.
	Runs []flow.Run
	// Points has each point's series in place of its item.
	Points *vqt.Batch
	// Names must be durable no later than the points, and are stored even if all of those are ignored.
	// Each replaces the stored name of its series.
	Names []Name
}

// LastID is the saf_id of the last point.
func (w *Write) LastID() uint64 {
	last := w.Runs[len(w.Runs)-1]
	return last.FirstID + uint64(last.Count) - 1
}

// After is a view of the points whose saf_id is above id.
func (w *Write) After(id uint64) *vqt.Batch {
	known := 0
	for _, run := range w.Runs {
		if id >= run.FirstID {
			known += int(min(id-run.FirstID+1, uint64(run.Count)))
		}
	}
	return w.Points.Slice(known, w.Points.Len())
}

// Name says whose points a series holds. One item can have several series.
type Name struct {
	// Series is above 0 and below 2^63. Item, a prp_id, is the same in every name of a series.
	Series, Item uint64
	Path         string
}

// Range is a stretch of time in nanoseconds since 1970. It includes both ends.
type Range struct{ From, To int64 }

// Overlaps reports whether the ranges share a moment.
func (r Range) Overlaps(other Range) bool { return r.From <= other.To && other.From <= r.To }
