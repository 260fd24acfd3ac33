package wire

import (
	"errors"
	"fmt"
	"unicode/utf8"

	"penstock/pkg/vqt"
	penstockv1 "penstock/proto/penstock/v1"
)

// The API numbers the scalar types in vqt's order, from TYPE_NULL.

func scalarType(t penstockv1.Type) (vqt.Type, error) {
	if t < penstockv1.Type_TYPE_NULL || t > penstockv1.Type_TYPE_DATETIME {
		return 0, fmt.Errorf("type %s is not allowed here", t)
	}
	return vqt.Type(t - penstockv1.Type_TYPE_NULL), nil
}

func wireType(t vqt.Type) penstockv1.Type {
	if t.IsArray() {
		return penstockv1.Type_TYPE_ARRAY
	}
	return penstockv1.Type(t) + penstockv1.Type_TYPE_NULL
}

// cursor holds the entries of a Values that no value has taken yet.
type cursor struct {
	doubles []float64
	ints    []int64
	uints   []uint64
	strings []string
	blobs   [][]byte
	arrays  []*penstockv1.Values
}

func newCursor(v *penstockv1.Values) cursor {
	return cursor{v.GetDoubles(), v.GetInts(), v.GetUints(), v.GetStrings(), v.GetBlobs(), v.GetArrays()}
}

// next takes a value of type t.
func (c *cursor) next(t penstockv1.Type) (vqt.Value, error) {
	if t == penstockv1.Type_TYPE_ARRAY {
		return take(&c.arrays, "arrays", arrayValue)
	}
	switch to, err := scalarType(t); {
	case err != nil || to == vqt.Null:
		return vqt.Value{}, err
	case to == vqt.String:
		return take(&c.strings, "strings", stringValue)
	case to == vqt.Bytes:
		return take(&c.blobs, "blobs", bytesValue)
	case to.IsFloat():
		return take(&c.doubles, "doubles", func(f float64) (vqt.Value, error) { return vqt.FloatValue(f).Convert(to) })
	case to.IsUnsigned():
		return take(&c.uints, "uints", func(n uint64) (vqt.Value, error) { return vqt.UintValue(n).Convert(to) })
	default:
		return take(&c.ints, "ints", func(n int64) (vqt.Value, error) { return vqt.IntValue(n).Convert(to) })
	}
}

func take[T any](column *[]T, name string, value func(T) (vqt.Value, error)) (vqt.Value, error) {
	if len(*column) == 0 {
		return vqt.Value{}, fmt.Errorf("the column %s has no entry left for its value", name)
	}
	entry := (*column)[0]
	*column = (*column)[1:]
	return value(entry)
}

func (c *cursor) lengths() [6]int {
	return [...]int{len(c.doubles), len(c.ints), len(c.uints), len(c.strings), len(c.blobs), len(c.arrays)}
}

// finish refuses leftovers, which mean that the sender's columns are out of step.
func (c *cursor) finish() error {
	for i, left := range c.lengths() {
		if left > 0 {
			name := [...]string{"doubles", "ints", "uints", "strings", "blobs", "arrays"}[i]
			return fmt.Errorf("the column %s has %d entries left over, which no value's type calls for", name, left)
		}
	}
	return nil
}

func stringValue(s string) (vqt.Value, error) {
	if !utf8.ValidString(s) {
		return vqt.Value{}, errors.New("the string is not UTF-8: send it as bytes")
	}
	return vqt.StringValue(s), vqt.CheckSize(len(s))
}

func bytesValue(b []byte) (vqt.Value, error) { return vqt.BytesValue(b), vqt.CheckSize(len(b)) }

func arrayValue(array *penstockv1.Values) (vqt.Value, error) {
	types := array.GetTypes()
	if len(types) != 1 {
		return vqt.Value{}, fmt.Errorf("an array needs exactly one entry in types, not %d", len(types))
	}
	elem, err := scalarType(types[0])
	if err != nil || elem == vqt.Null {
		return vqt.Value{}, fmt.Errorf("an array cannot hold %s", types[0])
	}
	c, count := newCursor(array), 0
	for _, n := range c.lengths() {
		count += n
	}
	// Each element takes eight bytes or more, however few it took on the wire.
	if err := vqt.CheckSize(8 * count); err != nil {
		return vqt.Value{}, err
	}
	data := make([]byte, 0, 8*count)
	for i := range count {
		e, err := c.next(types[0])
		if err != nil {
			return vqt.Value{}, fmt.Errorf("element %d of the %s array: %w", i+1, elem, err)
		}
		data = vqt.AppendElement(data, e)
	}
	return vqt.Value{Type: elem | vqt.Array, Data: string(data)}, vqt.CheckSize(len(data))
}
