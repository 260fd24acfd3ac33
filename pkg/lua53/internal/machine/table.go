package machine

import (
	"math"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53/internal/raw"
)

const maxChain = 100 // of __index or __newindex tables

// NewList gives a table that takes over items, whose memory is already charged.
func (m *Machine) NewList(items []lua.LValue) *lua.LTable {
	m.Charge(raw.RecordSize)
	return raw.NewList(items).Value()
}

// Index is object[key].
func (m *Machine) Index(object, key lua.LValue) lua.LValue {
	for range maxChain {
		t, isTable := object.(*lua.LTable)
		if isTable {
			if v := raw.Of(t).Get(key); !raw.IsNil(v) || raw.IsNil(t.Metatable) {
				return v
			}
		}
		handler := m.Metafield(object, "__index")
		if object.Type() == lua.LTString {
			handler = m.StringMetatable.RawGetString("__index")
		}
		switch {
		case handler == lua.LNil && isTable:
			return lua.LNil
		case handler == lua.LNil:
			m.refuseIndex(object, key)
		case handler.Type() == lua.LTFunction:
			return m.Invoke(handler, object, key)
		}
		object = handler
	}
	m.Raise("'__index' chain too long; possible loop")
	return nil
}

// Set is object[key] = value.
func (m *Machine) Set(object, key, value lua.LValue) {
	for range maxChain {
		t, isTable := object.(*lua.LTable)
		switch handler := m.Metafield(object, "__newindex"); {
		case isTable && (raw.IsNil(handler) || raw.Of(t).Get(key) != lua.LNil):
			m.RawSet(t, key, value)
			return
		case handler == lua.LNil:
			m.refuseIndex(object, key)
		case handler.Type() == lua.LTFunction:
			m.Invoke(handler, object, key, value)
			return
		default:
			object = handler
		}
	}
	m.Raise("'__newindex' chain too long; possible loop")
}

func (m *Machine) refuseIndex(object, key lua.LValue) {
	if name, ok := key.(lua.LString); ok {
		m.Raise("attempt to index a %s value (with key '%.100s')", TypeName(object), string(name))
	}
	m.Raise("attempt to index a %s value", TypeName(object))
}

// RawSet is Lua's rawset.
func (m *Machine) RawSet(t *lua.LTable, key, value lua.LValue) {
	m.checkKey(key)
	if text, ok := value.(lua.LString); ok { // it may be the host's, which nothing has charged
		m.Charge(len(text))
	}
	raw.Of(t).Set(key, value, m)
}

func (m *Machine) checkKey(key lua.LValue) {
	switch key := key.(type) {
	case *lua.LNilType:
		m.Raise("table index is nil")
	case lua.LNumber:
		if math.IsNaN(float64(key)) {
			m.Raise("table index is NaN")
		}
	}
}

// Next is Lua's next.
func (m *Machine) Next(t *lua.LTable, after lua.LValue) (key, value lua.LValue) {
	key, value, ok := raw.Of(t).Next(after, &m.numbers)
	if !ok {
		m.Raise("invalid key to 'next'")
	}
	return key, value
}

// Length is #v.
func (m *Machine) Length(v lua.LValue) lua.LValue {
	if text, ok := v.(lua.LString); ok {
		return m.Int(int64(len(text)))
	}
	if method := m.Metafield(v, "__len"); method != lua.LNil {
		return m.Invoke(method, v, v)
	}
	t, ok := v.(*lua.LTable)
	if !ok {
		m.Raise("attempt to get length of a %s value", TypeName(v))
	}
	return m.Int(int64(t.Len()))
}
