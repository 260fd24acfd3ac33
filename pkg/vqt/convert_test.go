package vqt_test

import (
	"math"
	"testing"

	"penstock/pkg/vqt"
)

func TestConvertKeepsTheValue(t *testing.T) {
	ints, _ := vqt.ArrayValue(vqt.Int64, []vqt.Value{vqt.IntValue(1), vqt.IntValue(2)})
	floats, _ := vqt.ArrayValue(vqt.Float64, []vqt.Value{vqt.FloatValue(1), vqt.FloatValue(2)})
	for _, c := range []struct{ from, want vqt.Value }{
		{vqt.IntValue(-128), vqt.Value{Type: vqt.Int8, Bits: vqt.IntValue(-128).Bits}},
		{vqt.IntValue(65535), vqt.Value{Type: vqt.Uint16, Bits: 65535}},
		{vqt.FloatValue(-(1 << 63)), vqt.IntValue(math.MinInt64)},
		{vqt.FloatValue(1 << 63), vqt.UintValue(1 << 63)},
		{vqt.IntValue(1 << 53), vqt.FloatValue(1 << 53)},
		{vqt.FloatValue(0.1), vqt.Float32Value(0.1)},
		{vqt.FloatValue(math.Inf(-1)), vqt.Float32Value(float32(math.Inf(-1)))},
		{vqt.IntValue(1), vqt.BoolValue(true)},
		{ints, floats},
	} {
		if got, err := c.from.Convert(c.want.Type); got != c.want || err != nil {
			t.Errorf("%v: got %v, %v; want %v", c.from, got, err, c.want)
		}
	}
}

func TestConvertRefusesToChangeTheValue(t *testing.T) {
	for _, c := range []struct {
		from vqt.Value
		to   vqt.Type
	}{
		{vqt.IntValue(128), vqt.Int8},
		{vqt.IntValue(-1), vqt.Uint64},
		{vqt.UintValue(1 << 63), vqt.Int64},
		{vqt.FloatValue(1.5), vqt.Int32},
		{vqt.FloatValue(math.NaN()), vqt.Int32},
		{vqt.FloatValue(1 << 64), vqt.Uint64},
		{vqt.IntValue(1<<53 + 1), vqt.Float64},
		{vqt.UintValue(math.MaxUint64), vqt.Float64},
		{vqt.IntValue(1<<24 + 1), vqt.Float32},
		{vqt.FloatValue(0.123456789012), vqt.Float32},
		{vqt.FloatValue(1e300), vqt.Float32},
		{vqt.IntValue(2), vqt.Bool},
		{vqt.StringValue("1"), vqt.Int64},
	} {
		if got, err := c.from.Convert(c.to); err == nil {
			t.Errorf("%v became %v", c.from, got)
		}
	}
}

func TestParseType(t *testing.T) {
	if got, err := vqt.ParseType("Float32[]"); got != vqt.Float32|vqt.Array || err != nil {
		t.Errorf("got %v, %v", got, err)
	}
	for _, name := range []string{"", "real", "real[]", "null[]"} {
		if got, err := vqt.ParseType(name); err == nil {
			t.Errorf("%q gave %v", name, got)
		}
	}
}
