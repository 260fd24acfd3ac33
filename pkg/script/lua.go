package script

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53"
)

// newTable makes a table of functions, in an order that is the same in every run.
func (in *Instance) newTable(functions map[string]lua.LGFunction) *lua.LTable {
	table := in.vm.L.CreateTable(0, len(functions))
	for _, name := range slices.Sorted(maps.Keys(functions)) {
		table.RawSetString(name, in.vm.L.NewFunction(functions[name]))
	}
	return table
}

// newMetatable makes a metatable that scripts can neither read nor replace.
func (in *Instance) newMetatable(name string, functions map[string]lua.LGFunction) *lua.LTable {
	table := in.newTable(functions)
	table.RawSetString("__metatable", lua.LString(name))
	table.RawSetString("__name", lua.LString(name))
	return table
}

// anchor shows the memory limit a value that only Go code holds.
func anchor(l *lua.LState, name string, v lua.LValue) { l.G.Registry.RawSetString(name, v) }

// unwrap gives the Go value inside a userdata.
func unwrap[T any](v lua.LValue) (inner T, ok bool) {
	if data, isData := v.(*lua.LUserData); isData {
		inner, ok = data.Value.(T)
	}
	return inner, ok
}

// describe names a value in an error, without running any of the script's code.
func describe(v lua.LValue) string {
	if magnitude, negative, _, ok := lua53.Integer(v); ok && negative {
		return "-" + strconv.FormatUint(magnitude, 10)
	} else if ok {
		return strconv.FormatUint(magnitude, 10)
	}
	switch v := v.(type) {
	case lua.LString:
		return fmt.Sprintf("%.60q", string(v))
	case lua.LNumber, lua.LBool, *lua.LNilType:
		return v.String()
	}
	return "a " + v.Type().String()
}

// checkInteger gives an argument that must be a whole number within bounds.
func checkInteger(l *lua.LState, arg int, name string, least, greatest int64) int64 {
	n, ok := l.Get(arg).(lua.LNumber)
	if !ok || n < lua.LNumber(least) || n > lua.LNumber(greatest) || n != lua.LNumber(int64(n)) {
		l.RaiseError("%s must be a whole number from %d to %d, not %s", name, least, greatest, describe(l.Get(arg)))
	}
	return int64(n)
}

// text gives a string, or a number's text.
func (in *Instance) text(v lua.LValue) (s string, ok bool) {
	if s, ok := v.(lua.LString); ok {
		return string(s), true
	}
	if _, _, boxed, _ := lua53.Integer(v); boxed || v.Type() == lua.LTNumber {
		return in.vm.ToString(v), true
	}
	return "", false
}

func (in *Instance) checkText(l *lua.LState, arg int) string {
	text, ok := in.text(l.Get(arg))
	if !ok {
		l.RaiseError("a string is expected, not %s", describe(l.Get(arg)))
	}
	return text
}

// check raises err, if any, in the script.
func check(l *lua.LState, err error) {
	if err != nil {
		l.RaiseError("%s", err)
	}
}

// push gives a function's results.
func push(l *lua.LState, results ...lua.LValue) int {
	for _, v := range results {
		l.Push(v)
	}
	return len(results)
}
