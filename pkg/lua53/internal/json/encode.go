package json

import (
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53/internal/machine"
	"penstock/pkg/lua53/internal/number"
	"penstock/pkg/lua53/internal/raw"
)

// encoder runs none of the script's code, so tables cannot change under it.
type encoder struct {
	*Codec
	style
	machine.Builder
	depth int
}

func (c *Codec) encode(v lua.LValue, s style) lua.LValue {
	e := encoder{Codec: c, style: s, Builder: c.m.NewBuilder()}
	e.value(v)
	return e.Finish()
}

func (e *encoder) value(v lua.LValue) {
	switch typed := v.(type) {
	case lua.LNumber:
		e.number(v, float64(typed))
	case lua.LString:
		e.quote(string(typed))
	case lua.LBool, number.Wide:
		e.Add(v.String())
	case *lua.LTable:
		e.table(typed)
	default:
		if v != lua.LNil && v != e.null {
			e.m.Raise("cannot encode a %s value as JSON", machine.TypeName(v))
		}
		e.Add("null")
	}
}

func (e *encoder) number(v lua.LValue, f float64) {
	switch {
	case math.IsNaN(f):
		e.Add(`"NaN"`)
	case math.IsInf(f, 1):
		e.Add(`"Infinity"`)
	case math.IsInf(f, -1):
		e.Add(`"-Infinity"`)
	case f == 0 && math.Signbit(f):
		e.Add("-0")
	default:
		e.AddValue(v)
	}
}

func (e *encoder) quote(s string) {
	e.Reserve(len(s))
	e.Bytes = append(e.Bytes, '"')
	done, ascii := 0, true
	for i := range len(s) {
		switch c := s[i]; {
		case c >= utf8.RuneSelf:
			ascii = false
		case c < ' ' || c == '"' || c == '\\':
			e.Add(s[done:i])
			e.Bytes, done = appendEscape(e.Bytes, c), i+1
		}
	}
	// JSON cannot hold other bytes, and replacing them would send a wrong value.
	if !ascii && !utf8.ValidString(s) {
		e.m.Raise("cannot encode a string that is not UTF-8 as JSON: use base64 for bytes")
	}
	e.Add(s[done:])
	e.Bytes = append(e.Bytes, '"')
}

// Each of the escapes stands for the character at its place in escaped.
const escapes, escaped = `"\/bfnrt`, "\"\\/\b\f\n\r\t"

func appendEscape(dst []byte, c byte) []byte {
	if at := strings.IndexByte(escaped, c); at >= 0 {
		return append(dst, '\\', escapes[at])
	}
	const hex = "0123456789abcdef"
	return append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
}

func (e *encoder) table(table *lua.LTable) {
	m, t := e.m, raw.Of(table)
	m.Poll()
	if e.depth++; e.depth > maxDepth {
		m.Raise("cannot encode as JSON: a table contains itself, or is nested more than %d deep", maxDepth)
	}
	length, isList := listLength(t)
	kind, _ := m.Metafield(table, "__jsontype").(lua.LString)
	if isList && kind != "object" && (length > 0 || kind == "array" || e.emptyIsArray) {
		e.list(t, length)
	} else {
		e.record(table)
	}
}

// listLength gives the greatest index, if there are no other keys and not too many gaps.
func listLength(t *raw.Table) (length int, ok bool) {
	const shortList = 10
	count, last := 0, uint64(0)
	for key := range t.Fields {
		i, whole := number.Exact(key)
		if !whole || i.Negative || i.Magnitude == 0 {
			return 0, false
		}
		count, last = count+1, max(last, i.Magnitude)
	}
	for i, v := range t.Array() {
		if v != lua.LNil {
			count, last = count+1, max(last, uint64(i+1))
		}
	}
	return int(last), last <= uint64(max(2*count, shortList))
}

func (e *encoder) list(t *raw.Table, length int) {
	e.Add("[")
	for i := range length {
		e.separate(i)
		if array := t.Array(); i < len(array) {
			e.value(array[i])
		} else {
			e.value(t.Field(lua.LNumber(i + 1)))
		}
	}
	e.close("]", length)
}

func (e *encoder) record(table *lua.LTable) {
	t, order := raw.Of(table), e.firstKeys
	if own, ok := e.m.Metafield(table, "__jsonorder").(*lua.LTable); ok {
		order = raw.Of(own).Array()
	}
	e.Add("{")
	count := 0
	write := func(key, value lua.LValue) bool {
		e.separate(count)
		e.quote(e.name(key))
		if e.Bytes = append(e.Bytes, ':'); e.indent != "" {
			e.Add(" ")
		}
		e.value(value)
		count++
		return true
	}
	if len(order) == 0 && !e.sorted {
		t.All(write)
	} else {
		keys := e.orderedKeys(t, order)
		e.m.L.Push(e.m.NewList(keys)) // so that they count as memory
		for _, key := range keys {
			write(key, t.Get(key))
		}
		e.m.L.Pop(1)
	}
	e.close("}", count)
}

func (e *encoder) name(key lua.LValue) string {
	name, ok := machine.Text(key)
	if !ok {
		e.m.Raise("cannot encode a %s key as JSON", machine.TypeName(key))
	}
	return name
}

// orderedKeys puts those in first before the others.
func (e *encoder) orderedKeys(t *raw.Table, first []lua.LValue) (keys []lua.LValue) {
	taken := map[lua.LValue]bool{}
	for _, key := range first {
		if !raw.IsNil(t.Get(key)) && !taken[key] {
			keys, taken[key] = append(keys, key), true
		}
	}
	leading := len(keys)
	for key := range t.All {
		if !taken[key] {
			keys = append(keys, key)
		}
	}
	e.m.Charge(len(keys) * raw.SlotSize)
	if e.sorted {
		slices.SortFunc(keys[leading:], func(a, b lua.LValue) int {
			e.m.Poll()
			return strings.Compare(e.name(a), e.name(b))
		})
	}
	return keys
}

// separate starts the member that follows so many others.
func (e *encoder) separate(before int) {
	if before > 0 {
		e.Bytes = append(e.Bytes, ',')
	}
	e.newLine()
}

func (e *encoder) close(bracket string, members int) {
	if e.depth--; members > 0 {
		e.newLine()
	}
	e.Add(bracket)
}

func (e *encoder) newLine() {
	if e.indent != "" {
		e.Add("\n")
		for range e.depth {
			e.Add(e.indent)
		}
	}
}
