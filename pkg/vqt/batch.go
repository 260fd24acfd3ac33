package vqt

import (
	"fmt"
	"iter"
)

// The severities of an OPC UA status code.
const (
	Good      uint32 = 0
	Uncertain uint32 = 0x40000000
	Bad       uint32 = 0x80000000
)

// MaxValueSize is the most bytes that one string, bytes or array value may take.
const MaxValueSize = 8 << 20

// CheckSize refuses a value of more than MaxValueSize bytes.
func CheckSize(size int) error {
	if size > MaxValueSize {
		return fmt.Errorf("the value takes %d bytes, and the limit is %d MiB", size, MaxValueSize>>20)
	}
	return nil
}

// pointSize is what a point counts against size limits, before its data.
const pointSize = 16

// Point is one value of an item.
type Point struct {
	// Item is a prp_id in a journal or a flow, and an index into a table of
	// names on the way there.
	Item    uint64
	Value   Value
	Quality uint32
	Time    int64 // nanoseconds since 1970 UTC
}

// Size is what the point counts against size limits.
func (p Point) Size() int { return pointSize + len(p.Value.Data) }

// Batch is a list of points in columns, all but Data of one length.
type Batch struct {
	Items     []uint64
	Times     []int64
	Qualities []uint32
	Types     []Type
	// Bits is Value.Bits, or an index into Data for a type that HasData.
	Bits []uint64
	Data []string
}

// Len is the number of points.
func (b *Batch) Len() int { return len(b.Items) }

// Size is the sum of the points' sizes.
func (b *Batch) Size() int {
	size := b.Len() * pointSize
	if len(b.Data) > 0 {
		for i, t := range b.Types {
			if t.HasData() {
				size += len(b.Data[b.Bits[i]])
			}
		}
	}
	return size
}

// Value is the value of point i.
func (b *Batch) Value(i int) Value {
	t := b.Types[i]
	if t.HasData() {
		return Value{Type: t, Data: b.Data[b.Bits[i]]}
	}
	return Value{Type: t, Bits: b.Bits[i]}
}

// At is point i.
func (b *Batch) At(i int) Point {
	return Point{Item: b.Items[i], Value: b.Value(i), Quality: b.Qualities[i], Time: b.Times[i]}
}

// All yields the points.
func (b *Batch) All() iter.Seq[Point] {
	return func(yield func(Point) bool) {
		for i := range b.Len() {
			if !yield(b.At(i)) {
				return
			}
		}
	}
}

// Append adds a point.
func (b *Batch) Append(p Point) {
	b.Items = append(b.Items, p.Item)
	b.Times = append(b.Times, p.Time)
	b.Qualities = append(b.Qualities, p.Quality)
	b.AppendValue(p.Value)
}

// AppendValue adds to the value columns alone; the caller fills the others.
func (b *Batch) AppendValue(v Value) {
	if v.Type.HasData() {
		v.Bits = uint64(len(b.Data))
		b.Data = append(b.Data, v.Data)
	}
	b.Types = append(b.Types, v.Type)
	b.Bits = append(b.Bits, v.Bits)
}

// Lengthen adds n points of any content, and gives a view of them for the caller to fill. The view has no Data.
func (b *Batch) Lengthen(n int) Batch {
	return Batch{Lengthen(&b.Items, n), Lengthen(&b.Times, n), Lengthen(&b.Qualities, n), Lengthen(&b.Types, n), Lengthen(&b.Bits, n), nil}
}

// Extend adds all points of another batch.
func (b *Batch) Extend(other *Batch) {
	b.Items = append(b.Items, other.Items...)
	b.Times = append(b.Times, other.Times...)
	b.Qualities = append(b.Qualities, other.Qualities...)
	b.Types = append(b.Types, other.Types...)
	b.Bits = append(b.Bits, other.Bits...)
	if len(other.Data) == 0 {
		return
	}
	added := b.Bits[len(b.Bits)-len(other.Bits):]
	for i, t := range other.Types {
		if t.HasData() {
			added[i], b.Data = uint64(len(b.Data)), append(b.Data, other.Data[added[i]])
		}
	}
}

// Slice is a view of points from up to to, sharing b's memory.
func (b *Batch) Slice(from, to int) *Batch {
	return &Batch{
		Items: b.Items[from:to:to], Times: b.Times[from:to:to], Qualities: b.Qualities[from:to:to],
		Types: b.Types[from:to:to], Bits: b.Bits[from:to:to], Data: b.Data[:len(b.Data):len(b.Data)],
	}
}

// Fit is how many leading points fit within a count and a size.
func (b *Batch) Fit(count, size int) int {
	count = min(count, b.Len())
	if len(b.Data) == 0 {
		return max(0, min(count, size/pointSize))
	}
	for i, t := range b.Types[:max(0, count)] {
		if size -= pointSize; t.HasData() {
			size -= len(b.Data[b.Bits[i]])
		}
		if size < 0 {
			return i
		}
	}
	return max(0, count)
}

// Reset empties the batch and keeps its memory.
func (b *Batch) Reset() {
	clear(b.Data)
	*b = Batch{b.Items[:0], b.Times[:0], b.Qualities[:0], b.Types[:0], b.Bits[:0], b.Data[:0]}
}
