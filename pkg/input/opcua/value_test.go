package opcua

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/gopcua/opcua/ua"

	"penstock/pkg/input/opcua/channel"
	"penstock/pkg/vqt"
)

func TestNoTimeWrapsAroundIntoAWrongOne(t *testing.T) {
	const ticksPerSecond, from1601 = 10_000_000, 11_644_473_600
	for year := 1601; year <= 9999; year++ {
		want := time.Date(year, 6, 1, 0, 0, 0, 0, time.UTC)
		ns, ok := nanoseconds(channel.Time{Ticks: (want.Unix() + from1601) * ticksPerSecond})
		if ok != (1678 <= year && year <= 2261) || ok && ns != want.UnixNano() {
			t.Fatalf("%v became %v, %t", want, time.Unix(0, ns).UTC(), ok)
		}
	}
	for _, ticks := range []int64{0, math.MinInt64, math.MaxInt64} {
		if ns, ok := nanoseconds(channel.Time{Ticks: ticks}); ok {
			t.Errorf("%d ticks became %v", ticks, time.Unix(0, ns).UTC())
		}
	}
}

func TestVariantsAreReadAsTheCodecWritesThem(t *testing.T) {
	const guid = "72962B91-FA75-4AE6-8D28-B404DC7DAF63"
	for want, value := range map[string]any{
		"null null": nil, "bool true": true, "int8 -128": int8(-128), "int16 -2": int16(-2), "int32 -3": int32(-3), "int64 -4": int64(-4),
		"uint8 255": uint8(255), "uint16 65535": uint16(65535), "uint32 2147483648": ua.StatusBad, "uint64 18446744073709551615": uint64(math.MaxUint64),
		"float32 0.1": float32(0.1), "float64 -0.0": math.Copysign(0, -1), `bytes "AP8="`: []byte{0, 255},
		`datetime "1969-12-31T23:59:59.000000100Z"`: time.Unix(-1, 100),

		`string "größer"`: "größer", `string "<a/>"`: ua.XMLElement("<a/>"), `string "` + guid + `"`: ua.NewGUID(guid),
		`string "ns=2;s=x"`: ua.NewStringNodeID(2, "x"), `string "svr=3;nsu=urn:a;i=7"`: ua.NewExpandedNodeID(ua.NewTwoByteNodeID(7), "urn:a", 3),
		`string "2:x"`: &ua.QualifiedName{NamespaceIndex: 2, Name: "x"}, `string "an"`: ua.NewLocalizedTextWithLocale("an", "de"),

		"int16[] [1,2,3,-4]": [][]int16{{1, 2}, {3, -4}}, "float64[] []": []float64{}, "uint8[] [1,2]": ua.ByteArray{1, 2},
		`string[] ["a",""]`: []string{"a", ""}, `bytes[] ["YQ==","9g==","Yg=="]`: []string{"a", "\xf6", "b"},

		"null null a structure": ua.NewExtensionObject(&ua.Range{}), "null null a value of type Variant": []*ua.Variant{ua.MustVariant(true)},
		"null null an array that holds the null time": []time.Time{{}},
	} {
		encoded, err := ua.MustVariant(value).Encode()
		if err != nil {
			t.Fatal(err)
		}
		v, err := valueOf(encoded)
		if got := fmt.Sprintf("%s %s %v", v.Type, vqt.AppendJSON(nil, v), err); got != want+" <nil>" && (err == nil || !strings.HasPrefix(got, want)) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAnArrayPastTheLimitOfAValueIsNotSupported(t *testing.T) {
	const most = vqt.MaxValueSize / 8
	for length, want := range map[int]ua.StatusCode{most: ua.StatusOK, most + 1: ua.StatusBadNotSupported} {
		variant := binary.LittleEndian.AppendUint32([]byte{byte(ua.TypeIDByte) | ua.VariantArrayValues}, uint32(length))
		p, err := pointOf(&channel.Value{Variant: append(variant, make([]byte, length)...)}, 0)
		if p.Quality != uint32(want) || (p.Value.Type == vqt.Null) != (want != ua.StatusOK) {
			t.Errorf("%d elements became %s with quality %#x: %v", length, p.Value.Type, p.Quality, err)
		}
	}
}
