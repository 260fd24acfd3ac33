package raw

import (
	"slices"

	lua "github.com/yuin/gopher-lua"
)

// The keys outside a table's array are its fields. Most tables have a few, and two
// maps would cost several times as much as those. So a table is flat as long as it
// has no k2i: then keys holds keys and values in turn, and gopher-lua cannot read them.
const maxFlatFields = 12

func (t *Table) flat() bool { return t.k2i == nil }

// NewRecord gives a table of a few distinct string keys and their values, in turn.
func NewRecord(fields ...lua.LValue) *Table {
	return &Table{Metatable: lua.LNil, keys: append([]lua.LValue(nil), fields...)}
}

// Spread moves the fields into maps for good. gopher-lua reads metatables itself, so those need it.
// It keeps removed keys, since a loop may be about to go on from one.
func (t *Table) Spread() {
	if !t.flat() {
		return
	}
	old := *t
	t.keys = nil
	t.rebuild()
	for key := range old.Slots {
		if !IsNil(key) {
			t.setField(key, lua.LTrue, prepaid{})
		}
	}
	for key, value := range old.Slots {
		t.setField(key, value, prepaid{})
	}
}

// rebuild puts the fields in new maps, since Go's never shrink.
func (t *Table) rebuild() {
	old := *t
	t.dict, t.strdict, t.keys, t.k2i = nil, map[string]lua.LValue{}, nil, map[lua.LValue]int{}
	for key, value := range old.Fields {
		t.setField(key, value, prepaid{})
	}
}

// find gives a key's place in keys.
func (t *Table) find(key lua.LValue) (at int, ok bool) {
	if !t.flat() {
		at, ok = t.k2i[key]
		return at, ok
	}
	name, isString := key.(lua.LString)
	for at := 0; at < len(t.keys); at += 2 {
		if other, ok := t.keys[at].(lua.LString); ok == isString && other == name && (ok || t.keys[at] == key) {
			return at, true
		}
	}
	return 0, false
}

// Field gives the value of a key outside the array.
func (t *Table) Field(key lua.LValue) lua.LValue {
	var v lua.LValue
	if t.flat() {
		if at, ok := t.find(key); ok {
			v = t.keys[at+1]
		}
	} else if name, ok := key.(lua.LString); ok {
		v = t.strdict[string(name)]
	} else if len(t.dict) > 0 {
		v = t.dict[key]
	}
	if v == nil {
		return lua.LNil
	}
	return v
}

// fieldFrom gives the first field at or after a place in keys, and its place. The key is nil if there is none.
func (t *Table) fieldFrom(at int) (key, value lua.LValue, found int) {
	for ; at < len(t.keys); at += t.stride() {
		if value = t.valueAt(at); !IsNil(value) {
			return t.keys[at], value, at
		}
	}
	return lua.LNil, lua.LNil, at
}

func (t *Table) valueAt(at int) lua.LValue {
	if t.flat() {
		return t.keys[at+1]
	}
	return t.Field(t.keys[at])
}

func (t *Table) stride() int {
	if t.flat() {
		return 2
	}
	return 1
}

// Fields yields the keys outside the array and their values, oldest first.
func (t *Table) Fields(yield func(key, value lua.LValue) bool) {
	for key, value := range t.Slots {
		if !IsNil(value) && !yield(key, value) {
			return
		}
	}
}

// Slots yields what Fields does, and the removed keys that the table still holds.
func (t *Table) Slots(yield func(key, value lua.LValue) bool) {
	for at := 0; at < len(t.keys); at += t.stride() {
		if !yield(t.keys[at], t.valueAt(at)) {
			return
		}
	}
}

// removed is a key of k2i. It has how many of the oldest keys are known to be removed, which
// keeps a script that empties a table by next(t) from taking quadratic time.
type removed struct{ lua.LBool }

// firstField gives the oldest field. The key is nil if there is none.
func (t *Table) firstField() (key, value lua.LValue) {
	from := t.k2i[removed{}]
	key, value, at := t.fieldFrom(from)
	if !t.flat() && at > from {
		t.k2i[removed{}] = at
	}
	return key, value
}

// HasFields reports whether there is a key outside the array.
func (t *Table) HasFields() bool {
	key, _ := t.firstField()
	return !IsNil(key)
}

// setField may forget removed keys when it adds a new one, as Lua allows only then.
func (t *Table) setField(key, value lua.LValue, budget Budget) {
	name, isString := key.(lua.LString)
	if t.flat() {
		if at, ok := t.find(key); ok {
			t.keys[at+1] = value
		} else if !IsNil(value) {
			budget.Charge(keySize + SlotSize + len(name))
			t.addFlat(key, value, budget)
		}
		return
	}
	before := len(t.dict) + len(t.strdict)
	if isString {
		store(&t.strdict, string(name), value)
	} else {
		store(&t.dict, key, value)
	}
	if len(t.dict)+len(t.strdict) <= before {
		return
	}
	if _, known := t.k2i[key]; known {
		delete(t.k2i, removed{})
		return
	}
	t.k2i[key], t.keys = len(t.keys), append(t.keys, key)
	if len(t.keys) > 2*before+maxFlatFields {
		t.rebuild()
	}
	budget.Charge(keySize + SlotSize + len(name)) // last, so that a refusal leaves the table whole
}

func (t *Table) addFlat(key, value lua.LValue, budget Budget) {
	const usualFields = 4
	for at := len(t.keys) - 2; at >= 0; at -= 2 {
		if IsNil(t.keys[at+1]) {
			t.keys = slices.Delete(t.keys, at, at+2)
		}
	}
	if t.keys == nil {
		t.keys = make([]lua.LValue, 0, 2*usualFields)
	}
	if t.keys = append(t.keys, key, value); len(t.keys) > 2*maxFlatFields {
		t.rebuild()
		budget.Charge(len(t.keys) * keySize)
	}
}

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

// take removes every trace of an index from the fields, and gives its value.
func (t *Table) take(i int) lua.LValue {
	if len(t.keys) == 0 || t.dict == nil && !t.flat() || i >= lua.MaxArrayIndex {
		return lua.LNil
	}
	at, ok := t.find(lua.LNumber(i))
	if !ok {
		return lua.LNil
	}
	key := t.keys[at]
	value := t.Field(key)
	t.setField(key, lua.LNil, prepaid{})
	delete(t.k2i, key)
	t.keys[at] = lua.LNil
	return value
}
