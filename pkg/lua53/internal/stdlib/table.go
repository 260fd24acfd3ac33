package stdlib

import (
	"math"
	"sort"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53/internal/machine"
	"penstock/pkg/lua53/internal/number"
	"penstock/pkg/lua53/internal/raw"
)

const maxUnpacked = 1 << 18 // half of the largest stack

func openTable(m *machine.Machine, library *lua.LTable) {
	register(m, library, functions{
		"concat": tableConcat,
		"insert": tableInsert,
		"move":   tableMove,
		"pack":   tablePack,
		"remove": tableRemove,
		"sort":   tableSort,
		"unpack": tableUnpack,
	})
}

// list is a table that is used through its metamethods, as the table library does.
type list struct {
	m *machine.Machine
	t *lua.LTable
}

func listArg(m *machine.Machine, n int) list { return list{m, m.TableArg(n)} }

func (l list) length() int64 {
	if l.t.Metatable == lua.LNil {
		return int64(l.t.Len())
	}
	n, ok := number.Exact(l.m.Length(l.t))
	if !ok {
		l.m.Raise("object length is not an integer")
	}
	return n.Bits()
}

// lastArg gives an index whose default is the length.
func (l list) lastArg(n int) int64 {
	if l.m.Has(n) {
		return l.m.IntArg(n)
	}
	return l.length()
}

// get polls, since every loop of this library passes here.
func (l list) get(i int64) lua.LValue {
	l.m.Poll()
	if array := raw.Of(l.t).Array(); 1 <= i && i <= int64(len(array)) && array[i-1] != lua.LNil {
		return array[i-1]
	}
	return l.m.Index(l.t, l.m.Int(i))
}

func (l list) set(i int64, v lua.LValue) {
	if array := raw.Of(l.t).Array(); 1 <= i && i < int64(len(array)) && array[i-1] != lua.LNil {
		array[i-1] = v
		return
	}
	l.m.Set(l.t, l.m.Int(i), v)
}

// move copies count items from one index on to another, in an order that overwrites none too early.
func (l list) move(first, count int64, target list, to int64) {
	backwards := target == l && first < to && to <= first+(count-1)
	for i := int64(0); i < count; i++ {
		// Within an array, all but the last place can be written at once.
		array, left := raw.Of(l.t).Array(), count-i
		from, into := first+i, to+i
		if backwards {
			from, into = first, to
		}
		if room := int64(len(array)) - left; target == l && raw.IsNil(l.t.Metatable) && min(from, into) >= 1 && from <= room+1 && into <= room {
			copy(array[into-1:], array[from-1:][:left])
			return
		}
		if backwards {
			from, into = first+left-1, to+left-1
		}
		target.set(into, l.get(from))
	}
}

func tableInsert(m *machine.Machine) int {
	l := listArg(m, 1)
	at := l.length() + 1
	switch m.L.GetTop() {
	case 2:
	case 3:
		wanted := m.IntArg(2)
		m.Require(1 <= wanted && wanted <= at, 2, "position out of bounds")
		l.move(wanted, at-wanted, l, wanted+1)
		at = wanted
	default:
		m.Raise("wrong number of arguments to 'insert'")
	}
	l.set(at, m.L.Get(-1))
	return 0
}

func tableRemove(m *machine.Machine) int {
	l := listArg(m, 1)
	length := l.length()
	at := m.OptInt(2, length)
	m.Require(at == length || 1 <= at && at <= length+1, 2, "position out of bounds")
	removed := l.get(at)
	l.move(at+1, length-at, l, at)
	l.set(max(at, length), lua.LNil)
	return m.Return(removed)
}

func tableMove(m *machine.Machine) int {
	source := listArg(m, 1)
	first, last, to, target := m.IntArg(2), m.IntArg(3), m.IntArg(4), source
	if m.Has(5) {
		target = listArg(m, 5)
	}
	if first > last {
		return m.Return(target.t)
	}
	m.Require(first > 0 || last < math.MaxInt64+first, 3, "too many elements to move")
	count := last - first + 1
	m.Require(to <= math.MaxInt64-count+1, 4, "destination wrap around")
	source.move(first, count, target, to)
	return m.Return(target.t)
}

func tableConcat(m *machine.Machine) int {
	l := listArg(m, 1)
	separator, first, last := m.OptString(2, ""), m.OptInt(3, 1), l.lastArg(4)
	b := m.NewBuilder()
	for i := first; i <= last; i++ {
		if v := l.get(i); !b.AddValue(v) {
			m.Raise("invalid value (%s) at index %d in table for 'concat'", machine.TypeName(v), i)
		}
		if i == last { // which may be the greatest integer
			break
		}
		b.Add(separator)
	}
	return m.Return(b.Finish())
}

func tablePack(m *machine.Machine) int {
	count := m.L.GetTop()
	m.Charge(count * raw.SlotSize)
	items := make([]lua.LValue, count)
	for i := range items {
		items[i] = m.L.Get(i + 1)
	}
	t := m.NewList(items)
	m.RawSet(t, lua.LString("n"), m.Int(int64(count)))
	return m.Return(t)
}

func tableUnpack(m *machine.Machine) int {
	l := listArg(m, 1)
	first, last := m.OptInt(2, 1), l.lastArg(3)
	if first > last {
		return 0
	}
	if uint64(last-first) >= maxUnpacked {
		m.Raise("too many results to unpack")
	}
	for i := range last - first + 1 {
		m.L.Push(l.get(first + i))
	}
	return int(last - first + 1)
}

// tableSort sorts a copy, so an order function that fails leaves the table as it was.
func tableSort(m *machine.Machine) int {
	l, before := listArg(m, 1), m.L.Get(2)
	length := max(l.length(), 0)
	if length > 1 && before != lua.LNil && before.Type() != lua.LTFunction {
		m.WrongType(2, "function")
	}
	m.Require(length < math.MaxInt32/raw.SlotSize, 1, "array too big")
	m.Charge(int(length) * raw.SlotSize)
	items := make([]lua.LValue, length)
	m.L.Push(raw.NewList(items).Value()) // so that it counts while the order function runs
	for i := range items {
		items[i] = l.get(int64(i + 1))
	}
	sort.Slice(items, func(i, j int) bool {
		if m.Poll(); before == lua.LNil {
			return m.Less(items[i], items[j], false)
		}
		return lua.LVAsBool(m.Invoke(before, items[i], items[j]))
	})
	for i, v := range items {
		l.set(int64(i+1), v)
	}
	return 0
}
