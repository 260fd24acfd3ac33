package channel

import (
	"errors"
	"fmt"
	"math/bits"
	"reflect"
	"slices"
	"time"

	"github.com/gopcua/opcua/ua"
)

// An answer may nest this deep, and hold this many structures, which take about 100 bytes of memory each.
const (
	maxDepth      = 100
	maxStructures = 1 << 20
)

var errLength = errors.New("an array's length does not fit its content")

// decode gives the codec only what it can read within bounds. It would allocate any length, and recurse to any depth, which no recover survives.
func decode(body []byte) (answer ua.Response, _ error) {
	err := contained(func() error {
		b := ua.NewBuffer(body)
		b.ReadStruct(new(ua.ExpandedNodeID))
		_, service, _ := ua.DecodeService(body[:b.Pos()]) // for its type alone
		if answer, _ = service.(ua.Response); answer == nil {
			return errors.New("it is of no known service")
		}
		content, v := b.Bytes(), newVetter()
		if v.value(b, reflect.TypeOf(answer), 0); v.err != nil {
			return v.err
		}
		switch answer.(type) {
		case *ua.ReadResponse:
			answer = new(Values)
		case *ua.PublishResponse:
			answer = new(Message)
		}
		b = ua.NewBuffer(content)
		b.ReadStruct(answer)
		return b.Error()
	})
	if err != nil {
		return nil, err
	} else if result := answer.Header().ServiceResult; result&ua.StatusBad != 0 {
		return nil, result
	}
	return answer, nil
}

func contained(useCodec func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the codec failed: %v", cause)
		}
	}()
	return useCodec()
}

// vetter steps over encoded values just as the codec reads them, and keeps the first fault.
type vetter struct {
	room int // for structures
	err  error
}

func newVetter() *vetter { return &vetter{room: maxStructures} }

func (v *vetter) check(err error) {
	if v.err == nil {
		v.err = err
	}
}

func (v *vetter) spend(structures int) {
	if v.room -= structures; v.room < 0 {
		v.check(fmt.Errorf("it has more than %d structures", maxStructures))
	}
}

func (v *vetter) value(b *ua.Buffer, t reflect.Type, depth int) {
	if depth++; depth > maxDepth {
		v.check(fmt.Errorf("it nests deeper than %d levels", maxDepth))
	}
	if v.err != nil {
		return
	}
	switch t.Kind() {
	case reflect.Pointer:
		v.spend(1)
		v.structure(b, t, depth)
	case reflect.String:
		b.ReadBytes()
	case reflect.Slice:
		v.array(b, t.Elem(), depth)
	case reflect.Struct: // a time, since all others are behind pointers
		b.ReadN(8)
	default:
		b.ReadN(int(t.Size()))
	}
	v.check(b.Error())
}

func (v *vetter) array(b *ua.Buffer, element reflect.Type, depth int) (length int) {
	if length = int(b.ReadInt32()); length < -1 || length > b.Len() {
		v.check(errLength)
	}
	for i := 0; i < length && v.err == nil; i++ {
		v.value(b, element, depth)
	}
	return length
}

func (v *vetter) structure(b *ua.Buffer, t reflect.Type, depth int) {
	switch reflect.Zero(t).Interface().(type) {
	case *ua.Variant:
		v.variant(b, depth)
	case *ua.ExtensionObject:
		v.extension(b, depth)
	case *ua.MonitoredItemNotification: // the bulk of all answers, which this spares the reflection
		b.ReadN(4)
		v.dataValue(b, new(Value), depth)
	case *ua.DataValue:
		v.dataValue(b, new(Value), depth)
	case *ua.DiagnosticInfo:
		mask := b.ReadByte()
		b.ReadN(4 * count(mask, ua.DiagnosticInfoSymbolicID|ua.DiagnosticInfoNamespaceURI|ua.DiagnosticInfoLocale|ua.DiagnosticInfoLocalizedText))
		if mask&ua.DiagnosticInfoAdditionalInfo != 0 {
			b.ReadBytes()
		}
		if b.ReadN(4 * count(mask, ua.DiagnosticInfoInnerStatusCode)); mask&ua.DiagnosticInfoInnerDiagnosticInfo != 0 {
			v.value(b, t, depth)
		}
	case ua.BinaryDecoder: // ids and texts, which hold no arrays
		b.ReadStruct(reflect.New(t.Elem()).Interface())
	default:
		for i := range t.Elem().NumField() {
			v.value(b, t.Elem().Field(i).Type, depth)
		}
	}
}

