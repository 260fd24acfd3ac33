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

// entry is a point, and its series.
type entry struct {
	vqt.Point
	series uint64
}

var errEnough = errors.New("enough points")

// Page gives up to limit points from a place on, up to and including a time. If there are more, it gives their place.
func (h History) Page(ctx context.Context, from Place, to int64, limit int) (points []vqt.Point, next *Place, err error) {
	var entries []entry
	for _, series := range h.Series {
		if entries, err = h.gather(ctx, entries, series, from, to, limit); err != nil {
			return nil, nil, err
		}
	}
	if len(h.Series) > 1 {
		slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(a.Time, b.Time) })
	}
	place, size := from, 0
	points = make([]vqt.Point, 0, len(entries))
	for _, e := range entries {
		if e.Time != place.Time || e.series != place.Series {
			place = Place{Time: e.Time, Series: e.series}
		}
		if size += e.Size(); full(len(points)+1, size, limit) {
			return points, &place, nil
		}
		points = append(points, e.Point)
		place.Skip++
	}
	return points, nil, nil
}

// full reports whether the last of some points is one too many for a page.
func full(count, size, limit int) bool { return count > limit || count > 1 && size > pageSize }

// gather adds a series' share of a page, and one point more.
func (h History) gather(ctx context.Context, entries []entry, series uint64, from Place, to int64, limit int) ([]entry, error) {
	skip, before, size := 0, len(entries), 0
	if series > from.Series && from.Series != 0 {
		skip = math.MaxInt
	} else if series == from.Series {
		skip = from.Skip
	}
	err := h.scan(ctx, series, Range{from.Time, to}, func(run *vqt.Batch) error {
		entries = slices.Grow(entries, min(run.Len(), limit+1))
		for i, at := range run.Times {
			if at == from.Time && skip > 0 {
				skip--
				continue
			}
			p := bare(run, i)
			if entries, size = append(entries, entry{p, series}), size+p.Size(); full(len(entries)-before, size, limit) {
				return errEnough
			}
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		err = nil
	}
	return entries, err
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
	if len(points) == 0 {
		return nil, err
	}
	return &points[0], nil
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
