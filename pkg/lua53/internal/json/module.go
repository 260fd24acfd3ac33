// Package json is the JSON library that scripts know as rapidjson and dkjson.
package json

import (
	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53/internal/machine"
	"penstock/pkg/lua53/internal/raw"
)

const maxDepth = 200

// Codec holds the values that both modules of a machine share.
type Codec struct {
	m             *machine.Machine
	null          lua.LValue
	array, object *lua.LTable // metatables that say what an empty table is
}

// New gives a machine's codec.
func New(m *machine.Machine) *Codec {
	record := func(key string, value lua.LValue) *lua.LTable {
		t := raw.NewRecord(lua.LString(key), value)
		t.Spread()
		return t.Value()
	}
	name := m.NewFunction("tostring", func(m *machine.Machine) int { return m.Return(lua.LString("null")) })
	c := &Codec{
		m:      m,
		null:   &lua.LUserData{Metatable: record("__tostring", name)},
		array:  record("__jsontype", lua.LString("array")),
		object: record("__jsontype", lua.LString("object")),
	}
	m.Registry.RawSetString("json", m.NewList([]lua.LValue{m.L.GetMetatable(c.null), c.array, c.object}))
	return c
}

// Null gives the value that stands for null.
func (c *Codec) Null() lua.LValue { return c.null }

// EmptyArray gives a new table that encodes as [].
func (c *Codec) EmptyArray() *lua.LTable {
	t := c.m.NewList(nil)
	t.Metatable = c.array
	return t
}

// Encode gives v as JSON, or raises an error.
func (c *Codec) Encode(v lua.LValue) lua.LValue { return c.encode(v, style{}) }

// Decode gives the value of a text, with nil for null.
func (c *Codec) Decode(text string) (lua.LValue, error) {
	d := decoder{Codec: c, text: text, forNull: lua.LNil}
	return d.whole()
}

// RapidJSON makes the module of that name.
func (c *Codec) RapidJSON(*machine.Machine) *lua.LTable {
	return c.module(style{}, func(m *machine.Machine) int {
		d := decoder{Codec: c, text: m.StringArg(1), forNull: c.null}
		v, err := d.whole()
		if err != nil {
			return m.Return(lua.LNil, lua.LString(err.Error()))
		}
		return m.Return(v)
	})
}

// DKJSON makes the module of that name. Its decode reads one value from a position, and gives the next.
func (c *Codec) DKJSON(*machine.Machine) *lua.LTable {
	return c.module(style{emptyIsArray: true}, func(m *machine.Machine) int {
		text, first := m.StringArg(1), m.OptInt(2, 1)
		m.Require(1 <= first && first <= int64(len(text))+1, 2, "position out of range")
		d := decoder{Codec: c, text: text, at: int(first - 1), forNull: m.L.Get(3)}
		v, err := d.value(0)
		if err != nil {
			return m.Return(lua.LNil, m.Int(int64(d.at+1)), lua.LString(err.Error()))
		}
		return m.Return(v, m.Int(int64(d.at+1)))
	})
}

func (c *Codec) module(defaults style, decode machine.Function) *lua.LTable {
	m := c.m
	t := m.NewList(nil)
	t.RawSetString("null", c.null)
	t.RawSetString("decode", m.NewFunction("decode", decode))
	t.RawSetString("encode", m.NewFunction("encode", func(m *machine.Machine) int {
		return m.Return(c.encode(m.AnyArg(1), defaults.with(m, 2)))
	}))
	t.RawSetString("array", m.NewFunction("array", mark(c.array)))
	t.RawSetString("object", m.NewFunction("object", mark(c.object)))
	return t
}

// mark gives a function that fixes a table's JSON type.
func mark(metatable *lua.LTable) machine.Function {
	return func(m *machine.Machine) int {
		if !m.Has(1) {
			m.L.Insert(m.NewList(nil), 1)
		}
		t := m.TableArg(1)
		m.Require(t.Metatable == lua.LNil || m.Metafield(t, "__jsontype") != lua.LNil, 1, "the table has a metatable of its own")
		t.Metatable = metatable
		return m.Return(t)
	}
}

// style holds the options of encode.
type style struct {
	indent       string
	sorted       bool
	emptyIsArray bool
	firstKeys    []lua.LValue
}

// with reads an argument that may hold the options of either module.
func (s style) with(m *machine.Machine, arg int) style {
	if !m.Has(arg) {
		return s
	}
	options := raw.Of(m.TableArg(arg))
	option := func(name lua.LString) lua.LValue { return options.Field(name) }
	if lua.LVAsBool(option("pretty")) {
		s.indent = "    "
	} else if lua.LVAsBool(option("indent")) {
		s.indent = "  "
	}
	s.sorted = lua.LVAsBool(option("sort_keys"))
	if v := option("empty_table_as_array"); v != lua.LNil {
		s.emptyIsArray = lua.LVAsBool(v)
	}
	if order, ok := option("keyorder").(*lua.LTable); ok {
		s.firstKeys = raw.Of(order).Array()
	}
	return s
}
