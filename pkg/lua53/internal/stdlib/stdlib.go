// Package stdlib holds the parts of Lua 5.3's libraries that reach no file,
// process or environment.
package stdlib

import (
	"maps"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53/internal/machine"
)

// Host links the libraries to the program around them. Each field may be nil.
type Host struct {
	Print func(line string)
	// Source gives a library that is written in Lua.
	Source func(name string) (source string, ok bool)
	// Native makes the libraries that are written in Go. They come before Source.
	Native map[string]func(*machine.Machine) *lua.LTable
}

type functions = map[string]machine.Function

// Open sets a machine's globals.
func Open(m *machine.Machine, host Host) {
	globals, loaded := m.L.G.Global, m.NewList(nil)
	openBase(m, globals, host.Print)
	openPackage(m, globals, loaded, host)
	loaded.RawSetString("_G", globals)
	for _, library := range []struct {
		name string
		open func(*machine.Machine, *lua.LTable)
	}{{"string", openString}, {"table", openTable}, {"math", openMath}, {"utf8", openUTF8}, {"os", openOS}} {
		t := m.NewList(nil)
		library.open(m, t)
		globals.RawSetString(library.name, t)
		loaded.RawSetString(library.name, t)
	}
}

// register adds functions in an order that is the same in every run.
func register(m *machine.Machine, t *lua.LTable, all functions) {
	for _, name := range slices.Sorted(maps.Keys(all)) {
		t.RawSetString(name, m.NewFunction(name, all[name]))
	}
}
