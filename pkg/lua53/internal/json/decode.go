package json

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53/internal/machine"
	"penstock/pkg/lua53/internal/number"
)

// decoder reads the JSON of RFC 8259, straight into Lua values.
type decoder struct {
	*Codec
	text    string
	at      int
	forNull lua.LValue
}

func (d *decoder) expected(what string) error {
	return fmt.Errorf("invalid JSON at byte %d: %s expected", d.at+1, what)
}

func (d *decoder) accept(prefix string) bool {
	found := strings.HasPrefix(d.text[d.at:], prefix)
	if found {
		d.at += len(prefix)
	}
	return found
}

// skip passes over the characters of a class, and reports whether there were any.
func (d *decoder) skip(class func(byte) bool) bool {
	start := d.at
	for d.at < len(d.text) && class(d.text[d.at]) {
		d.at++
	}
	return d.at > start
}

func space(c byte) bool  { return c == ' ' || c == '\t' || c == '\r' || c == '\n' }
func digits(c byte) bool { return '0' <= c && c <= '9' }
func plain(c byte) bool  { return c >= ' ' && c != '"' && c != '\\' }

func (d *decoder) acceptToken(token string) bool {
	d.skip(space)
	return d.accept(token)
}

func (d *decoder) whole() (lua.LValue, error) {
	v, err := d.value(0)
	if err != nil {
		return nil, err
	}
	if d.skip(space); d.at < len(d.text) {
		return nil, d.expected("the end")
	}
	return v, nil
}

func (d *decoder) value(depth int) (lua.LValue, error) {
	d.m.Poll()
	switch {
	case depth > maxDepth:
		return nil, d.expected("less nesting")
	case d.acceptToken(`"`):
		return d.quoted()
	case d.accept("{"):
		return d.members(d.object, "}", depth)
	case d.accept("["):
		return d.members(d.array, "]", depth)
	case d.accept("true"):
		return lua.LTrue, nil
	case d.accept("false"):
		return lua.LFalse, nil
	case d.accept("null"):
		return d.forNull, nil
	}
	return d.number()
}

func (d *decoder) number() (lua.LValue, error) {
	start := d.at
	d.accept("-")
	if !d.accept("0") && !d.skip(digits) {
		return nil, d.expected("a value")
	}
	if d.accept(".") && !d.skip(digits) {
		return nil, d.expected("a digit")
	}
	if d.accept("e") || d.accept("E") {
		if _ = d.accept("+") || d.accept("-"); !d.skip(digits) {
			return nil, d.expected("a digit")
		}
	}
	if f, err := strconv.ParseFloat(d.text[start:d.at], 64); err == nil && math.Abs(f) < number.Limit {
		return d.m.Number(f), nil // also -0, which Lua would read as an integer
	}
	v, _ := number.Parse(d.text[start:d.at])
	return v, nil
}

// members reads an array or an object, from after its opening bracket.
func (d *decoder) members(kind *lua.LTable, closing string, depth int) (lua.LValue, error) {
	t := d.m.NewList(nil)
	t.Metatable = kind
	d.m.L.Push(t) // so that it counts as memory while it grows
	defer d.m.L.Pop(1)
	for count := int64(0); !d.acceptToken(closing); count++ {
		if count > 0 && !d.accept(",") {
			return nil, d.expected("',' or '" + closing + "'")
		}
		key, err := d.key(kind, count)
		if err != nil {
			return nil, err
		}
		v, err := d.value(depth + 1)
		if err != nil {
			return nil, err
		}
		d.m.RawSet(t, key, v)
	}
	return t, nil
}

func (d *decoder) key(kind *lua.LTable, before int64) (lua.LValue, error) {
	if kind == d.array {
		return d.m.Int(before + 1), nil
	}
	if !d.acceptToken(`"`) {
		return nil, d.expected("a key")
	}
	key, err := d.quoted()
	if err == nil && !d.acceptToken(":") {
		err = d.expected("':'")
	}
	return key, err
}

// quoted reads a string, from after its opening quote.
func (d *decoder) quoted() (lua.LValue, error) {
	b := d.m.NewBuilder()
	for {
		start := d.at
		d.skip(plain)
		b.Add(d.text[start:d.at])
		switch {
		case d.accept(`"`):
			return b.Finish(), nil
		case !d.accept(`\`):
			return b.Finish(), d.expected("a closing quote")
		case !d.escape(&b):
			return b.Finish(), d.expected("a valid escape")
		}
	}
}

func (d *decoder) escape(b *machine.Builder) (ok bool) {
	if !d.accept("u") {
		for i := range len(escapes) {
			if d.accept(escapes[i : i+1]) {
				b.Add(escaped[i : i+1])
				return true
			}
		}
		return false
	}
	code, ok := d.codeUnit()
	if ok && utf16.IsSurrogate(code) {
		if !d.accept(`\u`) {
			return false
		}
		low, _ := d.codeUnit()
		code = utf16.DecodeRune(code, low)
		ok = code != utf8.RuneError
	}
	b.Bytes = utf8.AppendRune(b.Bytes, code)
	return ok
}

func (d *decoder) codeUnit() (code rune, ok bool) {
	if d.at+4 > len(d.text) {
		return 0, false
	}
	n, err := strconv.ParseUint(d.text[d.at:d.at+4], 16, 16)
	if err == nil {
		d.at += 4
	}
	return rune(n), err == nil
}
