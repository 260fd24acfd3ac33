package journal

import (
	"math"
	"sort"
)

// Ranges is a set of positions: ascending pairs of a first position and an end
// just past the last. No method changes its receiver.
type Ranges []uint64

// Union is the positions in either set.
func (r Ranges) Union(other Ranges) Ranges {
	union := make(Ranges, 0, max(len(r), len(other)))
	for len(r) > 1 || len(other) > 1 {
		if len(r) < 2 || len(other) > 1 && other[0] < r[0] {
			r, other = other, r
		}
		first, end := r[0], r[1]
		r = r[2:]
		if last := len(union) - 1; last > 0 && first <= union[last] {
			union[last] = max(union[last], end)
		} else if first < end {
			union = append(union, first, end)
		}
	}
	return union
}

// Within is the positions from first up to end.
func (r Ranges) Within(first, end uint64) Ranges {
	var within Ranges
	for ; len(r) > 1; r = r[2:] {
		if from, to := max(r[0], first), min(r[1], end); from < to {
			within = append(within, from, to)
		}
	}
	return within
}

// Count is the number of positions.
func (r Ranges) Count() (count uint64) {
	for ; len(r) > 1; r = r[2:] {
		count += r[1] - r[0]
	}
	return count
}

// Missing is the number of positions from first up to end that are outside the set.
func (r Ranges) Missing(first, end uint64) uint64 { return end - first - r.Within(first, end).Count() }

// Gap is the first run of positions outside the set, at or after from.
func (r Ranges) Gap(from uint64) (first, end uint64) {
	i := sort.Search(len(r), func(i int) bool { return r[i] > from })
	if i%2 == 1 {
		from, i = r[i], i+1
	}
	if i == len(r) {
		return from, math.MaxUint64
	}
	return from, r[i]
}
