package decode

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"
	"unsafe"

	"penstock/pkg/kind"
	"penstock/pkg/vqt"
)

var errNotUTF8 = errors.New("the text is not valid UTF-8")

// borrow gives bytes as a string with no copy. What outlives the message must be cloned.
func borrow(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

// trimmed leaves off the space around a text, and a C string's terminator.
func trimmed(data []byte) string {
	return strings.TrimSpace(strings.TrimRight(strings.TrimPrefix(borrow(data), byteOrderMark), "\x00"))
}

// scalar reads the types of Kafka's stock serializers, and values that are spelled out.
func scalar(typ string, data []byte) (vqt.Value, error) {
	size := 0
	switch typ {
	case kind.TypeBytes:
		return vqt.Value{Type: vqt.Bytes, Data: borrow(data)}, nil
	case kind.TypeNumber:
		return measurement(trimmed(data))
	case kind.TypeAuto:
		if v, length := literal(trimmed(data)); length > 0 && length == len(trimmed(data)) {
			return v, nil
		}
		return scalar(kind.TypeString, data)
	case kind.TypeShort:
		if size = 2; len(data) == size {
			return signed(vqt.Int16, int64(int16(binary.BigEndian.Uint16(data)))), nil
		}
	case kind.TypeInt:
		if size = 4; len(data) == size {
			return signed(vqt.Int32, int64(int32(binary.BigEndian.Uint32(data)))), nil
		}
	case kind.TypeLong:
		if size = 8; len(data) == size {
			return vqt.IntValue(int64(binary.BigEndian.Uint64(data))), nil
		}
	case kind.TypeFloat:
		if size = 4; len(data) == size {
			return vqt.Float32Value(math.Float32frombits(binary.BigEndian.Uint32(data))), nil
		}
	case kind.TypeDouble:
		if size = 8; len(data) == size {
			return vqt.FloatValue(math.Float64frombits(binary.BigEndian.Uint64(data))), nil
		}
	default:
		if !utf8.Valid(data) {
			return vqt.Value{}, errNotUTF8
		}
		return vqt.StringValue(borrow(data)), nil
	}
	return vqt.Value{}, fmt.Errorf("the type %s takes %d bytes, not %d", typ, size, len(data))
}

func signed(typ vqt.Type, n int64) vqt.Value { return vqt.Value{Type: typ, Bits: uint64(n)} }

// measurement gives a float64, so that 21 and 21.5 have one type. An integer that it would round stays one.
func measurement(text string) (vqt.Value, error) {
	f, err := strconv.ParseFloat(text, 64)
	if err != nil || strings.ContainsAny(text, "xX_") {
		return vqt.Value{}, fmt.Errorf("%.64q is not a number", text)
	}
	if math.Abs(f) < 1<<53 || strings.ContainsAny(text, ".eEnN") {
		return vqt.FloatValue(f), nil
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return vqt.IntValue(n), nil
	}
	n, err := strconv.ParseUint(strings.TrimPrefix(text, "+"), 10, 64)
	if err != nil {
		return vqt.Value{}, fmt.Errorf("the integer %.64s does not fit 64 bits", text)
	}
	return vqt.UintValue(n), nil
}

// Encode writes one value so that a decoder of the type reads it back. Under
// json, a string that holds a JSON object or array is sent as that.
func Encode(valueType string, v vqt.Value) (_ []byte, err error) {
	to, binaryNumber := map[string]vqt.Type{
		kind.TypeShort: vqt.Int16, kind.TypeInt: vqt.Int32, kind.TypeLong: vqt.Int64, kind.TypeFloat: vqt.Float32, kind.TypeDouble: vqt.Float64,
	}[valueType]
	switch isText := v.Type == vqt.String; {
	case valueType == kind.TypeAvro || valueType == kind.TypeKuraProtobuf:
		return nil, fmt.Errorf("a single value cannot be written as %s", valueType)
	case valueType == kind.TypeJSON && isText && opensJSON([]byte(v.Data)) && json.Valid([]byte(v.Data)),
		(valueType == kind.TypeAuto || valueType == kind.TypeString) && isText,
		valueType == kind.TypeBytes && (isText || v.Type == vqt.Bytes):
		return append([]byte{}, v.Data...), nil // nil would be a tombstone
	case valueType == kind.TypeJSON || valueType == kind.TypeAuto && v.Type != vqt.Bytes && v.Type != vqt.DateTime && !v.Type.IsFloat():
		return vqt.AppendJSON(nil, v), nil
	case v.Type == vqt.Null, valueType == kind.TypeBytes,
		valueType == kind.TypeNumber && !v.Type.IsSigned() && !v.Type.IsUnsigned() && !v.Type.IsFloat():
		return nil, fmt.Errorf("a value of type %s cannot be written as %s", v.Type, valueType)
	case !binaryNumber:
		return spell(nil, v), nil
	}
	if v, err = v.Convert(to); err != nil {
		return nil, err
	}
	if to == vqt.Float32 {
		return binary.BigEndian.AppendUint32(nil, math.Float32bits(float32(v.Float()))), nil
	}
	size := map[vqt.Type]int{vqt.Int16: 2, vqt.Int32: 4, vqt.Int64: 8, vqt.Float64: 8}[to]
	return binary.BigEndian.AppendUint64(nil, v.Bits)[8-size:], nil
}

// spell appends a value's JSON, without the quotes around it.
func spell(dst []byte, v vqt.Value) []byte {
	if v.Type == vqt.String {
		return append(dst, v.Data...)
	}
	start := len(dst)
	dst = vqt.AppendJSON(dst, v)
	return append(dst[:start], bytes.Trim(dst[start:], `"`)...)
}

// opensJSON reports whether a text starts as an object or an array does.
func opensJSON(data []byte) bool {
	text := trimmed(data)
	return text != "" && (text[0] == '{' || text[0] == '[')
}
