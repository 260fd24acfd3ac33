package archive

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"math"
	"time"

	"penstock/pkg/model"
	"penstock/pkg/vqt"
	"penstock/pkg/wire"
	api "penstock/proto/penstock/v1"
)

// The points of a page, unless a request says otherwise, and the most that it may ask for.
const (
	DefaultPage = 10_000
	MaxPage     = 100_000
)

// query is a request's item in an open back end.
type query struct {
	History
	// Range is the span, less what has expired. It may be empty.
	Range
	oldest int64
}

// read runs work on a span whose path is clean.
func (a *Archive) read(ctx context.Context, span *api.Span, work func(context.Context, query) error) error {
	r := Range{math.MinInt64, math.MaxInt64}
	if span.FromNs != nil {
		r.From = *span.FromNs
	}
	if span.ToNs != nil && *span.ToNs < r.From {
		return model.Invalid("the span ends at %s, before it starts at %s", vqt.AppendTime(nil, *span.ToNs), vqt.AppendTime(nil, r.From))
	} else if span.ToNs != nil {
		if r.To = *span.ToNs - 1; *span.ToNs == math.MinInt64 { // nothing is before it
			r = Range{math.MinInt64 + 1, math.MinInt64}
		}
	}
	s, err := a.use(ctx)
	if err != nil {
		return err
	}
	defer s.readers.Done()
	reading, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.over, cancel)()
	q := query{oldest: a.oldest(s)}
	q.Range = Range{max(r.From, q.oldest), r.To}
	if q.History, err = a.history(reading, s.Backend, span.Path); err == nil {
		err = work(reading, q)
	}
	if err != nil && s.over.Err() != nil {
		return model.Refuse(ErrClosed, "the archive was closed during the read: try again")
	}
	return err
}

// bookmark is what a page's token holds. A place means something only in the archive that gave it.
type bookmark struct {
	archive uint64
	Place
}

const bookmarkFormat = "%x %x %x %x"

func (b bookmark) String() string {
	return base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, bookmarkFormat, b.archive, b.Time, b.Series, b.Skip))
}

func parseBookmark(page string) (b bookmark, err error) {
	text, err := base64.RawURLEncoding.DecodeString(page)
	if err == nil {
		_, err = fmt.Sscanf(string(text), bookmarkFormat, &b.archive, &b.Time, &b.Series, &b.Skip)
	}
	if err != nil || b.Skip < 0 {
		return b, model.Invalid("%.60q is not a next_page that an archive has given", page)
	}
	return b, nil
}

// Named gives the path of the archive that a request must go to, or "" if any of the item's will do.
func Named(tree *model.Tree, req *api.RawRequest) (string, error) {
	if req.Page == "" || req.Span.GetArchive() != "" {
		return req.Span.GetArchive(), nil
	}
	b, err := parseBookmark(req.Page)
	if o := tree.ByID(b.archive); err == nil && o != nil {
		return o.Path, nil
	}
	return "", cmp.Or(err, model.Refuse(model.ErrNotFound, "the archive that gave the page is gone"))
}

// Raw answers a request for this archive, always with columns.
func (a *Archive) Raw(ctx context.Context, req *api.RawRequest) (*api.RawResponse, error) {
	resp := &api.RawResponse{Path: req.Span.Path, Archive: req.Span.Archive}
	return resp, a.read(ctx, req.Span, func(ctx context.Context, q query) error {
		from, err := a.start(q, req.Page)
		if err != nil {
			return err
		}
		points, next, err := q.Page(ctx, from, q.To, int(min(cmp.Or(req.Limit, DefaultPage), MaxPage)))
		if err == nil && req.Bounds {
			points, next, err = q.bound(ctx, points, next, req.Page == "")
		}
		if err != nil {
			return err
		}
		if resp.Columns = wire.ToPage(resp.Path, points); next != nil {
			resp.NextPage = bookmark{a.ID, *next}.String()
		}
		return nil
	})
}

