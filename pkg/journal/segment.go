package journal

import (
	"fmt"
	"strings"

	pb "penstock/proto/penstock/journal/v1"
)

const segmentSuffix = ".seg"

// segmentName says all that recovery needs to tell a compacted segment from those that it replaces.
func segmentName(s *pb.Segment) string {
	if s.Revision == 0 {
		return fmt.Sprintf("%016x"+segmentSuffix, s.Number)
	}
	return fmt.Sprintf("%016x_%016x_%d"+segmentSuffix, s.Number, s.Last, s.Revision)
}

// parseSegmentName gives nil for any other file.
func parseSegmentName(name string) *pb.Segment {
	s := &pb.Segment{}
	_, _ = fmt.Sscanf(strings.TrimSuffix(name, segmentSuffix), "%16x_%16x_%d", &s.Number, &s.Last, &s.Revision) // checked below
	if segmentName(s) != name {
		return nil
	}
	return s
}

func last(s *pb.Segment) uint64 { return max(s.Number, s.Last) }

// replaces reports whether compaction wrote one segment in place of another.
func replaces(s, other *pb.Segment) bool {
	return s.Revision > other.Revision && s.Number <= other.Number && last(other) <= s.Last
}

// unite gives the extents of consecutive segments taken as one.
func unite(segments []*pb.Segment) map[uint64]*pb.Extent {
	extents := map[uint64]*pb.Extent{}
	for _, segment := range segments {
		for cursor, e := range segment.Extents {
			if extents[cursor] == nil {
				extents[cursor] = &pb.Extent{First: e.First}
			}
			extents[cursor].End = e.End
		}
	}
	return extents
}