func (v *vetter) dataValue(b *ua.Buffer, into *Value, depth int) {
	*into = Value{}
	mask := b.ReadByte()
	if mask&ua.DataValueValue != 0 {
		all, from := b.Bytes(), b.Pos()
		v.variant(b, depth)
		into.Variant = all[:b.Pos()-from]
	}
	if mask&ua.DataValueStatusCode != 0 {
		into.Status = ua.StatusCode(b.ReadUint32())
	}
	into.Source.read(b, mask&ua.DataValueSourceTimestamp != 0, mask&ua.DataValueSourcePicoseconds != 0)
	into.Server.read(b, mask&ua.DataValueServerTimestamp != 0, mask&ua.DataValueServerPicoseconds != 0)
}

func (t *Time) read(b *ua.Buffer, hasTicks, hasPicoseconds bool) {
	if hasTicks {
		t.Ticks = b.ReadInt64()
	}
	if hasPicoseconds {
		t.Picoseconds = b.ReadUint16()
	}
}

// count gives how many of some optional fields are there.
func count(mask, fields byte) int { return bits.OnesCount8(mask & fields) }

func (v *vetter) variant(b *ua.Buffer, depth int) {
	mask := b.ReadByte()
	builtIn := [...]any{ // by type id
		nil, false, int8(0), uint8(0), int16(0), uint16(0), int32(0), uint32(0), int64(0), uint64(0), float32(0), float64(0), "", time.Time{},
		(*ua.GUID)(nil), "", "", (*ua.NodeID)(nil), (*ua.ExpandedNodeID)(nil), ua.StatusOK, (*ua.QualifiedName)(nil), (*ua.LocalizedText)(nil),
		(*ua.ExtensionObject)(nil), (*ua.DataValue)(nil), (*ua.Variant)(nil), (*ua.DiagnosticInfo)(nil),
	}
	switch id := int(mask &^ (ua.VariantArrayValues | ua.VariantArrayDimensions)); {
	case id == 0:
	case id >= len(builtIn):
		v.check(fmt.Errorf("a value has the unknown type %d", id))
	case mask&ua.VariantArrayValues == 0:
		v.value(b, reflect.TypeOf(builtIn[id]), depth)
	default:
		if length := v.array(b, reflect.TypeOf(builtIn[id]), depth); mask&ua.VariantArrayDimensions != 0 {
			v.dimensions(b, length)
		}
	}
}

// dimensions counts a matrix's rows as structures.
func (v *vetter) dimensions(b *ua.Buffer, length int) {
	count, rows := b.ReadInt32(), int64(1)
	if count < 0 || count > maxDepth {
		v.check(errLength)
	}
	for i := int32(0); i < count && v.err == nil; i++ {
		v.spend(int(rows))
		if rows *= int64(b.ReadInt32()); rows < 1 || rows > int64(length) {
			v.check(errLength)
		}
	}
	if count > 0 && rows != int64(length) {
		v.check(errLength)
	}
}

func (v *vetter) extension(b *ua.Buffer, depth int) {
	if sample, content := openExtension(b); sample != nil {
		v.value(ua.NewBuffer(content), reflect.TypeOf(sample), depth)
	}
}

// openExtension gives a value of an ExtensionObject's type, or nil unless it is binary and known, and its content.
func openExtension(b *ua.Buffer) (sample any, content []byte) {
	all, from := b.Bytes(), b.Pos()
	b.ReadStruct(new(ua.ExpandedNodeID))
	encoding := b.ReadByte()
	if encoding == ua.ExtensionObjectEmpty {
		return nil, nil
	}
	head := all[:b.Pos()-from]
	if content = b.ReadBytes(); content == nil || encoding == ua.ExtensionObjectXML {
		return nil, nil
	}
	// Only the codec knows the types, and it tells for a body of one byte.
	var object ua.ExtensionObject
	_, _ = object.Decode(slices.Concat(head, []byte{1, 0, 0, 0, 0}))
	return object.Value, content
}
