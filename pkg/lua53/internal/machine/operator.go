package machine

import (
	"strings"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53/internal/number"
	"penstock/pkg/lua53/internal/raw"
)

// handler gives the metamethod of the first operand that has it, or nil.
func (m *Machine) handler(a, b lua.LValue, event string) lua.LValue {
	if method := m.Metafield(a, event); method != lua.LNil {
		return method
	}
	return m.Metafield(b, event)
}

// Arithmetic applies an arithmetic or bitwise operator.
func (m *Machine) Arithmetic(op number.Op, a, b lua.LValue) lua.LValue {
	if x, ok := a.(lua.LNumber); ok {
		if y, ok := b.(lua.LNumber); ok {
			if result, ok := number.Plain(op, x, y); ok {
				return m.Number(result)
			}
		}
	}
	x, aIsNumber := ToNumber(a)
	y, bIsNumber := ToNumber(b)
	if aIsNumber && bIsNumber {
		result, err := number.Apply(op, x, y)
		m.Check(err)
		return result
	}
	method := m.handler(a, b, op.Event())
	if method == lua.LNil {
		what := "arithmetic"
		if op.Bitwise() {
			what = "bitwise operation"
		}
		if aIsNumber {
			a = b
		}
		m.Raise("attempt to perform %s on a %s value", what, TypeName(a))
	}
	return m.Invoke(method, a, b)
}

// RawEqual is Lua's rawequal.
func RawEqual(a, b lua.LValue) bool {
	_, aIsWide := a.(number.Wide)
	_, bIsWide := b.(number.Wide)
	if aIsWide != bIsWide && number.Is(a) && number.Is(b) {
		order, ordered := number.Compare(a, b)
		return ordered && order == 0
	}
	return a == b
}

func (m *Machine) equal(a, b lua.LValue) bool {
	switch x := a.(type) {
	case lua.LNumber:
		if y, ok := b.(lua.LNumber); ok {
			return x == y
		}
	case *lua.LTable, *lua.LUserData:
		if a != b && TypeName(a) == TypeName(b) {
			method := m.handler(a, b, "__eq")
			return method != lua.LNil && lua.LVAsBool(m.Invoke(method, a, b))
		}
	}
	return RawEqual(a, b)
}

// Less is a < b, or a <= b.
func (m *Machine) Less(a, b lua.LValue, orEqual bool) bool {
	switch x := a.(type) {
	case lua.LNumber:
		if y, ok := b.(lua.LNumber); ok {
			return x < y || orEqual && x == y
		}
	case lua.LString:
		if y, ok := b.(lua.LString); ok {
			return x < y || orEqual && x == y
		}
	}
	if number.Is(a) && number.Is(b) {
		order, ordered := number.Compare(a, b)
		return ordered && (order < 0 || orEqual && order == 0)
	}
	if method := m.handler(a, b, "__le"); orEqual && method != lua.LNil {
		return lua.LVAsBool(m.Invoke(method, a, b))
	}
	if method := m.handler(b, a, "__lt"); orEqual && method != lua.LNil {
		return lua.LVIsFalse(m.Invoke(method, b, a))
	}
	method := m.handler(a, b, "__lt")
	if method == lua.LNil {
		if TypeName(a) == TypeName(b) {
			m.Raise("attempt to compare two %s values", TypeName(a))
		}
		m.Raise("attempt to compare %s with %s", TypeName(a), TypeName(b))
	}
	return lua.LVAsBool(m.Invoke(method, a, b))
}

func isText(v lua.LValue) bool {
	_, ok := v.(lua.LString)
	return ok || number.Is(v)
}

// concat joins values from the right, in their place.
func (m *Machine) concat(values []lua.LValue) lua.LValue {
	for last := len(values) - 1; last > 0; {
		first := last + 1
		for first > 0 && isText(values[first-1]) {
			first--
		}
		if first < last {
			values[first], last = m.join(values[first:last+1]), first
		} else {
			values[last-1], last = m.concatObjects(values[last-1], values[last]), last-1
		}
	}
	return values[0]
}

// join knows the size ahead, so that appending to a long string copies it only once.
func (m *Machine) join(values []lua.LValue) lua.LValue {
	const usualDigits = 20
	size := 0
	for _, v := range values {
		if text, ok := v.(lua.LString); ok {
			size += len(text)
		} else {
			size += usualDigits
		}
	}
	m.Charge(size + raw.SlotSize)
	var joined strings.Builder
	joined.Grow(size)
	var digits [32]byte
	for _, v := range values {
		if text, ok := v.(lua.LString); ok {
			joined.WriteString(string(text))
		} else {
			joined.Write(number.Append(digits[:0], v))
		}
	}
	return lua.LString(joined.String())
}

func (m *Machine) concatObjects(a, b lua.LValue) lua.LValue {
	method := m.handler(a, b, "__concat")
	if method == lua.LNil {
		if isText(a) {
			a = b
		}
		m.Raise("attempt to concatenate a %s value", TypeName(a))
	}
	return m.Invoke(method, a, b)
}

// setTypeMetatables takes over where gopher-lua's own operators meet a string,
// which it would read as Go does, or a wide integer, and where its errors say too little.
func (m *Machine) setTypeMetatables() {
	scalar, wide := m.NewList(nil), m.NewList(nil)
	m.StringMetatable = m.NewList(nil)
	for _, op := range []number.Op{number.Add, number.Sub, number.Mul, number.Div, number.Pow, number.Negate} {
		method := m.root.NewFunction(func(l *lua.LState) int { return m.Return(m.Arithmetic(op, l.Get(1), l.Get(-1))) })
		wide.RawSetString(op.Event(), method)
		m.StringMetatable.RawSetString(op.Event(), method)
	}
	for _, t := range []*lua.LTable{scalar, wide} {
		t.RawSetString("__call", m.NewFunction("call", refuseCall))
		t.RawSetString("__len", m.NewFunction("len", func(m *Machine) int { return m.Return(m.Length(m.L.Get(1))) }))
	}
	for _, v := range []lua.LValue{lua.LNil, lua.LTrue, lua.LNumber(0)} {
		m.root.SetMetatable(v, scalar)
	}
	m.root.SetMetatable(number.Wide{}, wide)
	m.root.SetMetatable(lua.LString(""), m.StringMetatable)
}
