package opcua

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/gopcua/opcua/ua"

	"penstock/pkg/input/opcua/channel"
	"penstock/pkg/vqt"
)

// pointOf gives a value as the server sent it. One that no point can hold becomes null, with a bad quality and the reason.
func pointOf(v *channel.Value, now int64) (p vqt.Point, err error) {
	p.Quality, p.Time = uint32(v.Status), now
	if ns, ok := nanoseconds(v.Source); ok {
		p.Time = ns
	} else if ns, ok := nanoseconds(v.Server); ok {
		p.Time = ns
	}
	if p.Value, err = valueOf(v.Variant); err != nil && !isBad(v.Status) {
		p.Quality = uint32(ua.StatusBadNotSupported)
	}
	return p, err
}

// nanoseconds fails for a time outside the years 1678 to 2262, as the null time is.
func nanoseconds(t channel.Time) (int64, bool) {
	const at1970, most = 116_444_736_000_000_000, math.MaxInt64 / 100
	return (t.Ticks-at1970)*100 + int64(t.Picoseconds%10_000/100), at1970-most < t.Ticks && t.Ticks < at1970+most
}

func typeOf(t ua.TypeID) vqt.Type {
	switch t {
	case ua.TypeIDBoolean:
		return vqt.Bool
	case ua.TypeIDSByte:
		return vqt.Int8
	case ua.TypeIDInt16:
		return vqt.Int16
	case ua.TypeIDInt32:
		return vqt.Int32
	case ua.TypeIDInt64:
		return vqt.Int64
	case ua.TypeIDByte:
		return vqt.Uint8
	case ua.TypeIDUint16:
		return vqt.Uint16
	case ua.TypeIDUint32, ua.TypeIDStatusCode:
		return vqt.Uint32
	case ua.TypeIDUint64:
		return vqt.Uint64
	case ua.TypeIDFloat:
		return vqt.Float32
	case ua.TypeIDDouble:
		return vqt.Float64
	case ua.TypeIDString, ua.TypeIDGUID, ua.TypeIDXMLElement, ua.TypeIDNodeID, ua.TypeIDExpandedNodeID, ua.TypeIDQualifiedName, ua.TypeIDLocalizedText:
		return vqt.String
	case ua.TypeIDByteString:
		return vqt.Bytes
	case ua.TypeIDDateTime:
		return vqt.DateTime
	}
	return vqt.Null
}

// valueOf reads a variant that has been vetted. A matrix is flat on the wire, with the last index running fastest.
func valueOf(variant []byte) (v vqt.Value, err error) {
	b := ua.NewBuffer(variant)
	mask, length := b.ReadByte(), int32(1)
	id, isArray := ua.TypeID(mask&^(ua.VariantArrayValues|ua.VariantArrayDimensions)), mask&ua.VariantArrayValues != 0
	if isArray {
		length = b.ReadInt32()
	}
	t := typeOf(id)
	switch {
	case id == ua.TypeIDNull, length < 0:
		return v, nil
	case id == ua.TypeIDExtensionObject:
		return v, errors.New("a structure: subscribe to its members")
	case t == vqt.Null:
		return v, fmt.Errorf("a value of type %s", strings.TrimPrefix(id.String(), "TypeID"))
	case !isArray:
		return readScalar(b, id, t)
	case length > vqt.MaxValueSize/8:
		return v, fmt.Errorf("an array of more than %d elements", vqt.MaxValueSize/8)
	}
	data := make([]byte, 0, 8*length)
	for range length {
		element, err := readScalar(b, id, t)
		if err != nil {
			return v, err
		} else if element.Type == vqt.Null {
			return v, errors.New("an array that holds the null time")
		}
		t, data = element.Type, vqt.AppendElement(data, element) // one string that is not UTF-8 makes all bytes, which are packed alike
	}
	return vqt.Value{Type: t | vqt.Array, Data: string(data)}, nil
}

func readScalar(b *ua.Buffer, id ua.TypeID, t vqt.Type) (vqt.Value, error) {
	v := vqt.Value{Type: t}
	switch t {
	case vqt.Bool:
		v = vqt.BoolValue(b.ReadBool())
	case vqt.Int8:
		v.Bits = uint64(b.ReadInt8())
	case vqt.Int16:
		v.Bits = uint64(b.ReadInt16())
	case vqt.Int32:
		v.Bits = uint64(b.ReadInt32())
	case vqt.Uint8:
		v.Bits = uint64(b.ReadByte())
	case vqt.Uint16:
		v.Bits = uint64(b.ReadUint16())
	case vqt.Uint32:
		v.Bits = uint64(b.ReadUint32())
	case vqt.Int64, vqt.Uint64, vqt.Float64:
		v.Bits = b.ReadUint64()
	case vqt.Float32:
		v = vqt.Float32Value(b.ReadFloat32())
	case vqt.DateTime:
		ticks := b.ReadInt64()
		if ns, ok := nanoseconds(channel.Time{Ticks: ticks}); ok {
			return vqt.TimeValue(ns), nil
		} else if ticks == 0 {
			return vqt.Value{}, nil
		}
		return vqt.Value{}, errors.New("a time outside the years 1678 to 2262")
	default:
		if v.Data = readText(b, id); t == vqt.String && !utf8.ValidString(v.Data) { // as from a controller that writes Latin-1
			v.Type = vqt.Bytes
		}
	}
	return v, nil
}

func readText(b *ua.Buffer, id ua.TypeID) string {
	switch id {
	case ua.TypeIDGUID:
		return readStruct[ua.GUID](b).String()
	case ua.TypeIDNodeID:
		return readStruct[ua.NodeID](b).String()
	case ua.TypeIDExpandedNodeID:
		return expandedText(readStruct[ua.ExpandedNodeID](b))
	case ua.TypeIDLocalizedText:
		return readStruct[ua.LocalizedText](b).Text
	case ua.TypeIDQualifiedName:
		name := readStruct[ua.QualifiedName](b)
		return fmt.Sprintf("%d:%s", name.NamespaceIndex, name.Name)
	}
	return b.ReadString()
}

func readStruct[T any](b *ua.Buffer) *T {
	value := new(T)
	b.ReadStruct(value)
	return value
}

func expandedText(id *ua.ExpandedNodeID) string {
	text := id.NodeID.String()
	if id.NamespaceURI != "" {
		text = "nsu=" + id.NamespaceURI + ";" + text
	}
	if id.ServerIndex != 0 {
		text = fmt.Sprintf("svr=%d;%s", id.ServerIndex, text)
	}
	return text
}