// bound adds the point before the range to a first page, unless one is right at its start, and that after it to a last page.
// One that the page has no room for gets a page of its own.
func (q query) bound(ctx context.Context, page *vqt.Batch, next *Place, first bool) (*vqt.Batch, *Place, error) {
	fits := func(p *vqt.Point) bool { return page.Len() == 0 || page.Size()+p.Size() <= pageSize }
	if first && q.From != q.oldest && (page.Len() == 0 || page.Times[0] != q.From) {
		before, err := q.Last(ctx, Range{q.oldest, q.From - 1})
		if err != nil {
			return nil, nil, err
		}
		if before != nil {
			joined := new(vqt.Batch)
			if joined.Append(*before); !fits(before) {
				return joined, &Place{Time: q.From}, nil
			}
			joined.Extend(page)
			page = joined
		}
	}
	if next != nil || q.To == math.MaxInt64 {
		return page, next, nil
	}
	after, err := q.First(ctx, Range{max(q.To+1, q.oldest), math.MaxInt64})
	switch {
	case after == nil:
	case fits(after):
		page.Append(*after)
	default:
		next = &Place{Time: q.To + 1}
	}
	return page, next, err
}

func (a *Archive) start(q query, page string) (Place, error) {
	if page == "" {
		return Place{Time: q.From}, nil
	}
	b, err := parseBookmark(page)
	if err == nil && b.archive != a.ID {
		err = model.Invalid("the page is from another archive")
	}
	if b.Time < q.From {
		return Place{Time: q.From}, err
	}
	return b.Place, err
}

// Aggregate answers a request for this archive.
func (a *Archive) Aggregate(ctx context.Context, req *api.AggregateRequest) (*api.AggregateResponse, error) {
	if req.IntervalNs < 0 || req.Intervals > MaxIntervals || (req.IntervalNs == 0) == (req.Intervals == 0) {
		return nil, model.Invalid("give either an interval longer than 0, or a number of intervals from 1 to %d", MaxIntervals)
	}
	grid, err := gridOf(req)
	if err != nil {
		return nil, err
	}
	resp := &api.AggregateResponse{Path: req.Span.Path, Archive: req.Span.Archive}
	return resp, a.read(ctx, req.Span, func(ctx context.Context, q query) (err error) {
		if req.Intervals > 0 {
			if grid, err = q.fit(ctx, req.Span, uint64(req.Intervals)); err != nil || grid.Length == 0 {
				return err
			}
		}
		intervals, err := q.Aggregate(ctx, q.Range, grid)
		for _, in := range intervals {
			resp.Intervals = append(resp.Intervals, in.proto())
		}
		resp.IntervalNs = grid.Length
		return err
	})
}

// fit cuts a span into intervals, and closes its open ends where the points end. It gives no grid if there are none.
func (q *query) fit(ctx context.Context, span *api.Span, intervals uint64) (grid Grid, err error) {
	if grid.Origin = span.GetFromNs(); span.FromNs == nil {
		first, err := q.First(ctx, q.Range)
		if first == nil {
			return grid, err
		}
		grid.Origin, q.From = first.Time, first.Time
	}
	if span.ToNs == nil {
		last, err := q.Last(ctx, q.Range)
		if last == nil {
			return grid, err
		}
		q.To = last.Time
	}
	if q.From <= q.To {
		grid.Length = int64(min(uint64(q.To-grid.Origin)/intervals, math.MaxInt64-1) + 1)
	}
	// A length that the data has set is as good when it is round.
	if second := int64(time.Second); (span.FromNs == nil || span.ToNs == nil) && grid.Length > time.Minute.Nanoseconds() && grid.Length < math.MaxInt64-second {
		grid.Length += second - 1 - (grid.Length-1)%second
	}
	return grid, nil
}

func (in *Interval) proto() *api.Interval {
	p := &api.Interval{StartNs: in.Start, Count: in.Count, Uncertain: in.Uncertain, Bad: in.Bad}
	if in.Count > 0 {
		p.First, p.Last = wire.ToPoint("", in.First), wire.ToPoint("", in.Last)
	}
	if in.Numbers > 0 {
		p.Min, p.Max, p.Mean = wire.ToPoint("", in.Min), wire.ToPoint("", in.Max), new(in.Mean())
	}
	return p
}
