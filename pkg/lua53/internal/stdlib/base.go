package stdlib

import (
	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53/internal/machine"
	"penstock/pkg/lua53/internal/number"
	"penstock/pkg/lua53/internal/raw"
)

func openBase(m *machine.Machine, globals *lua.LTable, output func(string)) {
	next, step := m.NewIterator("next", newNext(m)), m.NewIterator("for iterator", newIpairs(m))
	globals.RawSetString("_G", globals)
	globals.RawSetString("_VERSION", lua.LString("Lua 5.3"))
	globals.RawSetString("next", next)
	register(m, globals, functions{
		"assert":       baseAssert,
		"error":        baseError,
		"getmetatable": getMetatable,
		"ipairs":       func(m *machine.Machine) int { return m.Return(step, m.AnyArg(1), lua.LNumber(0)) },
		"pairs":        func(m *machine.Machine) int { return pairs(m, next) },
		"pcall":        pcall,
		"print":        func(m *machine.Machine) int { return basePrint(m, output) },
		"rawequal":     func(m *machine.Machine) int { return m.Return(lua.LBool(machine.RawEqual(m.AnyArg(1), m.AnyArg(2)))) },
		"rawget":       func(m *machine.Machine) int { return m.Return(raw.Of(m.TableArg(1)).Get(m.AnyArg(2))) },
		"rawlen":       rawLen,
		"rawset":       rawSet,
		"select":       baseSelect,
		"setmetatable": setMetatable,
		"tonumber":     toNumber,
		"tostring":     toString,
		"type":         newType(),
		"xpcall":       xpcall,
	})
}

// newType makes each name once, since scripts ask for the type of every point.
func newType() machine.Function {
	var names [lua.LTChannel + 1]lua.LValue
	for kind := range names {
		names[kind] = lua.LString(lua.LValueType(kind).String())
	}
	return func(m *machine.Machine) int {
		v := m.AnyArg(1)
		if number.Is(v) {
			return m.Return(names[lua.LTNumber])
		}
		return m.Return(names[v.Type()])
	}
}

func baseAssert(m *machine.Machine) int {
	if lua.LVIsFalse(m.AnyArg(1)) {
		if m.L.GetTop() == 1 {
			m.Raise("assertion failed!")
		}
		m.Throw(m.L.Get(2))
	}
	return m.L.GetTop()
}

func baseError(m *machine.Machine) int {
	value := m.L.Get(1)
	if text, ok := value.(lua.LString); ok {
		if level := m.OptInt(2, 1); level > 0 {
			m.Charge(len(text))
			value = lua.LString(m.Where(int(level))) + text
		}
	}
	m.Throw(value)
	return 0
}

func pcall(m *machine.Machine) int {
	m.AnyArg(1)
	if thrown := m.Try(1); thrown != nil {
		return m.Return(lua.LFalse, thrown)
	}
	m.L.Insert(lua.LTrue, 1)
	return m.L.GetTop()
}

// xpcall calls the handler after the stack has unwound. Without a debug library, no script can tell.
func xpcall(m *machine.Machine) int {
	handler := m.L.Get(2)
	if handler.Type() != lua.LTFunction {
		m.WrongType(2, "function")
	}
	m.L.Replace(2, m.L.Get(1))
	m.L.Replace(1, handler)
	thrown := m.Try(2)
	if thrown == nil {
		m.L.Replace(1, lua.LTrue)
		return m.L.GetTop()
	}
	m.Return(thrown)
	if thrown = m.Try(1); thrown == nil {
		thrown = m.L.Get(1)
	}
	return m.Return(lua.LFalse, thrown)
}

func basePrint(m *machine.Machine, output func(string)) int {
	line := m.NewBuilder()
	for i := 1; i <= m.L.GetTop(); i++ {
		if i > 1 {
			line.Add("\t")
		}
		line.Add(m.ToString(m.L.Get(i)))
	}
	if text := line.Finish(); output != nil {
		output(text.String())
	}
	return 0
}

