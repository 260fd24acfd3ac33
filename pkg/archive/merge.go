package archive

import (
	"container/heap"
	"math"
	"sort"

	"penstock/pkg/vqt"
)

// Merger puts the points of one series' chunks, which come by ascending From and then Order, in order of time and then of arrival.
type Merger struct {
	// Range leaves out the points beyond it.
	Range Range
	// Emit takes each run of points, and must not keep the batch. An error ends the merge.
	Emit func(*vqt.Batch) error

	open  cursors
	spare []*cursor
}

// cursor is a chunk whose points from at up to end are yet to come.
type cursor struct {
	points  vqt.Batch
	at, end int
	order   uint64
}

func (c *cursor) time() int64 { return c.points.Times[c.at] }

// precedes reports whether one of its points comes before a time in a chunk of some order.
func (c *cursor) precedes(at int, time int64, order uint64) bool {
	return c.points.Times[at] < time || c.points.Times[at] == time && c.order < order
}

type cursors []*cursor

func (h cursors) Len() int           { return len(h) }
func (h cursors) Less(i, j int) bool { return h[i].precedes(h[i].at, h[j].time(), h[j].order) }
func (h cursors) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *cursors) Push(c any)        { *h = append(*h, c.(*cursor)) }
func (h *cursors) Pop() (last any) {
	*h, last = (*h)[:len(*h)-1], (*h)[len(*h)-1]
	return last
}

// Add takes the next chunk.
func (m *Merger) Add(chunk Chunk) error {
	if err := m.EmitBefore(chunk.From, chunk.Order); err != nil {
		return err
	}
	var c *cursor
	if last := len(m.spare) - 1; last >= 0 {
		c, m.spare = m.spare[last], m.spare[:last]
	} else {
		c = &cursor{}
	}
	c.points.Reset()
	if err := chunk.Load(&c.points); err != nil {
		return err
	}
	c.order = chunk.Order
	if c.at, c.end = within(c.points.Times, m.Range); c.at < c.end {
		heap.Push(&m.open, c)
	}
	return nil
}

// within gives the places of the sorted times that are in a range.
func within(times []int64, r Range) (from, to int) {
	return sort.Search(len(times), func(i int) bool { return times[i] >= r.From }), sort.Search(len(times), func(i int) bool { return times[i] > r.To })
}

// Idle reports whether every point so far has been emitted.
func (m *Merger) Idle() bool { return len(m.open) == 0 }

// Finish emits the rest, and leaves the Merger ready for another series.
func (m *Merger) Finish() error { return m.EmitBefore(math.MaxInt64, math.MaxUint64) }

// EmitBefore emits what precedes a chunk with that From and Order. So even a clock that is stuck keeps few chunks open.
func (m *Merger) EmitBefore(from int64, order uint64) error {
	for len(m.open) > 0 && m.open[0].precedes(m.open[0].at, from, order) {
		c := heap.Pop(&m.open).(*cursor)
		start := c.at
		c.at += sort.Search(c.end-start, func(i int) bool {
			return !c.precedes(start+i, from, order) || i > 0 && len(m.open) > 0 && !c.precedes(start+i, m.open[0].time(), m.open[0].order)
		})
		if err := m.Emit(c.points.Slice(start, c.at)); err != nil {
			return err
		}
		if c.at < c.end {
			heap.Push(&m.open, c)
		} else {
			m.spare = append(m.spare, c)
		}
	}
	return nil
}
