package decode

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/google/uuid"

	"penstock/pkg/vqt"
)

var errCutShort = errors.New("the message ends too early")

// avroReader fills a tree. The library's decoder gives maps, which lose the order of
// fields and take an allocation for each. After a fault it reads zeros, so callers check once.
type avroReader struct {
	*tree
	rest     []byte
	unfolded int
	err      error
}

func (t *tree) readAvro(schema *avroType, body []byte) error {
	r := avroReader{tree: t, rest: body}
	if r.read("", schema, 0); len(r.rest) > 0 {
		r.fail(fmt.Errorf("%d bytes are left over", len(r.rest)))
	}
	if r.err != nil {
		return fmt.Errorf("reading Avro: %w", r.err)
	}
	return nil
}

func (r *avroReader) fail(err error) {
	if err != nil && r.err == nil {
		r.err, r.rest = err, nil
	}
}

func (r *avroReader) read(key string, t *avroType, depth int) {
	if t.Type == "union" {
		if t = choose(r, t.members); r.err != nil {
			return
		}
	}
	parent := len(r.nodes)
	switch {
	case depth >= maxDepth:
		r.fail(errTooDeep)
	case t.gives != vqt.Null:
		r.fail(r.add(key, leaf, r.scalar(t)))
	case t.Type == "null":
		r.fail(r.add(key, leaf, vqt.Value{}))
	case t.Type == "bytes" || t.Type == "fixed":
		r.fail(r.add(key, leaf, r.decimal(r.bytes(t), t.Scale)))
	case t.Type == "array":
		r.fail(r.add(key, list, vqt.Value{Type: t.members[0].gives}))
		r.blocks(func() { r.read("", t.members[0], depth+1) })
	case t.Type == "map":
		r.fail(r.add(key, object, vqt.Value{}))
		r.blocks(func() { r.read(r.text(), t.members[0], depth+1) })
	default:
		r.fail(r.add(key, object, vqt.Value{}))
		for i := 0; i < len(t.members) && r.err == nil; i++ {
			r.read(t.Fields[i].Name, t.members[i], depth+1)
		}
	}
	if r.err == nil {
		r.close(parent)
	}
}

// blocks ends with the message or at the tree's limit, whatever count a block claims.
func (r *avroReader) blocks(element func()) {
	for count := r.long(); count != 0; count = r.long() {
		if count < 0 {
			count = -count
			r.long() // its size in bytes
		}
		for ; count != 0 && r.err == nil; count-- {
			element()
		}
	}
}

func (r *avroReader) scalar(t *avroType) vqt.Value {
	switch t.gives {
	case vqt.Bool:
		v, err := vqt.IntValue(int64(r.fixed(1)[0])).Convert(vqt.Bool)
		r.fail(err)
		return v
	case vqt.Int32:
		v, err := vqt.IntValue(r.long()).Convert(vqt.Int32)
		r.fail(err)
		return v
	case vqt.Int64:
		return vqt.IntValue(r.long())
	case vqt.Float32:
		return vqt.Float32Value(math.Float32frombits(binary.LittleEndian.Uint32(r.fixed(4))))
	case vqt.Float64:
		return vqt.FloatValue(math.Float64frombits(binary.LittleEndian.Uint64(r.fixed(8))))
	case vqt.DateTime:
		ns, err := scaled(r.long(), max(t.unit, 1))
		r.fail(err)
		return vqt.TimeValue(ns)
	case vqt.Bytes:
		return vqt.Value{Type: vqt.Bytes, Data: borrow(r.bytes(t))}
	}
	switch t.Type {
	case "enum":
		return r.unfold(choose(r, t.Symbols))
	case "fixed":
		return vqt.StringValue(uuid.UUID(r.fixed(t.Size)).String())
	}
	return vqt.StringValue(r.text())
}

// choose reads the index of a union's branch or an enum's symbol.
func choose[T any](r *avroReader, options []T) (option T) {
	i := r.long()
	if i < 0 || i >= int64(len(options)) {
		r.fail(fmt.Errorf("%d is not one of the schema's %d choices", i, len(options)))
		return option
	}
	return options[i]
}

func (r *avroReader) long() int64 {
	n, length := binary.Varint(r.rest)
	switch {
	case length == 0:
		r.fail(errCutShort)
	case length < 0:
		r.fail(errors.New("an integer has more than 64 bits"))
	default:
		r.rest = r.rest[length:]
	}
	return n
}

func (r *avroReader) take(n int64) (data []byte) {
	if n < 0 || n > int64(len(r.rest)) {
		r.fail(errCutShort)
		return nil
	}
	data, r.rest = r.rest[:n], r.rest[n:]
	return data
}

// fixed always gives its few bytes.
func (r *avroReader) fixed(n int) []byte {
	if data := r.take(int64(n)); r.err == nil {
		return data
	}
	return make([]byte, n)
}

func (r *avroReader) bytes(t *avroType) []byte {
	if t.Type == "fixed" {
		return r.take(int64(t.Size))
	}
	return r.take(r.long())
}

func (r *avroReader) text() string {
	data := r.take(r.long())
	if !utf8.Valid(data) {
		r.fail(errNotUTF8)
	}
	return borrow(data)
}

func (r *avroReader) unfold(text string) vqt.Value {
	if r.unfolded += len(text); r.unfolded > maxUnfolded {
		r.fail(fmt.Errorf("its symbols and decimals come to more than %d bytes", maxUnfolded))
	}
	return vqt.StringValue(text)
}

// decimal gives an integer for the scale 0, else a float64 if one prints the same, and failing those the digits as text.
func (r *avroReader) decimal(data []byte, scale int) vqt.Value {
	const most = 1000 // bytes or decimals
	if len(data) > most || scale > most {
		r.fail(fmt.Errorf("a decimal has more than %d bytes or decimals", most))
		return vqt.Value{}
	}
	n := new(big.Int).SetBytes(data)
	if len(data) > 0 && data[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(data))))
	}
	text := new(big.Rat).SetFrac(n, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)).FloatString(scale)
	if r.unfold(text); scale > 0 {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
		if f, _ := strconv.ParseFloat(text, 64); strconv.FormatFloat(f, 'f', -1, 64) == text {
			return vqt.FloatValue(f)
		}
	}
	if v, _ := number(text); !v.Type.IsFloat() {
		return v
	}
	return vqt.StringValue(text)
}
