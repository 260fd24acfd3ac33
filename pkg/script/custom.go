package script

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"unicode/utf8"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/kind"
	"penstock/pkg/lua53"
	"penstock/pkg/model"
)

// customToLua gives all three parts, even if they are empty, so that a script can add to them.
func (in *Instance) customToLua(l *lua.LState, custom kind.Custom) *lua.LTable {
	if custom.Properties == nil {
		custom.Properties = map[string]string{}
	}
	if custom.Tables == nil {
		custom.Tables = map[string]kind.Table{}
	}
	text, err := json.Marshal(custom)
	check(l, err)
	v, err := in.vm.DecodeJSON(text)
	check(l, err)
	table := v.(*lua.LTable)
	table.Metatable = in.sections
	return table
}

// assign edits the script's copy of an object's custom data, for commit to write.
func (in *Instance) assign(l *lua.LState, o *object, names []string, v lua.LValue) {
	if propertyNames()[names[0]] != "custom" {
		l.RaiseError("%s.%s cannot be written: a script can change only an object's custom data", o.Path, names[0])
	}
	if len(names) == 1 {
		custom, ok := v.(*lua.LTable)
		if !ok {
			l.RaiseError("custom must be a table, not %s", describe(v))
		}
		o.custom = custom
		return
	}
	last := len(names) - 1
	table, ok := in.nestedProperty(l, o, names[:last]).(*lua.LTable)
	if !ok {
		l.RaiseError("%s cannot be written: use custom.string, custom.properties.NAME or custom.tables.NAME", strings.Join(names, "."))
	}
	in.vm.Set(table, in.member(table, names[last]), v)
}

// commit writes only what the script changed, so that it undoes no one else's edit.
func (in *Instance) commit(l *lua.LState, o *object) lua.LValue {
	if o.custom == nil {
		return lua.LTrue
	}
	// Both sides go through Lua, which may respell a number.
	before, err := in.customFromLua(in.customToLua(l, o.Spec.Base().Custom))
	check(l, err)
	after, err := in.customFromLua(o.custom)
	check(l, err)
	changes := mergePatch(before, after)
	if len(changes) == 0 {
		return lua.LTrue
	}
	patch, err := json.Marshal(map[string]any{"custom": changes})
	check(l, err)
	in.wait(l, func(ctx context.Context) error { return in.config.Host.SetProperties(ctx, o.Path, string(patch)) })
	in.generation++
	return lua.LTrue
}

// mergePatch gives the JSON merge patch that turns before into after. Every section of before is in after.
func mergePatch(before, after map[string]any) map[string]any {
	patch := map[string]any{}
	for name := range before {
		if _, kept := after[name]; !kept {
			patch[name] = nil
		}
	}
	for name, v := range after {
		if reflect.DeepEqual(before[name], v) {
			continue
		}
		if section, ok := v.(map[string]any); ok {
			old, _ := before[name].(map[string]any)
			v = mergePatch(old, section)
		}
		patch[name] = v
	}
	return patch
}

// customFromLua checks custom data and gives it in the shape of its JSON.
func (in *Instance) customFromLua(table *lua.LTable) (custom map[string]any, err error) {
	custom = map[string]any{"properties": map[string]any{}, "tables": map[string]any{}}
	for key, v := range lua53.All(table) {
		switch name, _ := key.(lua.LString); name {
		case "string":
			if v != lua.LString("") {
				custom["string"], err = in.customText("custom.string", v)
			}
		case "properties":
			custom["properties"], err = customEntries("custom.properties", v, in.customText)
		case "tables":
			custom["tables"], err = customEntries("custom.tables", v, in.customTable)
		default:
			err = fmt.Errorf("custom has no part %s: use string, properties and tables", describe(key))
		}
		if err != nil {
			return nil, err
		}
	}
	return custom, nil
}

func customEntries(what string, v lua.LValue, read func(what string, v lua.LValue) (any, error)) (entries map[string]any, err error) {
	table, ok := v.(*lua.LTable)
	if !ok {
		return nil, fmt.Errorf("%s must be a table, not %s", what, describe(v))
	}
	entries = map[string]any{}
	for key, v := range lua53.All(table) {
		name, ok := key.(lua.LString)
		if !ok || !utf8.ValidString(string(name)) {
			return nil, fmt.Errorf("a name in %s must be text, not %s", what, describe(key))
		}
		if entries[string(name)], err = read(what+"."+string(name), v); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

func (in *Instance) customText(what string, v lua.LValue) (any, error) {
	text, ok := in.text(v)
	if !ok || !utf8.ValidString(text) {
		return nil, fmt.Errorf("%s must be UTF-8 text or a number, not %s", what, describe(v))
	}
	return text, nil
}

func (in *Instance) customTable(what string, v lua.LValue) (any, error) {
	errShape := fmt.Errorf("%s must be a list of rows, as in {{low = 1, high = 9}}", what)
	list, ok := v.(*lua.LTable)
	if !ok {
		return nil, errShape
	}
	items, ok := lua53.List(list)
	if !ok {
		return nil, errShape
	}
	rows, size := make(kind.Table, len(items)), 0
	for i := range rows {
		text, err := in.vm.EncodeJSON(items[i])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", what, err)
		}
		if size += len(text); size > model.MaxProperties {
			return nil, fmt.Errorf("%s is larger than the limit of %s", what, kind.Size(model.MaxProperties))
		}
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		if rows[i] = map[string]any{}; string(text) != "[]" && (text[0] != '{' || decoder.Decode(&rows[i]) != nil) {
			return nil, errShape
		}
	}
	return rows, nil
}
