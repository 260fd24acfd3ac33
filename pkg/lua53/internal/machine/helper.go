package machine

import (
	"slices"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53/internal/number"
	"penstock/pkg/lua53/internal/raw"
	"penstock/pkg/lua53/internal/syntax"
)

// newHelpers gives the functions that compiled code calls. Package syntax says what each does.
func (m *Machine) newHelpers() map[syntax.Helper]*lua.LFunction {
	helpers := map[syntax.Helper]*lua.LFunction{}
	for name, f := range map[syntax.Helper]lua.LGFunction{
		syntax.Tick:    func(*lua.LState) int { m.Poll(); return 0 },
		syntax.Iterate: m.iterate,
		syntax.Bound:   m.bound,
		syntax.Globals: func(l *lua.LState) int { return give(l, l.G.Global) },
		syntax.Created: m.created,
		syntax.Record:  m.record,
		syntax.Key:     func(l *lua.LState) int { m.checkKey(l.Get(1)); return give(l, raw.Defer(l.Get(1))) },
		syntax.Extend:  m.extend,
		syntax.Index:   func(l *lua.LState) int { return give(l, m.Index(l.Get(1), l.Get(2))) },
		syntax.Set:     func(l *lua.LState) int { m.Set(l.Get(1), l.Get(2), l.Get(3)); return 0 },

		syntax.Concat:       func(*lua.LState) int { return m.concat() },
		syntax.Equal:        func(l *lua.LState) int { return give(l, lua.LBool(m.equal(l.Get(1), l.Get(2)))) },
		syntax.Less:         m.comparison(1, 2, false),
		syntax.LessEqual:    m.comparison(1, 2, true),
		syntax.Greater:      m.comparison(2, 1, false),
		syntax.GreaterEqual: m.comparison(2, 1, true),

		syntax.Complement:   m.operator(number.Not),
		syntax.Add:          m.operator(number.Add),
		syntax.Subtract:     m.operator(number.Sub),
		syntax.Multiply:     m.operator(number.Mul),
		syntax.WrapMultiply: m.operator(number.WrapMul),
		syntax.FloorDivide:  m.operator(number.FloorDiv),
		syntax.Modulo:       m.operator(number.Mod),
		syntax.And:          m.operator(number.And),
		syntax.Or:           m.operator(number.Or),
		syntax.Xor:          m.operator(number.Xor),
		syntax.ShiftLeft:    m.operator(number.ShiftLeft),
		syntax.ShiftRight:   m.operator(number.ShiftRight),
	} {
		helpers[name] = m.root.NewFunction(f)
	}
	return helpers
}

func give(l *lua.LState, v lua.LValue) int {
	l.Push(v)
	return 1
}

// operator takes one operand or two.
func (m *Machine) operator(op number.Op) lua.LGFunction {
	return func(l *lua.LState) int { return give(l, m.Arithmetic(op, l.Get(1), l.Get(-1))) }
}

func (m *Machine) comparison(lesser, greater int, orEqual bool) lua.LGFunction {
	return func(l *lua.LState) int { return give(l, lua.LBool(m.Less(l.Get(lesser), l.Get(greater), orEqual))) }
}

func (m *Machine) iterate(l *lua.LState) int {
	l.SetTop(3)
	switch f, ok := l.Get(1).(*lua.LFunction); {
	case !ok:
		callable := l.Get(1)
		l.Replace(1, l.NewClosure(func(l *lua.LState) int {
			m.Poll()
			l.Insert(callable, 1)
			l.Call(2, lua.MultRet)
			return l.GetTop()
		}, callable))
	case f.IsG: // a Lua function ticks by itself
		ticking, next := *f, f.GFunction
		ticking.GFunction = func(l *lua.LState) int {
			m.Poll()
			return next(l)
		}
		l.Replace(1, &ticking)
	}
	return 3
}

func (m *Machine) bound(l *lua.LState) int {
	if _, plain := l.Get(1).(lua.LNumber); plain {
		return give(l, l.Get(1))
	}
	role := l.Get(2).String()
	v, ok := ToNumber(l.Get(1))
	if !ok {
		m.Raise("'for' %s must be a number", role)
	}
	// A wide limit is out of reach, so rounding it changes nothing.
	if _, wide := v.(number.Wide); wide && role != "limit" {
		m.Raise("'for' %s must be below 2^53: use a while loop", role)
	}
	f, _ := number.Float(v)
	return give(l, m.Number(f))
}

func (m *Machine) created(l *lua.LState) int {
	switch v := l.Get(1).(type) {
	case *lua.LTable:
		raw.Of(v).Settle()
		m.Charge(max(raw.Of(v).Size(), raw.RecordSize))
	case *lua.LFunction:
		m.Charge(functionSize + upvalueSize*len(v.Upvalues))
	}
	return 1
}

func (m *Machine) record(l *lua.LState) int {
	m.Charge(raw.RecordSize)
	top := l.GetTop()
	t := raw.NewRecord(top / 2)
	for i := 1; i < top; i += 2 {
		t.AddField(l.Get(i), l.Get(i+1))
	}
	return give(l, t.Value())
}

func (m *Machine) extend(l *lua.LState) int {
	t, first := l.Get(1).(*lua.LTable), int(l.Get(2).(lua.LNumber))
	m.Charge((first + l.GetTop()) * raw.SlotSize)
	items := slices.Repeat([]lua.LValue{lua.LNil}, first-1)
	copy(items, raw.Of(t).Array())
	for i := 3; i <= l.GetTop(); i++ {
		items = append(items, l.Get(i))
	}
	// A new table, so that nil items leave the length that Lua 5.3 gives.
	extended := m.NewList(items)
	for key, v := m.Next(t, lua.LNil); key != lua.LNil; key, v = m.Next(t, key) {
		if raw.Of(extended).Get(key) == lua.LNil {
			m.RawSet(extended, key, v)
		}
	}
	return give(l, extended)
}
