package archive

import (
	"container/heap"
	"math"
	"sort"

	"penstock/pkg/vqt"
)

// Merger puts the points of one series' chunks, which come by ascending From, in order of time and then of arrival.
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

func (c *cursor) precedes(at int, other *cursor) bool {
	mine, theirs := c.points.Times[at], other.points.Times[other.at]
	return mine < theirs || mine == theirs && c.order < other.order
}

type cursors []*cursor

func (h cursors) Len() int           { return len(h) }
func (h cursors) Less(i, j int) bool { return h[i].precedes(h[i].at, h[j]) }
func (h cursors) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *cursors) Push(c any)        { *h = append(*h, c.(*cursor)) }
func (h *cursors) Pop() (last any) {
	*h, last = (*h)[:len(*h)-1], (*h)[len(*h)-1]
	return last
}

// Add takes the next chunk.
func (m *Merger) Add(chunk Chunk) error {
	if err := m.EmitBefore(chunk.From); err != nil {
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

// EmitBefore emits what no chunk that starts at a time can precede.
func (m *Merger) EmitBefore(time int64) error {
	if time == math.MinInt64 {
		return nil
	}
	return m.emitUpTo(time - 1)
}

// Finish emits the rest, and leaves the Merger ready for another series.
func (m *Merger) Finish() error { return m.emitUpTo(math.MaxInt64) }

func (m *Merger) emitUpTo(time int64) error {
	for len(m.open) > 0 && m.open[0].points.Times[m.open[0].at] <= time {
		c := heap.Pop(&m.open).(*cursor)
		from := c.at
		c.at += sort.Search(c.end-from, func(i int) bool {
			return c.points.Times[from+i] > time || i > 0 && len(m.open) > 0 && !c.precedes(from+i, m.open[0])
		})
		if err := m.Emit(c.points.Slice(from, c.at)); err != nil {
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
