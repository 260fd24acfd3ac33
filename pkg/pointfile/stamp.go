package pointfile

import (
	"strings"
	"time"
	"unicode"
)

// stamp is a date and time as written. Its fields may be out of range.
type stamp struct {
	year, month, day int
	// mark is set if the day and month may be the other way round; it is the
	// character between them.
	mark byte
	// shortYear says that the first and last numbers have two digits, so either may be the year.
	shortYear                  bool
	hour, minute, second, nano int
	zoned                      bool
	offset                     int // seconds east of UTC
}

// scanner takes a text apart from the left. After a fault it gives zeros, so
// callers check once.
type scanner struct {
	rest string
	bad  bool
}

// number takes from least to most digits.
func (s *scanner) number(least, most int) (n int) {
	i := 0
	for ; i < len(s.rest) && i < most && s.rest[i]-'0' <= 9; i++ {
		n = n*10 + int(s.rest[i]-'0')
	}
	s.rest, s.bad = s.rest[i:], s.bad || i < least
	return n
}

// skip takes one of the characters, and gives it or 0.
func (s *scanner) skip(chars string) byte {
	for i := 0; i < len(chars) && s.rest != ""; i++ {
		if s.rest[0] == chars[i] {
			s.rest = s.rest[1:]
			return chars[i]
		}
	}
	return 0
}

func (s *scanner) word(word string) bool {
	found := len(s.rest) >= len(word) && strings.EqualFold(s.rest[:len(word)], word)
	if found {
		s.rest = s.rest[len(word):]
	}
	return found
}

func (s *scanner) spaces() {
	for s.rest != "" && (s.skip(" ") != 0 || s.rest[0] > 0x7f && (s.word("\u00a0") || s.word("\u202f"))) {
		continue
	}
}

func (s *scanner) digitsAhead() int {
	digits, _ := leadingDigits(s.rest)
	return len(digits)
}

// gap takes what stands between the parts of a date, and gives its mark.
func (s *scanner) gap() byte {
	before := len(s.rest)
	mark := s.skip("-/.,")
	_ = mark != 0 || s.word("年") || s.word("月")
	s.spaces()
	s.bad = s.bad || len(s.rest) == before
	return mark
}

// month takes a number or an English name.
func (s *scanner) month() (month int, named bool) {
	if s.digitsAhead() > 0 {
		return s.number(1, 2), false
	}
	for m := time.January; m <= time.December; m++ {
		if s.word(m.String()) || m == time.September && s.word("Sept") || s.word(m.String()[:3]) {
			return int(m), true
		}
	}
	s.bad = true
	return 0, false
}

func (s *scanner) year() int {
	if s.digitsAhead() == 2 {
		return fullYear(s.number(2, 2))
	}
	return s.number(4, 4)
}

// fullYear reads two digits as 1969 to 2068, as POSIX does.
func fullYear(short int) int { return 1969 + (short+31)%100 }

func parseStamp(text string) (t stamp, ok bool) {
	s := scanner{rest: text}
	s.date(&t)
	if s.rest != "" {
		before := len(s.rest)
		s.skip("Tt,_")
		s.spaces()
		s.bad = s.bad || len(s.rest) == before
		s.timeOfDay(&t)
		s.zone(&t)
	}
	return t, !s.bad && s.rest == ""
}

func (s *scanner) date(t *stamp) {
	switch s.digitsAhead() {
	case 8:
		t.year, t.month, t.day = s.number(4, 4), s.number(2, 2), s.number(2, 2)
	case 4:
		t.year = s.number(4, 4)
		s.gap()
		t.month, _ = s.month()
		s.gap()
		t.day = s.number(1, 2)
		_ = s.skip(".") != 0 || s.word("日")
	case 0:
		t.month, _ = s.month()
		s.gap()
		t.day = s.number(1, 2)
		s.gap()
		t.year = s.year()
	default:
		padded := s.digitsAhead() == 2
		t.day = s.number(1, 2)
		mark := s.gap()
		var named bool
		if t.month, named = s.month(); !named {
			t.mark, s.bad = mark, s.bad || mark == 0 || mark == ','
		}
		s.gap()
		t.shortYear = padded && s.digitsAhead() == 2
		t.year = s.year()
	}
}

func (s *scanner) timeOfDay(t *stamp) {
	compact := s.digitsAhead() > 2
	t.hour = s.number(1, 2)
	mark := s.skip(":.")
	t.minute = s.number(2, 2)
	// With points, only the seconds tell 8.30.00 from a number of hours. 8:30.25 is minutes and seconds.
	seconds := mark != 0 && strings.IndexByte(s.rest, mark) == 0 && s.skip(":.") != 0 || compact && s.digitsAhead() > 0
	if s.bad = s.bad || compact != (mark == 0) || mark == '.' && !seconds; seconds {
		t.second = s.number(2, 2)
		if mark := s.skip(".,:"); mark != 0 {
			digits := s.digitsAhead()
			s.bad = s.bad || mark == ':' && digits != 3
			t.nano = s.number(1, 9)
			for ; digits < 9; digits++ {
				t.nano *= 10
			}
		}
	}
	s.spaces()
	if len(s.rest) < 2 || s.rest[0]|0x20 != 'a' && s.rest[0]|0x20 != 'p' {
		return
	}
	if pm := s.word("PM") || s.word("p.m.") || s.word("p. m.") || s.word("p.\u00a0m."); pm ||
		s.word("AM") || s.word("a.m.") || s.word("a. m.") || s.word("a.\u00a0m.") {
		s.bad = s.bad || t.hour > 12
		if t.hour %= 12; pm {
			t.hour += 12
		}
		s.spaces()
	}
}

func (s *scanner) zone(t *stamp) {
	t.zoned = s.skip("Zz") != 0 || s.word("UTC") || s.word("GMT")
	sign := s.skip("+-")
	if sign == 0 {
		return
	}
	hours, minutes := s.number(1, 2), 0
	if s.skip(":") != 0 || s.digitsAhead() > 0 {
		minutes = s.number(2, 2)
	}
	if name, ok := strings.CutPrefix(s.rest, " "); ok && len(name) > 2 && strings.TrimFunc(name, unicode.IsUpper) == "" { // as in +0200 CEST
		s.rest = ""
	}
	t.zoned, t.offset, s.bad = true, hours*3600+minutes*60, s.bad || hours > 23 || minutes > 59
	if sign == '-' {
		t.offset = -t.offset
	}
}

// wall gives the seconds since 1970 as if the stamp were in UTC, and false if
// the calendar has no such time.
func (t stamp) wall() (seconds int64, ok bool) {
	at := time.Date(t.year, time.Month(t.month), t.day, t.hour, t.minute, t.second, 0, time.UTC)
	ok = t.month >= 1 && t.month <= 12 && t.day >= 1 && t.hour < 24 && t.minute < 60 && t.second < 60
	return at.Unix(), ok && (t.day <= 28 || at.Day() == t.day)
}
