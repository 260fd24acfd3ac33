package stdlib

import (
	"unicode/utf8"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53/internal/machine"
	"penstock/pkg/lua53/internal/syntax"
)

func openUTF8(m *machine.Machine, library *lua.LTable) {
	step := m.NewFunction("for iterator", codesStep)
	library.RawSetString("charpattern", lua.LString("[\x00-\x7f\xc2-\xf4][\x80-\xbf]*"))
	register(m, library, functions{
		"char":      utf8Char,
		"codepoint": utf8CodePoint,
		"codes":     func(m *machine.Machine) int { return m.Return(step, lua.LString(m.StringArg(1)), lua.LNumber(0)) },
		"len":       utf8Len,
		"offset":    utf8Offset,
	})
}

// continues reports whether the byte at an offset is in the middle of a character.
func continues(s string, at int64) bool { return at < int64(len(s)) && !utf8.RuneStart(s[at]) }

// decode gives the size 0 for an invalid character. Unlike Go, Lua accepts surrogates.
func decode(s string) (code, size int64) {
	if r, n := utf8.DecodeRuneInString(s); r != utf8.RuneError || n > 1 {
		return int64(r), int64(n)
	}
	if continues(s, 1) && continues(s, 2) && s[0] == 0xed {
		return 0xd000 | int64(s[1]&0x3f)<<6 | int64(s[2]&0x3f), 3
	}
	return 0, 0
}

func utf8Char(m *machine.Machine) int {
	b := m.NewBuilder()
	b.Reserve(m.L.GetTop() * utf8.UTFMax)
	for i := 1; i <= m.L.GetTop(); i++ {
		code := m.IntArg(i)
		m.Require(0 <= code && code <= syntax.MaxCodePoint, i, "value out of range")
		b.Bytes = syntax.AppendCodePoint(b.Bytes, int(code))
	}
	return m.Return(b.Finish())
}

func utf8CodePoint(m *machine.Machine) (count int) {
	s := m.StringArg(1)
	first := position(m.OptInt(2, 1), len(s))
	last := position(m.OptInt(3, first), len(s))
	m.Require(first >= 1, 2, "out of range")
	m.Require(last <= int64(len(s)), 3, "out of range")
	for at := first - 1; at < last; {
		code, size := decode(s[at:])
		if size == 0 {
			m.Raise("invalid UTF-8 code")
		}
		count += m.Return(m.Int(code))
		at += size
	}
	return count
}

func utf8Len(m *machine.Machine) int {
	s := m.StringArg(1)
	first, last := position(m.OptInt(2, 1), len(s)), position(m.OptInt(3, -1), len(s))
	m.Require(1 <= first && first <= int64(len(s))+1, 2, "initial position out of string")
	m.Require(last <= int64(len(s)), 3, "final position out of string")
	count := int64(0)
	for at := first - 1; at < last; count++ {
		_, size := decode(s[at:])
		if size == 0 {
			return m.Return(lua.LNil, m.Int(at+1))
		}
		at += size
	}
	return m.Return(m.Int(count))
}

func codesStep(m *machine.Machine) int {
	s, at := m.StringArg(1), max(m.IntArg(2), 0)
	for at > 0 && continues(s, at) {
		at++
	}
	if at >= int64(len(s)) {
		return 0
	}
	code, size := decode(s[at:])
	if size == 0 || continues(s, at+size) {
		m.Raise("invalid UTF-8 code")
	}
	return m.Return(m.Int(at+1), m.Int(code))
}

func utf8Offset(m *machine.Machine) int {
	s, n := m.StringArg(1), m.IntArg(2)
	end, at := int64(len(s)), int64(0)
	if n < 0 {
		at = end
	}
	at = position(m.OptInt(3, at+1), len(s)) - 1
	m.Require(0 <= at && at <= end, 3, "position out of range")
	if n != 0 && continues(s, at) {
		m.Raise("initial position is a continuation byte")
	}
	for n == 0 && at > 0 && continues(s, at) {
		at--
	}
	for ; n < 0 && at > 0; n++ {
		for at--; at > 0 && continues(s, at); {
			at--
		}
	}
	for ; n > 1 && at < end; n-- {
		for at++; continues(s, at); {
			at++
		}
	}
	if n < 0 || n > 1 {
		return m.Return(lua.LNil)
	}
	return m.Return(m.Int(at + 1))
}
