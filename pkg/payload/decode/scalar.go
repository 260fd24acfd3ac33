package decode

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"unicode/utf8"
	"unsafe"

	"penstock/pkg/kind"
	"penstock/pkg/vqt"
)

var errNotUTF8 = errors.New("the text is not valid UTF-8")

// borrow gives bytes as a string with no copy. What outlives the message must be cloned.
func borrow(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

// scalar reads the types of Kafka's stock serializers.
func scalar(typ string, data []byte) (vqt.Value, error) {
	size := 0
	switch typ {
	case kind.TypeBytes:
		return vqt.Value{Type: vqt.Bytes, Data: borrow(data)}, nil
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
