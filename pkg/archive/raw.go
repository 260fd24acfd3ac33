package archive

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"penstock/pkg/vqt"
)

// pageSize is what a page's points may count, as Point.Size does. They then fit in the 4 MiB that gRPC clients take by default.
const pageSize = 2 << 20

// History is one item's points in a back end.
type History struct {
	Backend Backend
	// Series are the item's, descending, which is the order in which points that share a time are given.
	// Those from before the model listed the item come first that way.
	Series []uint64
}

// Place is where a page starts: at a time, and unless Series is 0, past so many of that one's points of that time.
type Place struct {
	Time   int64
	Series uint64
	Skip   int
}

var errEnough = errors.New("enough points")

// Page gives up to limit points from a place on, up to and including a time, with their series for items. If there are more, it gives their place.
func (h History) Page(ctx context.Context, from Place, to int64, limit int) (points *vqt.Batch, next *Place, err error) {
	points = new(vqt.Batch)
	for _, series := range h.Series {
		if err := h.gather(ctx, points, series, from, to, limit); err != nil {
			return nil, nil, err
		}
	}
	points = inOrder(points)
	end := max(1, points.Fit(limit, pageSize))
	if end >= points.Len() {
		return points, nil, nil
	}
	next = &Place{Time: points.Times[end], Series: points.Items[end]}
	for i := end - 1; i >= 0 && points.Times[i] == next.Time && points.Items[i] == next.Series; i-- {
		next.Skip++
	}
	if next.Time == from.Time && next.Series == from.Series {
		next.Skip += from.Skip
	}
	return points.Slice(0, end), next, nil
}

// inOrder sorts points by time, and keeps the order of those that share one.
func inOrder(points *vqt.Batch) *vqt.Batch {
	if slices.IsSorted(points.Times) {
		return points
	}
	list := slices.SortedStableFunc(points.All(), func(a, b vqt.Point) int { return cmp.Compare(a.Time, b.Time) })
	points.Reset()
	for _, p := range list {
		points.Append(p)
	}
	return points
}

// gather adds a series' share of a page, and one point more.
func (h History) gather(ctx context.Context, points *vqt.Batch, series uint64, from Place, to int64, limit int) error {
	skip, start, size := 0, points.Len(), 0
	if series > from.Series && from.Series != 0 {
		skip = math.MaxInt
	} else if series == from.Series {
		skip = from.Skip
	}
	err := h.scan(ctx, series, Range{from.Time, to}, func(run *vqt.Batch) error {
		_, known := within(run.Times, Range{from.Time, from.Time})
		known = min(known, skip)
		run, skip = run.Slice(known, run.Len()), skip-known
		count := points.Len() - start
		// A page has its first point, whatever its size.
		fitting := max(run.Fit(limit-count, pageSize-size), 1-count)
		taken := run.Slice(0, min(fitting+1, run.Len()))
		if points.Extend(taken); fitting < run.Len() {
			return errEnough
		}
		size += taken.Size()
		return nil
	})
	for i := start; i < points.Len(); i++ {
		points.Items[i] = series
	}
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// scan emits a series' points in order.
func (h History) scan(ctx context.Context, series uint64, r Range, emit func(*vqt.Batch) error) error {
	merger := Merger{Range: r, Emit: emit}
	if err := h.each(ctx, series, r, merger.Add); err != nil {
		return err
	}
	return merger.Finish()
}

func (h History) each(ctx context.Context, series uint64, r Range, visit func(Chunk) error) error {
	if r.From > r.To {
		return nil
	}
	for chunk, err := range h.Backend.Chunks(ctx, series, r) {
		if err = cmp.Or(err, ctx.Err()); err == nil {
			err = visit(chunk)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// First gives the first point of a range, or nil.
func (h History) First(ctx context.Context, r Range) (*vqt.Point, error) {
	points, _, err := h.Page(ctx, Place{Time: r.From}, r.To, 1)
	if err != nil || points.Len() == 0 {
		return nil, err
	}
	return new(bare(points, 0)), nil
}

// Last gives the last point of a range, or nil. It looks ever further back, so its work grows with the gap and not with the history.
func (h History) Last(ctx context.Context, r Range) (last *vqt.Point, err error) {
	window, found := Range{r.To, r.To}, false
	for reach := uint64(time.Minute); r.From <= r.To && !found; reach *= 16 {
		if window.From = r.To - int64(reach); reach >= uint64(r.To-r.From) || reach > math.MaxUint64/16 {
			window.From = r.From
		}
		var latest int64
		if latest, found, err = h.latest(ctx, window); err != nil || !found && window.From == r.From {
			return nil, err
		} else if found {
			window = Range{latest, latest}
		}
	}
	for i := 0; found && i < len(h.Series) && err == nil; i++ {
		err = h.scan(ctx, h.Series[i], window, func(run *vqt.Batch) error {
			last = new(bare(run, run.Len()-1))
			return nil
		})
	}
	return last, err
}

// latest gives the time of the last point of a range.
func (h History) latest(ctx context.Context, r Range) (latest int64, found bool, err error) {
	latest = math.MinInt64
	var points vqt.Batch
	for i := 0; i < len(h.Series) && err == nil; i++ {
		err = h.each(ctx, h.Series[i], r, func(c Chunk) error {
			if c.To <= r.To {
				latest, found = max(latest, c.To), true
				return nil
			}
			points.Reset()
			err := c.Load(&points)
			if from, to := within(points.Times, r); from < to {
				latest, found = max(latest, points.Times[to-1]), true
			}
			return err
		})
	}
	return latest, found, err
}
