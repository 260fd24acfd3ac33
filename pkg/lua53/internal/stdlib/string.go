package stdlib

import (
	"math"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53/internal/machine"
)

func openString(m *machine.Machine, library *lua.LTable) {
	p := &patterns{poll: m.Poll}
	register(m, library, functions{
		"byte":     stringByte,
		"char":     stringChar,
		"find":     p.find,
		"format":   format,
		"gmatch":   p.gmatch,
		"gsub":     p.gsub,
		"len":      func(m *machine.Machine) int { return m.Return(m.Int(int64(len(m.StringArg(1))))) },
		"lower":    rewrite(changeCase('A')),
		"match":    p.match,
		"pack":     pack,
		"packsize": packSize,
		"rep":      stringRep,
		"reverse":  rewrite(slices.Reverse[[]byte]),
		"sub":      stringSub,
		"unpack":   unpack,
		"upper":    rewrite(changeCase('a')),
	})
	m.StringMetatable.RawSetString("__index", library)
}

// position counts a negative position from the end. One before the start gives 0.
func position(at int64, length int) int64 {
	if at < 0 {
		return max(int64(length)+at+1, 0)
	}
	return at
}

// between gives the part of s from one position to another, both included.
func between(s string, first, last int64) string {
	first, last = max(position(first, len(s)), 1), min(position(last, len(s)), int64(len(s)))
	if first > last {
		return ""
	}
	return s[first-1 : last]
}

func stringSub(m *machine.Machine) int {
	return m.Return(machine.String(m, between(m.StringArg(1), m.IntArg(2), m.OptInt(3, -1))))
}

func stringByte(m *machine.Machine) int {
	s, first := m.StringArg(1), m.OptInt(2, 1)
	s = between(s, first, m.OptInt(3, first))
	for i := range len(s) {
		m.L.Push(m.Int(int64(s[i])))
	}
	return len(s)
}

func stringChar(m *machine.Machine) int {
	b := m.NewBuilder()
	b.Reserve(m.L.GetTop())
	for i := 1; i <= m.L.GetTop(); i++ {
		code := m.IntArg(i)
		m.Require(0 <= code && code <= math.MaxUint8, i, "value out of range")
		b.Bytes = append(b.Bytes, byte(code))
	}
	return m.Return(b.Finish())
}

func stringRep(m *machine.Machine) int {
	s, count, separator := m.StringArg(1), m.IntArg(2), m.OptString(3, "")
	if count <= 0 || len(s)+len(separator) == 0 {
		return m.Return(lua.LString(""))
	}
	// The cap is beyond any limit, and within an int.
	m.Charge(int(min(float64(len(s)+len(separator))*float64(count), math.MaxInt/2)))
	repeated := strings.Repeat(s+separator, int(count))
	return m.Return(lua.LString(repeated[:len(repeated)-len(separator)]))
}

// rewrite gives a function that changes a copy of a string in place.
func rewrite(change func([]byte)) machine.Function {
	return func(m *machine.Machine) int {
		b := m.NewBuilder()
		b.Add(m.StringArg(1))
		change(b.Bytes)
		return m.Return(b.Finish())
	}
}

// changeCase flips the ASCII letters of the alphabet that starts with a.
func changeCase(a byte) func([]byte) {
	return func(text []byte) {
		for i, c := range text {
			if c-a < 26 {
				text[i] ^= 'a' - 'A'
			}
		}
	}
}
