package scripttest

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"penstock/pkg/kind"
	"penstock/pkg/vqt"
	"penstock/pkg/wire"
	penstockv1 "penstock/proto/penstock/v1"
)

// series is an item's points. They are put in order only when they are read.
type series struct {
	points   []vqt.Point
	unsorted bool
}

func (h *Host) archive(path string, p vqt.Point) {
	if h.history == nil {
		return
	}
	s := h.history[path]
	if s == nil {
		h.history[path] = &series{points: []vqt.Point{p}}
		return
	}
	s.unsorted = s.unsorted || p.Time < s.points[len(s.points)-1].Time
	s.points = append(s.points, p)
}

// span gives the points from one time up to another. Bounds are as an archive's.
func (s *series) span(from, to int64, bounds bool) []vqt.Point {
	if s.unsorted {
		slices.SortStableFunc(s.points, func(a, b vqt.Point) int { return cmp.Compare(a.Time, b.Time) })
		s.unsorted = false
	}
	byTime := func(p vqt.Point, t int64) int { return cmp.Compare(p.Time, t) }
	first, atStart := slices.BinarySearchFunc(s.points, from, byTime)
	end, _ := slices.BinarySearchFunc(s.points, to, byTime)
	if !bounds {
		return s.points[first:end]
	}
	if !atStart || first == end {
		first = max(first-1, 0)
	}
	return s.points[first:min(end+1, len(s.points))]
}

// RawHistory gives the points of the file and the script's writes. Its one page has a point beyond the limit, if there are more.
func (h *Host) RawHistory(_ context.Context, req *penstockv1.RawRequest) (*penstockv1.RawResponse, error) {
	path, from, to := req.Span.Path, req.Span.GetFromNs(), req.Span.GetToNs()
	isArchive := func(id uint64) bool { return h.tree.ByID(id).Kind == kind.ArchiveKind }
	switch o := h.tree.Get(path); {
	case o == nil:
		return nil, h.tree.Missing(path)
	case o.Kind != kind.ItemKind:
		return nil, fmt.Errorf("the kind of %s is %s, and only an item has a history", path, o.Kind)
	case !slices.ContainsFunc(h.tree.Stores(path), isArchive):
		return nil, fmt.Errorf("the points of %s go to the data store set %q, which has no archive", path, h.tree.Archive(path))
	case to < from:
		return nil, fmt.Errorf("the span ends at %s, before it starts at %s", vqt.AppendTime(nil, to), vqt.AppendTime(nil, from))
	}
	var page vqt.Batch
	points := cmp.Or(h.history[path], &series{}).span(from, to, req.Bounds)
	for _, p := range points[:min(len(points), int(req.Limit)+1)] {
		page.Append(p)
	}
	return &penstockv1.RawResponse{Columns: wire.ToPage(path, &page)}, nil
}
