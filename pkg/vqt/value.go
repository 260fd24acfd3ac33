// Package vqt holds points (value, quality, timestamp), batches of them in
// columns, and the block codec that puts a batch on disk and on the wire.
package vqt

import (
	"encoding/binary"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"
)

// Type is a value's type. The numbers are part of the block format.
type Type uint8

// The scalar types. Any but Null combines with Array.
const (
	Null Type = iota
	Bool
	Int8
	Int16
	Int32
	Int64
	Uint8
	Uint16
	Uint32
	Uint64
	Float32
	Float64
	String
	Bytes
	DateTime

	Array Type = 0x10
)

var typeNames = [...]string{
	"null", "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
	"float32", "float64", "string", "bytes", "datetime",
}

// ParseType reads a name such as "int16" or "float64[]".
func ParseType(name string) (Type, error) {
	elem, isArray := strings.CutSuffix(strings.ToLower(name), "[]")
	t := Type(slices.Index(typeNames[:], elem))
	if isArray {
		t |= Array
	}
	if !t.Valid() {
		return 0, fmt.Errorf("unknown type %q: use %s, with [] for an array", name, strings.Join(typeNames[:], ", "))
	}
	return t, nil
}

func (t Type) String() string {
	switch {
	case !t.Valid():
		return fmt.Sprintf("type %d", uint8(t))
	case t.IsArray():
		return typeNames[t.Elem()] + "[]"
	}
	return typeNames[t]
}

// Valid reports whether t is one of the types.
func (t Type) Valid() bool { return t.Elem() <= DateTime && t != Null|Array }

// IsArray reports whether t is an array type.
func (t Type) IsArray() bool { return t&Array != 0 }

// Elem is an array's element type, and a scalar's own.
func (t Type) Elem() Type { return t &^ Array }

// IsSigned reports whether t is a signed integer type.
func (t Type) IsSigned() bool { return t >= Int8 && t <= Int64 }

// IsUnsigned reports whether t is an unsigned integer type.
func (t Type) IsUnsigned() bool { return t >= Uint8 && t <= Uint64 }

// IsFloat reports whether t is a floating-point type.
func (t Type) IsFloat() bool { return t == Float32 || t == Float64 }

// HasData reports whether values of t live in Value.Data rather than Value.Bits.
func (t Type) HasData() bool { return t == String || t == Bytes || t.IsArray() }

// Value is one typed value. Two values are == when they are the same bit for
// bit. The zero Value is null.
type Value struct {
	Type Type
	// Bits is 0 or 1 for a bool, an integer widened to 64 bits, a float widened
	// to float64, or a datetime's nanoseconds since 1970.
	Bits uint64
	// Data is a string's or bytes' content, or an array's packed elements.
	Data string
}

// BoolValue makes a bool.
func BoolValue(b bool) Value {
	if b {
		return Value{Type: Bool, Bits: 1}
	}
	return Value{Type: Bool}
}

// IntValue makes an int64.
func IntValue(n int64) Value { return Value{Type: Int64, Bits: uint64(n)} }

// UintValue makes a uint64.
func UintValue(n uint64) Value { return Value{Type: Uint64, Bits: n} }

// FloatValue makes a float64.
func FloatValue(f float64) Value { return Value{Type: Float64, Bits: math.Float64bits(f)} }

// Float32Value makes a float32.
func Float32Value(f float32) Value { return Value{Type: Float32, Bits: math.Float64bits(float64(f))} }

// StringValue makes a string, which must be UTF-8 to be accepted.
func StringValue(s string) Value { return Value{Type: String, Data: s} }

// BytesValue makes a bytes value.
func BytesValue(b []byte) Value { return Value{Type: Bytes, Data: string(b)} }

// TimeValue makes a datetime from nanoseconds since 1970.
func TimeValue(ns int64) Value { return Value{Type: DateTime, Bits: uint64(ns)} }

// ArrayValue makes an array of a scalar type, converting each element as Convert does.
func ArrayValue(elem Type, elems []Value) (Value, error) {
	if elem.IsArray() || !(elem | Array).Valid() {
		return Value{}, fmt.Errorf("an array cannot hold %s", elem)
	}
	var data []byte
	for i, e := range elems {
		if e.Type == Null {
			return Value{}, fmt.Errorf("element %d: an array cannot hold null", i+1)
		}
		e, err := e.Convert(elem)
		if err != nil {
			return Value{}, fmt.Errorf("element %d: %w", i+1, err)
		}
		data = AppendElement(data, e)
	}
	return Value{Type: elem | Array, Data: string(data)}, nil
}

// AppendElement adds to an array's Data an element that has the array's type.
func AppendElement(data []byte, e Value) []byte {
	if e.Type.HasData() {
		e.Bits = uint64(len(e.Data))
	}
	return append(binary.LittleEndian.AppendUint64(data, e.Bits), e.Data...)
}

// Elements yields an array's elements.
func (v Value) Elements() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for data := v.Data; v.Type.IsArray() && len(data) >= 8; {
			e := Value{Type: v.Type.Elem(), Bits: binary.LittleEndian.Uint64([]byte(data[:8]))}
			data = data[8:]
			if e.Type.HasData() {
				n := min(e.Bits, uint64(len(data)))
				e.Bits, e.Data, data = 0, data[:n], data[n:]
			}
			if !yield(e) {
				return
			}
		}
	}
}

// Int is a signed integer's value, or a datetime's nanoseconds.
func (v Value) Int() int64 { return int64(v.Bits) }

// Float is a float32's or a float64's value.
func (v Value) Float() float64 { return math.Float64frombits(v.Bits) }
