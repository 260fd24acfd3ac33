// Package pattern matches Lua's string patterns, with a way to interrupt a match.
package pattern

import (
	"errors"
	"fmt"
	"strings"
)

const (
	maxCaptures = 32
	maxLength   = 1 << 16 // bounds a pattern's memory, and the depth of a match
)

type kind byte

const (
	one      kind = iota // a character of the set
	optional             // set?
	greedy               // set*
	lazy                 // set-
	opening              // (
	closing              // )
	position             // ()
	repeated             // %1
	balanced             // %bxy
	frontier             // %f[set]
	end                  // $
)

type item struct {
	kind        kind
	capture     uint8
	left, right byte // of a balanced item
	set         set
}

// Pattern is a compiled pattern.
type Pattern struct {
	items    []item
	captures int
	Anchored bool // it matches only where the search starts
}

// IsPlain reports whether source matches only itself.
func IsPlain(source string) bool { return !strings.ContainsAny(source, "^$*+?.([%-") }

type compiler struct {
	Pattern
	rest     string
	unclosed []uint8
}

// Compile compiles a pattern.
func Compile(source string) (*Pattern, error) {
	if len(source) > maxLength {
		return nil, errors.New("pattern too complex")
	}
	var c compiler
	c.rest, c.Anchored = strings.CutPrefix(source, "^")
	for c.rest != "" {
		if err := c.item(); err != nil {
			return nil, err
		}
	}
	if len(c.unclosed) > 0 {
		return nil, errors.New("unfinished capture")
	}
	return &c.Pattern, nil
}

func (c *compiler) accept(prefix string) (found bool) {
	c.rest, found = strings.CutPrefix(c.rest, prefix)
	return found
}

func (c *compiler) take() byte {
	b := c.rest[0]
	c.rest = c.rest[1:]
	return b
}

func (c *compiler) item() (err error) {
	var it item
	switch {
	case c.accept("("):
		if c.captures == maxCaptures {
			return errors.New("too many captures")
		}
		it = item{kind: position, capture: uint8(c.captures)}
		c.captures++
		if !c.accept(")") {
			it.kind, c.unclosed = opening, append(c.unclosed, it.capture)
		}
	case c.accept(")"):
		last := len(c.unclosed) - 1
		if last < 0 {
			return errors.New("invalid pattern capture")
		}
		it, c.unclosed = item{kind: closing, capture: c.unclosed[last]}, c.unclosed[:last]
	case c.rest == "$":
		it.kind, c.rest = end, ""
	case c.accept("%b"):
		if len(c.rest) < 2 {
			return errors.New("malformed pattern (missing arguments to '%b')")
		}
		it = item{kind: balanced, left: c.take(), right: c.take()}
	case c.accept("%f"):
		if !c.accept("[") {
			return errors.New("missing '[' after '%f' in pattern")
		}
		it.kind = frontier
		it.set, err = c.bracket()
	case len(c.rest) > 1 && c.rest[0] == '%' && inClass('d', c.rest[1]):
		c.take()
		it = item{kind: repeated, capture: c.take() - '1'}
		if int(it.capture) >= c.captures || strings.IndexByte(string(c.unclosed), it.capture) >= 0 {
			return fmt.Errorf("invalid capture index %%%d in pattern", it.capture+1)
		}
	default:
		it.set, err = c.single()
		it.kind = c.repetition(it.set)
	}
	c.items = append(c.items, it)
	return err
}

func (c *compiler) repetition(s set) kind {
	switch {
	case c.accept("?"):
		return optional
	case c.accept("*"):
		return greedy
	case c.accept("-"):
		return lazy
	case c.accept("+"):
		c.items = append(c.items, item{kind: one, set: s})
		return greedy
	}
	return one
}

// single reads what stands for one character.
func (c *compiler) single() (s set, err error) {
	switch b := c.take(); {
	case b == '.':
		s.invert()
	case b == '[':
		return c.bracket()
	case b != '%':
		s.add(b)
	case c.rest == "":
		return s, errors.New("malformed pattern (ends with '%')")
	default:
		s.addEscape(c.take())
	}
	return s, nil
}

// bracket reads a set, from after its opening bracket.
func (c *compiler) bracket() (s set, err error) {
	inverted := c.accept("^")
	for first := true; first || !c.accept("]"); first = false {
		if len(c.rest) < 2 {
			return s, errors.New("malformed pattern (missing ']')")
		}
		switch b := c.take(); {
		case b == '%':
			s.addEscape(c.take())
		case len(c.rest) > 1 && c.rest[0] == '-' && c.rest[1] != ']':
			c.take()
			for member, last := int(b), int(c.take()); member <= last; member++ {
				s.add(byte(member))
			}
		default:
			s.add(b)
		}
	}
	if inverted {
		s.invert()
	}
	return s, nil
}

type set [4]uint64

func (s *set) has(b byte) bool { return s[b>>6]>>(b&63)&1 != 0 }
func (s *set) add(b byte)      { s[b>>6] |= 1 << (b & 63) }

func (s *set) invert() {
	for i := range s {
		s[i] = ^s[i]
	}
}

// addEscape adds what a percent sign and b stand for.
func (s *set) addEscape(b byte) {
	class := b | 0x20
	if !inClass('a', b) || strings.IndexByte("acdglpsuwxz", class) < 0 {
		s.add(b)
		return
	}
	for member := range 256 {
		if inClass(class, byte(member)) == (b == class) {
			s.add(byte(member))
		}
	}
}

// inClass knows the classes of the C locale.
func inClass(class, b byte) bool {
	switch class {
	case 'a':
		return inClass('l', b|0x20)
	case 'c':
		return b < ' ' || b == 0x7f
	case 'd':
		return '0' <= b && b <= '9'
	case 'g':
		return '!' <= b && b <= '~'
	case 'l':
		return 'a' <= b && b <= 'z'
	case 'p':
		return inClass('g', b) && !inClass('w', b)
	case 's':
		return b == ' ' || '\t' <= b && b <= '\r'
	case 'u':
		return 'A' <= b && b <= 'Z'
	case 'w':
		return inClass('a', b) || inClass('d', b)
	case 'x':
		return inClass('d', b) || 'a' <= b|0x20 && b|0x20 <= 'f'
	}
	return b == 0
}
