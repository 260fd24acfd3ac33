package payload_test

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"penstock/pkg/kind"
	"penstock/pkg/payload"
	"penstock/pkg/schema"
	"penstock/pkg/vqt"
)

// moment is 2024-01-02T03:04:05.678Z.
const moment = 1704164645678e6

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func settings(properties string) kind.Payload {
	return must(schema.DecodeSection[kind.Payload](properties))
}

func encoder(properties string) *payload.Encoder {
	return must(payload.New(settings(properties), payload.Target{Registry: strings.Contains(properties, `"registry"`)}))
}

// custom gives the settings for a record with one field, f.
func custom(encoding, typ, mapping string) string {
	record := must(json.Marshal(fmt.Sprintf(`{"type":"record","name":"R","fields":[{"name":"f","type":%s}]}`, typ)))
	return fmt.Sprintf(`{"format":"avro","encoding":%q,"avro":{"schema":%s,"mapping":[{"field":"f",%s}]}}`, encoding, record, mapping)
}

// row is a point with its item.
type row struct {
	item    *payload.Item
	value   vqt.Value
	quality uint32
	time    int64
}

func at(path string, v vqt.Value) row { return row{&payload.Item{Path: path}, v, vqt.Good, moment} }

func (r row) with(quality uint32, time int64) row {
	r.quality, r.time = quality, time
	return r
}

func request(rows ...row) payload.Request {
	r := payload.Request{Points: new(vqt.Batch), Topic: "plant"}
	for _, row := range rows {
		r.Points.Append(vqt.Point{Value: row.value, Quality: row.quality, Time: row.time})
		r.Items = append(r.Items, row.item)
	}
	return r
}

func texts(out *payload.Output) (all []string) {
	for _, m := range out.Messages {
		all = append(all, string(m.Payload))
	}
	return all
}

func wantTexts(t failer, out *payload.Output, want ...string) {
	t.Helper()
	if got := texts(out); !slices.Equal(got, want) {
		t.Fatalf("got (rejected: %v)\n%s\nwant\n%s", out.Rejected, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func encode(t *testing.T, properties string, rows ...row) *payload.Output {
	return must(encoder(properties).Encode(t.Context(), request(rows...)))
}

// carried lists the points of a message.
func carried(out *payload.Output, message int) (indexes []int) {
	for i := out.Ranges[message].From; i < out.Ranges[message].To; i++ {
		if !slices.Contains(out.Filtered, i) && !slices.ContainsFunc(out.Rejected, func(r payload.Rejection) bool { return r.Index == i }) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func typed(typ vqt.Type, n int64) vqt.Value { return must(vqt.IntValue(n).Convert(typ)) }

func array(elements ...vqt.Value) vqt.Value { return must(vqt.ArrayValue(elements[0].Type, elements)) }

// extremes has the edges of every type.
func extremes() []vqt.Value {
	all := []vqt.Value{
		{}, vqt.BoolValue(true), vqt.BoolValue(false),
		typed(vqt.Int8, -128), typed(vqt.Int16, -32768), typed(vqt.Int32, math.MinInt32), vqt.IntValue(math.MinInt64), vqt.IntValue(1<<53 + 1),
		typed(vqt.Uint8, 255), typed(vqt.Uint16, 65535), typed(vqt.Uint32, math.MaxUint32), vqt.UintValue(1), vqt.UintValue(1 << 63), vqt.UintValue(math.MaxUint64),
		vqt.Float32Value(0.1), vqt.Float32Value(float32(math.Inf(1))), vqt.FloatValue(1), vqt.FloatValue(0.1), vqt.FloatValue(5e-324), vqt.FloatValue(math.MaxFloat64),
		vqt.FloatValue(math.NaN()), vqt.FloatValue(math.Inf(1)), vqt.FloatValue(math.Inf(-1)), vqt.FloatValue(math.Copysign(0, -1)),
		vqt.StringValue(""), vqt.StringValue("a\"\\\n\x00\u2028é😀,"), vqt.BytesValue(nil), vqt.BytesValue([]byte{0, 255}),
		vqt.TimeValue(moment + 1), vqt.TimeValue(math.MinInt64),
	}
	for _, v := range all[1:] {
		all = append(all, array(v, v))
	}
	return append(all, vqt.Value{Type: vqt.Float64 | vqt.Array})
}

func values() *rapid.Generator[vqt.Value] {
	return rapid.OneOf(
		rapid.SampledFrom(extremes()),
		rapid.Map(rapid.Int64(), vqt.IntValue),
		rapid.Map(rapid.Uint64(), vqt.UintValue),
		rapid.Map(rapid.Float64(), vqt.FloatValue),
		rapid.Map(rapid.Float32(), vqt.Float32Value),
		rapid.Map(rapid.String(), vqt.StringValue),
		rapid.Map(rapid.Int64(), vqt.TimeValue),
		rapid.Custom(func(t *rapid.T) vqt.Value {
			return vqt.FloatValue(float64(rapid.Int64Range(-1e16, 1e16).Draw(t, "digits")) / math.Pow10(rapid.IntRange(0, 8).Draw(t, "decimals")))
		}),
	)
}

// pump has every level of the hierarchy.
func pump() *payload.Item {
	level := func(name, level, export, id string) payload.Level {
		return payload.Level{Name: name, ISA95: kind.ISA95{Level: level, ExportName: export, ID: id}}
	}
	spec := &kind.Item{Units: "bar", Type: vqt.Float64}
	spec.Description, spec.Custom.Properties = "Outlet", map[string]string{"limit": "12.5", "asset": `P"1`}
	return &payload.Item{Path: "/Acme/HH/A^/B/Pump/pressure", ID: "P1", Protocol: "simulator", Spec: spec, Levels: []payload.Level{
		level("Acme", "enterprise", "", ""), level("HH", "site", "Hamburg", "DE1"), level("Old", "area", "", ""), level("A/B", "area", "", ""),
		level("L3", "production_line", "", ""), level("C", "work_cell", "", "C7"), level("Pump", "equipment_module", "", "E1"), level("Loop", "control_module", "", "M1"),
	}}
}
