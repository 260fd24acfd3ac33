package machine

import (
	"cmp"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53/internal/number"
)

// BadArgument raises an error about an argument of the running library function.
func (m *Machine) BadArgument(n int, reason string) {
	frame, _ := m.L.GetStack(0)
	running, _ := m.L.GetInfo("f", frame, nil)
	function, _ := running.(*lua.LFunction)
	m.Raise("bad argument #%d to '%s' (%s)", n, cmp.Or(m.names[function], "for iterator"), reason)
}

// Require refuses an argument unless ok.
func (m *Machine) Require(ok bool, n int, reason string) {
	if !ok {
		m.BadArgument(n, reason)
	}
}

// WrongType refuses an argument for its type.
func (m *Machine) WrongType(n int, expected string) {
	got := "no value"
	if n <= m.L.GetTop() {
		got = TypeName(m.L.Get(n))
	}
	m.BadArgument(n, expected+" expected, got "+got)
}

// Has reports whether an argument is given and not nil.
func (m *Machine) Has(n int) bool { return m.L.Get(n) != lua.LNil }

// AnyArg gives an argument that may be nil, but not missing.
func (m *Machine) AnyArg(n int) lua.LValue {
	m.Require(n <= m.L.GetTop(), n, "value expected")
	return m.L.Get(n)
}

// TableArg gives a table.
func (m *Machine) TableArg(n int) *lua.LTable {
	t, ok := m.L.Get(n).(*lua.LTable)
	if !ok {
		m.WrongType(n, "table")
	}
	return t
}

// StringArg gives a string, or the text of a number.
func (m *Machine) StringArg(n int) string {
	text, ok := Text(m.L.Get(n))
	if !ok {
		m.WrongType(n, "string")
	}
	return text
}

// OptString is StringArg with a default.
func (m *Machine) OptString(n int, otherwise string) string {
	if m.Has(n) {
		return m.StringArg(n)
	}
	return otherwise
}

// NumberArg gives a number, which may have been written as a string.
func (m *Machine) NumberArg(n int) lua.LValue {
	v, ok := ToNumber(m.L.Get(n))
	if !ok {
		m.WrongType(n, "number")
	}
	return v
}

// FloatArg gives the nearest float, for a function whose result is inexact anyway.
func (m *Machine) FloatArg(n int) float64 {
	f, _ := number.Float(m.NumberArg(n))
	return f
}

// WideArg gives an integer, signed or unsigned.
func (m *Machine) WideArg(n int) number.Wide {
	v := m.NumberArg(n)
	w, ok := number.Exact(v)
	if !ok {
		m.BadArgument(n, number.NotInteger(v).Error())
	}
	return w
}

// IntArg gives a signed integer.
func (m *Machine) IntArg(n int) int64 {
	w := m.WideArg(n)
	m.Require(w.Signed(), n, "number is too large for a signed integer")
	return w.Bits()
}

// OptInt is IntArg with a default.
func (m *Machine) OptInt(n int, otherwise int64) int64 {
	if m.Has(n) {
		return m.IntArg(n)
	}
	return otherwise
}
