package archive

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"slices"
	"sync/atomic"

	"penstock/pkg/vqt"
)

// PointMemory and stringMemory are what a point and a string count against a head's Memory, with what BySeries needs.
const PointMemory, stringMemory = 32, 16

// Head is a back end's latest points, which wait in memory until there are enough for chunks.
// The zero value is ready. Add and Reset must not run beside any other call.
type Head struct {
	// points are as they came, with a link for each item.
	points vqt.Batch
	series numbering
	chains []chain // by a series' number
	data   int     // the bytes of strings, bytes and arrays
	times  Range   // unless it is empty
	// lent says that a listing has the points' memory.
	lent atomic.Bool
}

// chain finds the points of one series, so that a read need not go through the others'.
type chain struct{ last, count int32 }

// link is the number of a point's series, and the place of that one's point before.
type link uint64

func (l link) number() int32   { return int32(l >> 32) }
func (l link) previous() int32 { return int32(l) }

// Add takes points that have their series for items. It is told at about how many the head will be reset.
func (h *Head) Add(points *vqt.Batch, full int) {
	if points.Len() == 0 {
		return
	}
	start, strings := h.Len(), len(h.points.Data)
	if start == 0 {
		h.times = Range{math.MaxInt64, math.MinInt64}
	}
	h.times = Range{min(h.times.From, slices.Min(points.Times)), max(h.times.To, slices.Max(points.Times))}
	if needed := start + points.Len(); needed > cap(h.points.Items) { // append's small steps would leave four times its size in garbage
		reserve(&h.points, max(needed, min(2*needed, full+vqt.MaxBlockPoints))-start)
	}
	h.points.Extend(points)
	for i, key := range points.Items {
		number := h.series.of(key)
		if int(number) == len(h.chains) {
			h.chains = append(h.chains, chain{})
		}
		c := &h.chains[number]
		h.points.Items[start+i] = uint64(number)<<32 | uint64(c.last)
		*c = chain{int32(start + i), c.count + 1}
	}
	for _, data := range h.points.Data[strings:] {
		h.data += len(data)
	}
}

// Len is the number of points.
func (h *Head) Len() int { return h.points.Len() }

// DataSize is the bytes of its strings, bytes and arrays.
func (h *Head) DataSize() int { return h.data }

// Memory is about what its points take.
func (h *Head) Memory() int64 {
	return int64(h.Len())*PointMemory + int64(len(h.points.Data))*stringMemory + int64(h.data)
}

// HasBefore reports whether a point is earlier than a time.
func (h *Head) HasBefore(time int64) bool { return h.Len() > 0 && h.times.From < time }

// Reset empties the head. It keeps its memory, unless that is far more than its points took, or a read may still use it.
func (h *Head) Reset() {
	n, lent := h.Len(), h.lent.Swap(false)
	switch {
	case cap(h.points.Items) > 4*n || len(h.chains) > n:
		h.points, h.series, h.chains = vqt.Batch{}, numbering{}, nil
	case lent:
		h.points = vqt.Batch{}
		reserve(&h.points, n)
	}
	h.points.Reset()
	clear(h.chains)
	h.data = 0
}

// List gives the chunks of a series' points in a range, with orders that count up from a first. They outlast any Add or Reset.
func (h *Head) List(series uint64, r Range, order uint64) Listing {
	number, known := h.series.numbers[series]
	if !known || h.Len() == 0 || !h.times.Overlaps(r) {
		return List()
	}
	h.lent.Store(true)
	points, c := h.points, h.chains[number]
	return List().Then(h.times.From, order, func() (Listing, error) {
		var chunks []Chunk
		for places := c.follow(&points, r); len(places) > 0; {
			some := places[:fitChunk(&points, places)]
			load := func(into *vqt.Batch) error { gather(into, &points, some); return nil }
			chunks = append(chunks, Chunk{Range: Range{points.Times[some[0]], points.Times[some[len(some)-1]]}, Order: order + uint64(len(chunks)), Load: load})
			places = places[len(some):]
		}
		return List(chunks...), nil
	})
}

// follow gives the places of the chain's points in a range, in order.
func (c chain) follow(points *vqt.Batch, r Range) []int32 {
	places := make([]int32, c.count)
	first := len(places)
	for ; c.count > 0; c = (chain{link(points.Items[c.last]).previous(), c.count - 1}) {
		if time := points.Times[c.last]; time >= r.From && time <= r.To {
			first--
			places[first] = c.last
		}
	}
	return byTime(points, places[first:])
}

// fitChunk is how many of the leading places make a chunk.
func fitChunk(points *vqt.Batch, places []int32) int {
	count, size := min(len(places), ChunkPoints), 0
	for i := 0; i < count && len(points.Data) > 0; i++ {
		if size += points.At(int(places[i])).Size(); size > ChunkSize {
			return max(i, 1)
		}
	}
	return count
}

// BySeries yields the points of each series, by ascending series, in order of time and then of arrival. It reuses the batch, whose Items are 0.
func (h *Head) BySeries() iter.Seq2[uint64, *vqt.Batch] {
	return func(yield func(uint64, *vqt.Batch) bool) {
		// One pass in order is quicker than following each chain.
		places, ends, total := make([]int32, h.Len()), make([]int32, len(h.chains)), int32(0)
		for number, c := range h.chains {
			ends[number], total = total, total+c.count
		}
		for i, l := range h.points.Items {
			end := &ends[link(l).number()]
			places[*end] = int32(i)
			*end++
		}
		var points vqt.Batch
		for _, series := range slices.Sorted(maps.Keys(h.series.numbers)) {
			number := h.series.numbers[series]
			own := places[ends[number]-h.chains[number].count : ends[number]]
			points.Reset()
			if gather(&points, &h.points, byTime(&h.points, own)); len(own) > 0 && !yield(series, &points) {
				return
			}
		}
	}
}

// byTime sorts ascending places by their points' times, and keeps the order of those that share one.
func byTime(points *vqt.Batch, places []int32) []int32 {
	for i := 1; i < len(places); i++ {
		if points.Times[places[i]] < points.Times[places[i-1]] {
			slices.SortFunc(places, func(a, b int32) int { return cmp.Or(cmp.Compare(points.Times[a], points.Times[b]), cmp.Compare(a, b)) })
			break
		}
	}
	return places
}

// gather appends the points at some places of another batch. Their Items are 0.
func gather(into, from *vqt.Batch, places []int32) {
	start, end := into.Len(), into.Len()+len(places)
	reserve(into, len(places))
	into.Items, into.Times, into.Qualities, into.Types, into.Bits = into.Items[:end], into.Times[:end], into.Qualities[:end], into.Types[:end], into.Bits[:end]
	added := into.Slice(start, end)
	clear(added.Items)
	for i, at := range places {
		added.Times[i], added.Qualities[i], added.Types[i], added.Bits[i] = from.Times[at], from.Qualities[at], from.Types[at], from.Bits[at]
		if len(from.Data) > 0 && added.Types[i].HasData() {
			added.Bits[i], into.Data = uint64(len(into.Data)), append(into.Data, from.Data[from.Bits[at]])
		}
	}
}

func reserve(b *vqt.Batch, n int) {
	b.Items, b.Times, b.Bits = slices.Grow(b.Items, n), slices.Grow(b.Times, n), slices.Grow(b.Bits, n)
	b.Qualities, b.Types = slices.Grow(b.Qualities, n), slices.Grow(b.Types, n)
}
