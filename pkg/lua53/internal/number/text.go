package number

import (
	"errors"
	"math"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// Space holds the characters that Lua skips as white space.
const Space = " \t\n\v\f\r"

// Append writes the number v with the fewest digits that read back as v.
func Append(dst []byte, v lua.LValue) []byte {
	n, ok := v.(lua.LNumber)
	if !ok {
		return v.(Wide).append(dst)
	}
	if whole, ok := Whole(n); ok {
		return strconv.AppendInt(dst, whole, 10)
	}
	// Sensors mostly give a few decimals, and integers print far faster than floats.
	f := float64(n)
	if scaled := math.Abs(math.RoundToEven(f * 1000)); scaled < 1e15 && scaled/1000 == math.Abs(f) {
		return appendThousandths(dst, uint64(scaled), f < 0)
	}
	switch {
	case math.Abs(f) >= 1e-4 && math.Abs(f) < Limit:
		return strconv.AppendFloat(dst, f, 'f', -1, 64)
	case math.IsNaN(f):
		return append(dst, "nan"...)
	case math.IsInf(f, 1):
		return append(dst, "inf"...)
	case math.IsInf(f, -1):
		return append(dst, "-inf"...)
	default:
		return strconv.AppendFloat(dst, f, 'e', -1, 64)
	}
}

func appendThousandths(dst []byte, n uint64, negative bool) []byte {
	dst = append(Wide{n / 1000, negative}.append(dst), '.')
	for n %= 1000; n > 0; n = n % 100 * 10 {
		dst = append(dst, byte('0'+n/100))
	}
	return dst
}

// Parse reads a Lua numeral, with an optional sign and white space around it.
func Parse(text string) (v lua.LValue, ok bool) {
	text, negative := CutSign(text)
	hex := IsHex(text)
	if hex {
		if n, ok := ParseBase(text[2:], 16, negative); ok {
			return n, true
		}
	} else if IsInteger(text) {
		if n, err := strconv.ParseUint(text, 10, 64); err == nil && (!negative || n <= 1<<63) {
			return Wide{n, negative}.Value(), true
		}
	}
	// Go also reads "inf", "nan" and underscores, and insists on a binary exponent.
	if text == "" || text[0] != '.' && Digit(text[0]) > 9 || strings.Contains(text, "_") {
		return nil, false
	}
	if hex && !strings.ContainsAny(text, "pP") {
		text += "p0"
	}
	f, err := strconv.ParseFloat(text, 64)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return nil, false
	}
	if negative {
		f = -f
	}
	return lua.LNumber(f), true
}

// ParseBase reads digits in a base up to 36. As in Lua, they wrap around at 64 bits.
func ParseBase(digits string, base int, negative bool) (v lua.LValue, ok bool) {
	var n int64
	for i := range len(digits) {
		d := Digit(digits[i])
		if d >= base {
			return nil, false
		}
		n = n*int64(base) + int64(d)
	}
	if negative {
		n = -n
	}
	return Int(n), digits != ""
}

// CutSign removes the white space around a numeral, and its sign.
func CutSign(text string) (rest string, negative bool) {
	text = strings.Trim(text, Space)
	if rest, negative = strings.CutPrefix(text, "-"); negative {
		return rest, true
	}
	return strings.TrimPrefix(text, "+"), false
}

// IsHex reports whether an unsigned numeral is hexadecimal.
func IsHex(text string) bool { return len(text) > 1 && text[0] == '0' && text[1]|0x20 == 'x' }

// IsInteger reports whether a numeral is written without a point or an exponent.
func IsInteger(text string) bool {
	if IsHex(text) {
		return !strings.ContainsAny(text, ".pP")
	}
	return !strings.ContainsAny(text, ".eE")
}

// Digit gives the value of a digit or a letter, and 36 for any other character.
func Digit(c byte) int {
	switch lower := c | 0x20; {
	case '0' <= c && c <= '9':
		return int(c - '0')
	case 'a' <= lower && lower <= 'z':
		return int(lower-'a') + 10
	}
	return 36
}
