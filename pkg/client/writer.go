package client

import (
	"fmt"
	"reflect"
	"slices"
	"time"
	"unicode/utf8"

	penstockv1 "penstock/proto/penstock/v1"
)

const (
	// splitSize is where a Writer ends a request. It leaves room for the largest
	// value that a node takes to be the request's last.
	splitSize = 2 << 20

	maxVarintSize = 10
	// rowSize is the most that a point's item, type, time and quality take.
	rowSize = 4 + 1 + 8 + 5
)

// Writer gathers points in columns and sends them on a Stream: at Flush, and
// whenever they fill a request. It numbers the stream's names, so nothing else
// may send columns on that stream. It is not safe for concurrent use.
type Writer struct {
	stream  *Stream
	columns builder
	err     error
}

// NewWriter makes a Writer on a new stream. Flush it before closing the stream.
func NewWriter(s *Stream) *Writer { return &Writer{stream: s} }

// Add adds a point. One that is too large or cannot be encoded is refused, and
// the Writer remains usable.
func (w *Writer) Add(p Point) error {
	if err := w.columns.add(p); err != nil {
		return err
	}
	if w.columns.size >= splitSize {
		return w.Flush()
	}
	return w.err
}

// AddFloat adds a float64 point without allocating. The next Flush reports any failure.
func (w *Writer) AddFloat(item string, value float64, quality uint32, timeNs int64) {
	b := &w.columns
	b.values.Doubles = append(b.values.Doubles, value)
	b.addRow(item, penstockv1.Type_TYPE_FLOAT64, 8, quality, timeNs)
	if b.size >= splitSize {
		_ = w.Flush() // kept in w.err
	}
}

// Flush sends what was added as one request, and does not wait for the answer.
// To wait, pass [Stream.Sent] to [Stream.Wait].
func (w *Writer) Flush() error {
	if len(w.columns.items) > 0 {
		_, w.err = w.stream.Send(&penstockv1.PushRequest{Columns: w.columns.take()})
	}
	return w.err
}

// builder holds the columns of the next request, and the names of all so far.
type builder struct {
	names []string
	index map[string]uint32
	// taken is how many names earlier requests carried.
	taken int
	// follows holds, for each name, the one that came after it last time. Plants
	// scan their items in a fixed order, so it saves nearly every map look-up.
	follows []uint32
	last    uint32

	items     []uint32
	times     []int64
	qualities []uint32
	values    penstockv1.Values
	size      int
}

func (b *builder) add(p Point) error {
	if p.Item == "" || !utf8.ValidString(p.Item) {
		return fmt.Errorf("the item name %q is empty or not UTF-8", p.Item)
	}
	if p.Time.IsZero() {
		p.Time = time.Now()
	}
	ns, err := nanoseconds(p.Time)
	if err != nil {
		return fmt.Errorf("item %q: %w", p.Item, err)
	}
	value := reflect.ValueOf(p.Value)
	if size := dataSize(value); size > MaxValueSize {
		return fmt.Errorf("item %q: the value takes %d bytes, and the limit is %d MiB", p.Item, size, MaxValueSize>>20)
	}
	t, size, err := appendValue(&b.values, value)
	if err != nil {
		return fmt.Errorf("item %q: %w", p.Item, err)
	}
	b.addRow(p.Item, t, size, p.Quality, ns)
	return nil
}

// addRow completes a point whose value is in its column already.
func (b *builder) addRow(item string, t penstockv1.Type, valueSize int, quality uint32, ns int64) {
	if len(b.names) > 0 && b.names[b.follows[b.last]] == item {
		b.last = b.follows[b.last]
	} else {
		b.lookUp(item)
	}
	b.items = append(b.items, b.last)
	b.times = append(b.times, ns)
	b.qualities = append(b.qualities, quality)
	b.values.Types = append(b.values.Types, t)
	b.size += rowSize + valueSize
}

// lookUp makes item the last name.
func (b *builder) lookUp(item string) {
	i, known := b.index[item]
	if !known {
		if b.index == nil {
			b.index = map[string]uint32{}
		}
		i = uint32(len(b.names))
		b.index[item] = i
		b.names, b.follows = append(b.names, item), append(b.follows, i)
		b.size += len(item) + maxVarintSize
	}
	b.follows[b.last], b.last = i, i
}

// take gives a copy of the columns and empties them.
func (b *builder) take() *penstockv1.Columns {
	v := &b.values
	c := &penstockv1.Columns{
		Names:     slices.Clip(b.names[b.taken:]),
		Items:     drain(&b.items),
		TimesNs:   drainShared(&b.times),
		Qualities: drainShared(&b.qualities),
		Values: &penstockv1.Values{
			Types: drainShared(&v.Types), Doubles: drain(&v.Doubles), Ints: drain(&v.Ints), Uints: drain(&v.Uints),
			Strings: v.Strings, Blobs: v.Blobs, Arrays: v.Arrays,
		},
	}
	v.Strings, v.Blobs, v.Arrays = nil, nil, nil
	b.taken, b.size = len(b.names), 0
	return c
}

// drain copies a column and empties it, keeping its memory.
func drain[T any](column *[]T) []T {
	taken := slices.Clone(*column)
	*column = (*column)[:0]
	return taken
}

// drainShared is drain for a column that may hold one entry for all points.
func drainShared[T comparable](column *[]T) []T {
	all := *column
	if len(all) > 1 && slices.Equal(all[1:], all[:len(all)-1]) {
		*column = all[:1]
	}
	return drain(column)
}
