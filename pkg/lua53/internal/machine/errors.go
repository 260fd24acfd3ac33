package machine

import (
	"fmt"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53/internal/raw"
)

// failure is a Lua error. It travels as a panic.
type failure struct {
	value lua.LValue
	where string // for a value that is not a message
}

// Throw raises an error with any value.
func (m *Machine) Throw(value lua.LValue) { panic(&failure{value: value}) }

// Raise raises an error that names the running line.
func (m *Machine) Raise(format string, args ...any) {
	m.Throw(lua.LString(position(m.L) + fmt.Sprintf(format, args...)))
}

// Check raises err, if any.
func (m *Machine) Check(err error) {
	if err != nil {
		m.Raise("%s", err)
	}
}

// Where gives "name:LINE: " for a level of the stack, or nothing if it is not Lua code.
func (m *Machine) Where(level int) string {
	where, _ := positionAt(m.L, level)
	return where
}

// position is that of the innermost Lua function on a thread.
func position(l *lua.LState) string {
	const farthest, outermost = 100, -1 // each look starts again at the innermost frame
	for level := range farthest {
		if where, exists := positionAt(l, level); where != "" || !exists {
			return where
		}
	}
	where, _ := positionAt(l, outermost)
	return where
}

func positionAt(l *lua.LState, level int) (where string, exists bool) {
	frame, exists := l.GetStack(level)
	if !exists {
		return "", false
	}
	if _, err := l.GetInfo("Sl", frame, nil); err != nil || frame.CurrentLine < 0 {
		return "", true
	}
	return fmt.Sprintf("%s:%d: ", frame.Source, max(frame.CurrentLine, frame.LineDefined)), true
}

// caught makes a failure of any panic, while the thread still shows where it arose.
func (m *Machine) caught(r any) *failure {
	f, ok := r.(*failure)
	if !ok {
		f = &failure{}
		if message := fmt.Sprint(r); message == callStackOverflow {
			m.doom(ErrStack)
		} else { // a bug in Go code must not take the process down, or pass for the script's own error
			m.doom(fmt.Errorf("internal error: %s", message))
		}
	} else if _, isText := f.value.(lua.LString); !isText {
		f.where = position(m.L)
	}
	return f
}

// unwind makes a thread fit for use after an error.
func unwind(l *lua.LState) {
	l.Panic = func(*lua.LState) {}
	l.Error(lua.LString(""), 0) // which detaches closures from the stack
	l.Panic = throwReworded
	raw.ThreadOf(l).Unwind()
	l.SetTop(0)
}

// describe gives the text of an error that the script did not catch.
func (m *Machine) describe(f *failure) string {
	if m.stopped != nil {
		return ""
	}
	value := f.value
	if method := m.Metafield(value, "__tostring"); method != lua.LNil {
		if results, _ := m.collect(method, value); len(results) > 0 {
			value = results[0]
		}
	}
	if text, ok := Text(value); ok {
		return f.where + text
	}
	return fmt.Sprintf("%s(error object is a %s value)", f.where, TypeName(value))
}

// callStackOverflow is what gopher-lua panics with when a thread has no more frames.
const callStackOverflow = "lua callstack overflow"

// throwReworded raises gopher-lua's own errors in the words of Lua 5.3.
func throwReworded(l *lua.LState) {
	message, ok := l.Get(-1).(lua.LString)
	if !ok {
		panic(&failure{value: l.Get(-1)})
	}
	where := position(l)
	text := strings.TrimPrefix(strings.TrimPrefix(string(message), where), " ")
	if text == "registry overflow" {
		panic(callStackOverflow)
	}
	panic(&failure{value: lua.LString(where + reword(text))})
}

func reword(text string) string {
	if _, rest, ok := strings.Cut(text, " operation between "); ok && strings.HasPrefix(text, "cannot perform ") {
		kind, second, _ := strings.Cut(rest, " and ")
		if kind == "number" {
			kind = second
		}
		return "attempt to perform arithmetic on a " + kind + " value"
	}
	switch text {
	case "__unm undefined":
		return "attempt to perform arithmetic on a value that is not a number"
	case "__len undefined":
		return "attempt to get length of a value that has none"
	case "attempt to call a non-function object":
		return "attempt to call a value that is not a function"
	}
	return text
}

// refuseCall is the __call of values that cannot be called. It knows more than gopher-lua's error.
func refuseCall(m *Machine) int {
	hint := ""
	if frame, ok := m.L.GetStack(0); ok {
		_, _ = m.L.GetInfo("n", frame, nil) // it fails only for an unknown letter
		// Local names have a suffix that makes them unique, and gopher-lua makes up some of its own.
		if name, _, _ := strings.Cut(frame.Name, "#"); name != "" && !strings.ContainsAny(name, "?( ") {
			hint = " ('" + name + "')"
		}
	}
	m.Raise("attempt to call a %s value%s", TypeName(m.L.Get(1)), hint)
	return 0
}
