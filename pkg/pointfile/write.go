package pointfile

import (
	"bytes"
	"encoding/base64"
	"math"
	"strconv"
	"time"
	"unicode"

	"penstock/pkg/vqt"
)

// AppendJSON appends a point's JSON form, with no line end. It reads back as
// the same point: "type" is there whenever the value's spelling does not tell it.
func AppendJSON(dst []byte, item string, p vqt.Point) []byte {
	dst = appendString(append(dst, `{"item":`...), item)
	dst = AppendValue(append(dst, `,"value":`...), p.Value)
	dst = strconv.AppendUint(append(dst, `,"quality":`...), uint64(p.Quality), 10)
	dst = append(AppendTime(append(dst, `,"time":"`...), p.Time), '"')
	if !showsType(p.Value) {
		dst = appendString(append(dst, `,"type":`...), p.Value.Type.String())
	}
	return append(dst, '}')
}

func showsType(v vqt.Value) bool {
	switch v.Type {
	case vqt.Null, vqt.Bool, vqt.Int64, vqt.String:
		return true
	case vqt.Float64:
		return !math.IsNaN(v.Float()) && !math.IsInf(v.Float(), 0)
	}
	return false
}

// AppendValue appends a value as JSON. A finite float always has a point or an
// exponent. Other floats, bytes (in base64) and datetimes are strings.
func AppendValue(dst []byte, v vqt.Value) []byte {
	switch t := v.Type; {
	case t.IsFloat():
		return appendFloat(dst, v)
	case t.IsSigned():
		return strconv.AppendInt(dst, v.Int(), 10)
	case t.IsUnsigned():
		return strconv.AppendUint(dst, v.Bits, 10)
	case t == vqt.Bool:
		return strconv.AppendBool(dst, v.Bits != 0)
	case t == vqt.String:
		return appendString(dst, v.Data)
	case t == vqt.Bytes:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), []byte(v.Data)), '"')
	case t == vqt.DateTime:
		return append(AppendTime(append(dst, '"'), v.Int()), '"')
	case t.IsArray():
		return appendArray(dst, v)
	}
	return append(dst, "null"...)
}

func appendArray(dst []byte, v vqt.Value) []byte {
	dst = append(dst, '[')
	for e := range v.Elements() {
		dst = append(AppendValue(dst, e), ',')
	}
	return append(bytes.TrimSuffix(dst, []byte(",")), ']')
}

func appendFloat(dst []byte, v vqt.Value) []byte {
	f, bits := v.Float(), 64
	if v.Type == vqt.Float32 {
		bits = 32
	}
	switch size := math.Abs(f); {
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

// AppendTime appends nanoseconds since 1970 in RFC 3339, in UTC, with 0, 3, 6
// or 9 decimals.
func AppendTime(dst []byte, ns int64) []byte {
	layout := "2006-01-02T15:04:05.000000000Z"
	switch {
	case ns%1e9 == 0:
		layout = time.RFC3339
	case ns%1e6 == 0:
		layout = "2006-01-02T15:04:05.000Z"
	case ns%1e3 == 0:
		layout = "2006-01-02T15:04:05.000000Z"
	}
	return time.Unix(0, ns).UTC().AppendFormat(dst, layout)
}

// appendString escapes all control characters, so the result is safe on a terminal.
func appendString(dst []byte, s string) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			dst = append(dst, '\\', byte(r))
		case r == '\n':
			dst = append(dst, `\n`...)
		case unicode.IsControl(r):
			dst = append(dst, '\\', 'u', '0', '0', hex[r>>4], hex[r&15])
		default:
			dst = append(dst, string(r)...)
		}
	}
	return append(dst, '"')
}
