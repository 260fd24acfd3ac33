package stdlib

import (
	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53/internal/machine"
	"penstock/pkg/lua53/internal/syntax"
)

type loader struct {
	host    Host
	loaded  *lua.LTable
	loading map[string]bool
}

func openPackage(m *machine.Machine, globals, loaded *lua.LTable, host Host) {
	library := m.NewList(nil)
	library.RawSetString("loaded", loaded)
	globals.RawSetString("package", library)
	m.Registry.RawSetString("loaded", loaded)
	l := &loader{host, loaded, map[string]bool{}}
	register(m, globals, functions{"require": l.require})
}

func (l *loader) require(m *machine.Machine) int {
	name := m.StringArg(1)
	if lua.LVIsFalse(l.loaded.RawGetString(name)) {
		if module := l.load(m, name); module != lua.LNil {
			m.RawSet(l.loaded, lua.LString(name), module)
		} else if l.loaded.RawGetString(name) == lua.LNil {
			m.RawSet(l.loaded, lua.LString(name), lua.LTrue)
		}
	}
	return m.Return(l.loaded.RawGetString(name))
}

func (l *loader) load(m *machine.Machine, name string) lua.LValue {
	if open, ok := l.host.Native[name]; ok {
		return open(m)
	}
	source, found := "", false
	if l.host.Source != nil {
		source, found = l.host.Source(name)
	}
	if !found {
		m.Raise("module '%.100s' not found", name)
	}
	if l.loading[name] {
		m.Raise("module '%s' requires itself, directly or through others", name)
	}
	chunk, err := syntax.Compile(name, source)
	m.Check(err)
	l.loading[name] = true
	defer delete(l.loading, name)
	return m.Invoke(m.Load(chunk), lua.LString(name))
}
