package payload

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sort"

	"penstock/pkg/sink"
)

// Output is what became of a Request. Each point is in exactly one message, or
// in Rejected or Filtered. Indexes are those of the Request's points, and ascend.
type Output struct {
	// Messages have the topic and key of their points' items.
	Messages []sink.Message
	// Ranges has the points of each message.
	Ranges []Range
	// Rejected are the points that the format cannot hold, for the caller to set aside.
	Rejected []Rejection
	// Filtered are the points that have no item, or that a setting leaves out.
	Filtered []int

	points, maxSize int
	buffer          []byte // all payloads

	// The open message, if first is not nil, starts at buffer[start].
	first *Item
	start int
	open  Range
}

// Range is the points from From up to To, less those rejected or filtered.
type Range struct{ From, To int }

// Rejection names a point that cannot be encoded exactly.
type Rejection struct {
	Index  int
	Reason string
}

// Done is the number of leading points that need no more sending once that many
// leading messages have settled.
func (o *Output) Done(settled int) int {
	if settled < len(o.Ranges) {
		return o.Ranges[settled].From
	}
	return o.points
}

// Size is that of all payloads.
func (o *Output) Size() int { return len(o.buffer) }

// Carries counts the points from first up to end that are in a message.
func (o *Output) Carries(first, end int) int {
	filteredBefore, rejectedBefore := o.Before(first)
	filtered, rejected := o.Before(end)
	return max(0, end-first-(filtered-filteredBefore)-(rejected-rejectedBefore))
}

// Before counts the filtered and the rejected among that many leading points.
func (o *Output) Before(count int) (filtered, rejected int) {
	return sort.SearchInts(o.Filtered, count), sort.Search(len(o.Rejected), func(i int) bool { return o.Rejected[i].Index >= count })
}

// PointsOf gives the points in messages that a broker can never take. They are set aside as points, so that a replay can encode them anew.
func (o *Output) PointsOf(messages []sink.Rejection) (points []Rejection) {
	for _, m := range messages {
		for i, r := o.Ranges[m.Index].From, o.Ranges[m.Index]; i < r.To; i++ {
			if o.Carries(i, i+1) == 1 {
				points = append(points, Rejection{i, m.Reason})
			}
		}
	}
	return points
}

func (o *Output) reset(points, maxSize int) {
	clear(o.Messages) // they may pin buffers that were outgrown
	if o.buffer == nil {
		o.buffer = []byte{} // an empty payload must not be nil, which Kafka takes for a deletion
	}
	*o = Output{
		Messages: o.Messages[:0], Ranges: o.Ranges[:0], Rejected: o.Rejected[:0], Filtered: o.Filtered[:0],
		points: points, maxSize: maxSize, buffer: o.buffer[:0],
	}
}

// samplePoints is how many points foresee goes by.
const samplePoints = 64

// foresee makes room for all points, if they are like the first. Growing step by step would
// take several times the memory, since earlier messages keep each buffer that is outgrown.
func (o *Output) foresee() {
	const mostBytes = 16 << 20
	more := o.points / samplePoints
	o.Messages, o.Ranges = slices.Grow(o.Messages, more*len(o.Messages)), slices.Grow(o.Ranges, more*len(o.Ranges))
	o.buffer = slices.Grow(o.buffer, int(min(int64(more+more/16)*int64(len(o.buffer)), mostBytes)))
}

func (o *Output) leave(index int, why error) {
	if errors.Is(why, errFiltered) {
		o.Filtered = append(o.Filtered, index)
	} else {
		o.Rejected = append(o.Rejected, Rejection{index, why.Error()})
	}
}

// admits reports whether an item's points go where the open message does.
func (o *Output) admits(item *Item) bool {
	return item.Topic == o.first.Topic && bytes.Equal(item.Key, o.first.Key)
}

// include counts a point into the open message, which it opens if need be.
func (o *Output) include(p *point) {
	if o.first == nil {
		o.first, o.open.From = p.item, p.index
	}
	o.open.To = p.index + 1
}

// emit makes a message of what was written since the last.
func (o *Output) emit() {
	end := len(o.buffer)
	o.Messages = append(o.Messages, sink.Message{Payload: o.buffer[o.start:end:end], Topic: o.first.Topic, Key: o.first.Key})
	o.Ranges = append(o.Ranges, o.open)
	o.first, o.start = nil, end
}

func (o *Output) limit(item *Item) int { return cmp.Or(item.MaxSize, o.maxSize) }

func (o *Output) tooLarge(item *Item, size int) error {
	return fmt.Errorf("a message with this point alone takes %d bytes, and the limit is %d", size, o.limit(item))
}
