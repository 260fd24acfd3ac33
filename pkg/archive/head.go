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

// PointMemory and stringMemory are what a point and a string count against a head's Memory.
// A point takes a row, a link, and a place in BySeries.
const PointMemory, stringMemory = 36, 16

// Head is a back end's latest points, which wait in memory until there are enough for chunks.
// The zero value is ready. Add and Reset must not run beside any other call.
type Head struct {
	rows   rows
	links  []link // of each point
	series numbering
	chains []chain // by a series' number
	data   int     // the bytes of strings, bytes and arrays
	times  Range   // unless it is empty
	// lent says that a listing has the points' memory.
	lent atomic.Bool
}

// rows is points as they came. A series' points lie far apart, so each is in one piece.
type rows struct {
	points []row
	data   []string
}

type row struct {
	time    int64
	bits    uint64 // as in a batch
	quality uint32
	typ     vqt.Type
}

// link is the number of a point's series, and the place of that one's point before.
type link struct{ number, previous int32 }

// chain finds the points of one series, so that a read need not go through the others'.
type chain struct{ last, count int32 }

// Add takes points that have their series for items. It is told at about how many the head will be reset.
func (h *Head) Add(points *vqt.Batch, full int) {
	start, end := h.Len(), h.Len()+points.Len()
	if start == 0 {
		h.times = Range{math.MaxInt64, math.MinInt64}
	}
	if end > cap(h.links) {
		room := min(2*end, full+vqt.MaxBlockPoints)
		if room < end {
			room = end + end/8
		}
		h.reserve(room)
	}
	h.rows.points, h.links = h.rows.points[:end], h.links[:end]
	added := h.rows.points[start:]
	h.times = fill(added, points, h.times)
	h.link(start, points.Items)
	for i := 0; i < len(added) && len(points.Data) > 0; i++ {
		if r := &added[i]; r.typ.HasData() {
			data := points.Data[r.bits]
			r.bits, h.rows.data, h.data = uint64(len(h.rows.data)), append(h.rows.data, data), h.data+len(data)
		}
	}
}

// reserve makes room for exactly n points. Append's steps would leave four times that in garbage, and end up to a quarter above it.
func (h *Head) reserve(n int) {
	h.rows.points = append(make([]row, 0, n), h.rows.points...)
	h.links = append(make([]link, 0, n), h.links...)
}

// fill copies points, and widens a range by their times.
func fill(into []row, from *vqt.Batch, r Range) Range {
	n := len(into)
	times, bits, qualities, types := from.Times[:n], from.Bits[:n], from.Qualities[:n], from.Types[:n]
	for i, time := range times {
		into[i] = row{time, bits[i], qualities[i], types[i]}
		r = Range{min(r.From, time), max(r.To, time)}
	}
	return r
}

func (h *Head) link(start int, keys []uint64) {
	links, number := h.links[start:][:len(keys)], int32(0)
	for i, key := range keys {
		if number = h.series.of(key, number); int(number) == len(h.chains) {
			h.chains = append(h.chains, chain{})
		}
		c := &h.chains[number]
		links[i], *c = link{number, c.last}, chain{int32(start + i), c.count + 1}
	}
}

// Len is the number of points.
func (h *Head) Len() int { return len(h.links) }

// DataSize is the bytes of its strings, bytes and arrays.
func (h *Head) DataSize() int { return h.data }

// Memory is about what its points take.
func (h *Head) Memory() int64 {
	return int64(h.Len())*PointMemory + int64(len(h.rows.data))*stringMemory + int64(h.data)
}

// HasBefore reports whether a point is earlier than a time.
func (h *Head) HasBefore(time int64) bool { return h.Len() > 0 && h.times.From < time }

// Reset empties the head. It keeps its memory, unless that is far more than its points took, or a read may still use it.
func (h *Head) Reset() {
	n, room, lent := h.Len(), cap(h.links), h.lent.Swap(false)
	switch {
	case room > 4*n || len(h.chains) > n:
		h.rows, h.links, h.series, h.chains = rows{}, nil, numbering{}, nil
	case lent:
		h.rows, h.links = rows{}, nil
		h.reserve(room)
	}
	clear(h.rows.data)
	h.rows, h.links = rows{h.rows.points[:0], h.rows.data[:0]}, h.links[:0]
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
	rows, links, c := h.rows, h.links, h.chains[number]
	return List().Then(h.times.From, order, func() (Listing, error) {
		var chunks []Chunk
		for places := rows.follow(c, links, r); len(places) > 0; {
			some := places[:rows.fitChunk(places)]
			chunks, places = append(chunks, rows.chunk(some, order+uint64(len(chunks)))), places[len(some):]
		}
		return List(chunks...), nil
	})
}

// follow gives the places of a chain's points in a range, in order.
func (s rows) follow(c chain, links []link, r Range) []int32 {
	places := make([]int32, c.count)
	first := len(places)
	for at, left := c.last, c.count; left > 0; at, left = links[at].previous, left-1 {
		if time := s.points[at].time; time >= r.From && time <= r.To {
			first--
			places[first] = at
		}
	}
	return s.byTime(places[first:])
}

func (s rows) chunk(places []int32, order uint64) Chunk {
	first, last := s.points[places[0]], s.points[places[len(places)-1]]
	return Chunk{Range: Range{first.time, last.time}, Order: order, Load: func(into *vqt.Batch) error {
		s.gather(into, places)
		return nil
	}}
}

// fitChunk is how many of the leading places make a chunk.
func (s rows) fitChunk(places []int32) int {
	count, size := min(len(places), ChunkPoints), 0
	for i := 0; i < count && len(s.data) > 0; i++ {
		var p vqt.Point
		if r := s.points[places[i]]; r.typ.HasData() {
			p.Value.Data = s.data[r.bits]
		}
		if size += p.Size(); size > ChunkSize {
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
		for i, l := range h.links {
			end := &ends[l.number]
			places[*end] = int32(i)
			*end++
		}
		var points vqt.Batch
		for _, series := range slices.Sorted(maps.Keys(h.series.numbers)) {
			number := h.series.numbers[series]
			own := places[ends[number]-h.chains[number].count : ends[number]]
			points.Reset()
			h.rows.gather(&points, own)
			if !slices.IsSorted(points.Times) { // rare, and quicker to find out here than among the rows
				points.Reset()
				h.rows.gather(&points, h.rows.byTime(own))
			}
			if len(own) > 0 && !yield(series, &points) {
				return
			}
		}
	}
}

// byTime sorts places by their points' times, and those that share one by arrival.
func (s rows) byTime(places []int32) []int32 {
	slices.SortFunc(places, func(a, b int32) int {
		return cmp.Or(cmp.Compare(s.points[a].time, s.points[b].time), cmp.Compare(a, b))
	})
	return places
}

// gather appends the points at some places to a batch. Their Items are 0.
func (s rows) gather(into *vqt.Batch, places []int32) {
	n := len(places)
	added := into.Lengthen(n)
	clear(added.Items)
	times, bits, qualities, types := added.Times[:n], added.Bits[:n], added.Qualities[:n], added.Types[:n]
	for i, at := range places {
		r := s.points[at]
		times[i], bits[i], qualities[i], types[i] = r.time, r.bits, r.quality, r.typ
	}
	for i := 0; i < n && len(s.data) > 0; i++ {
		if types[i].HasData() {
			bits[i], into.Data = uint64(len(into.Data)), append(into.Data, s.data[bits[i]])
		}
	}
}
