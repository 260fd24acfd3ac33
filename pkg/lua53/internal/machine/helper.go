package machine

import (
	"slices"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53/internal/number"
	"penstock/pkg/lua53/internal/raw"
	"penstock/pkg/lua53/internal/syntax"
)

// help runs a helper that compiled code calls. Package syntax says what each does.
func (m *Machine) help(helper syntax.Helper, args []lua.LValue) lua.LValue {
	switch helper {
	case syntax.Bound:
		return m.bound(args[0], args[1].String())
	case syntax.Globals:
		return m.root.G.Global
	case syntax.Created:
		return m.created(args[0])
	case syntax.Record:
		m.Charge(raw.RecordSize)
		return raw.NewRecord(args...).Value()
	case syntax.Key:
		m.checkKey(args[0])
		return raw.Defer(args[0])
	case syntax.Extend:
		return m.extend(args[0].(*lua.LTable), int(args[1].(lua.LNumber)), args[2:])
	case syntax.Set:
		m.Set(args[0], args[1], args[2])
		return lua.LNil
	case syntax.Concat:
		return m.concat(args)
	default:
		return m.Arithmetic(number.Op(helper), args[0], args[len(args)-1])
	}
}

func (m *Machine) bound(v lua.LValue, role string) lua.LValue {
	if _, plain := v.(lua.LNumber); plain {
		return v
	}
	v, ok := ToNumber(v)
	if !ok {
		m.Raise("'for' %s must be a number", role)
	}
	// A wide limit is out of reach, so rounding it changes nothing.
	if _, wide := v.(number.Wide); wide && role != "limit" {
		m.Raise("'for' %s must be below 2^53: use a while loop", role)
	}
	f, _ := number.Float(v)
	return m.Number(f)
}

func (m *Machine) created(v lua.LValue) lua.LValue {
	switch v := v.(type) {
	case *lua.LTable:
		raw.Of(v).Settle()
		m.Charge(max(raw.Of(v).Size(), raw.RecordSize))
	case *lua.LFunction:
		m.Charge(functionSize + upvalueSize*len(v.Upvalues))
	}
	return v
}

func (m *Machine) extend(t *lua.LTable, first int, more []lua.LValue) lua.LValue {
	m.Charge((first + len(more)) * raw.SlotSize)
	items := slices.Repeat([]lua.LValue{lua.LNil}, first-1)
	copy(items, raw.Of(t).Array())
	// A new table, so that nil items leave the length that Lua 5.3 gives.
	extended := m.NewList(append(items, more...))
	for key, v := range raw.Of(t).All {
		if raw.Of(extended).Get(key) == lua.LNil {
			m.RawSet(extended, key, v)
		}
	}
	return extended
}
