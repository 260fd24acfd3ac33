package machine

import (
	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53/internal/raw"
	"penstock/pkg/lua53/internal/syntax"
)

// traps carries out the instructions of one function that gopher-lua cannot. No script ever holds it.
type traps struct {
	m         *Machine
	list      []syntax.Trap
	constants []lua.LValue
}

func (m *Machine) newTraps(list []syntax.Trap, constants []lua.LValue) lua.LValue {
	return &traps{m, list, constants}
}

func (*traps) String() string { return "traps" }

// Type carries out the running instruction, and the traps right after it: see syntax.Trap.
func (t *traps) Type() lua.LValueType {
	m := t.m
	thread := raw.ThreadOf(m.L)
	frame, stack := thread.Frame(), thread.Stack()
	base := frame.LocalBase
	operand := func(i int32) lua.LValue {
		if i >= syntax.FirstConstant {
			return t.constants[i-syntax.FirstConstant]
		}
		return stack.Get(base + int(i))
	}
	pc := frame.Pc - 1
	for t.list[pc].Next > 0 {
		trap, jump := &t.list[pc], false
		a := base + int(trap.A)
		frame.Pc = pc + 1 // so that an error names the right line
		switch trap.Helper {
		case syntax.Tick:
			m.Poll()
			stack.Set(a, lua.LNil)
		case syntax.Index:
			stack.Set(a, m.Index(operand(trap.B), operand(trap.C)))
		case syntax.Method:
			object := operand(trap.B)
			stack.Set(a, m.Index(object, operand(trap.C)))
			stack.Set(a+1, object)
		case syntax.GetGlobal:
			stack.Set(a, m.Index(m.root.G.Global, operand(trap.B)))
		case syntax.SetGlobal:
			m.Set(m.root.G.Global, operand(trap.B), stack.Get(a))
		case syntax.SetField:
			m.Set(stack.Get(a), operand(trap.B), operand(trap.C))
		case syntax.Equal:
			jump = m.equal(operand(trap.B), operand(trap.C)) == (trap.A != 0)
		case syntax.Less, syntax.LessEqual:
			jump = m.Less(operand(trap.B), operand(trap.C), trap.Helper == syntax.LessEqual) == (trap.A != 0)
		case syntax.Loop:
			jump = m.loop(stack, a, int(trap.C))
		default:
			args := stack.Values()[a+1:]
			if trap.B > 0 {
				args = args[:trap.B-1]
			}
			stack.Set(a, m.help(trap.Helper, args))
			stack.Cut(a + 1)
		}
		if pc = int(trap.Next); jump {
			pc = int(trap.Jump)
		}
	}
	frame.Pc = pc
	return lua.LTChannel // which no constant is, so the comparison does nothing
}

// Step is an iterator that is written in Go. It gives the next values, which
// it may overwrite when it is next called, or none at the end.
type Step func(state, control lua.LValue) []lua.LValue

// Type implements lua.LValue, so that a function can have its Step as an upvalue.
func (Step) Type() lua.LValueType { return lua.LTChannel }

func (Step) String() string { return "step" }

// NewIterator makes step a Lua function, which a for loop runs without the cost of a call.
func (m *Machine) NewIterator(name string, step Step) *lua.LFunction {
	f := m.root.NewClosure(func(l *lua.LState) int {
		if values := step(l.Get(1), l.Get(2)); len(values) > 0 {
			return m.Return(values...)
		}
		return m.Return(lua.LNil)
	}, step)
	if name != "" {
		m.names[f] = name
	}
	return f
}

func stepOf(iterator lua.LValue) (step Step) {
	if f, ok := iterator.(*lua.LFunction); ok && f.IsG && len(f.Upvalues) > 0 {
		step, _ = f.Upvalues[0].Value().(Step)
	}
	return step
}

// loop starts a round of a generic for, whose iterator, state, control and variables are the registers from at on.
func (m *Machine) loop(stack *raw.Stack, at, variables int) (more bool) {
	m.Poll()
	iterator, state, control, first := stack.Get(at), stack.Get(at+1), stack.Get(at+2), at+3
	if step := stepOf(iterator); step != nil {
		stack.Fill(first, variables, step(state, control))
	} else {
		stack.Cut(first)
		m.L.Call(m.Return(iterator, state, control)-1, variables)
	}
	control = stack.Get(first)
	stack.Set(at+2, control)
	return !raw.IsNil(control)
}