func newNext(m *machine.Machine) machine.Step {
	pair := make([]lua.LValue, 2)
	return func(state, after lua.LValue) []lua.LValue {
		t, ok := state.(*lua.LTable)
		if !ok {
			m.BadArgument(1, "table expected, got "+machine.TypeName(state))
		}
		if pair[0], pair[1] = m.Next(t, after); raw.IsNil(pair[0]) {
			return nil
		}
		return pair
	}
}

func pairs(m *machine.Machine, next lua.LValue) int {
	method := m.Metafield(m.AnyArg(1), "__pairs")
	if method == lua.LNil {
		return m.Return(next, m.TableArg(1), lua.LNil)
	}
	m.Return(method, m.L.Get(1))
	m.L.Call(1, 3)
	return 3
}

func newIpairs(m *machine.Machine) machine.Step {
	pair := make([]lua.LValue, 2)
	return func(list, after lua.LValue) []lua.LValue {
		i, plain := after.(lua.LNumber)
		if !plain {
			m.BadArgument(2, "number expected, got "+machine.TypeName(after))
		}
		index := m.Number(float64(i + 1))
		if pair[0], pair[1] = index, m.Index(list, index); raw.IsNil(pair[1]) {
			return nil
		}
		return pair
	}
}

func getMetatable(m *machine.Machine) int {
	switch v := m.AnyArg(1).(type) {
	case lua.LString, *lua.LTable, *lua.LUserData:
		if metatable := m.L.GetMetatable(v); metatable != nil {
			return m.Return(metatable)
		}
	}
	return m.Return(lua.LNil)
}

func setMetatable(m *machine.Machine) int {
	t, metatable := m.TableArg(1), m.L.Get(2)
	m.Require(m.L.GetTop() > 1 && (metatable == lua.LNil || metatable.Type() == lua.LTTable), 2, "nil or table expected")
	if m.Metafield(t, "__metatable") != lua.LNil {
		m.Raise("cannot change a protected metatable")
	}
	if fields, ok := metatable.(*lua.LTable); ok {
		before := raw.Of(fields).Size()
		raw.Of(fields).Spread()
		m.Charge(raw.Of(fields).Size() - before)
	}
	t.Metatable = metatable
	return m.Return(t)
}

func rawLen(m *machine.Machine) int {
	if t, ok := m.L.Get(1).(*lua.LTable); ok {
		return m.Return(m.Int(int64(t.Len())))
	}
	m.Require(m.L.Get(1).Type() == lua.LTString, 1, "table or string expected")
	return m.Return(m.Length(m.L.Get(1)))
}

func rawSet(m *machine.Machine) int {
	m.RawSet(m.TableArg(1), m.AnyArg(2), m.AnyArg(3))
	return m.Return(m.L.Get(1))
}

func baseSelect(m *machine.Machine) int {
	count := int64(m.L.GetTop() - 1)
	if m.L.Get(1) == lua.LString("#") {
		return m.Return(m.Int(count))
	}
	n := m.IntArg(1)
	m.Require(n != 0 && n >= -count, 1, "index out of range")
	if n < 0 {
		return int(-n)
	}
	return int(max(count-n+1, 0))
}

func toNumber(m *machine.Machine) int {
	v, ok := machine.ToNumber(m.AnyArg(1))
	if m.Has(2) {
		base := m.IntArg(2)
		if m.L.Get(1).Type() != lua.LTString {
			m.WrongType(1, "string")
		}
		m.Require(2 <= base && base <= 36, 2, "base out of range")
		digits, negative := number.CutSign(m.StringArg(1))
		v, ok = number.ParseBase(digits, int(base), negative)
	}
	if !ok {
		return m.Return(lua.LNil)
	}
	return m.Return(v)
}

func toString(m *machine.Machine) int { return m.Return(lua.LString(m.ToString(m.AnyArg(1)))) }
