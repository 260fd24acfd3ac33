package machine

import (
	"fmt"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53/internal/number"
	"penstock/pkg/lua53/internal/raw"
)

// Number gives f as a Lua value.
func (m *Machine) Number(f float64) lua.LValue { return m.numbers.Box(f) }

// Int gives n as a Lua value.
func (m *Machine) Int(n int64) lua.LValue {
	if -number.Limit < n && n < number.Limit {
		return m.numbers.Box(float64(n))
	}
	return number.Int(n)
}

// String gives a copy of text as a Lua value. A part of a string would keep all of it alive, uncounted.
func String[T string | []byte](m *Machine, text T) lua.LValue {
	m.Charge(len(text) + raw.SlotSize)
	if s, ok := any(text).(string); ok {
		return lua.LString(strings.Clone(s))
	}
	return lua.LString(text)
}

// TypeName is Lua's type.
func TypeName(v lua.LValue) string {
	if number.Is(v) {
		return "number"
	}
	return v.Type().String()
}

// ToNumber gives a number, or the number that a string spells.
func ToNumber(v lua.LValue) (n lua.LValue, ok bool) {
	if text, isText := v.(lua.LString); isText {
		return number.Parse(string(text))
	}
	return v, number.Is(v)
}

// Text gives a string, or the text of a number.
func Text(v lua.LValue) (text string, ok bool) {
	if s, ok := v.(lua.LString); ok {
		return string(s), true
	} else if !number.Is(v) {
		return "", false
	}
	var digits [32]byte
	return string(number.Append(digits[:0], v)), true
}

// Metafield gives a field of the metatable of a table or a userdata, or nil.
func (m *Machine) Metafield(v lua.LValue, name string) lua.LValue {
	var metatable lua.LValue
	switch v := v.(type) {
	case *lua.LTable:
		metatable = v.Metatable
	case *lua.LUserData:
		metatable = v.Metatable
	}
	if t, ok := metatable.(*lua.LTable); ok {
		return t.RawGetString(name)
	}
	return lua.LNil
}

// ToString is Lua's tostring.
func (m *Machine) ToString(v lua.LValue) string {
	if text, ok := Text(v); ok {
		return text
	}
	if method := m.Metafield(v, "__tostring"); method != lua.LNil {
		text, ok := Text(m.Invoke(method, v))
		if !ok {
			m.Raise("'__tostring' must return a string")
		}
		return text
	}
	if name, ok := m.Metafield(v, "__name").(lua.LString); ok {
		m.Charge(len(name))
		return fmt.Sprintf("%s: %p", name, v)
	}
	return v.String()
}
