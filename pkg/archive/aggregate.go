package archive

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"penstock/pkg/model"
	"penstock/pkg/vqt"
)

// MaxIntervals is the most intervals with points that an aggregate gives.
const MaxIntervals = 10_000

// Interval is the summary of the points from Start on, for a grid's length.
type Interval struct {
	Start int64
	Summary
	first, last rank
}

// rank orders the chunks of all of an item's series, for points that share a time.
type rank struct {
	series int
	order  uint64
}

func (r rank) compare(other rank) int {
	return cmp.Or(cmp.Compare(r.series, other.series), cmp.Compare(r.order, other.order))
}

// add takes in a summary of some of a chunk's points. Chunks may come in any order.
func (in *Interval) add(s *Summary, r rank) {
	if s.Count > 0 {
		if in.Count == 0 || cmp.Or(cmp.Compare(s.First.Time, in.First.Time), r.compare(in.first)) < 0 {
			in.First, in.first = detached(s.First), r
		}
		if in.Count == 0 || cmp.Or(cmp.Compare(s.Last.Time, in.Last.Time), r.compare(in.last)) > 0 {
			in.Last, in.last = detached(s.Last), r
		}
	}
	if s.Numbers > 0 {
		if in.Numbers == 0 || cmp.Or(compare(s.Min.Value, in.Min.Value), cmp.Compare(s.Min.Time, in.Min.Time)) < 0 {
			in.Min = s.Min
		}
		if in.Numbers == 0 || cmp.Or(compare(in.Max.Value, s.Max.Value), cmp.Compare(s.Max.Time, in.Max.Time)) < 0 {
			in.Max = s.Max
		}
	}
	in.Count, in.Uncertain, in.Bad = in.Count+s.Count, in.Uncertain+s.Uncertain, in.Bad+s.Bad
	in.Numbers, in.Sum = in.Numbers+s.Numbers, in.Sum+s.Sum
}

// detached keeps a point from holding on to the data of its whole chunk.
func detached(p vqt.Point) vqt.Point {
	p.Value.Data = strings.Clone(p.Value.Data)
	return p
}

func (in *Interval) dataSize() int { return len(in.First.Value.Data) + len(in.Last.Value.Data) }

// aggregation is the work of one Aggregate.
type aggregation struct {
	Range
	grid      Grid
	intervals map[int64]*Interval
	dataSize  int
	points    vqt.Batch
}

// Aggregate sums up the points of a range for each interval that has some, by time.
// It loads only the chunks that reach across an interval's end, or that have no summary.
func (h History) Aggregate(ctx context.Context, r Range, grid Grid) ([]*Interval, error) {
	a := aggregation{Range: r, grid: grid, intervals: map[int64]*Interval{}}
	for i, series := range h.Series {
		if err := h.each(ctx, series, r, func(c Chunk) error { return a.addChunk(c, rank{i, c.Order}) }); err != nil {
			return nil, err
		}
	}
	return slices.SortedFunc(maps.Values(a.intervals), func(a, b *Interval) int { return cmp.Compare(a.Start, b.Start) }), nil
}

func (a *aggregation) addChunk(c Chunk, r rank) error {
	if interval := a.grid.around(c.From); c.From >= a.From && c.To <= min(a.To, interval.To) {
		if s := c.summary(); s != nil {
			return a.add(interval.From, s, r)
		}
	}
	a.points.Reset()
	err := c.Load(&a.points)
	for at, end := within(a.points.Times, a.Range); at < end && err == nil; {
		interval := a.grid.around(a.points.Times[at])
		_, count := within(a.points.Times[at:end], interval)
		s := Summarize(a.points.Slice(at, at+count))
		at, err = at+count, a.add(interval.From, &s, r)
	}
	return err
}

func (a *aggregation) add(start int64, s *Summary, r rank) error {
	in := a.intervals[start]
	if in == nil {
		if len(a.intervals) == MaxIntervals {
			return model.Invalid("more than %d intervals hold points: ask for longer intervals or a shorter span", MaxIntervals)
		}
		in = &Interval{Start: start}
		a.intervals[start] = in
	}
	a.dataSize -= in.dataSize()
	in.add(s, r)
	if a.dataSize += in.dataSize(); a.dataSize > pageSize {
		return model.Invalid("the intervals' first and last values take more than %d MiB: ask for fewer intervals, or for the raw points", pageSize>>20)
	}
	return nil
}
