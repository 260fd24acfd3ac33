package client

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"reflect"
	"time"
	"unicode/utf8"

	penstockv1 "penstock/proto/penstock/v1"
)

// The severities of an OPC UA status code.
const (
	Good      uint32 = 0
	Uncertain uint32 = 0x40000000
	Bad       uint32 = 0x80000000
)

// Point is one value of an item.
type Point struct {
	// Item is a path: absolute, or relative to the component that is pushed to.
	Item string
	// Value is nil, a bool, an integer, a float, a string, a []byte or a
	// time.Time, or a slice of one of those. It reads back as the same type,
	// except that int and uint become int64 and uint64, and that an array of
	// uint8, which is a []byte to Go, is pushed as bytes.
	Value any
	// Quality is an OPC UA status code.
	Quality uint32
	// Time is when the value was measured; the zero Time means now.
	Time time.Time
}

// typeOf is the wire type for a Go type, or unspecified if there is none.
func typeOf(t reflect.Type) penstockv1.Type {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[time.Time]():
		return penstockv1.Type_TYPE_DATETIME
	case kind == reflect.Bool:
		return penstockv1.Type_TYPE_BOOL
	case kind == reflect.Int:
		return penstockv1.Type_TYPE_INT64
	case kind >= reflect.Int8 && kind <= reflect.Int64:
		return penstockv1.Type_TYPE_INT8 + penstockv1.Type(kind-reflect.Int8)
	case kind == reflect.Uint:
		return penstockv1.Type_TYPE_UINT64
	case kind >= reflect.Uint8 && kind <= reflect.Uint64:
		return penstockv1.Type_TYPE_UINT8 + penstockv1.Type(kind-reflect.Uint8)
	case kind == reflect.Float32:
		return penstockv1.Type_TYPE_FLOAT32
	case kind == reflect.Float64:
		return penstockv1.Type_TYPE_FLOAT64
	case kind == reflect.String:
		return penstockv1.Type_TYPE_STRING
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return penstockv1.Type_TYPE_BYTES
	case kind == reflect.Slice:
		return penstockv1.Type_TYPE_ARRAY
	}
	return penstockv1.Type_TYPE_UNSPECIFIED
}

// dataSize is what v counts against MaxValueSize.
func dataSize(v reflect.Value) (size int) {
	switch kind := v.Kind(); {
	case kind != reflect.String && kind != reflect.Slice:
		return 0
	case kind == reflect.String || v.Type().Elem().Kind() == reflect.Uint8:
		return v.Len()
	}
	if elem := typeOf(v.Type().Elem()); elem == penstockv1.Type_TYPE_STRING || elem == penstockv1.Type_TYPE_BYTES {
		for i := range v.Len() {
			size += v.Index(i).Len()
		}
	}
	return size + 8*v.Len()
}

// appendValue puts v in the column for its type, and gives that type and the
// bytes it takes at most. It changes nothing if it fails.
func appendValue(to *penstockv1.Values, v reflect.Value) (t penstockv1.Type, size int, err error) {
	if !v.IsValid() {
		return penstockv1.Type_TYPE_NULL, 0, nil
	}
	size = maxVarintSize
	switch t = typeOf(v.Type()); {
	case v.CanFloat():
		to.Doubles = append(to.Doubles, v.Float())
	case v.CanInt():
		to.Ints = append(to.Ints, v.Int())
	case t == penstockv1.Type_TYPE_UNSPECIFIED:
		return 0, 0, fmt.Errorf("a value cannot be of type %s", v.Type())
	case v.CanUint():
		to.Uints = append(to.Uints, v.Uint())
	case t == penstockv1.Type_TYPE_BOOL:
		var bit int64
		if v.Bool() {
			bit = 1
		}
		to.Ints = append(to.Ints, bit)
	case t == penstockv1.Type_TYPE_DATETIME:
		at, _ := reflect.TypeAssert[time.Time](v)
		ns, err := nanoseconds(at)
		if err != nil {
			return 0, 0, err
		}
		to.Ints = append(to.Ints, ns)
	case t == penstockv1.Type_TYPE_STRING:
		if !utf8.ValidString(v.String()) {
			return 0, 0, errors.New("the string is not UTF-8: push it as []byte")
		}
		to.Strings, size = append(to.Strings, v.String()), size+v.Len()
	case t == penstockv1.Type_TYPE_BYTES:
		to.Blobs, size = append(to.Blobs, bytes.Clone(v.Bytes())), size+v.Len()
	default:
		size, err = appendArray(to, v)
	}
	return t, size, err
}

