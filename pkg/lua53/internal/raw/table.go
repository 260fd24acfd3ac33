package raw

import (
	"math/bits"
	"slices"
	"unsafe"

	lua "github.com/yuin/gopher-lua"
)

// Table is a lua.LTable with its fields in reach.
//
// The array grows by one element at a time. An index that would leave a gap
// goes among the fields, and moves to the array when the gap has closed.
type Table struct {
	Metatable lua.LValue

	array   []lua.LValue
	dict    map[lua.LValue]lua.LValue
	strdict map[string]lua.LValue
	keys    []lua.LValue       // of both maps, oldest first, removed ones too; but see flat
	k2i     map[lua.LValue]int // where each is in keys
}

// Of opens a table.
func Of(t *lua.LTable) *Table { return (*Table)(unsafe.Pointer(t)) }

// Value closes a table again.
func (t *Table) Value() *lua.LTable { return (*lua.LTable)(unsafe.Pointer(t)) }

// Budget hears of memory before it is taken. It refuses by panicking.
type Budget interface{ Charge(bytes int) }

// Sizes in bytes, from Go's size classes and the usual load of its maps.
const (
	WordSize = bits.UintSize / 8 // of a pointer
	SlotSize = 2 * WordSize      // of a value in an array

	tableSize = 12 * WordSize
	mapsSize  = 75 * WordSize     // while they are small
	keySize   = 35 * WordSize / 2 // in two large maps, just after they have grown

	// RecordSize is that of a table with a few fields.
	RecordSize = tableSize + 2*maxFlatFields*SlotSize
)

// NewList gives a table that takes over items.
func NewList(items []lua.LValue) *Table {
	t := &Table{Metatable: lua.LNil, array: items}
	t.trim()
	return t
}

// Size estimates the table's own bytes, without those of its keys and values.
func (t *Table) Size() int {
	size := tableSize + (cap(t.array)+cap(t.keys))*SlotSize
	if !t.flat() {
		size += max(mapsSize, len(t.keys)*keySize)
	}
	return size
}

// Array gives the values from index 1 on. Some may be nil.
func (t *Table) Array() []lua.LValue { return t.array }

// index gives the place that a key could have in an array, counted from 1, or 0.
func index(key lua.LValue) int {
	if n, ok := key.(lua.LNumber); ok && n >= 1 && n < lua.LNumber(lua.MaxArrayIndex) && n == lua.LNumber(int(n)) {
		return int(n)
	}
	return 0
}

// Get is rawget.
func (t *Table) Get(key lua.LValue) lua.LValue {
	if i := index(key); i > 0 && i <= len(t.array) {
		return t.array[i-1]
	}
	return t.Field(key)
}

// Set is rawset, for a key that is neither nil nor NaN.
func (t *Table) Set(key, value lua.LValue, budget Budget) {
	switch i := index(key); {
	case i == 0 || i > len(t.array)+1:
		t.setField(key, value, budget)
	case i <= len(t.array):
		t.array[i-1] = value
		t.trim()
	case IsNil(value):
	case len(t.array) == cap(t.array) && t.spill(budget):
		t.setField(key, value, budget)
	default:
		t.push(value, budget)
	}
}

// trim keeps the length operator from searching.
func (t *Table) trim() {
	for n := len(t.array); n > 0 && IsNil(t.array[n-1]); n-- {
		t.array = t.array[:n-1]
	}
}

// push appends value, and the indexes that waited for it.
func (t *Table) push(value lua.LValue, budget Budget) {
	for t.take(len(t.array) + 1); !IsNil(value); value = t.take(len(t.array) + 1) {
		if n := len(t.array); n == cap(t.array) {
			capacity := n + max(min(n, 1<<16), n/4, 4)
			budget.Charge(capacity * SlotSize)
			t.array = append(make([]lua.LValue, 0, capacity), t.array...)
		}
		t.array = append(t.array, value)
	}
}

// spill ends an array at its first gap, if it is mostly gaps. Otherwise a queue
// whose indexes only rise would grow for ever.
func (t *Table) spill(budget Budget) (done bool) {
	used := 0
	for _, v := range t.array {
		if !IsNil(v) {
			used++
		}
	}
	if len(t.array) < 64 || used > len(t.array)/8 {
		return false
	}
	budget.Charge(used * keySize)
	old, gap := t.array, slices.Index(t.array, lua.LNil)
	t.array = append([]lua.LValue{}, old[:gap]...)
	for i := gap; i < len(old); i++ {
		if old[i] != lua.LNil {
			t.setField(lua.LNumber(i+1), old[i], prepaid{})
		}
	}
	return true
}

// prepaid is the budget of work that must not stop half way.
type prepaid struct{}

func (prepaid) Charge(int) {}

// Next is Lua's next. The key is nil at the end, and ok is false for an unknown key.
func (t *Table) Next(after lua.LValue, numbers *Numbers) (key, value lua.LValue, ok bool) {
	i := index(after)
	if !IsNil(after) && (i == 0 || i > len(t.array)) {
		if at, known := t.find(after); known {
			key, value, _ = t.fieldFrom(at + t.stride())
			return key, value, true
		} else if i == 0 { // an index may have been trimmed off
			return nil, nil, false
		}
	}
	for ; i < len(t.array); i++ {
		if value = t.array[i]; !IsNil(value) {
			return numbers.Box(float64(i + 1)), value, true
		}
	}
	key, value = t.firstField()
	return key, value, true
}

// All yields the keys and values in the order of Next.
func (t *Table) All(yield func(key, value lua.LValue) bool) {
	var numbers Numbers
	for i, value := range t.array {
		if !IsNil(value) && !yield(numbers.Box(float64(i+1)), value) {
			return
		}
	}
	t.Fields(yield)
}

// deferred hides an index from gopher-lua while it runs a table constructor.
type deferred struct{ lua.LNumber }

// Defer gives the key to use in a constructor, after which Settle must run.
func Defer(key lua.LValue) lua.LValue {
	if index(key) > 0 {
		return deferred{key.(lua.LNumber)}
	}
	return key
}

// Settle finishes a table that gopher-lua has constructed.
func (t *Table) Settle() {
	old := *t
	t.trim()
	t.dict, t.strdict, t.keys, t.k2i = nil, nil, nil, nil
	for key, value := range old.Fields {
		if d, ok := key.(deferred); ok {
			if key = d.LNumber; index(key) <= len(old.array) { // list items win
				continue
			}
		}
		t.Set(key, value, prepaid{})
	}
}
