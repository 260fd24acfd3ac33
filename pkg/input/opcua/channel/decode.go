package channel

import (
	"errors"
	"fmt"
	"io"
	"math"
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
func decode(body []byte) (_ ua.Response, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the codec failed: %v", cause)
		}
	}()
	b := ua.NewBuffer(body)
	b.ReadStruct(new(ua.ExpandedNodeID))
	_, service, _ := ua.DecodeService(body[:b.Pos()]) // for its type alone
	answer, ok := service.(ua.Response)
	if !ok {
		return nil, errors.New("it is of no known service")
	}
	v := vetter{room: maxStructures}
	if v.value(b, reflect.TypeOf(answer), 0); v.err != nil {
		return nil, v.err
	}
	if _, service, err = ua.DecodeService(body); err != nil {
		return nil, err
	}
	if answer = service.(ua.Response); answer.Header().ServiceResult&ua.StatusBad != 0 {
		return nil, answer.Header().ServiceResult
	}
	return answer, nil
}

// vetter steps over encoded values just as the codec reads them, and keeps the first fault.
type vetter struct {
	room int // for structures
	err  error
}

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
		v.value(b, reflect.TypeFor[*ua.DataValue](), depth)
	case *ua.DataValue:
		mask := b.ReadByte()
		if mask&ua.DataValueValue != 0 {
			v.variant(b, depth)
		}
		b.ReadN(4*count(mask, ua.DataValueStatusCode) + 8*count(mask, ua.DataValueSourceTimestamp|ua.DataValueServerTimestamp) +
			2*count(mask, ua.DataValueSourcePicoseconds|ua.DataValueServerPicoseconds))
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
}

func (v *vetter) extension(b *ua.Buffer, depth int) {
	all, from := b.Bytes(), b.Pos()
	b.ReadStruct(new(ua.ExpandedNodeID))
	encoding := b.ReadByte()
	if encoding == ua.ExtensionObjectEmpty {
		return
	}
	head, length := all[:b.Pos()-from], b.ReadUint32()
	if length == 0 || length == math.MaxUint32 {
		return
	} else if int64(length) > int64(b.Len()) {
		v.check(io.ErrUnexpectedEOF)
		return
	}
	// Only the codec knows the types, and it tells for a body of one byte.
	var sample ua.ExtensionObject
	_, _ = sample.Decode(slices.Concat(head, []byte{1, 0, 0, 0, 0}))
	if body := ua.NewBuffer(b.ReadN(int(length))); sample.Value != nil && encoding != ua.ExtensionObjectXML {
		v.value(body, reflect.TypeOf(sample.Value), depth)
	}
}
