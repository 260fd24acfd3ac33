package kafka

import (
	"fmt"
	"strings"
	"testing"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/sink"
	"penstock/pkg/vqt"
)

func TestEncode(t *testing.T) {
	for _, c := range []struct {
		keyType, valueType string
		keyed              bool
		path               string
		value              vqt.Value
		want               string
	}{
		{"", "string", false, "/t", vqt.StringValue(""), `"/t" "" true`},
		{"long", "double", false, "/t", vqt.IntValue(2), `"\x00\x00\x00\x00\x00\x00\x00\x00" "@\x00\x00\x00\x00\x00\x00\x00" true`},
		{"short", "number", true, "/t/258", vqt.FloatValue(1.5), `"\x01\x02" "1.5" true`},
		{"float", "number", true, "/t/0.1", vqt.IntValue(1), `"=\xcc\xcc\xcd" "1" true`},
		{"", "json", true, `/t/a^/b/say "x"`, vqt.StringValue(`"`), `"a/b" "{\"say \\\"x\\\"\":\"\\\"\"}" true`},
		{"", "json", false, "/t", vqt.StringValue(`{"a":1}`), `"/t" "{\"a\":1}" false`},
		{"", "string", false, "/t", vqt.StringValue(`{"a":1}`), `"/t" "{\"a\":1}" true`},
		{"int", "number", true, "/t/pump", vqt.IntValue(1), `"pump" is no int`},
		{"", "string", false, "/t", vqt.Value{}, "cannot be written"},
		{"", "string", false, "/t/below", vqt.IntValue(1), "no longer one of the input's"},
	} {
		spec := &kind.KafkaInput{KeyDecoding: kind.KeyDecoding{KeyType: c.keyType}, Decoding: kind.Decoding{ValueType: c.valueType}}
		tags := model.Tags{Input: &model.Object{Spec: spec}, Root: "/t", Keyed: c.keyed, Members: c.valueType == "json"}
		m, err := encode(tags, c.path, c.value, []sink.Header{{}})
		if got := fmt.Sprintf("%q %q %t %v", m.Key, m.Payload, m.Headers != nil, err); !strings.Contains(got, c.want) || err == nil && m.Payload == nil {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