func appendArray(to *penstockv1.Values, v reflect.Value) (size int, err error) {
	elem := typeOf(v.Type().Elem())
	if elem == penstockv1.Type_TYPE_UNSPECIFIED || elem == penstockv1.Type_TYPE_ARRAY {
		return 0, fmt.Errorf("an array cannot hold %s", v.Type().Elem())
	}
	array := &penstockv1.Values{Types: []penstockv1.Type{elem}}
	for i := range v.Len() {
		_, n, err := appendValue(array, v.Index(i))
		if err != nil {
			return 0, fmt.Errorf("element %d: %w", i+1, err)
		}
		size += n
	}
	to.Arrays = append(to.Arrays, array)
	return size + 2*maxVarintSize, nil
}

func nanoseconds(t time.Time) (int64, error) {
	if t.Before(time.Unix(0, math.MinInt64)) || t.After(time.Unix(0, math.MaxInt64)) {
		return 0, fmt.Errorf("the time %s is outside the years 1678 to 2261", t.Format(time.RFC3339))
	}
	return t.UnixNano(), nil
}

// fromRow reads a point that a node sent.
func fromRow(row *penstockv1.Point) (Point, error) {
	p := Point{Item: row.GetItem(), Quality: row.GetQuality(), Time: utc(row.GetTimeNs())}
	switch v := row.GetValue().(type) {
	case *penstockv1.Point_BoolValue:
		p.Value = v.BoolValue
	case *penstockv1.Point_StringValue:
		p.Value = v.StringValue
	case *penstockv1.Point_BytesValue:
		p.Value = v.BytesValue
	case *penstockv1.Point_DoubleValue:
		p.Value = number(row.Type, v.DoubleValue)
	case *penstockv1.Point_IntValue:
		p.Value = number(row.Type, v.IntValue)
	case *penstockv1.Point_UintValue:
		p.Value = number(row.Type, v.UintValue)
	case *penstockv1.Point_ArrayValue:
		if types := v.ArrayValue.GetTypes(); len(types) == 1 {
			p.Value = slice(types[0], v.ArrayValue)
		}
		if p.Value == nil {
			return Point{}, fmt.Errorf("item %q has an array of an unknown type", p.Item)
		}
	}
	return p, nil
}

// number gives n the Go type for t, if that is another than it has on the wire.
func number[N int64 | uint64 | float64](t penstockv1.Type, n N) any {
	switch t {
	case penstockv1.Type_TYPE_INT8:
		return int8(n)
	case penstockv1.Type_TYPE_INT16:
		return int16(n)
	case penstockv1.Type_TYPE_INT32:
		return int32(n)
	case penstockv1.Type_TYPE_UINT8:
		return uint8(n)
	case penstockv1.Type_TYPE_UINT16:
		return uint16(n)
	case penstockv1.Type_TYPE_UINT32:
		return uint32(n)
	case penstockv1.Type_TYPE_FLOAT32:
		return float32(n)
	case penstockv1.Type_TYPE_DATETIME:
		return utc(int64(n))
	default:
		return n
	}
}

// slice is the column for t as a slice of the Go type for t, or nil if t has none.
func slice(t penstockv1.Type, v *penstockv1.Values) any {
	switch t {
	case penstockv1.Type_TYPE_BOOL:
		return mapped(v.Ints, func(n int64) bool { return n != 0 })
	case penstockv1.Type_TYPE_INT8:
		return narrowed[int8](v.Ints)
	case penstockv1.Type_TYPE_INT16:
		return narrowed[int16](v.Ints)
	case penstockv1.Type_TYPE_INT32:
		return narrowed[int32](v.Ints)
	case penstockv1.Type_TYPE_INT64:
		return v.Ints
	case penstockv1.Type_TYPE_UINT8:
		return narrowed[uint8](v.Uints)
	case penstockv1.Type_TYPE_UINT16:
		return narrowed[uint16](v.Uints)
	case penstockv1.Type_TYPE_UINT32:
		return narrowed[uint32](v.Uints)
	case penstockv1.Type_TYPE_UINT64:
		return v.Uints
	case penstockv1.Type_TYPE_FLOAT32:
		return narrowed[float32](v.Doubles)
	case penstockv1.Type_TYPE_FLOAT64:
		return v.Doubles
	case penstockv1.Type_TYPE_STRING:
		return v.Strings
	case penstockv1.Type_TYPE_BYTES:
		return v.Blobs
	case penstockv1.Type_TYPE_DATETIME:
		return mapped(v.Ints, utc)
	default:
		return nil
	}
}

func utc(ns int64) time.Time { return time.Unix(0, ns).UTC() }

func narrowed[To int8 | int16 | int32 | uint8 | uint16 | uint32 | float32, From int64 | uint64 | float64](from []From) []To {
	return mapped(from, func(v From) To { return To(v) })
}

func mapped[To, From any](from []From, f func(From) To) []To {
	to := make([]To, len(from))
	for i, v := range from {
		to[i] = f(v)
	}
	return to
}
