package dotnet

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// HasDate reports whether the format shows a year, a month and a day, without which it names no instant.
func (f *Format) HasDate() bool {
	has := func(letter byte, longest int) bool {
		return slices.ContainsFunc(f.tokens, func(t token) bool { return t.letter == letter && t.count <= longest })
	}
	return has('y', maxLength) && has('M', maxLength) && has('d', 2)
}

// reader takes a text apart from the left. After a fault it gives zeros, so its caller checks once.
type reader struct {
	rest string
	bad  bool

	year, month, day, hour, minute, second, nano int
	afternoon, zoned                             bool
	offset                                       int // seconds east of UTC
}

// Read is the inverse of Append. A text that names no zone gives its time as if in UTC.
func (f *Format) Read(text string) (_ time.Time, zoned bool, _ error) {
	r := reader{rest: text}
	for i, t := range f.tokens {
		// F drops the point before it, along with a fraction of zero.
		if i+1 < len(f.tokens) && f.tokens[i+1].letter == 'F' && strings.HasSuffix(t.text, ".") && !strings.HasPrefix(r.rest, t.text) {
			t.text = t.text[:len(t.text)-1]
		}
		r.token(t)
	}
	if r.afternoon && r.hour < 12 {
		r.hour += 12
	}
	when := time.Date(r.year, time.Month(r.month), r.day, r.hour, r.minute, r.second, r.nano, time.UTC)
	if r.bad || r.rest != "" || int(when.Month()) != r.month || when.Day() != r.day || r.minute > 59 || r.second > 59 {
		return time.Time{}, false, fmt.Errorf("%.64q is not a time in the given format", text)
	}
	return when.Add(-time.Duration(r.offset) * time.Second), r.zoned, nil
}

func (r *reader) token(t token) {
	two := min(t.count, 2)
	switch t.letter {
	case 0:
		r.bad = !r.skip(t.text) || r.bad
	case 'y':
		if t.count > 2 {
			r.year = r.number(t.count, max(t.count, 4))
		} else {
			r.year = 1950 + (r.number(two, 2)+50)%100 // .NET's century ends in 2049
		}
	case 'M':
		if t.count > 2 {
			r.month = 1 + r.name(12, t.count, func(i int) string { return time.Month(i + 1).String() })
		} else {
			r.month = r.number(two, 2)
		}
	case 'd':
		if t.count > 2 {
			r.name(7, t.count, func(i int) string { return time.Weekday(i).String() })
		} else {
			r.day = r.number(two, 2)
		}
	case 'H':
		r.hour = r.number(two, 2)
	case 'h':
		hour := r.number(two, 2)
		r.hour, r.bad = hour%12, r.bad || hour > 12
	case 'm':
		r.minute = r.number(two, 2)
	case 's':
		r.second = r.number(two, 2)
	case 'f':
		r.nano = r.number(t.count, t.count) * decimalUnit(t.count)
	case 'F':
		before := len(r.rest)
		fraction := r.number(0, t.count)
		r.nano = fraction * decimalUnit(before-len(r.rest))
	case 't':
		r.afternoon = r.skip("PM"[:two])
		r.bad = !r.afternoon && !r.skip("AM"[:two]) || r.bad
	case 'z':
		r.zone(t.count)
	case 'K':
		if r.zoned = r.skip(strings.Repeat("Z", t.count)); !r.zoned && strings.IndexAny(r.rest, "+-") == 0 {
			r.zone(3)
		}
	case 'g':
		r.bad = !r.skip("A.D.") || r.bad
	}
}

func (r *reader) skip(text string) (found bool) {
	r.rest, found = strings.CutPrefix(r.rest, text)
	return found
}

func (r *reader) number(least, most int) (n int) {
	digits := 0
	for ; digits < min(most, len(r.rest)) && r.rest[digits]-'0' <= 9; digits++ {
		n = min(n*10+int(r.rest[digits]-'0'), 1e9)
	}
	r.rest, r.bad = r.rest[digits:], r.bad || digits < least
	return n
}

// name gives the index of the month or weekday that comes next.
func (r *reader) name(names, count int, spell func(int) string) int {
	for i := range names {
		if name := spell(i); count == 3 && r.skip(name[:3]) || r.skip(name) {
			return i
		}
	}
	r.bad = true
	return 0
}

func (r *reader) zone(count int) {
	west := r.skip("-")
	r.bad = !west && !r.skip("+") || r.bad
	r.zoned, r.offset = true, 3600*r.number(min(count, 2), 2)
	if count > 2 {
		r.skip(":")
		r.offset += 60 * r.number(2, 2)
	}
	if west {
		r.offset = -r.offset
	}
}
