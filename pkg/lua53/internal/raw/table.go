package raw

import (
	"slices"
	"unsafe"

	lua "github.com/yuin/gopher-lua"
)

// Table is a lua.LTable with its fields in reach.
//
// The array grows by one element at a time. An index that would leave a gap
// goes among the other keys, and moves to the array when the gap has closed. So
// LTable's Len and ForEach stay right, but its RawGet misses such an index. And a few
// keys get no k2i, without which LTable's Next and its setters do not work.
type Table struct {
	Metatable lua.LValue

	array   []lua.LValue
	dict    map[lua.LValue]lua.LValue
	strdict map[string]lua.LValue
	keys    []lua.LValue       // of both maps, oldest first, removed ones too
	k2i     map[lua.LValue]int // where each is in keys; may be nil while they are few
}

// Of opens a table.
func Of(t *lua.LTable) *Table { return (*Table)(unsafe.Pointer(t)) }

// Value closes a table again.
func (t *Table) Value() *lua.LTable { return (*lua.LTable)(unsafe.Pointer(t)) }

// Budget hears of memory before it is taken. It refuses by panicking.
type Budget interface{ Charge(bytes int) }

// Sizes in bytes, from Go's size classes and the usual load of its maps.
const (
	SlotSize = 16 // of a value in an array

	tableSize    = 96 + 48 // with an empty map
	smallMapSize = 288
	smallMapKeys = 8
	searchedKeys = 12  // that need no k2i
	keySize      = 140 // in two large maps, just after they have grown

	// RecordSize is that of a table with a few fields.
	RecordSize = tableSize + smallMapSize + smallMapKeys*SlotSize
)

// NewList gives a table that takes over items.
func NewList(items []lua.LValue) *Table {
	// Without a map, gopher-lua would make one of 2 KiB for the first field.
	t := &Table{Metatable: lua.LNil, array: items, strdict: map[string]lua.LValue{}}
	t.trim()
	return t
}

// NewRecord gives a table of distinct string keys and their values, in turn.
func NewRecord(fields ...lua.LValue) *Table {
	t := NewList(nil)
	if len(fields) > 0 {
		t.keys = make([]lua.LValue, 0, len(fields)/2)
	}
	for ; len(fields) > 0; fields = fields[2:] {
		if !IsNil(fields[1]) {
			t.strdict[string(fields[0].(lua.LString))], t.keys = fields[1], append(t.keys, fields[0])
		}
	}
	return t
}

// Size estimates the table's own bytes, without those of its keys and values.
func (t *Table) Size() int {
	size := tableSize + (cap(t.array)+cap(t.keys))*SlotSize
	if len(t.keys) > smallMapKeys {
		return size + len(t.keys)*keySize
	} else if len(t.k2i) > 0 {
		return size + 2*smallMapSize
	} else if len(t.keys) > 0 {
		return size + smallMapSize
	}
	return size
}

// Array gives the values from index 1 on. Some may be nil.
func (t *Table) Array() []lua.LValue { return t.array }

// Keys gives the keys outside the array, oldest first. Field gives nil for removed ones.
func (t *Table) Keys() []lua.LValue { return t.keys }

// Field gives the value of a key outside the array.
func (t *Table) Field(key lua.LValue) lua.LValue {
	var v lua.LValue
	if name, ok := key.(lua.LString); ok {
		v = t.strdict[string(name)]
	} else if len(t.dict) > 0 {
		v = t.dict[key]
	}
	if v == nil {
		return lua.LNil
	}
	return v
}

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
	if t.dict != nil {
		t.take(len(t.array) + 1)
	}
	for value != nil {
		if n := len(t.array); n == cap(t.array) {
			capacity := n + max(min(n, 1<<16), n/4, 4)
			budget.Charge(capacity * SlotSize)
			t.array = append(make([]lua.LValue, 0, capacity), t.array...)
		}
		t.array, value = append(t.array, value), nil
		if t.dict != nil && len(t.array)+1 < lua.MaxArrayIndex {
			value = t.take(len(t.array) + 1)
		}
	}
}

