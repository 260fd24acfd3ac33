package decode_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"penstock/pkg/alloctest"
	"penstock/pkg/model"
	"penstock/pkg/payload/decode"
	"penstock/pkg/vqt"
)

// FuzzDecode checks that any message costs bounded memory, and gives either nothing or valid points below its item.
func FuzzDecode(f *testing.F) {
	decoders := []*decode.Decoder{
		decoder(`{"value_type":"json","format":"members","item":"x"}`, nil),
		decoder(`{"item":"{key}","members":{"time":"t","quality":"q","id":"i","value":"v/w","time_zone":"Europe/Berlin"}}`, nil),
	}
	f.Add(uint8(0), "", []byte(`{"a":[1,2.5e3,null],"b/":{"c":"\u00e9"}}`))
	f.Add(uint8(1), "k", []byte(`[{"t":"2024-01-02 03:04:05","q":"bad","i":1,"v":{"w":[true]}}]`))
	rows := []row{{"/a/b", vqt.Point{Value: vqt.FloatValue(1.5), Time: arrival}}, {"/a/c", vqt.Point{Value: vqt.StringValue("x"), Quality: vqt.Bad}}}
	for _, tr := range trips() {
		if !strings.Contains(tr.publisher, `"registry"`) {
			messages, _ := published("{"+tr.publisher+"}", nil, rows)
			for _, m := range messages {
				f.Add(uint8(len(decoders)), string(m.Key), m.Value)
			}
			decoders = append(decoders, decoder(strings.Replace(tr.settings(), `"item":"/`, `"item":"x/`, 1), nil))
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, key string, value []byte) {
		var points decode.Points
		var err error
		d := decoders[int(which)%len(decoders)]
		alloctest.AtMost(t, 256<<20, func() {
			err = d.Decode(t.Context(), decode.Message{Topic: "t", Key: []byte(key), Value: value}, &points)
		})
		if err != nil && points.Batch.Len()+len(points.Names) > 0 {
			t.Fatalf("%v left %s", err, show(&points))
		}
		if d == decoders[0] && err != nil && json.Valid(value) && strings.Contains(err.Error(), "not valid JSON:") {
			t.Fatalf("it is valid JSON, but: %v", err)
		}
		for i := range points.Batch.Len() {
			p := points.Batch.At(i)
			path, texts := points.Names[p.Item], []vqt.Value{p.Value}
			if p.Value.Type.IsArray() {
				texts = slices.Collect(p.Value.Elements())
			}
			clean, _ := model.Clean(path)
			garbled := slices.ContainsFunc(texts, func(v vqt.Value) bool { return v.Type == vqt.String && !utf8.ValidString(v.Data) })
			if clean != path || !model.Within(path, "/in") || !p.Value.Type.Valid() || garbled {
				t.Fatalf("got %s", show(&points))
			}
		}
	})
}

// FuzzVerbatim checks the short cut for a publisher's JSON against the general way, which a leading space forces.
func FuzzVerbatim(f *testing.F) {
	for _, rest := range []string{
		`1.5,"quality":true,"timestamp":"2024-01-02T03:04:05.678Z"}]}`, `"NaN","quality":null,"timestamp":1704164645}]}`,
		`"x\n","quality":64,"timestamp":1704164645},{"id":"b/c","value":null,"quality":"bad","timestamp":1704164645678}]}`,
		`1,"quality":true,"timestamp":1704164645},{"id":"/\u0061","value":[2],"quality":true,"timestamp":1704164645}]}`,
	} {
		f.Add(`{"values":[{"id":"/a/b","value":` + rest)
	}
	d := decoder(`{"max_points":3,"strip_prefix":"/a"}`, nil)
	f.Fuzz(func(t *testing.T, message string) {
		if !strings.HasPrefix(message, "{") {
			return
		}
		if short, general := outcome(d, "t", nil, message), outcome(d, "t", nil, " "+message); short != general && (!strings.HasPrefix(short, "!") || !strings.HasPrefix(general, "!")) {
			t.Fatalf("got %s, want %s", short, general)
		}
	})
}
