package decode_test

import (
	"encoding/binary"
	"errors"
	"math/big"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/twmb/avro"

	"penstock/pkg/kind"
	"penstock/pkg/payload/decode"
	"penstock/pkg/payload/registry"
	"penstock/pkg/payload/registry/registrytest"
)

func TestAvroFieldsBecomeItems(t *testing.T) {
	const schema = `{"type":"record","name":"R","namespace":"n","fields":[
		{"name":"state","type":{"type":"enum","name":"State","symbols":["OFF","ON"]}},
		{"name":"before","type":["null","State"]},
		{"name":"at","type":{"type":"long","logicalType":"timestamp-micros"}},
		{"name":"day","type":{"type":"int","logicalType":"date"}},
		{"name":"prices","type":{"type":"array","items":{"type":"bytes","logicalType":"decimal","precision":30,"scale":2}}},
		{"name":"none","type":{"type":"array","items":"int"}},
		{"name":"by","type":{"type":"map","values":"float"}},
		{"name":"next","type":["null","R"]}]}`
	at := time.Date(2024, 1, 2, 0, 0, 0, 0, time.UTC)
	long, _ := new(big.Rat).SetString("12345678901234567890.12")
	body := must(must(avro.Parse(schema)).Encode(map[string]any{
		"state": "ON", "before": "OFF", "at": at, "day": at, "prices": []any{big.NewRat(-1, 10), long}, "none": []any{}, "by": map[string]any{"a/b": float32(0.1)}, "next": nil,
	}))
	d, message := decoder(`{"value_type":"avro"}`, &shelf{[]string{schema, `{"type":"array","items":"null"}`, `{"type":"record","name":"L","fields":[{"name":"l","type":["null","L"]}]}`}}), "\x00\x00\x00\x00\x00"+string(body)
	endless := string(binary.AppendVarint(nil, 1<<62))
	for value, want := range map[string]string{
		message: `t/state="ON" string; t/before="OFF" string; t/at="2024-01-02T00:00:00Z" datetime; t/day="2024-01-02T00:00:00Z" datetime; t/prices/0=-0.1 float64; ` +
			`t/prices/1="12345678901234567890.12" string; t/none=[] int32[]; t/by/a^/b=0.1 float32; t/next=null null`,
		message[:len(message)-1]: "!ends too early", message + "x": "!1 bytes are left over", message[:5] + "\x04": "!not one of the schema's 2 choices",
		"\x00\x00\x00\x00\x01" + endless:                     "!max_points",
		"\x00\x00\x00\x00\x02" + strings.Repeat("\x02", 100): "!deep",
		"\xc3\x0112345678":                                   "!fingerprint 3132333435363738", `{"a":1}`: "!not Avro",
	} {
		expect(t, value, outcome(d, "t", nil, value), want)
	}
}

func TestOnlyAnAbsentRegistryHoldsAMessage(t *testing.T) {
	server := registrytest.Start(t, registrytest.Options{FirstID: 1337, Username: "user", Password: "secret"})
	client := must(registry.New(server.Settings()))
	defer client.Close()
	must(client.ID(t.Context(), "t-value", `{"type":"record","name":"R","fields":[{"name":"f","type":"string"}]}`))
	const message = "\x00\x00\x00\x05\x39\x08fooo"
	held := func(d *decode.Decoder) bool {
		return errors.Is(d.Decode(t.Context(), decode.Message{Topic: "t", Value: []byte(message)}, new(decode.Points)), decode.ErrUnavailable)
	}
	d := decoder(`{}`, client)
	if server.SetDown(true); !held(d) {
		t.Error("a registry that is down does not hold the message")
	}
	server.SetDown(false)
	expect(t, "known", outcome(d, "t", nil, message), `t/f="fooo" string`)
	expect(t, "unknown", outcome(d, "t", nil, "\x00\x00\x00\x00\x07x"), "!no such Avro schema")
	server.SetDown(true)
	expect(t, "remembered", outcome(d, "t", nil, message), `t/f="fooo" string`)
	expect(t, "no registry", outcome(decoder(`{}`, nil), "t", nil, message), "!no schema_registry")

	server.SetDown(false)
	proxy := httptest.NewServer(http.NotFoundHandler())
	defer proxy.Close()
	for _, mendable := range []kind.SchemaRegistry{{URL: server.URL, Username: "user", Password: "wrong"}, {URL: proxy.URL}} {
		other := must(registry.New(mendable))
		if !held(decoder(`{}`, other)) {
			t.Errorf("%+v does not hold the message", mendable)
		}
		other.Close()
	}
}

func TestSchemasThatReferToOthers(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write([]byte(map[string]string{
			"/schemas/ids/1":             `{"schema":"{\"type\":\"record\",\"name\":\"R\",\"fields\":[{\"name\":\"s\",\"type\":\"n.State\"}]}","references":[{"name":"n.State","subject":"a/b","version":3}]}`,
			"/subjects/a%2Fb/versions/3": `{"schema":"{\"type\":\"enum\",\"name\":\"n.State\",\"symbols\":[\"OFF\",\"ON\"]}"}`,
			"/schemas/ids/2":             `{"schema":"syntax = \"proto3\";","schemaType":"PROTOBUF"}`,
		}[r.URL.EscapedPath()]))
	}))
	defer server.Close()
	client := must(registry.New(kind.SchemaRegistry{URL: server.URL}))
	defer client.Close()
	expect(t, "references", outcome(decoder(`{}`, client), "t", nil, "\x00\x00\x00\x00\x01\x02"), `t/s="ON" string`)
	expect(t, "protobuf", outcome(decoder(`{}`, client), "t", nil, "\x00\x00\x00\x00\x02\x02"), `!its type is "PROTOBUF"`)
}
