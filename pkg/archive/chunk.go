package archive

import (
	"cmp"
	"iter"

	"penstock/pkg/vqt"
)

// The most that a chunk holds, unless it is one point.
const (
	ChunkPoints = 4096
	ChunkSize   = 256 << 10
)

// Chunk is some points of one series, by time and then by arrival.
type Chunk struct {
	// Range runs from its first point to its last.
	Range
	// Order ranks chunks that have points of the same time: those in the chunk with the lower Order arrived first.
	Order uint64
	// Summary, unless empty, is what AppendSummary gives for the points. It spares an aggregate the Load.
	Summary []byte
	// Load appends the points to a batch; their Items mean nothing. It serves until the loop over Chunks ends.
	Load func(into *vqt.Batch) error
}

func (c Chunk) compare(other Chunk) int {
	return cmp.Or(cmp.Compare(c.From, other.From), cmp.Compare(c.Order, other.Order))
}

// Cut yields views of a batch, each within a count and a size or else of one point.
func Cut(b *vqt.Batch, count, size int) iter.Seq[*vqt.Batch] {
	return func(yield func(*vqt.Batch) bool) {
		for rest := b; rest.Len() > 0; {
			n := max(1, rest.Fit(count, size))
			if n == rest.Len() {
				yield(rest)
				return
			}
			if !yield(rest.Slice(0, n)) {
				return
			}
			rest = rest.Slice(n, rest.Len())
		}
	}
}

// RangeOf runs from the first of some points, which are in order of time, to the last.
func RangeOf(b *vqt.Batch) Range { return Range{b.Times[0], b.Times[b.Len()-1]} }
