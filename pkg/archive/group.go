package archive

import (
	"cmp"
	"iter"
	"slices"

	"penstock/pkg/vqt"
)

// The most that a chunk holds, unless it is one point.
const (
	ChunkPoints = 4096
	ChunkSize   = 256 << 10
)

// numbering gives keys the numbers from 0, as they first come. A plant scans
// its items in the same order each time, so it tries the last key's successor before the map.
type numbering struct {
	numbers map[uint64]int32
	keys    []uint64
	next    []int32
	last    int32
}

func (n *numbering) of(key uint64) int32 {
	if len(n.next) > 0 && n.keys[n.next[n.last]] == key {
		n.last = n.next[n.last]
		return n.last
	}
	number, known := n.numbers[key]
	if !known {
		if n.numbers == nil {
			n.numbers = map[uint64]int32{}
		}
		number = int32(len(n.keys))
		n.numbers[key], n.keys, n.next = number, append(n.keys, key), append(n.next, number)
	}
	n.next[n.last], n.last = number, number
	return number
}

// BySeries yields the points of each series, by ascending series, as Gather gives them. It reuses the batch that it yields.
func BySeries(b *vqt.Batch) iter.Seq2[uint64, *vqt.Batch] {
	return func(yield func(uint64, *vqt.Batch) bool) {
		var series numbering
		var ends []int32
		for _, key := range b.Items {
			number := series.of(key)
			if int(number) == len(ends) {
				ends = append(ends, 0)
			}
			ends[number]++
		}
		starts, total := make([]int32, len(ends)), int32(0)
		for i, count := range ends {
			starts[i], ends[i], total = total, total, total+count
		}
		places := make([]int32, b.Len())
		for i, key := range b.Items {
			number := series.of(key)
			places[ends[number]] = int32(i)
			ends[number]++
		}
		var points vqt.Batch
		slices.Sort(series.keys)
		for _, key := range series.keys {
			number := series.numbers[key]
			if Gather(&points, b, places[starts[number]:ends[number]]); !yield(key, &points) {
				return
			}
		}
	}
}

// Gather fills a batch with the points at some ascending places of another, by time and then by place. Their Items are 0.
func Gather(into, from *vqt.Batch, places []int32) {
	n := len(places)
	into.Reset()
	into.Items, into.Times = append(into.Items, make([]uint64, n)...), slices.Grow(into.Times, n)[:n]
	into.Qualities, into.Types, into.Bits = slices.Grow(into.Qualities, n)[:n], slices.Grow(into.Types, n)[:n], slices.Grow(into.Bits, n)[:n]
	for i := 1; i < n; i++ {
		if from.Times[places[i]] < from.Times[places[i-1]] {
			slices.SortFunc(places, func(a, b int32) int { return cmp.Or(cmp.Compare(from.Times[a], from.Times[b]), cmp.Compare(a, b)) })
			break
		}
	}
	for i, at := range places {
		into.Times[i], into.Qualities[i], into.Types[i], into.Bits[i] = from.Times[at], from.Qualities[at], from.Types[at], from.Bits[at]
		if len(from.Data) > 0 && into.Types[i].HasData() {
			into.Bits[i], into.Data = uint64(len(into.Data)), append(into.Data, from.Data[from.Bits[at]])
		}
	}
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
