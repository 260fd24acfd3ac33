package vqt

import (
	"bytes"
	"math/bits"
)

// words is a block's values on their way to or from columns.
//
// Each value becomes a word: an integer as it is, a decimal scaled to an
// integer, or the length of its data. A word is stored as the difference from
// its item's previous word where there is one. Words of like size share a
// column, so that a few raw floats do not widen the rest.
type words struct {
	// classes has each point's type times two, plus wide.
	classes []uint8
	whole   []uint64
	// back is how far before each point its predecessor is, or 0, and homes is its column.
	back  []uint16
	homes []uint8
	// columns lie one after another in stored, each from its start.
	columns [4][]uint64
	stored  []uint64
	starts  [4]int
	// table is linkScan's hash table, with the index + 1 of each item's latest point.
	table []int32
}

// The bits of a column's number. A wide word is a datetime, or a float that is no decimal.
const wide, difference = 1, 2

// fromValues also appends the values' data.
func (w *words) fromValues(b *Batch, scale float64, data []byte) []byte {
	classes, whole := resize(&w.classes, b.Len()), resize(&w.whole, b.Len())
	classify(classes, whole, b.Types, b.Bits, scale)
	if len(b.Data) > 0 {
		for i, t := range b.Types {
			if t.HasData() {
				value := b.Data[whole[i]]
				whole[i], data = uint64(len(value)), append(data, value...)
			}
		}
	}
	return data
}

func classify(classes []uint8, whole []uint64, types []Type, values []uint64, scale float64) {
	classes, whole, values = classes[:len(types)], whole[:len(types)], values[:len(types)]
	for i, t := range types {
		class, word := uint8(t<<1), values[i]
		if t.IsFloat() {
			if n, ok := toDecimal(t, word, scale); ok {
				word = uint64(n)
			} else {
				class |= wide
			}
		} else if t == DateTime {
			class |= wide
		}
		classes[i], whole[i] = class, word
	}
}

// toValues fills in the values of a batch's last points, given the classes' period.
// It reports whether the types are valid and the lengths fit the data.
func (w *words) toValues(b *Batch, period int, scale float64, data string) bool {
	hasData := false
	for _, class := range w.classes[:period] {
		t := Type(class >> 1)
		if !t.Valid() {
			return false
		}
		hasData = hasData || t.HasData()
	}
	start := b.Len() - len(w.whole)
	types, values := b.Types[start:], b.Bits[start:]
	restore(types, values, w.classes, w.whole, scale)
	for i := 0; hasData && i < len(types); i++ {
		if length := values[i]; types[i].HasData() {
			if length > uint64(len(data)) {
				return false
			}
			values[i], b.Data, data = uint64(len(b.Data)), append(b.Data, data[:length]), data[length:]
		}
	}
	return data == ""
}

func restore(types []Type, values []uint64, classes []uint8, whole []uint64, scale float64) {
	types, values, whole = types[:len(classes)], values[:len(classes)], whole[:len(classes)]
	for i, class := range classes {
		t, word := Type(class>>1), whole[i]
		if t.IsFloat() && class&wide == 0 {
			word = fromDecimal(t, int64(word), scale)
		}
		types[i], values[i] = t, word
	}
}

// link finds each point's predecessor and column, and makes room for the columns, given one period of the items, and the period of the classes.
func (w *words) link(scan []uint64, period int) {
	classes := w.classes
	back, homes := resize(&w.back, len(classes)), resize(&w.homes, len(classes))
	w.linkScan(scan)
	if len(scan) < len(classes) {
		back[len(scan)] = uint16(len(scan))
		repeat(back[len(scan):], 1)
	}
	if period > 0 && len(scan)%period == 0 { // so later scans are like the second
		classes = classes[:min(2*len(scan), len(classes))]
	}
	for i, class := range classes {
		home := class & wide
		if back[i] != 0 && classes[i-int(back[i])] == class {
			home |= difference
		}
		homes[i] = home
	}
	repeat(homes[len(scan):], len(classes)-len(scan))

	stored, start := resize(&w.stored, len(homes)), 0
	for home := range w.columns {
		end := start + bytes.Count(homes, []byte{byte(home)})
		w.starts[home], w.columns[home], start = start, stored[start:end], end
	}
}

// linkScan finds the predecessors within the first period of the items.
func (w *words) linkScan(items []uint64) {
	back := w.back[:len(items)]
	clear(back)
	ascending := true
	for i := 1; i < len(items) && ascending; i++ {
		ascending = items[i-1] < items[i]
	}
	if ascending {
		return
	}
	width := bits.Len(uint(len(items))) + 1
	table := resize(&w.table, 1<<width)
	clear(table)
	for i, item := range items {
		slot := (item>>16 ^ item) * 0x9e3779b97f4a7c15 >> ((64 - width) & 63)
		for ; table[slot] != 0; slot = (slot + 1) & uint64(len(table)-1) {
			if from := int(table[slot] - 1); items[from] == item {
				back[i] = uint16(i - from)
				break
			}
		}
		table[slot] = int32(i + 1)
	}
}

func (w *words) toColumns() {
	homes, stored, next := w.homes, w.stored, w.starts
	whole, back := w.whole[:len(homes)], w.back[:len(homes)]
	for i, home := range homes {
		word := whole[i]
		if home&difference != 0 {
			word -= whole[i-int(back[i])]
		}
		stored[next[home%4]] = word
		next[home%4]++
	}
}

func (w *words) fromColumns() {
	homes, stored, next := w.homes, w.stored, w.starts
	whole, back := resize(&w.whole, len(homes))[:len(homes)], w.back[:len(homes)]
	for i, home := range homes {
		word := stored[next[home%4]]
		next[home%4]++
		if home&difference != 0 {
			word += whole[i-int(back[i])]
		}
		whole[i] = word
	}
}
