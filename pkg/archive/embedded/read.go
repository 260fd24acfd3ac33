package embedded

import (
	"context"
	"iter"
	"sort"

	"penstock/pkg/archive"
	pb "penstock/proto/penstock/node/v1"
)

// orderOf gives where the orders of a segment's chunks start. The head counts as one more segment.
func orderOf(segment int) uint64 { return uint64(segment) << 32 }

// Names implements archive.Backend.
func (s *Store) Names(_ context.Context, path string, items []uint64) ([]archive.Name, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.names.find(path, items), nil
}

// Chunks implements archive.Backend. It reads a page of a segment's index only once the chunks before that are used up.
func (s *Store) Chunks(_ context.Context, series uint64, within archive.Range) iter.Seq2[archive.Chunk, error] {
	return func(yield func(archive.Chunk, error) bool) {
		s.mu.RLock()
		m := s.pin()
		listings := []archive.Listing{s.head.List(series, within, orderOf(len(m.Segments)))}
		s.mu.RUnlock()
		defer s.unpin(m)
		q := &search{reader: reader{folder: s.folder}, series: series, within: within}
		defer q.close()
		for i, segment := range m.Segments {
			if within.Overlaps(archive.Range{From: segment.FromNs, To: segment.ToNs}) {
				listings = append(listings, archive.List().Then(segment.FromNs, orderOf(i), func() (archive.Listing, error) { return q.enter(segment, orderOf(i)) }))
			}
		}
		archive.Interleave(listings, yield)
	}
}

// search lists the chunks of a series that reach into a range.
type search struct {
	reader
	series  uint64
	within  archive.Range
	entries []entry
}

// enter starts on a segment. Its chunks' orders count up from a first.
func (q *search) enter(s *pb.Segment, order uint64) (archive.Listing, error) {
	t, err := q.table(s)
	if err != nil {
		return archive.List(), err
	}
	return q.list(s, t, order, sort.Search(t.len(), func(i int) bool {
		last := t.row(i)
		return last.series > q.series || last.series == q.series && last.to >= q.within.From
	}))
}

func (q *search) list(s *pb.Segment, t table, order uint64, page int) (none archive.Listing, err error) {
	if page == t.len() {
		return none, nil
	}
	if q.entries, err = q.page(q.entries[:0], s, t, page, q.series); err != nil {
		return none, err
	}
	var chunks []archive.Chunk
	for _, e := range q.entries {
		if e.Overlaps(q.within) {
			chunks = append(chunks, archive.Chunk{Range: e.Range, Order: order, Summary: e.summary, Load: q.loader(s, e.offset, e.size)})
			order++
		}
	}
	if last := t.row(page); last.series > q.series || last.to > q.within.To {
		return archive.List(chunks...), nil
	}
	return archive.List(chunks...).Then(t.row(page).to, order, func() (archive.Listing, error) { return q.list(s, t, order, page+1) }), nil
}
