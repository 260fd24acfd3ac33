package pattern

import "strings"

// Capture is a part of the subject, or a position in it.
type Capture struct {
	Start, End int
	IsPosition bool
}

// Matcher tries one pattern on one subject.
type Matcher struct {
	Pattern *Pattern
	Subject string
	// Poll is called at least once for each pass over the subject. It ends a
	// match that takes too long by panicking.
	Poll func()

	captures [maxCaptures]Capture
}

// Captures gives those of the last match.
func (m *Matcher) Captures() []Capture { return m.captures[:m.Pattern.captures] }

// Find gives the first match from an offset on. It passes over a match that
// ends at notEnd, so that an empty match never follows right after another.
func (m *Matcher) Find(from, notEnd int) (start, end int, ok bool) {
	items := m.Pattern.items
	for start = from; start <= len(m.Subject); start++ {
		if len(items) == 0 || items[0].kind != one || m.has(&items[0], start) {
			if end = m.match(items, start); end >= 0 && end != notEnd {
				return start, end, true
			}
		}
		if m.Pattern.Anchored {
			break
		}
	}
	return 0, 0, false
}

func (m *Matcher) has(it *item, at int) bool { return at < len(m.Subject) && it.set.has(m.Subject[at]) }

// match gives the end of a match of items at an offset, or -1. Items run in
// order, so a later attempt overwrites the captures of a failed one.
func (m *Matcher) match(items []item, at int) int {
	m.Poll()
	for i := 0; i < len(items) && at >= 0; i++ {
		switch it, rest := &items[i], items[i+1:]; it.kind {
		case one:
			if !m.has(it, at) {
				return -1
			}
			at++
		case optional:
			if m.has(it, at) {
				if end := m.match(rest, at+1); end >= 0 {
					return end
				}
			}
		case greedy:
			longest := at
			for m.has(it, longest) {
				longest++
			}
			for ; longest > at; longest-- {
				if end := m.match(rest, longest); end >= 0 {
					return end
				}
			}
		case lazy:
			for ; m.has(it, at); at++ {
				if end := m.match(rest, at); end >= 0 {
					return end
				}
			}
		case opening, position:
			m.captures[it.capture] = Capture{at, at, it.kind == position}
		case closing:
			m.captures[it.capture].End = at
		case repeated:
			at = m.repeat(m.captures[it.capture], at)
		case balanced:
			at = m.balance(it, at)
		case frontier:
			if it.set.has(m.byteAt(at-1)) || !it.set.has(m.byteAt(at)) {
				return -1
			}
		case end:
			if at != len(m.Subject) {
				return -1
			}
		}
	}
	return at
}

// byteAt gives 0 outside the subject.
func (m *Matcher) byteAt(at int) byte {
	if at < 0 || at >= len(m.Subject) {
		return 0
	}
	return m.Subject[at]
}

func (m *Matcher) repeat(c Capture, at int) int {
	if c.IsPosition || !strings.HasPrefix(m.Subject[at:], m.Subject[c.Start:c.End]) {
		return -1
	}
	return at + c.End - c.Start
}

func (m *Matcher) balance(it *item, at int) int {
	if at == len(m.Subject) || m.Subject[at] != it.left {
		return -1
	}
	for depth, i := 1, at+1; i < len(m.Subject); i++ {
		switch m.Subject[i] {
		case it.right:
			if depth--; depth == 0 {
				return i + 1
			}
		case it.left:
			depth++
		}
	}
	return -1
}
