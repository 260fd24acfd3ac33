// Package dotnet writes and reads times by .NET's date and time format strings, in UTC and
// the invariant culture.
package dotnet

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	specifiers = "dfFghHKmMstyz"
	// maxLength bounds a format, and with it what a timestamp can take.
	maxLength = 256
	// maxDecimals is two more than .NET's, to reach nanoseconds.
	maxDecimals = 9
)

// Format is a parsed format string.
type Format struct{ tokens []token }

// token is a run of one specifier, or literal text.
type token struct {
	letter byte
	count  int
	text   string
}

// standard gives the custom format that a single letter stands for, or "".
func standard(letter string) string {
	const longDate = "dddd, dd MMMM yyyy"
	return map[string]string{
		"d": "MM/dd/yyyy", "D": longDate, "f": longDate + " HH:mm", "F": longDate + " HH:mm:ss", "U": longDate + " HH:mm:ss",
		"g": "MM/dd/yyyy HH:mm", "G": "MM/dd/yyyy HH:mm:ss", "m": "MMMM dd", "M": "MMMM dd", "y": "yyyy MMMM", "Y": "yyyy MMMM",
		"o": "yyyy-MM-ddTHH:mm:ss.fffffffK", "O": "yyyy-MM-ddTHH:mm:ss.fffffffK",
		"r": "ddd, dd MMM yyyy HH:mm:ss 'GMT'", "R": "ddd, dd MMM yyyy HH:mm:ss 'GMT'",
		"s": "yyyy-MM-ddTHH:mm:ss", "u": "yyyy-MM-dd HH:mm:ssZ", "t": "HH:mm", "T": "HH:mm:ss",
	}[letter]
}

// Parse reads a standard format, which is one letter, or a custom one.
func Parse(format string) (*Format, error) {
	rest := format
	switch {
	case len(format) > maxLength:
		return nil, fmt.Errorf("the format is longer than %d bytes", maxLength)
	case utf8.RuneCountInString(format) == 1:
		if rest = standard(format); rest == "" {
			return nil, fmt.Errorf("%q is not a standard format; a custom one of one letter starts with %%", format)
		}
	}
	f := new(Format)
	for rest != "" {
		next, length, err := scan(rest)
		if err != nil {
			return nil, fmt.Errorf("format %q: %w", format, err)
		}
		f.tokens, rest = append(f.tokens, next), rest[length:]
	}
	if !slices.ContainsFunc(f.tokens, func(t token) bool { return t.letter != 0 }) {
		return nil, fmt.Errorf("format %q has no part of a time, as yyyy-MM-dd HH:mm:ss has", format)
	}
	return f, nil
}

// scan reads the first token of text, and gives its length.
func scan(text string) (token, int, error) {
	switch first := text[0]; {
	case strings.IndexByte(specifiers, first) >= 0:
		count := len(text) - len(strings.TrimLeft(text, text[:1]))
		if (first == 'f' || first == 'F') && count > maxDecimals {
			return token{}, 0, fmt.Errorf("a second has at most %d decimals", maxDecimals)
		}
		return token{letter: first, count: count}, count, nil
	case first == '\'' || first == '"':
		var quoted []byte
		for i := 1; i < len(text); i++ {
			if text[i] == first {
				return token{text: string(quoted)}, i + 1, nil
			}
			if text[i] == '\\' && i+1 < len(text) {
				i++
			}
			quoted = append(quoted, text[i])
		}
		return token{}, 0, errors.New("a quote is not closed")
	case first != '\\' && first != '%':
		return token{text: text[:1]}, 1, nil
	case len(text) == 1:
		return token{}, 0, fmt.Errorf("nothing follows the %c", first)
	case first == '\\':
		return token{text: text[1:2]}, 2, nil
	}
	next, _, err := scan(text[1:2])
	return next, 2, err
}

// Unit is the finest step of time that the format shows, and at most a day.
func (f *Format) Unit() time.Duration {
	unit := 24 * time.Hour
	for _, t := range f.tokens {
		switch t.letter {
		case 'h', 'H':
			unit = min(unit, time.Hour)
		case 'm':
			unit = min(unit, time.Minute)
		case 's':
			unit = min(unit, time.Second)
		case 'f', 'F':
			unit = min(unit, time.Duration(decimalUnit(t.count)))
		}
	}
	return unit
}

func decimalUnit(decimals int) int { return int(math.Pow10(maxDecimals - decimals)) }

// Append writes a time in nanoseconds since 1970. Digits beyond the format's are cut, as .NET does.
func (f *Format) Append(dst []byte, ns int64) []byte {
	when := time.Unix(0, ns).UTC()
	year, month, day := when.Date()
	hour, minute, second := when.Clock()
	start := len(dst)
	for _, t := range f.tokens {
		two := min(t.count, 2)
		switch t.letter {
		case 0:
			dst = append(dst, t.text...)
		case 'y':
			if t.count <= 2 {
				dst = appendPadded(dst, year%100, t.count)
			} else {
				dst = appendPadded(dst, year, t.count)
			}
		case 'M':
			dst = appendNamed(dst, int(month), month.String(), t.count)
		case 'd':
			dst = appendNamed(dst, day, when.Weekday().String(), t.count)
		case 'H':
			dst = appendPadded(dst, hour, two)
		case 'h':
			dst = appendPadded(dst, (hour+11)%12+1, two)
		case 'm':
			dst = appendPadded(dst, minute, two)
		case 's':
			dst = appendPadded(dst, second, two)
		case 'f':
			dst = appendPadded(dst, when.Nanosecond()/decimalUnit(t.count), t.count)
		case 'F':
			if fraction := when.Nanosecond() / decimalUnit(t.count); fraction != 0 {
				dst = bytes.TrimRight(appendPadded(dst, fraction, t.count), "0")
			} else if len(dst) > start {
				dst = bytes.TrimSuffix(dst, []byte("."))
			}
		case 't':
			dst = append(dst, [...]string{"AM", "PM"}[hour/12][:two]...)
		case 'z':
			dst = append(dst, [...]string{"+0", "+00", "+00:00"}[min(t.count, 3)-1]...)
		case 'K':
			dst = append(dst, strings.Repeat("Z", t.count)...)
		case 'g':
			dst = append(dst, "A.D."...)
		}
	}
	return dst
}

func appendNamed(dst []byte, n int, name string, count int) []byte {
	switch {
	case count <= 2:
		return appendPadded(dst, n, count)
	case count == 3:
		return append(dst, name[:3]...)
	}
	return append(dst, name...)
}

func appendPadded(dst []byte, n, width int) []byte {
	for rest := n / 10; rest > 0; rest /= 10 {
		width--
	}
	for ; width > 1; width-- {
		dst = append(dst, '0')
	}
	return strconv.AppendInt(dst, int64(n), 10)
}
