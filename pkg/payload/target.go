package payload

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/twmb/avro"

	"penstock/pkg/vqt"
)

// shape is an Avro type, as far as it matters to writing a value.
type shape uint8

const (
	shapeOther shape = iota // holds no value
	shapeNull
	shapeBoolean
	shapeInt
	shapeLong
	shapeFloat
	shapeDouble
	shapeString
	shapeBytes
	shapeEnum
	shapeFixed
	shapeArray
	shapeDecimal
	shapeUUID
	shapeInstant // a count of some unit since 1970
	shapeInstantRecord
)

// shapesFor lists the shapes that may hold a type's values, the most natural first.
func shapesFor(t vqt.Type) []shape {
	switch t {
	case vqt.Null:
		return []shape{shapeNull}
	case vqt.Bool:
		return []shape{shapeBoolean}
	case vqt.Int8, vqt.Int16, vqt.Int32, vqt.Uint8, vqt.Uint16:
		return []shape{shapeInt, shapeLong, shapeInstant, shapeDecimal, shapeDouble, shapeFloat}
	case vqt.Int64, vqt.Uint32, vqt.Uint64:
		return []shape{shapeLong, shapeInstant, shapeInt, shapeDecimal, shapeDouble, shapeFloat}
	case vqt.Float32:
		return []shape{shapeFloat, shapeDouble, shapeDecimal, shapeLong, shapeInt}
	case vqt.Float64:
		return []shape{shapeDouble, shapeDecimal, shapeFloat, shapeLong, shapeInt}
	case vqt.String:
		return []shape{shapeString, shapeEnum, shapeUUID, shapeBytes, shapeFixed}
	case vqt.Bytes:
		return []shape{shapeBytes, shapeFixed}
	case vqt.DateTime:
		return []shape{shapeInstant, shapeInstantRecord, shapeString}
	}
	return []shape{shapeArray}
}

// target writes values into a field's type. JSON holds them to the type as binary does.
type target struct {
	branches []*branch
	takers   [2 * vqt.Array][]*branch // by type, in the order to try
}

// branch is a member of a union, or a type that is no union.
type branch struct {
	node  *avro.SchemaNode
	json  bool
	shape shape
	// prefix is its index in the union, in binary.
	prefix string
	// holds is the type that a value must convert to, if any.
	holds vqt.Type
	unit  int64   // of an instant, in nanoseconds
	items *target // of an array
}

func newTarget(node *avro.SchemaNode, asJSON bool) *target {
	t := new(target)
	if node.Type != "union" {
		t.branches = []*branch{newBranch(node, asJSON)}
	}
	for i := range node.Branches {
		b := newBranch(&node.Branches[i], asJSON)
		if !asJSON {
			b.prefix = string(binary.AppendVarint(nil, int64(i)))
		}
		t.branches = append(t.branches, b)
	}
	for i := range t.takers {
		typ := vqt.Type(i)
		for _, s := range shapesFor(typ) {
			for _, b := range t.branches {
				if typ.Valid() && b.shape == s && (s != shapeArray || b.items.takes(typ.Elem())) {
					t.takers[typ] = append(t.takers[typ], b)
				}
			}
		}
	}
	return t
}

func newBranch(node *avro.SchemaNode, asJSON bool) *branch {
	b := &branch{node: node, json: asJSON}
	switch node.Type {
	case "null":
		b.shape = shapeNull
	case "boolean":
		b.shape = shapeBoolean
	case "int":
		b.shape, b.holds = shapeInt, vqt.Int32
	case "long":
		b.shape, b.holds = shapeLong, vqt.Int64
	case "float":
		b.shape, b.holds = shapeFloat, vqt.Float32
	case "double":
		b.shape, b.holds = shapeDouble, vqt.Float64
	case "string":
		b.shape = shapeString
	case "bytes":
		b.shape, b.holds = shapeBytes, vqt.Bytes
	case "fixed":
		b.shape, b.holds = shapeFixed, vqt.Bytes
	case "enum":
		b.shape = shapeEnum
	case "array":
		b.shape, b.items = shapeArray, newTarget(node.Items, asJSON)
	case "record":
		if node.Namespace == namespace && node.Name == instantRecord && len(node.Fields) == 1 && node.Fields[0].Type.Type == "long" {
			b.shape = shapeInstantRecord
		}
	}
	// Avro ignores a logical type on a type that it is not meant for.
	switch node.Type + " " + strings.TrimPrefix(node.LogicalType, "local-") {
	case "bytes decimal", "fixed decimal":
		b.shape, b.holds = shapeDecimal, vqt.Null
	case "string uuid", "fixed uuid":
		if node.Type == "string" || node.Size == len(uuid.UUID{}) {
			b.shape, b.holds = shapeUUID, vqt.Null
		}
	case "int date":
		b.shape, b.unit = shapeInstant, 86400e9
	case "long timestamp-millis":
		b.shape, b.unit = shapeInstant, 1e6
	case "long timestamp-micros":
		b.shape, b.unit = shapeInstant, 1e3
	case "long timestamp-nanos":
		b.shape, b.unit = shapeInstant, 1
	}
	return b
}

func (t *target) String() string {
	var names []string
	for _, b := range t.branches {
		names = append(names, cmp.Or(b.node.LogicalType, b.node.Type))
	}
	return strings.Join(names, " or ")
}

func (t *target) takes(typ vqt.Type) bool { return len(t.takers[typ]) > 0 }

func (t *target) find(s shape) *branch {
	if i := slices.IndexFunc(t.branches, func(b *branch) bool { return b.shape == s }); i >= 0 {
		return t.branches[i]
	}
	return nil
}

