package payload_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"penstock/integration/python"
	"penstock/pkg/vqt"
)

// job is messages for testdata/decode.py.
type job struct {
	Decoder  string   `json:"decoder"`
	Schema   string   `json:"schema"`
	URL      string   `json:"url"`
	Login    string   `json:"login"`
	Messages [][]byte `json:"messages"`
}

type object = map[string]any

func newJob(t *testing.T, decoder, properties string, rows ...row) job {
	j, e, r := job{Decoder: decoder}, encoder(properties), request(rows...)
	if decoder == "registry" {
		server, client := startRegistry(t, 1<<24+1)
		j.URL, j.Login, r.Registry = server.URL, "key:secret", client
	}
	j.Schema, _, _ = e.Schema()
	r.MaxSize = 4096
	out := must(e.Encode(t.Context(), r))
	if len(out.Rejected) > 0 {
		t.Fatalf("%s rejected %v", properties, out.Rejected)
	}
	for _, m := range out.Messages {
		j.Messages = append(j.Messages, m.Payload)
	}
	return j
}

func decodeInPython(t *testing.T, jobs ...job) (results [][]object) {
	unmarshal(python.Run(t, "testdata/decode.py", must(json.Marshal(jobs))), &results)
	return results
}

func unmarshal(text []byte, into any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	must(0, decoder.Decode(into))
}

func wantSame(t *testing.T, what string, got, want any) {
	t.Helper()
	var normal any
	if unmarshal(must(json.Marshal(want)), &normal); !reflect.DeepEqual(got, normal) {
		t.Errorf("%s: got %v; want %v", what, got, normal)
	}
}

func floatBits(f float64) string {
	if math.IsNaN(f) {
		return "NaN"
	}
	return fmt.Sprintf("%016x", math.Float64bits(f))
}

// portable is what the script gives for a value in binary Avro.
func portable(v vqt.Value) any {
	switch {
	case v.Type.IsFloat():
		return floatBits(v.Float())
	case v.Type == vqt.DateTime:
		return object{"nanos": v.Int()}
	case v.Type.IsArray():
		elements := []any{}
		for e := range v.Elements() {
			elements = append(elements, portable(e))
		}
		return elements
	}
	return json.RawMessage(vqt.AppendJSON(nil, v))
}

func TestPythonReadsEveryValueInAvro(t *testing.T) {
	var rows []row
	all := extremes()
	for seed := range 300 {
		all = append(all, values().Example(seed))
	}
	for i, v := range all {
		rows = append(rows, row{pump(), v, uint32(i%2) * vqt.Bad, moment + int64(i/7)*1e6})
	}
	var jobs []job
	for _, encoding := range []string{"single_object", "registry"} {
		jobs = append(jobs,
			newJob(t, encoding, `{"encoding":"`+encoding+`","json":{"quality_type":"code"}}`, rows...),
			newJob(t, encoding, `{"encoding":"`+encoding+`","format":"isa95"}`, rows...))
	}
	results := decodeInPython(t, append(jobs, newJob(t, "json", `{"format":"isa95"}`, rows...))...)
	for j := 0; j < len(jobs); j += 2 {
		var records []any
		for _, message := range results[j] {
			records = append(records, message["values"].([]any)...)
		}
		if len(records) != len(rows) || len(results[j]) < 2 {
			t.Fatalf("%d records in %d messages", len(records), len(results[j]))
		}
		for i, r := range rows {
			wantSame(t, jobs[j].Decoder, records[i], object{
				"id": "P1", "value": portable(r.value), "quality": r.quality, "timestamp": string(vqt.AppendTime(nil, r.time)),
			})
			// But for these two, the binary record is the JSON one.
			want := results[len(jobs)][i]
			want["value"], want["timestamp"] = portable(r.value), time.Unix(0, r.time).UTC().Format("2006-01-02T15:04:05.000000-07:00")
			wantSame(t, jobs[j].Decoder+" isa95", results[j+1][i], want)
		}
	}
}

func TestPythonReadsCustomSchemasAsTheirJSON(t *testing.T) {
	var jobs []job
	var cases []fieldCase
	for _, c := range fieldCases() {
		if !c.fails() {
			cases = append(cases, c)
			jobs = append(jobs, newJob(t, "single_object", custom("single_object", c.typ, c.mapping), c.row()), newJob(t, "json", custom("json", c.typ, c.mapping), c.row()))
		}
	}
	// fastavro gives a logical time as a date.
	dates := map[string]string{
		"1704164645678": "2024-01-02T03:04:05.678000+00:00", "1704164645678000": "2024-01-02T03:04:05.678000+00:00",
		"19724": "2024-01-02", "-1": "1969-12-31T23:59:59.999000+00:00",
	}
	results := decodeInPython(t, jobs...)
	for i, c := range cases {
		want := results[2*i+1][0]
		if date, ok := dates[c.want]; ok && strings.Contains(c.typ, "logicalType") {
			want["f"] = date
		}
		wantSame(t, c.typ+" "+c.mapping, results[2*i][0], want)
	}
}

func TestPythonReadsKura(t *testing.T) {
	rows := journey()[1:]
	var metrics []object
	for i, c := range []struct {
		typ   int
		field string
		value vqt.Value
	}{
		{0, "double", vqt.FloatValue(math.Inf(-1))}, {0, "double", vqt.FloatValue(math.NaN())}, {1, "float", vqt.Float32Value(0.1)},
		{2, "long", vqt.IntValue(math.MinInt64)}, {2, "long", typed(vqt.Uint32, math.MaxUint32)}, {2, "long", vqt.UintValue(math.MaxInt64)},
		{3, "int", typed(vqt.Int8, -1)}, {3, "int", typed(vqt.Uint16, 65535)}, {4, "bool", vqt.BoolValue(false)},
		{5, "string", vqt.StringValue("é" + strings.Repeat("x", 200))}, {6, "bytes", vqt.BytesValue([]byte{0, 255})},
	} {
		name := fmt.Sprint(`/m"é`, i)
		rows, metrics = append(rows, at(name, c.value)), append(metrics, object{"name": name, "type": c.typ, c.field: portable(c.value)})
	}
	rows = append(rows, at("/when", vqt.TimeValue(1)).with(vqt.Uncertain, -1))
	got := decodeInPython(t, newJob(t, "kura", `{"format":"kura_protobuf","kura":{`+vehicle+`}}`, rows...))[0]
	wantSame(t, "the first payload", got[0], object{"timestamp": int64(moment / 1e6), "metric": metrics, "body": "aGk=", "position": object{
		"latitude": floatBits(53.55), "longitude": floatBits(-9.99), "altitude": floatBits(6), "precision": floatBits(1.5), "heading": floatBits(90),
		"speed": floatBits(0), "timestamp": int64(moment / 1e6), "satellites": 7, "status": -1,
	}})
	wantSame(t, "the second payload", got[1], object{"timestamp": -1, "metric": []object{
		{"name": "/when", "type": 5, "string": "1970-01-01T00:00:00.000000001Z"}, {"name": "/when_quality", "type": 2, "long": vqt.Uncertain},
	}})
}
