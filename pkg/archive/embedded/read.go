package embedded

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"

	"penstock/pkg/archive"
	"penstock/pkg/vqt"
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

// Chunks implements archive.Backend. It reads a segment's index only once the chunks before that segment are used up.
func (s *Store) Chunks(_ context.Context, series uint64, within archive.Range) iter.Seq2[archive.Chunk, error] {
	return func(yield func(archive.Chunk, error) bool) {
		s.mu.RLock()
		m := s.pin()
		waiting := s.headChunks(series, within, orderOf(len(m.Segments)))
		s.mu.RUnlock()
		defer s.unpin(m)
		r := &reader{folder: s.folder}
		defer r.close()

		yieldBefore := func(from int64, order uint64) bool {
			slices.SortFunc(waiting, func(a, b archive.Chunk) int {
				return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.Order, b.Order))
			})
			for ; len(waiting) > 0 && cmp.Or(cmp.Compare(waiting[0].From, from), cmp.Compare(waiting[0].Order, order)) < 0; waiting = waiting[1:] {
				if !yield(waiting[0], nil) {
					return false
				}
			}
			return true
		}
		for _, i := range byStart(m.Segments, within) {
			if !yieldBefore(m.Segments[i].FromNs, orderOf(i)) {
				return
			}
			var err error
			if waiting, err = r.chunks(waiting, m.Segments[i], series, within, orderOf(i)); err != nil {
				yield(archive.Chunk{}, err)
				return
			}
		}
		yieldBefore(math.MaxInt64, math.MaxUint64)
	}
}

// byStart gives the indexes of the segments that reach into a range.
func byStart(segments []*pb.Segment, within archive.Range) (indexes []int) {
	for i, segment := range segments {
		if rangeOf(segment).Overlaps(within) {
			indexes = append(indexes, i)
		}
	}
	slices.SortStableFunc(indexes, func(a, b int) int { return cmp.Compare(segments[a].FromNs, segments[b].FromNs) })
	return indexes
}

// headChunks copies a series' share of the head. It needs mu held.
func (s *Store) headChunks(series uint64, within archive.Range, order uint64) (chunks []archive.Chunk) {
	if !s.headRange.Overlaps(within) {
		return nil
	}
	var places []int32
	for i, key := range s.head.Items {
		if key == series && s.head.Times[i] >= within.From && s.head.Times[i] <= within.To {
			places = append(places, int32(i))
		}
	}
	var points vqt.Batch
	archive.Gather(&points, &s.head, places)
	for some := range archive.Cut(&points, archive.ChunkPoints, archive.ChunkSize) {
		load := func(into *vqt.Batch) error { into.Extend(some); return nil }
		chunks = append(chunks, archive.Chunk{Range: archive.RangeOf(some), Order: order + uint64(len(chunks)), Load: load})
	}
	return chunks
}
