package channel

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gopcua/opcua/ua"
	"github.com/gopcua/opcua/uacp"
	"github.com/gopcua/opcua/uapolicy"
	"github.com/gopcua/opcua/uasc"

	"penstock/pkg/input/opcua/opcuatest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// readAnswer gives the answer to a read, around one encoded variant.
func readAnswer(variant string) []byte {
	b := ua.NewBuffer(nil)
	b.WriteStruct(ua.NewFourByteExpandedNodeID(0, ua.ServiceTypeID(&ua.ReadResponse{})))
	b.WriteStruct(&ua.ResponseHeader{ServiceDiagnostics: &ua.DiagnosticInfo{}})
	return append(b.Bytes(), "\x01\x00\x00\x00\x01"+variant+"\x00\x00\x00\x00"...)
}

func publishAnswer(variant *ua.Variant) []byte {
	item := &ua.MonitoredItemNotification{ClientHandle: 7, Value: &ua.DataValue{EncodingMask: 0x3f, Value: variant, Status: ua.StatusUncertain}}
	b := ua.NewBuffer(nil)
	b.WriteStruct(ua.NewFourByteExpandedNodeID(0, ua.ServiceTypeID(&ua.PublishResponse{})))
	b.WriteStruct(&ua.PublishResponse{
		ResponseHeader: &ua.ResponseHeader{ServiceDiagnostics: &ua.DiagnosticInfo{}}, AvailableSequenceNumbers: []uint32{1, 2},
		NotificationMessage: &ua.NotificationMessage{NotificationData: []*ua.ExtensionObject{
			ua.NewExtensionObject(&ua.StatusChangeNotification{DiagnosticInfo: &ua.DiagnosticInfo{}}),
			ua.NewExtensionObject(&ua.DataChangeNotification{MonitoredItems: []*ua.MonitoredItemNotification{item, item}}),
		}},
	})
	return b.Bytes()
}

