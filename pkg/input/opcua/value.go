package opcua

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/gopcua/opcua/ua"

	"penstock/pkg/vqt"
)

var errNotUTF8 = errors.New("a string that is not UTF-8")

// pointOf gives a value as the server sent it. One that no point can hold becomes null, with a bad quality and the reason.
func pointOf(v *ua.DataValue, now int64) (p vqt.Point, err error) {
	p.Quality, p.Time = uint32(v.Status), now
	if ns, ok := nanoseconds(v.SourceTimestamp); ok {
		p.Time = ns + int64(v.SourcePicoseconds%10_000/100) // which count 10 ps
	} else if ns, ok := nanoseconds(v.ServerTimestamp); ok {
		p.Time = ns + int64(v.ServerPicoseconds%10_000/100)
	}
	if p.Value, err = valueOf(v.Value); err != nil && !isBad(v.Status) {
		p.Quality = uint32(ua.StatusBadNotSupported)
	}
	return p, err
}

// nanoseconds fails for the null time, and for one outside the years 1678 to 2262. The codec lets
// those wrap around by a multiple of 2^64 ns, which for no date up to 9999 is a whole number of 100 ns ticks.
func nanoseconds(t time.Time) (int64, bool) {
	ns := t.UnixNano()
	return ns, !t.IsZero() && ns%100 == 0 && ns < math.MaxInt64-100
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

func valueOf(v *ua.Variant) (vqt.Value, error) {
	t := typeOf(v.Type())
	switch {
	case v.Type() == ua.TypeIDNull, v.ArrayLength() < 0:
		return vqt.Value{}, nil
	case v.Type() == ua.TypeIDExtensionObject:
		return vqt.Value{}, errors.New("a structure: subscribe to its members")
	case t == vqt.Null:
		return vqt.Value{}, fmt.Errorf("a value of type %s", strings.TrimPrefix(v.Type().String(), "TypeID"))
	case !v.Has(ua.VariantArrayValues):
		value, err := scalarOf(t, v.Value())
		if errors.Is(err, errNotUTF8) { // as from a controller that writes Latin-1
			return vqt.Value{Type: vqt.Bytes, Data: value.Data}, nil
		}
		return value, err
	}
	dimensions := max(1, len(v.ArrayDimensions()))
	data, err := appendElements(nil, t, reflect.ValueOf(v.Value()), dimensions)
	if errors.Is(err, errNotUTF8) {
		t = vqt.Bytes
		data, err = appendElements(nil, t, reflect.ValueOf(v.Value()), dimensions)
	}
	if err != nil {
		return vqt.Value{}, err
	}
	return vqt.Value{Type: t | vqt.Array, Data: string(data)}, nil
}

// appendElements flattens a matrix in the order of the wire, where the last index runs fastest.
func appendElements(data []byte, t vqt.Type, v reflect.Value, dimensions int) (_ []byte, err error) {
	if dimensions == 0 {
		element, err := scalarOf(t, v.Interface())
		if err == nil && element.Type == vqt.Null {
			err = errors.New("an array that holds the null time")
		}
		if err != nil {
			return nil, err
		}
		return vqt.AppendElement(data, element), nil
	}
	for i := 0; i < v.Len() && err == nil; i++ {
		data, err = appendElements(data, t, v.Index(i), dimensions-1)
	}
	return data, err
}

func scalarOf(t vqt.Type, value any) (vqt.Value, error) {
	switch v := value.(type) {
	case float64:
		return vqt.FloatValue(v), nil
	case float32:
		return vqt.Float32Value(v), nil
	case bool:
		return vqt.BoolValue(v), nil
	case int8, int16, int32, int64:
		return vqt.Value{Type: t, Bits: uint64(reflect.ValueOf(v).Int())}, nil
	case uint8, uint16, uint32, uint64, ua.StatusCode:
		return vqt.Value{Type: t, Bits: reflect.ValueOf(v).Uint()}, nil
	case []byte:
		return vqt.BytesValue(v), nil
	case time.Time:
		if ns, ok := nanoseconds(v); ok {
			return vqt.TimeValue(ns), nil
		} else if v.IsZero() {
			return vqt.Value{}, nil
		}
		return vqt.Value{}, errors.New("a time outside the years 1678 to 2262")
	case *ua.LocalizedText:
		value = v.Text
	case *ua.QualifiedName:
		value = fmt.Sprintf("%d:%s", v.NamespaceIndex, v.Name)
	case *ua.ExpandedNodeID:
		value = expandedText(v)
	}
	text := vqt.Value{Type: t, Data: fmt.Sprint(value)}
	if t == vqt.String && !utf8.ValidString(text.Data) {
		return text, errNotUTF8
	}
	return text, nil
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
