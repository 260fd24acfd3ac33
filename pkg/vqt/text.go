package vqt

import (
	"bytes"
	"encoding/base64"
	"math"
	"strconv"
	"time"
	"unicode"
	"unicode/utf8"
)

// AppendJSON appends a value as JSON. A finite float always has a point or an
// exponent. Other floats, bytes (in base64) and datetimes are strings.
func AppendJSON(dst []byte, v Value) []byte {
	switch t := v.Type; {
	case t == Float64:
		return appendFloat(dst, v.Float(), 64)
	case t == Float32:
		return appendFloat(dst, v.Float(), 32)
	case t == String:
		return appendString(dst, v.Data)
	case t.IsSigned():
		return strconv.AppendInt(dst, v.Int(), 10)
	case t.IsUnsigned():
		return strconv.AppendUint(dst, v.Bits, 10)
	case t == Bool:
		return strconv.AppendBool(dst, v.Bits != 0)
	case t == Bytes:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), []byte(v.Data)), '"')
	case t == DateTime:
		return append(AppendTime(append(dst, '"'), v.Int()), '"')
	case t.IsArray():
		return appendArray(dst, v)
	}
	return append(dst, "null"...)
}

func appendArray(dst []byte, v Value) []byte {
	dst = append(dst, '[')
	for e := range v.Elements() {
		dst = append(AppendJSON(dst, e), ',')
	}
	return append(bytes.TrimSuffix(dst, []byte(",")), ']')
}

func appendFloat(dst []byte, f float64, bits int) []byte {
	size := math.Abs(f)
	// No two decimals of up to 15 digits are the same float64, so one that matches is the shortest.
	if millionths := int64(size*1e6 + 0.5); bits == 64 && size < 1e9 && float64(millionths)/1e6 == size {
		if math.Signbit(f) {
			dst = append(dst, '-')
		}
		return appendMillionths(dst, uint64(millionths))
	}
	switch {
	case math.IsNaN(f):
		return append(dst, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(dst, `"-Infinity"`...)
	case size >= 1e21 || size < 1e-6 && size != 0:
		return strconv.AppendFloat(dst, f, 'e', -1, bits)
	case f == math.Trunc(f):
		return append(strconv.AppendFloat(dst, f, 'f', -1, bits), ".0"...)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, bits)
}

func appendMillionths(dst []byte, n uint64) []byte {
	dst = append(strconv.AppendUint(dst, n/1e6, 10), '.')
	for rest := uint32(n % 1e6); ; {
		dst, rest = append(dst, '0'+byte(rest/1e5)), rest%1e5*10
		if rest == 0 {
			return dst
		}
	}
}

// appendString escapes all control characters, so the result is safe on a terminal.
func appendString(dst []byte, s string) []byte {
	const hex = "0123456789abcdef"
	plain := 0
	for plain < len(s) && s[plain] >= ' ' && s[plain] <= '~' && s[plain] != '"' && s[plain] != '\\' {
		plain++
	}
	dst = append(append(dst, '"'), s[:plain]...)
	for _, r := range s[plain:] {
		switch {
		case r == '"' || r == '\\':
			dst = append(dst, '\\', byte(r))
		case r == '\n':
			dst = append(dst, `\n`...)
		case unicode.IsControl(r):
			dst = append(dst, '\\', 'u', '0', '0', hex[r>>4], hex[r&15])
		default:
			dst = utf8.AppendRune(dst, r)
		}
	}
	return append(dst, '"')
}

// AppendTime appends nanoseconds since 1970 in RFC 3339, in UTC, with 0, 3, 6 or 9 decimals.
func AppendTime(dst []byte, ns int64) []byte { return new(Clock).Append(dst, ns) }

// toTheSecond is the same for every time that nanoseconds can hold.
const toTheSecond = len("2006-01-02T15:04:05")

// Clock writes a series of times, and works out the date only when the second changes.
type Clock struct {
	second int64
	text   [toTheSecond + len("Z")]byte // all zero before the first time
}

// Append is AppendTime.
func (c *Clock) Append(dst []byte, ns int64) []byte {
	t := time.Unix(0, ns)
	if second := t.Unix(); c.text[0] == 0 || second != c.second {
		c.second = second
		t.UTC().AppendFormat(c.text[:0], time.RFC3339) // for which package time has a quick way
	}
	dst = append(dst, c.text[:toTheSecond]...)
	if fraction := int64(t.Nanosecond()); fraction != 0 {
		// A leading 1 keeps the zeros, and then makes way for the point.
		for fraction += 1e9; fraction%1000 == 0; {
			fraction /= 1000
		}
		point := len(dst)
		dst = strconv.AppendInt(dst, fraction, 10)
		dst[point] = '.'
	}
	return append(dst, 'Z')
}