// append uses the first branch that holds the value exactly.
func (t *target) append(dst []byte, v vqt.Value) ([]byte, error) {
	var first error
	for _, b := range t.takers[v.Type] {
		written, err := b.append(dst, v)
		if err == nil {
			return written, nil
		}
		first = cmp.Or(first, err)
	}
	if first == nil {
		first = fmt.Errorf("a value of type %s does not fit %s", v.Type, t)
	}
	return nil, first
}

func (b *branch) append(dst []byte, v vqt.Value) (_ []byte, err error) {
	if v.Type == vqt.DateTime || b.holds != v.Type && b.holds != vqt.Null {
		if v, err = b.convert(v); err != nil {
			return nil, err
		}
	}
	if b.shape > shapeBytes {
		return b.appendChecked(append(dst, b.prefix...), v)
	}
	if b.json {
		return vqt.AppendJSON(dst, v), nil
	}
	switch dst = append(dst, b.prefix...); b.shape {
	case shapeBoolean:
		return append(dst, byte(v.Bits)), nil
	case shapeInt, shapeLong:
		return binary.AppendVarint(dst, v.Int()), nil
	case shapeFloat:
		return binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(v.Float()))), nil
	case shapeDouble:
		return binary.LittleEndian.AppendUint64(dst, v.Bits), nil
	case shapeString, shapeBytes:
		return appendCounted(dst, v.Data), nil
	}
	return dst, nil
}

func (b *branch) convert(v vqt.Value) (vqt.Value, error) {
	switch {
	case isNegativeZero(v) && !b.holds.IsFloat():
		return v, b.misfit(v)
	case v.Type != vqt.DateTime:
		return v.Convert(b.holds)
	case b.shape == shapeString:
		return timeText(v), nil
	case b.shape == shapeInstantRecord:
		return v, nil
	case v.Int()%b.unit != 0:
		return v, b.misfit(v)
	}
	return vqt.IntValue(v.Int() / b.unit), nil
}

// appendChecked writes the shapes that are more than a primitive.
func (b *branch) appendChecked(dst []byte, v vqt.Value) ([]byte, error) {
	start, fits := len(dst), true
	switch b.shape {
	case shapeArray:
		return b.appendArray(dst, v)
	case shapeEnum:
		symbol := slices.Index(b.node.Symbols, v.Data)
		dst, fits = binary.AppendVarint(dst, int64(symbol)), symbol >= 0
	case shapeFixed:
		dst, fits = append(dst, v.Data...), len(v.Data) == b.node.Size
	case shapeDecimal:
		dst, fits = b.appendDecimal(dst, v)
	case shapeUUID:
		id, err := uuid.Parse(v.Data)
		if fits = err == nil && len(v.Data) == 36; b.node.Type == "fixed" {
			dst = append(dst, id[:]...)
		} else {
			dst = appendCounted(dst, v.Data)
		}
	default:
		dst = binary.AppendVarint(dst, v.Int())
	}
	switch {
	case !fits:
		return nil, b.misfit(v)
	case b.json:
		return vqt.AppendJSON(dst[:start], v), nil
	}
	return dst, nil
}

func (b *branch) appendArray(dst []byte, v vqt.Value) (_ []byte, err error) {
	count := 0
	for range v.Elements() {
		count++
	}
	if b.json {
		dst = append(dst, '[')
	} else if count > 0 {
		dst = binary.AppendVarint(dst, int64(count))
	}
	for element := range v.Elements() {
		if dst, err = b.items.append(dst, element); err != nil {
			return nil, fmt.Errorf("in the array: %w", err)
		}
		if b.json {
			dst = append(dst, ',')
		}
	}
	if b.json {
		return closeJSON(dst, ']'), nil
	}
	return append(dst, noMoreElements...), nil
}

// appendDecimal writes the unscaled number in big-endian two's complement.
func (b *branch) appendDecimal(dst []byte, v vqt.Value) (_ []byte, fits bool) {
	const most = 1000 // digits or bytes: no float needs them, and a schema could ask for billions
	r := asRatio(v)
	if r == nil || isNegativeZero(v) || max(b.node.Scale, b.node.Size) > most {
		return dst, false
	}
	r.Mul(r, new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(b.node.Scale)), nil)))
	n := r.Num()
	if !r.IsInt() || len(strings.TrimPrefix(n.String(), "-")) > b.node.Precision {
		return dst, false
	}
	size := b.node.Size // the schema's parser saw to it that the precision fits
	if b.node.Type == "bytes" {
		size = n.BitLen()/8 + 1
		dst = binary.AppendVarint(dst, int64(size))
	}
	if n.Sign() < 0 {
		n.Add(n, new(big.Int).Lsh(big.NewInt(1), uint(8*size)))
	}
	return append(dst, n.FillBytes(make([]byte, size))...), true
}

func (b *branch) misfit(v vqt.Value) error {
	return fmt.Errorf("%.64s does not fit the %s exactly", vqt.AppendJSON(nil, v), cmp.Or(b.node.LogicalType, b.node.Type))
}

func isNegativeZero(v vqt.Value) bool { return v.Type.IsFloat() && v.Bits == 1<<63 }

func timeText(v vqt.Value) vqt.Value {
	return vqt.StringValue(string(vqt.AppendTime(nil, v.Int())))
}

// appendCounted writes an Avro string or bytes.
func appendCounted(dst []byte, data string) []byte {
	return append(binary.AppendVarint(dst, int64(len(data))), data...)
}