func TestMalformedAnswersAreRefusedCheaply(t *testing.T) {
	const most, one = "\xff\xff\xff\x7f", "\x01\x00\x00\x00"
	for name, c := range map[string]struct{ variant, want string }{
		"a negative length":     {"\x86\xfe\xff\xff\xff", "length"},
		"a vast array":          {"\x98\x00\x00\xff\x00", "length"},
		"vast dimensions":       {"\xc1" + one + "\x01" + most, "length"},
		"a product that wraps":  {"\xc1\x00\x00\x00\x00\x02\x00\x00\x00\x00\x00\x01\x00\x00\x00\x01\x00", "length"},
		"too small a product":   {"\xc1\x02\x00\x00\x00\x01\x01" + one + one, "length"},
		"a vast list inside":    {"\x16\x01\x00\x2b\x03\x01\x04\x00\x00\x00" + most, "length"}, // of a DataChangeNotification
		"a string past its end": {"\x0c" + most, "EOF"},
		"nested variants":       {strings.Repeat("\x18", 1<<20), "nests deeper"},
		"nested diagnostics":    {"\x19" + strings.Repeat("\x40", 1<<20), "nests deeper"},
		"too many variants":     {"\x98\x00\x00\x10\x00" + strings.Repeat("\x00", 1<<20), "structures"},
		"an unknown type":       {"\x3f", "unknown type 63"},
	} {
		var before, after runtime.MemStats
		body := readAnswer(c.variant)
		runtime.ReadMemStats(&before)
		_, err := decode(body)
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; err == nil || !strings.Contains(err.Error(), c.want) || used > 1<<20 {
			t.Errorf("%s: got %v after allocating %d bytes, want %q", name, err, used, c.want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	diagnostics := &ua.DiagnosticInfo{EncodingMask: 0x7f, AdditionalInfo: "x", InnerDiagnosticInfo: &ua.DiagnosticInfo{}}
	for _, value := range []any{
		1.5, "text", [][]int32{{1, 2}, {3, 4}}, []*ua.Variant{ua.MustVariant(true)}, &ua.QualifiedName{Name: "x"}, diagnostics,
		&ua.DataValue{EncodingMask: 0x3f, Value: ua.MustVariant(int8(1))}, ua.NewExtensionObject(&ua.Argument{
			DataType: ua.NewStringNodeID(1, "x"), ArrayDimensions: []uint32{1}, Description: ua.NewLocalizedText("x"),
		}),
	} {
		body := readAnswer(string(must(ua.MustVariant(value).Encode())))
		if answer, err := decode(body); err != nil || answer.(*Values).Results[0].Any() == nil {
			f.Errorf("%T: %v", value, err)
		}
		f.Add(body)
		body = publishAnswer(ua.MustVariant(value))
		if answer, err := decode(body); err != nil || answer.(*Message).Ended == nil {
			f.Errorf("%T in a message: %v", value, err)
		}
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		answer, err := decode(body)
		if err != nil && strings.Contains(err.Error(), "the codec failed") {
			t.Error(err)
		}
		if message, ok := answer.(*Message); ok {
			_, service, err := ua.DecodeService(body)
			if err != nil {
				return
			}
			var got, want []uint32
			for handle, value := range message.Changes() {
				got = append(got, handle, uint32(value.Status))
			}
			for _, data := range service.(*ua.PublishResponse).NotificationMessage.NotificationData {
				if change, ok := data.Value.(*ua.DataChangeNotification); ok {
					for _, item := range change.MonitoredItems {
						want = append(want, item.ClientHandle, uint32(item.Value.Status))
					}
				}
			}
			if !slices.Equal(got, want) {
				t.Errorf("got the handles and statuses %v, and the codec %v", got, want)
			}
		}
	})
}

func TestOnlyAWholeChunkIsUnsealed(t *testing.T) {
	const policy = ua.SecurityPolicyURIBasic256Sha256
	small, large := must(rsa.GenerateKey(rand.Reader, 2048)), must(rsa.GenerateKey(rand.Reader, 3072))
	toLarge, toSmall := must(uapolicy.Asymmetric(policy, small, &large.PublicKey)), must(uapolicy.Asymmetric(policy, large, &small.PublicKey))
	a, b := bytes.Repeat([]byte{1}, 32), bytes.Repeat([]byte{2}, 32)
	there, back := must(uapolicy.Symmetric(policy, a, b)), must(uapolicy.Symmetric(policy, b, a))
	for name, c := range map[string]struct {
		from, to *uapolicy.EncryptionAlgorithm
		encrypt  bool
	}{"signed": {there, back, false}, "encrypted": {there, back, true}, "to a large key": {toLarge, toSmall, true}, "to a small key": {toSmall, toLarge, true}} {
		body := bytes.Repeat([]byte("body"), 30)
		chunk := must(seal(c.from, c.encrypt, make([]byte, 16), slices.Clone(body)))
		header, sealed := chunk[:16], chunk[16:]
		if got, err := unseal(c.to, c.encrypt, header, sealed); !bytes.Equal(got, body) || int(ua.NewBuffer(header[4:]).ReadUint32()) != len(chunk) {
			t.Errorf("%s: got %q, %v from the header %x", name, got, err, header)
		}
		for _, size := range []int{0, 1, 16, 32, len(sealed) - 16} {
			if _, err := unseal(c.to, c.encrypt, header, sealed[:size]); err == nil {
				t.Errorf("%s: %d of its bytes pass", name, size)
			}
		}
	}
}

func TestAChannelRenewsItselfAndRefusesChunksThatAreCutShort(t *testing.T) {
	server := &opcuatest.Server{}
	defer must(server.Start())()
	config := &uasc.Config{SecurityPolicyURI: ua.SecurityPolicyURINone, SecurityMode: ua.MessageSecurityModeNone, Lifetime: 1000, RequestTimeout: time.Minute}
	c := must(Open(t.Context(), must(uacp.Dial(t.Context(), server.Endpoint)), config))
	for first, tick := c.token(), time.Tick(10*time.Millisecond); c.token() == first; <-tick {
		if err := context.Cause(c.alive); err != nil {
			t.Fatal(err)
		}
	}
	must(c.Call(t.Context(), &ua.GetEndpointsRequest{}, nil, time.Minute))

	const chunk = "MSGF\x18\x00\x00\x00" + "\x01\x00\x00\x00" + "\x01\x00\x00\x00" + "\x09\x00\x00\x00" + "\x01\x00\x00\x00"
	for size := range len(chunk) + 1 {
		if err := c.take([]byte(chunk[:size])); (err == nil) != (size == len(chunk)) {
			t.Errorf("%d bytes of a chunk gave %v", size, err)
		}
	}
	c.Close()
	if _, err := c.Call(t.Context(), &ua.GetEndpointsRequest{}, nil, time.Minute); !errors.Is(err, ErrClosed) {
		t.Errorf("a call after the close gave %v", err)
	}
}
