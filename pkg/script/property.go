package script

import (
	"encoding/json"
	"strings"
	"sync"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/kind"
	"penstock/pkg/lua53"
	"penstock/pkg/model"
	"penstock/pkg/schema"
)

// Two properties that no kind declares.
const (
	itemValue  = "ItemValue"
	objectName = "ObjectName"
)

// propertyNames maps each way to spell a property of any kind to its name.
var propertyNames = sync.OnceValue(func() map[string]string {
	names := map[string]string{
		itemValue: itemValue, objectName: objectName,
		"CustomOptions": "custom", "ObjectDescription": "description", "OpcEngUnit": "units",
	}
	for _, declaration := range kind.All() {
		for _, p := range schema.Explain(declaration.Name) {
			if !strings.Contains(p.Name, ".") {
				names[p.Name], names[camelCase(p.Name)] = p.Name, p.Name
			}
		}
	}
	return names
})

func camelCase(name string) string {
	var camel strings.Builder
	for word := range strings.SplitSeq(name, "_") {
		if word != "" {
			camel.WriteString(strings.ToUpper(word[:1]) + word[1:])
		}
	}
	return camel.String()
}

// cutProperty reads a path such as /System/Core.custom.string, or gives nil if
// it names no property. Items often have dots in their names, so the model is
// consulted only where a property's name follows one.
func (in *Instance) cutProperty(l *lua.LState, path string) (*object, []string) {
	for _, rest, more := strings.Cut(path, "."); more; {
		tail := rest
		var first string
		if first, rest, more = strings.Cut(rest, "."); propertyNames()[first] == "" {
			continue
		}
		if o := in.byPath(l, path[:len(path)-len(tail)-1]); o != nil && in.byPath(l, path) == nil {
			parts := -1
			if propertyNames()[first] == "custom" {
				parts = 3 // the last is the user's, and may have dots
			}
			return &object{Object: o, generation: in.generation}, strings.SplitN(tail, ".", parts)
		}
	}
	return nil, nil
}

// property gives nil for one that is not set and has no default.
func (in *Instance) property(l *lua.LState, o *object, name string) lua.LValue {
	switch name {
	case objectName:
		return lua.LString(o.Name())
	case "custom":
		if o.custom == nil {
			o.custom = in.customToLua(l, o.Spec.Base().Custom)
		}
		return o.custom
	}
	properties, err := in.properties.of(o.Object)
	check(l, err)
	if properties[name] == nil {
		return lua.LNil
	}
	v, err := in.vm.DecodeJSON(properties[name])
	check(l, err)
	if section, ok := v.(*lua.LTable); ok && properties[name][0] == '{' {
		section.Metatable = in.sections
	}
	return v
}

func (in *Instance) nestedProperty(l *lua.LState, o *object, names []string) lua.LValue {
	v := in.property(l, o, propertyNames()[names[0]])
	for _, name := range names[1:] {
		table, ok := v.(*lua.LTable)
		if !ok {
			return lua.LNil
		}
		v = lua53.Get(table, in.member(table, name))
	}
	return v
}

// member gives the key that a spelling means. A section's members may be spelled in CamelCase too.
func (in *Instance) member(table *lua.LTable, spelling string) lua.LValue {
	if table.Metatable == in.sections {
		for key := range lua53.All(table) {
			if name, ok := key.(lua.LString); ok && camelCase(string(name)) == strings.TrimPrefix(spelling, "Custom") {
				return key
			}
		}
	}
	return lua.LString(spelling)
}

func (in *Instance) sectionMetatable() *lua.LTable {
	member := func(l *lua.LState) lua.LValue { return in.member(l.CheckTable(1), l.ToString(2)) }
	return in.newMetatable("section", map[string]lua.LGFunction{
		"__index":    func(l *lua.LState) int { return push(l, lua53.Get(l.CheckTable(1), member(l))) },
		"__newindex": func(l *lua.LState) int { in.vm.Set(l.CheckTable(1), member(l), l.Get(3)); return 0 },
	})
}

// propertyCache holds properties as scripts see them: with defaults, and without
// secrets. Most items have the same ones, so they are keyed by their text.
type propertyCache struct {
	entries map[propertyKey]map[string]json.RawMessage
	size    int
}

type propertyKey struct {
	kind kind.Name
	text string
}

func (c *propertyCache) of(o *model.Object) (map[string]json.RawMessage, error) {
	const maxSize, entrySize = 8 << 20, 1 << 10
	key := propertyKey{o.Kind, o.Properties}
	if properties, ok := c.entries[key]; ok {
		return properties, nil
	}
	text, err := schema.Effective(o.Kind, schema.Redact(o.Kind, o.Properties))
	if err != nil {
		return nil, err
	}
	properties := map[string]json.RawMessage{}
	for _, p := range schema.Explain(o.Kind) {
		if p.Type == "string" && !strings.Contains(p.Name, ".") {
			properties[p.Name] = json.RawMessage(`""`)
		}
	}
	if err := json.Unmarshal([]byte(text), &properties); err != nil {
		return nil, err
	}
	if c.entries == nil || c.size > maxSize {
		*c = propertyCache{entries: map[propertyKey]map[string]json.RawMessage{}}
	}
	c.entries[key] = properties
	c.size += entrySize + len(key.text) + len(text)
	return properties, nil
}
