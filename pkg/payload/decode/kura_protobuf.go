package decode

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"penstock/pkg/vqt"
)

// The field numbers of a payload.
const timestampField, positionField, metricField, bodyField = 1, 2, 5000, 5001

// protoField is a field of a protobuf message, with the bits of a number or the bytes of anything else.
type protoField struct {
	number protowire.Number
	wire   protowire.Type
	bits   uint64
	data   []byte
}

func eachField(data []byte, visit func(protoField) error) error {
	for len(data) > 0 {
		number, wire, length := protowire.ConsumeField(data)
		if length < 0 {
			return protowire.ParseError(length)
		}
		_, _, tag := protowire.ConsumeTag(data)
		f := protoField{number: number, wire: wire}
		switch value := data[tag:length]; wire {
		case protowire.VarintType:
			f.bits, _ = protowire.ConsumeVarint(value)
		case protowire.Fixed64Type:
			f.bits, _ = protowire.ConsumeFixed64(value)
		case protowire.Fixed32Type:
			bits, _ := protowire.ConsumeFixed32(value)
			f.bits = uint64(bits)
		case protowire.BytesType:
			f.data, _ = protowire.ConsumeBytes(value)
		}
		if err := visit(f); err != nil {
			return err
		}
		data = data[length:]
	}
	return nil
}

func (f protoField) as(typ vqt.Type) (vqt.Value, error) {
	switch varint := f.wire == protowire.VarintType; {
	case typ == vqt.Float64 && f.wire == protowire.Fixed64Type, typ == vqt.Int64 && varint:
		return vqt.Value{Type: typ, Bits: f.bits}, nil
	case typ == vqt.Float32 && f.wire == protowire.Fixed32Type:
		return vqt.Float32Value(math.Float32frombits(uint32(f.bits))), nil
	case typ == vqt.Int32 && varint:
		return signed(typ, int64(int32(f.bits))), nil
	case typ == vqt.Bool && varint:
		return vqt.BoolValue(f.bits != 0), nil
	case f.wire == protowire.BytesType && (typ == vqt.Bytes || typ == vqt.String && utf8.Valid(f.data)):
		return vqt.Value{Type: typ, Data: borrow(f.data)}, nil
	}
	return vqt.Value{}, fmt.Errorf("field %d is no %s", f.number, typ)
}

func (t *tree) addField(key string, f protoField, typ vqt.Type) error {
	v, err := f.as(typ)
	if err != nil {
		return err
	}
	return t.add(key, leaf, v)
}

// readProtobuf fills a tree from a payload, which may be gzipped.
func (k *kura) readProtobuf(t *tree, data []byte) (err error) {
	if bytes.HasPrefix(data, []byte{0x1f, 0x8b}) {
		if data, err = k.gunzip(data); err != nil {
			return fmt.Errorf("reading gzip: %w", err)
		}
	}
	_ = t.add("", object, vqt.Value{}) // the tree is empty
	group := absent                    // the metrics being read
	err = eachField(data, func(f protoField) error {
		if f.number != metricField {
			group = absent
		}
		switch f.number {
		case timestampField:
			return t.addField(sentOn, f, vqt.Int64)
		case bodyField:
			return t.addField(body, f, vqt.Bytes)
		case positionField:
			return t.readPosition(f)
		case metricField:
			if group == absent {
				group = len(t.nodes)
				if err := t.add(metrics, object, vqt.Value{}); err != nil {
					return err
				}
			}
			defer t.close(group)
			return t.readMetric(f)
		}
		return nil // an extension
	})
	if t.close(0); err == nil && len(t.nodes) == 1 {
		err = errors.New("it has none of a payload's fields")
	}
	if err != nil {
		return fmt.Errorf("reading Kura protobuf: %w", err)
	}
	return nil
}

func (k *kura) gunzip(data []byte) ([]byte, error) {
	if k.unzipped.Reset(); k.unzipped.Cap() > 1<<20 {
		k.unzipped = bytes.Buffer{}
	}
	if err := k.unzip.Reset(bytes.NewReader(data)); err != nil {
		return nil, err
	}
	size, err := k.unzipped.ReadFrom(io.LimitReader(&k.unzip, maxUnfolded+1))
	if size > maxUnfolded {
		return nil, fmt.Errorf("it holds more than %d bytes", maxUnfolded)
	}
	return k.unzipped.Bytes(), err
}

func (t *tree) readPosition(of protoField) error {
	const timestamp = 7
	names := [...]string{1: "latitude", "longitude", "altitude", "precision", "heading", "speed", positionTime, "satellites", "status"}
	parent := len(t.nodes)
	if _, err := of.as(vqt.Bytes); err != nil {
		return err
	}
	if err := t.add(position, object, vqt.Value{}); err != nil {
		return err
	}
	defer t.close(parent)
	return eachField(of.data, func(f protoField) error {
		switch {
		case f.number < timestamp:
			return t.addField(names[f.number], f, vqt.Float64)
		case f.number == timestamp:
			return t.addField(names[f.number], f, vqt.Int64)
		case int(f.number) < len(names):
			return t.addField(names[f.number], f, vqt.Int32)
		}
		return nil
	})
}

func (t *tree) readMetric(of protoField) error {
	const name, typ, firstValue = 1, 2, 3
	types := [...]vqt.Type{vqt.Float64, vqt.Float32, vqt.Int64, vqt.Int32, vqt.Bool, vqt.String, vqt.Bytes}
	var fields [firstValue + len(types)]protoField
	err := eachField(of.data, func(f protoField) error {
		if int(f.number) < len(fields) {
			fields[f.number] = f
		}
		return nil
	})
	if err != nil {
		return err
	}
	key, err := fields[name].as(vqt.String)
	which := fields[typ].bits
	switch {
	case err != nil || fields[typ].number == 0 || which >= uint64(len(types)):
		return errors.New("a metric lacks its name or a known type")
	case fields[firstValue+which].number == 0:
		return t.add(key.Data, leaf, vqt.Value{})
	}
	return t.addField(key.Data, fields[firstValue+which], types[which])
}
