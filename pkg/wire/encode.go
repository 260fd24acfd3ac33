package wire

import (
	"math"
	"slices"

	"penstock/pkg/vqt"
	penstockv1 "penstock/proto/penstock/v1"
)

// Encode gives the columnar form of a batch whose Items index a stream's table,
// after newNames are added to it. The batch may be reused at once.
func Encode(b *vqt.Batch, newNames []string) *penstockv1.Columns {
	values := &penstockv1.Values{}
	c := &penstockv1.Columns{
		Names:     slices.Clone(newNames),
		Items:     make([]uint32, b.Len()),
		Values:    values,
		TimesNs:   slices.Clone(shared(b.Times)),
		Qualities: slices.Clone(shared(b.Qualities)),
	}
	for i, item := range b.Items {
		c.Items[i] = uint32(item)
	}
	types := shared(b.Types)
	values.Types = make([]penstockv1.Type, len(types))
	for i, t := range types {
		values.Types[i] = wireType(t)
	}
	if len(types) == 1 && types[0].IsFloat() {
		values.Doubles = make([]float64, b.Len())
		for i, bits := range b.Bits {
			values.Doubles[i] = math.Float64frombits(bits)
		}
		return c
	}
	for i := range b.Types {
		appendValue(values, b.Value(i))
	}
	return c
}

// shared cuts a column down to one entry if all are the same.
func shared[T comparable](column []T) []T {
	if len(column) > 1 && slices.Equal(column[1:], column[:len(column)-1]) {
		return column[:1]
	}
	return column
}

func appendValue(to *penstockv1.Values, v vqt.Value) {
	switch t := v.Type; {
	case t == vqt.Null:
	case t.IsArray():
		to.Arrays = append(to.Arrays, encodeArray(v))
	case t.IsFloat():
		to.Doubles = append(to.Doubles, v.Float())
	case t.IsUnsigned():
		to.Uints = append(to.Uints, v.Bits)
	case t == vqt.String:
		to.Strings = append(to.Strings, v.Data)
	case t == vqt.Bytes:
		to.Blobs = append(to.Blobs, []byte(v.Data))
	default:
		to.Ints = append(to.Ints, v.Int())
	}
}

func encodeArray(v vqt.Value) *penstockv1.Values {
	array := &penstockv1.Values{Types: []penstockv1.Type{wireType(v.Type.Elem())}}
	for e := range v.Elements() {
		appendValue(array, e)
	}
	return array
}

// ToPoint gives the row form of a point, with its type and time always set.
func ToPoint(item string, p vqt.Point) *penstockv1.Point {
	v := p.Value
	row := &penstockv1.Point{Item: item, Type: wireType(v.Type), Quality: p.Quality, TimeNs: new(p.Time)}
	switch t := v.Type; {
	case t == vqt.Null:
	case t.IsArray():
		row.Value = &penstockv1.Point_ArrayValue{ArrayValue: encodeArray(v)}
	case t.IsFloat():
		row.Value = &penstockv1.Point_DoubleValue{DoubleValue: v.Float()}
	case t.IsUnsigned():
		row.Value = &penstockv1.Point_UintValue{UintValue: v.Bits}
	case t == vqt.Bool:
		row.Value = &penstockv1.Point_BoolValue{BoolValue: v.Bits != 0}
	case t == vqt.String:
		row.Value = &penstockv1.Point_StringValue{StringValue: v.Data}
	case t == vqt.Bytes:
		row.Value = &penstockv1.Point_BytesValue{BytesValue: []byte(v.Data)}
	default:
		row.Value = &penstockv1.Point_IntValue{IntValue: v.Int()}
	}
	return row
}
