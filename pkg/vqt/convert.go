package vqt

import (
	"fmt"
	"math"
	"slices"
	"strconv"
)

// Convert gives v as a value of type to, or an error if that would change it.
// Null stays null. A float64 becomes the float32 that is equal or prints the
// same, so 0.1 converts and 0.123456789012 does not.
func (v Value) Convert(to Type) (Value, error) {
	switch {
	case v.Type == to || v.Type == Null:
		return v, nil
	case v.Type.IsArray() && to.IsArray():
		return ArrayValue(to.Elem(), slices.Collect(v.Elements()))
	case v.Type == String && to == Bytes:
		return Value{Type: Bytes, Data: v.Data}, nil
	case !v.Type.isNumber() || !to.isNumber() && to != Bool && to != DateTime:
		return Value{}, fmt.Errorf("a value of type %s cannot become %s", v.Type, to)
	}
	convert := v.toInteger
	if to.IsFloat() {
		convert = v.toFloat
	}
	bits, exact := convert(to)
	if !exact {
		return Value{}, fmt.Errorf("%s does not fit %s exactly", v.numberText(), to)
	}
	return Value{Type: to, Bits: bits}, nil
}

func (t Type) isNumber() bool { return t >= Int8 && t <= Float64 }

func (v Value) numberText() string {
	switch {
	case v.Type.IsSigned():
		return strconv.FormatInt(v.Int(), 10)
	case v.Type.IsUnsigned():
		return strconv.FormatUint(v.Bits, 10)
	}
	return strconv.FormatFloat(v.Float(), 'g', -1, 64)
}

func (v Value) toInteger(to Type) (bits uint64, exact bool) {
	bits, negative := v.Bits, v.Type.IsSigned() && v.Int() < 0
	if v.Type.IsFloat() {
		f := v.Float()
		if f != math.Trunc(f) || f < -(1<<63) || f >= 1<<64 {
			return 0, false
		}
		if negative = f < 0; negative {
			bits = uint64(int64(f))
		} else {
			bits = uint64(f)
		}
	}
	least, greatest := to.bounds()
	if negative {
		return bits, int64(bits) >= least
	}
	return bits, bits <= greatest
}

func (t Type) bounds() (least int64, greatest uint64) {
	switch {
	case t == Bool:
		return 0, 1
	case t.IsUnsigned():
		return 0, math.MaxUint64 >> (64 - 8<<(t-Uint8))
	case t == DateTime:
		t = Int64
	}
	shift := 64 - 8<<(t-Int8)
	return math.MinInt64 >> shift, math.MaxInt64 >> shift
}

func (v Value) toFloat(to Type) (bits uint64, exact bool) {
	f := v.Float()
	if !v.Type.IsFloat() {
		if f = float64(v.Bits); v.Type.IsSigned() {
			f = float64(v.Int())
		}
		if back, ok := FloatValue(f).toInteger(v.Type); !ok || back != v.Bits {
			return 0, false
		}
	}
	if to == Float64 {
		return math.Float64bits(f), true
	}
	narrow := float64(float32(f))
	exact = narrow == f || math.IsNaN(f) || v.Type.IsFloat() && strconv.FormatFloat(narrow, 'g', -1, 32) == v.numberText()
	return math.Float64bits(narrow), exact
}
