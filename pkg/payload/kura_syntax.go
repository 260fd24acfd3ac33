package payload

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math"
	"strconv"

	"github.com/klauspost/compress/gzip"
	"google.golang.org/protobuf/encoding/protowire"

	"penstock/pkg/vqt"
)

// kuraJSON is Kura's simple JSON.
type kuraJSON struct{}

func (kuraJSON) name(name string) []byte { return appendKey(nil, name) }

func (kuraJSON) bodySize(n int) int { return base64.StdEncoding.EncodedLen(n) }

func (kuraJSON) appendMetric(dst, name []byte, v vqt.Value) ([]byte, error) {
	return append(vqt.AppendJSON(append(dst, name...), v), ','), nil
}

func (kuraJSON) appendPayload(dst []byte, p *kuraPayload) []byte {
	dst = strconv.AppendInt(append(dst, `{"sentOn":`...), floorDiv(p.time, 1e6), 10)
	if p.fields[roleLatitude].Type != vqt.Null {
		dst = append(dst, `,"position":{`...)
		for r, v := range p.fields[:roleBody] {
			if v.Type != vqt.Null {
				dst = append(vqt.AppendJSON(appendKey(dst, role(r).String()), v), ',')
			}
		}
		dst = closeJSON(dst, '}')
	}
	dst = closeJSON(append(append(dst, `,"metrics":{`...), p.metrics...), '}')
	if body := p.fields[roleBody]; body.Type != vqt.Null {
		dst = vqt.AppendJSON(append(dst, `,"body":`...), body)
	}
	return append(dst, '}')
}

// The field numbers of a payload and of a metric.
const (
	payloadTimestamp = 1
	payloadPosition  = 2
	payloadMetric    = 5000
	payloadBody      = 5001

	metricName = 1
	metricType = 2
	// A metric's value is in the field metricValue + its type.
	metricValue = 3
)

// The types of a metric.
const (
	kuraDouble = iota
	kuraFloat
	kuraInt64
	kuraInt32
	kuraBool
	kuraString
	kuraBytes
)

// kuraProtobuf is Kura's protobuf.
type kuraProtobuf struct {
	nested []byte
	zip    *gzip.Writer // nil for no compression
	zipped bytes.Buffer
}

func newKuraProtobuf(compress bool) *kuraProtobuf {
	k := new(kuraProtobuf)
	if compress {
		k.zip, _ = gzip.NewWriterLevel(nil, gzip.BestSpeed) // the level is valid
	}
	return k
}

func (*kuraProtobuf) name(name string) []byte {
	return appendProtoField(nil, metricName, vqt.StringValue(name))
}

func (*kuraProtobuf) bodySize(n int) int { return n }

func (k *kuraProtobuf) appendMetric(dst, name []byte, v vqt.Value) ([]byte, error) {
	typ := kuraInt32
	switch v.Type {
	case vqt.Float64:
		typ = kuraDouble
	case vqt.Float32:
		typ = kuraFloat
	case vqt.Int64, vqt.Uint32, vqt.Uint64:
		if typ = kuraInt64; v.Type == vqt.Uint64 && v.Bits > math.MaxInt64 {
			return nil, fmt.Errorf("%d does not fit a Kura metric, whose integers are signed", v.Bits)
		}
	case vqt.Bool:
		typ = kuraBool
	case vqt.String:
		typ = kuraString
	case vqt.DateTime:
		typ, v = kuraString, timeText(v)
	case vqt.Bytes:
		typ = kuraBytes
	}
	k.nested = append(append(k.nested[:0], name...), metricType<<3|byte(protowire.VarintType), byte(typ))
	k.nested = appendProtoField(k.nested, protowire.Number(metricValue+typ), v)
	return protowire.AppendBytes(protowire.AppendTag(dst, payloadMetric, protowire.BytesType), k.nested), nil
}

func (k *kuraProtobuf) appendPayload(dst []byte, p *kuraPayload) []byte {
	start := len(dst)
	dst = appendProtoField(dst, payloadTimestamp, vqt.IntValue(floorDiv(p.time, 1e6)))
	if p.fields[roleLatitude].Type != vqt.Null {
		k.nested = k.nested[:0]
		for r, v := range p.fields[:roleBody] {
			k.nested = appendProtoField(k.nested, protowire.Number(r), v)
		}
		dst = protowire.AppendBytes(protowire.AppendTag(dst, payloadPosition, protowire.BytesType), k.nested)
	}
	dst = appendProtoField(append(dst, p.metrics...), payloadBody, p.fields[roleBody])
	const tooShortToGain = 100 // gzip's own frame takes 23 bytes
	if k.zip == nil || len(dst)-start < tooShortToGain {
		return dst
	}
	k.zipped.Reset()
	k.zip.Reset(&k.zipped)
	_, _ = k.zip.Write(dst[start:]) // a bytes.Buffer never fails
	_ = k.zip.Close()
	if k.zipped.Len() < len(dst)-start {
		return append(dst[:start], k.zipped.Bytes()...)
	}
	return dst
}

// appendProtoField writes nothing for null.
func appendProtoField(dst []byte, number protowire.Number, v vqt.Value) []byte {
	switch v.Type {
	case vqt.Null:
		return dst
	case vqt.Float64:
		return protowire.AppendFixed64(protowire.AppendTag(dst, number, protowire.Fixed64Type), v.Bits)
	case vqt.Float32:
		return protowire.AppendFixed32(protowire.AppendTag(dst, number, protowire.Fixed32Type), math.Float32bits(float32(v.Float())))
	case vqt.String, vqt.Bytes:
		return protowire.AppendString(protowire.AppendTag(dst, number, protowire.BytesType), v.Data)
	}
	return protowire.AppendVarint(protowire.AppendTag(dst, number, protowire.VarintType), v.Bits)
}
