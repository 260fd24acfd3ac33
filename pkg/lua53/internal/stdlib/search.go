package stdlib

import (
	"math"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53/internal/machine"
	"penstock/pkg/lua53/internal/pattern"
)

const maxCachedBytes = 4096 // of source; a compiled pattern is some forty times larger

// patterns has the string functions that take a pattern, and keeps recent ones compiled.
type patterns struct {
	poll  func()
	cache map[string]*pattern.Pattern
	bytes int
}

func (p *patterns) compile(m *machine.Machine, source string) *pattern.Pattern {
	compiled, ok := p.cache[source]
	if !ok {
		var err error
		compiled, err = pattern.Compile(source)
		m.Check(err)
		if p.bytes += len(source); p.cache == nil || p.bytes > maxCachedBytes {
			p.cache, p.bytes = map[string]*pattern.Pattern{}, len(source)
		}
		p.cache[source] = compiled
	}
	return compiled
}

// search is a pattern at work on a subject.
type search struct {
	pattern.Matcher
	m          *machine.Machine
	start, end int // of the last match
}

func (p *patterns) search(m *machine.Machine, subject, source string) search {
	return search{Matcher: pattern.Matcher{Pattern: p.compile(m, source), Subject: subject, Poll: p.poll}, m: m, end: -1}
}

func (s *search) next(from int) (found bool) {
	start, end, found := s.Find(from, s.end)
	if found {
		s.start, s.end = start, end
	}
	return found
}

// capture gives a capture by its index from 0. Without any, the whole match is the first.
func (s *search) capture(i int) lua.LValue {
	c := pattern.Capture{Start: s.start, End: s.end}
	if captures := s.Captures(); i < len(captures) {
		c = captures[i]
	} else if i > 0 {
		s.m.Raise("invalid capture index %%%d", i+1)
	}
	if c.IsPosition {
		return s.m.Int(int64(c.Start + 1))
	}
	return machine.String(s.m, s.Subject[c.Start:c.End])
}

// push gives all the captures, and no fewer than least.
func (s *search) push(least int) int {
	count := max(len(s.Captures()), least)
	for i := range count {
		s.m.L.Push(s.capture(i))
	}
	return count
}

// searchArguments gives the offset as -1 if it is past the end.
func searchArguments(m *machine.Machine) (subject, source string, from int) {
	subject, source = m.StringArg(1), m.StringArg(2)
	if at := max(position(m.OptInt(3, 1), len(subject)), 1); at <= int64(len(subject))+1 {
		return subject, source, int(at - 1)
	}
	return subject, source, -1
}

func (p *patterns) find(m *machine.Machine) int {
	subject, source, from := searchArguments(m)
	switch {
	case from < 0:
	case m.L.ToBool(4) || pattern.IsPlain(source):
		if at := strings.Index(subject[from:], source); at >= 0 {
			return m.Return(m.Int(int64(from+at+1)), m.Int(int64(from+at+len(source))))
		}
	default:
		if s := p.search(m, subject, source); s.next(from) {
			return m.Return(m.Int(int64(s.start+1)), m.Int(int64(s.end))) + s.push(0)
		}
	}
	return m.Return(lua.LNil)
}

func (p *patterns) match(m *machine.Machine) int {
	subject, source, from := searchArguments(m)
	if s := p.search(m, subject, source); from >= 0 && s.next(from) {
		return s.push(1)
	}
	return m.Return(lua.LNil)
}

func (p *patterns) gmatch(m *machine.Machine) int {
	subject, source := m.StringArg(1), m.StringArg(2)
	if strings.HasPrefix(source, "^") { // no anchor here
		source = "%" + source
	}
	m.Charge(iteratorSize)
	end := -1
	// The strings are upvalues only so that they count as memory.
	return m.Return(m.L.NewClosure(func(*lua.LState) int {
		s := p.search(m, subject, source)
		if s.end = end; !s.next(max(end, 0)) {
			return 0
		}
		end = s.end
		return s.push(1)
	}, lua.LString(subject), lua.LString(source)))
}

const iteratorSize = 256

func (p *patterns) gsub(m *machine.Machine) int {
	s := p.search(m, m.StringArg(1), m.StringArg(2))
	replacement, most := m.L.Get(3), m.OptInt(4, math.MaxInt64)
	template, isText := machine.Text(replacement)
	kind := replacement.Type()
	m.Require(isText || kind == lua.LTTable || kind == lua.LTFunction, 3, "string/function/table expected")

	b := m.NewBuilder()
	count, done := int64(0), 0
	for count < most && (count == 0 || !s.Pattern.Anchored) && s.next(done) {
		b.Add(s.Subject[done:s.start])
		if isText {
			s.expand(&b, template)
		} else {
			s.lookUp(&b, replacement)
		}
		count, done = count+1, s.end
	}
	b.Add(s.Subject[done:])
	return m.Return(b.Finish(), m.Int(count))
}

func (s *search) expand(b *machine.Builder, template string) {
	for {
		text, rest, found := strings.Cut(template, "%")
		b.Add(text)
		switch {
		case !found:
			return
		case rest == "" || rest[0] != '%' && rest[0]-'0' > 9:
			s.m.Raise("invalid use of '%%' in replacement string")
		case rest[0] == '%':
			b.Add("%")
		case rest[0] == '0':
			b.Add(s.Subject[s.start:s.end])
		default:
			b.AddValue(s.capture(int(rest[0] - '1')))
		}
		template = rest[1:]
	}
}

// lookUp takes the replacement from a table or a function.
func (s *search) lookUp(b *machine.Builder, source lua.LValue) {
	var v lua.LValue
	if l := s.m.L; source.Type() == lua.LTFunction {
		l.Push(source)
		l.Call(s.push(1), 1)
		v = l.Get(-1)
		l.Pop(1)
	} else {
		v = s.m.Index(source, s.capture(0))
	}
	if lua.LVIsFalse(v) {
		b.Add(s.Subject[s.start:s.end])
	} else if !b.AddValue(v) {
		s.m.Raise("invalid replacement value (a %s)", machine.TypeName(v))
	}
}
