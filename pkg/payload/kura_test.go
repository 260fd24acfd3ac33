package payload_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math"
	"slices"
	"testing"

	"penstock/pkg/payload"
	"penstock/pkg/vqt"
)

const vehicle = `"body":"/body","position":{"latitude":"/lat","longitude":"/lon","altitude":"/alt","precision":"/dop","heading":"/dir","speed":"/speed","satellites":"/sats","status":"/fix"}`

func journey() []row {
	return []row{
		at("/temp", vqt.FloatValue(21.5)), at("/lat", vqt.FloatValue(53.55)), at("/lon", vqt.FloatValue(-9.99)), at("/alt", vqt.IntValue(6)),
		at("/dop", vqt.FloatValue(1.5)), at("/dir", vqt.FloatValue(90)), at("/speed", vqt.FloatValue(0)), at("/sats", vqt.IntValue(7)), at("/fix", vqt.IntValue(-1)),
		at("/body", vqt.StringValue("hi")),
	}
}

func TestKuraSwitches(t *testing.T) {
	const position = `"position":{"latitude":53.55,"longitude":-9.99,"altitude":6.0,"precision":1.5,"heading":90.0,"speed":0.0,"timestamp":1704164645678,"satellites":7,"status":-1},`
	for _, c := range []struct {
		switches, want string
		filtered       int
	}{
		{``, position + `"metrics":{"/temp":21.5}`, 0},
		{`"publish_metrics":false,`, position + `"metrics":{}`, 1},
		{`"publish_position":false,`, `"metrics":{"/temp":21.5}`, 8},
	} {
		out := encode(t, `{"format":"kura_json","kura":{`+c.switches+vehicle+`}}`, journey()...)
		if wantTexts(t, out, `{"sentOn":1704164645678,`+c.want+`,"body":"aGk="}`); len(out.Filtered) != c.filtered {
			t.Errorf("%s filtered %v", c.switches, out.Filtered)
		}
	}
}

func TestKuraLosesNoPoint(t *testing.T) {
	one, two := vqt.IntValue(1), vqt.IntValue(2)
	out := encode(t, `{"format":"kura_json","kura":{`+vehicle+`}}`,
		at("/a", one), at("/nan", vqt.FloatValue(math.NaN())), at("/list", array(one)), at("/a", two), // a name that repeats
		at("/a_quality", one).with(0, 0), at("/a", two).with(vqt.Uncertain, 0), at("/b", vqt.Value{}).with(vqt.Bad, 0),
		at("/lat", one).with(0, 1e6), at("/lon", two).with(vqt.Bad, 1e6), at("/body", one).with(0, 1e6), // no position, and no body
	)
	wantTexts(t, out,
		`{"sentOn":1704164645678,"metrics":{"/a":1,"/nan":"NaN"}}`, `{"sentOn":1704164645678,"metrics":{"/a":2}}`,
		`{"sentOn":0,"metrics":{"/a_quality":1}}`, `{"sentOn":0,"metrics":{"/a":2,"/a_quality":1073741824,"/b_quality":2147483648}}`,
		`{"sentOn":1,"metrics":{"/lon":2,"/lon_quality":2147483648,"/body":1,"/lat":1}}`)
	if len(out.Rejected) != 1 || out.Rejected[0].Index != 2 {
		t.Errorf("rejected %v", out.Rejected)
	}
	wantTexts(t, encode(t, `{"format":"kura_json","batched":false}`, at("/a", one), at("/b", two)),
		`{"sentOn":1704164645678,"metrics":{"/a":1}}`, `{"sentOn":1704164645678,"metrics":{"/b":2}}`)
}

func TestAKuraPayloadHoldsAMillisecond(t *testing.T) {
	one := vqt.IntValue(1)
	out := encode(t, `{"format":"kura_json","kura":{`+vehicle+`}}`,
		at("/a", one).with(0, -1), at("/lat", one).with(0, 1), at("/lon", one).with(0, 600), at("/b", one).with(0, 999_999), at("/c", one).with(0, 1e6))
	wantTexts(t, out, `{"sentOn":-1,"metrics":{"/a":1}}`,
		`{"sentOn":0,"position":{"latitude":1.0,"longitude":1.0,"timestamp":0},"metrics":{"/b":1}}`, `{"sentOn":1,"metrics":{"/c":1}}`)
}

func TestKuraProtobufHasNoUnsignedLong(t *testing.T) {
	out := encode(t, `{"format":"kura_protobuf"}`, at("/a", vqt.UintValue(1<<63)))
	if wantTexts(t, out); len(out.Rejected) != 1 {
		t.Errorf("rejected %v", out.Rejected)
	}
}

func TestKuraRaw(t *testing.T) {
	rows := []row{at("/body", vqt.BytesValue([]byte{0, 255})), at("/a", vqt.StringValue("a")), at("/body", vqt.IntValue(1)), at("/body", vqt.StringValue("b")).with(vqt.Bad, 0)}
	out := encode(t, `{"format":"kura_raw","kura":{"body":"/body"}}`, rows...)
	if wantTexts(t, out, "\x00\xff"); !slices.Equal(out.Filtered, []int{1}) || len(out.Rejected) != 2 {
		t.Errorf("filtered %v, rejected %v", out.Filtered, out.Rejected)
	}
	wantTexts(t, encode(t, `{"format":"kura_raw"}`, rows...), "\x00\xff", "a")
}

func TestKuraIsGzippedOverMQTTWhenShorter(t *testing.T) {
	rows := []row{at("/alone", vqt.IntValue(1)).with(0, 0)}
	for i := range 50 {
		rows = append(rows, at(fmt.Sprint("/line/pump", i), vqt.IntValue(1)))
	}
	over := func(properties string) *payload.Output {
		return must(must(payload.New(settings(properties), payload.Target{MQTT: true})).Encode(t.Context(), request(rows...)))
	}
	plain, zipped := texts(encode(t, `{"format":"kura_protobuf"}`, rows...)), over(`{"format":"kura_protobuf"}`).Messages
	unzipped := must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(zipped[1].Payload)))))
	if string(zipped[0].Payload) != plain[0] || string(unzipped) != plain[1] || len(zipped[1].Payload) >= len(plain[1]) {
		t.Errorf("got %v for %x", zipped, plain)
	}
	wantTexts(t, over(`{"format":"kura_protobuf","kura":{"gzip":false}}`), plain...)
}