// take removes every trace of an index from the maps, and gives its value or Go's nil.
func (t *Table) take(i int) lua.LValue {
	at, ok := t.find(lua.LNumber(i))
	if !ok {
		return nil
	}
	key := t.keys[at]
	value := t.dict[key]
	delete(t.dict, key)
	delete(t.k2i, key)
	t.keys[at] = lua.LNil
	return value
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

func (t *Table) setField(key, value lua.LValue, budget Budget) {
	name, isString := key.(lua.LString)
	before := t.Fields()
	if isString {
		store(&t.strdict, string(name), value)
	} else {
		store(&t.dict, key, value)
	}
	if t.Fields() <= before {
		return
	}
	if _, known := t.find(key); !known {
		t.addKey(key)
		budget.Charge(keySize + SlotSize + len(name)) // last, so that a refusal leaves the table whole
	}
}

// find gives a key's place in keys.
func (t *Table) find(key lua.LValue) (at int, ok bool) {
	if t.k2i != nil {
		at, ok = t.k2i[key]
		return at, ok
	}
	for at := range t.keys { // slices.Index would make key escape
		if t.keys[at] == key {
			return at, true
		}
	}
	return 0, false
}

// Fields counts the keys outside the array.
func (t *Table) Fields() int { return len(t.dict) + len(t.strdict) }

func store[K comparable](fields *map[K]lua.LValue, key K, value lua.LValue) {
	switch {
	case IsNil(value):
		delete(*fields, key)
	case *fields == nil:
		*fields = map[K]lua.LValue{key: value}
	default:
		(*fields)[key] = value
	}
}

// addKey also forgets removed keys, which Lua allows only when a new one is added.
func (t *Table) addKey(key lua.LValue) {
	if t.keys = append(t.keys, key); t.k2i != nil {
		t.k2i[key] = len(t.keys) - 1
	} else if len(t.keys) > searchedKeys {
		t.k2i = map[lua.LValue]int{}
		for at, key := range t.keys {
			t.k2i[key] = at
		}
	}
	if len(t.keys) > 2*t.Fields()+smallMapKeys {
		old := *t
		t.dict, t.strdict = nil, map[string]lua.LValue{} // Go's maps never shrink
		t.keys, t.k2i = nil, map[lua.LValue]int{}        // gopher-lua sets the globals itself
		for _, key := range old.keys {
			t.setField(key, old.Field(key), prepaid{})
		}
	}
}

// Next is Lua's next. The key is nil at the end, and ok is false for an unknown key.
func (t *Table) Next(after lua.LValue, numbers *Numbers) (key, value lua.LValue, ok bool) {
	i, from := index(after), 0
	if !IsNil(after) && (i == 0 || i > len(t.array)) {
		at, known := t.find(after)
		if known {
			i, from = len(t.array), at+1
		} else if i == 0 { // an index may have been trimmed off
			return nil, nil, false
		}
	}
	for ; i < len(t.array); i++ {
		if value = t.array[i]; !IsNil(value) {
			return numbers.Box(float64(i + 1)), value, true
		}
	}
	for _, key = range t.keys[from:] {
		if value = t.Field(key); !IsNil(value) {
			return key, value, true
		}
	}
	return lua.LNil, lua.LNil, true
}

// All yields the keys and values in the order of Next.
func (t *Table) All(yield func(key, value lua.LValue) bool) {
	var numbers Numbers
	for i, value := range t.array {
		if !IsNil(value) && !yield(numbers.Box(float64(i+1)), value) {
			return
		}
	}
	for _, key := range t.keys {
		if value := t.Field(key); !IsNil(value) && !yield(key, value) {
			return
		}
	}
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
	if t.trim(); t.strdict == nil {
		t.strdict = map[string]lua.LValue{}
	}
	if t.dict == nil {
		return
	}
	t.dict, t.strdict, t.keys, t.k2i = nil, map[string]lua.LValue{}, nil, nil
	for _, key := range old.keys {
		value := old.Field(key)
		if d, ok := key.(deferred); ok {
			if key = d.LNumber; index(key) <= len(old.array) { // list items win
				continue
			}
		}
		t.Set(key, value, prepaid{})
	}
}
