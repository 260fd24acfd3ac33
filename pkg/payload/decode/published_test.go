package decode_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/payload"
	"penstock/pkg/payload/decode"
	"penstock/pkg/schema"
	"penstock/pkg/vqt"
)

// shelf is a registry in memory.
type shelf struct{ schemas []string }

func (s *shelf) ID(_ context.Context, _, schema string) (uint32, error) {
	s.schemas = append(s.schemas, schema)
	return uint32(len(s.schemas) - 1), nil
}

func (s *shelf) Schema(_ context.Context, id uint32) ([]string, error) {
	return s.schemas[id : id+1], nil
}

// row is a point with its item's path.
type row struct {
	path string
	vqt.Point
}

// published encodes rows, and gives the messages and the rows that they carry.
func published(properties string, registry *shelf, rows []row) (messages []decode.Message, carried []row) {
	request := payload.Request{Points: new(vqt.Batch), Topic: "t", Registry: registry}
	for _, r := range rows {
		request.Points.Append(r.Point)
		item := &payload.Item{Path: r.path}
		if strings.Contains(properties, "kura_raw") {
			item.Key = []byte(r.path)
		}
		request.Items = append(request.Items, item)
	}
	target := payload.Target{Registry: strings.Contains(properties, `"registry"`), MQTT: true}
	out := must(must(payload.New(must(schema.DecodeSection[kind.Payload](properties)), target)).Encode(context.Background(), request))
	for _, m := range out.Messages {
		messages = append(messages, decode.Message{Topic: "t", Key: m.Key, Value: m.Payload, Time: arrival})
	}
	for i, r := range rows {
		if !slices.ContainsFunc(out.Rejected, func(r payload.Rejection) bool { return r.Index == i }) {
			carried = append(carried, r)
		}
	}
	return messages, carried
}

func drawScalar(t *rapid.T, typ vqt.Type) vqt.Value {
	switch {
	case typ == vqt.Null:
		return vqt.Value{}
	case typ == vqt.Bool:
		return vqt.BoolValue(rapid.Bool().Draw(t, "bool"))
	case typ.IsSigned():
		return vqt.Value{Type: typ, Bits: uint64(rapid.Int64().Draw(t, "int") >> (64 - 8<<(typ-vqt.Int8)))}
	case typ.IsUnsigned():
		return vqt.Value{Type: typ, Bits: rapid.Uint64().Draw(t, "uint") >> (64 - 8<<(typ-vqt.Uint8))}
	case typ.IsFloat() && rapid.IntRange(0, 3).Draw(t, "odd") == 0:
		return must(vqt.FloatValue(rapid.SampledFrom([]float64{math.NaN(), math.Inf(1), math.Inf(-1), math.Copysign(0, -1), 1}).Draw(t, "float")).Convert(typ))
	case typ == vqt.Float32:
		return vqt.Float32Value(rapid.Float32().Draw(t, "float32"))
	case typ == vqt.Float64:
		return vqt.FloatValue(rapid.Float64().Draw(t, "float64"))
	case typ == vqt.String:
		return vqt.StringValue(rapid.String().Draw(t, "string"))
	case typ == vqt.Bytes:
		return vqt.BytesValue(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes"))
	}
	return vqt.TimeValue(rapid.Int64().Draw(t, "datetime"))
}

func drawRow(t *rapid.T) row {
	name := rapid.SampledFrom([]string{"a", "b/", "^c", `d "é" | e`, "{f}"})
	r := row{path: "/" + model.Escape(name.Draw(t, "folder")) + "/" + model.Escape(name.Draw(t, "name"))}
	r.Quality = rapid.SampledFrom([]uint32{0, 0, 0x2f0000, vqt.Uncertain, 0x80310000}).Draw(t, "quality")
	r.Time = rapid.OneOf(rapid.Just[int64](1704164645678e6), rapid.Int64Range(-9e18, 9e18)).Draw(t, "time")
	typ := vqt.Type(rapid.IntRange(0, int(vqt.DateTime)).Draw(t, "type"))
	if r.Value = drawScalar(t, typ); typ != vqt.Null && rapid.IntRange(0, 3).Draw(t, "array") == 0 {
		r.Value = must(vqt.ArrayValue(typ, []vqt.Value{r.Value, drawScalar(t, typ)}))
	}
	return r
}

// each changes a value, or each of an array's elements.
func each(v vqt.Value, change func(vqt.Value) vqt.Value) vqt.Value {
	if !v.Type.IsArray() {
		return change(v)
	}
	var elements []vqt.Value
	var widest vqt.Type
	for e := range v.Elements() {
		elements, widest = append(elements, change(e)), max(widest, change(e).Type)
	}
	return must(vqt.ArrayValue(widest, elements))
}

// inAvro and inJSON are what is left of a value, by the table in docs/formats.md.
func inAvro(v vqt.Value) vqt.Value {
	return each(v, func(v vqt.Value) vqt.Value {
		switch v.Type {
		case vqt.Int8, vqt.Int16, vqt.Uint8, vqt.Uint16:
			v.Type = vqt.Int32
		case vqt.Uint32, vqt.Uint64:
			if v.Bits <= math.MaxInt64 {
				v.Type = vqt.Int64
			}
		}
		return v
	})
}

func inJSON(v vqt.Value) vqt.Value {
	return each(inAvro(v), func(v vqt.Value) vqt.Value {
		text := strings.Trim(string(vqt.AppendJSON(nil, v)), `"`)
		switch v.Type {
		case vqt.Int32:
			v.Type = vqt.Int64
		case vqt.Float32:
			var f float64
			must(fmt.Sscan(strings.TrimSuffix(text, "inity"), &f))
			return vqt.FloatValue(f)
		case vqt.Bytes, vqt.DateTime:
			return vqt.StringValue(text)
		}
		return v
	})
}

func inISA95JSON(v vqt.Value) vqt.Value {
	if v.Type.IsArray() {
		return inJSON(v)
	}
	return inAvro(v)
}

func inKura(v vqt.Value) vqt.Value {
	if v.Type == vqt.DateTime {
		return inJSON(v)
	}
	return inAvro(v)
}

func same[T any](v T) T { return v }

func goodOrBad(quality uint32) uint32 {
	if quality >= vqt.Uncertain {
		return vqt.Bad
	}
	return vqt.Good
}

func alwaysGood(uint32) uint32 { return vqt.Good }

// trip is a publisher's settings, a decoder's, and what the format keeps of a point. A unit of 0 keeps no time.
type trip struct {
	publisher, decoder string
	value              func(vqt.Value) vqt.Value
	quality            func(uint32) uint32
	unit               int64
}

func custom(value, time, quality string, mapping ...string) string {
	record := must(json.Marshal(`{"type":"record","name":"R","fields":[{"name":"tag","type":"string"},{"name":"at","type":` + time + `},
		{"name":"data","type":{"type":"array","items":{"type":"record","name":"D","fields":[{"name":"v","type":` + value + `},{"name":"q","type":` + quality + `}]}}}]}`))
	return fmt.Sprintf(`"avro":{"schema":%s,"mapping":[{"field":"data.v","source":"value"},{"field":"tag",%s},{"field":"at",%s},{"field":"data.q",%s}]}`,
		record, mapping[0], mapping[1], mapping[2])
}

func trips() []trip {
	all := []trip{
		{`"format":"kura_json"`, `"kura":{"quality_metrics":"all"}`, inJSON, same[uint32], 1e6},
		{`"format":"kura_protobuf"`, `"value_type":"kura_protobuf","kura":{"quality_metrics":"all"}`, inKura, same[uint32], 1e6},
	}
	for _, encoding := range []string{"json", "single_object", "registry"} {
		value, isa95, add := inAvro, inAvro, func(format, section string, t trip) {
			t.publisher, t.decoder = strings.TrimSuffix(fmt.Sprintf(`"encoding":%q,"format":%q,%s`, encoding, format, section), ","), section
			all = append(all, t)
		}
		if encoding == "json" {
			value, isa95 = inJSON, inISA95JSON
		}
		add("json", "", trip{value: value, quality: goodOrBad, unit: 1})
		add("isa95", "", trip{value: isa95, quality: same[uint32], unit: 1})
		add("json", `"json":{"include_quality":false,"include_timestamp":false,"id_field":"site|tag"}`, trip{value: value, quality: alwaysGood})
		for i, timestamp := range []string{"iso8601", "ticks", "custom", "unix_ms", "unix"} {
			section := `"json":{"values_field":"r","id_field":"i","value_field":"v","quality_field":"q","timestamp_field":"t","quality_type":"code","timestamp_type":"` + timestamp + `"}`
			add("json", section, trip{value: value, quality: same[uint32], unit: []int64{1, 100, 1e3, 1e6, 1e9}[i]})
		}
		as := func(typ vqt.Type) func(vqt.Value) vqt.Value {
			return func(v vqt.Value) vqt.Value { return must(v.Convert(typ)) }
		}
		add("avro", custom(`["null","double"]`, `{"type":"long","logicalType":"timestamp-micros"}`, `"long"`, `"source":"tag_path"`, `"source":"timestamp"`, `"source":"quality_code"`),
			trip{value: as(vqt.Float64), quality: same[uint32], unit: 1e3})
		add("avro", custom(`"bytes"`, `"string"`, `"int"`, `"source":"tag_name"`, `"source":"timestamp"`, `"source":"quality","render":"zero_one"`),
			trip{value: as(vqt.Bytes), quality: goodOrBad, unit: 1})
		add("avro", custom(`{"type":"array","items":"int"}`, `"long"`, `"string"`, `"source":"tag_id"`, `"source":"timestamp","render":"ticks"`, `"source":"quality","render":"words","true_word":"ok","false_word":"true"`),
			trip{value: as(vqt.Int32 | vqt.Array), quality: goodOrBad, unit: 100})
		add("avro", custom(`"float"`, `["null","long"]`, `"string"`, `"source":"tag_path"`, `"source":"timestamp"`, `"source":"quality_severity"`),
			trip{value: as(vqt.Float32), quality: goodOrBad, unit: 1e6})
	}
	return append(all, trip{`"format":"kura_raw"`, `"value_type":"bytes"`, func(v vqt.Value) vqt.Value { return must(v.Convert(vqt.Bytes)) }, same[uint32], 0})
}

func (tr trip) settings() string {
	item := `"item":"/"`
	if strings.Contains(tr.publisher, "kura_raw") {
		item = `"item":"/{key_path}"`
	}
	return "{" + strings.TrimPrefix(tr.decoder+","+item, ",") + "}"
}

// spelled compares NaNs as equal, and floats otherwise bit for bit.
func (r row) spelled() string {
	return fmt.Sprintf("%s %s %s q%x t%d", r.path, vqt.AppendJSON(nil, r.Value), r.Value.Type, r.Quality, r.Time)
}

func decoded(d *decode.Decoder, messages []decode.Message) (rows []string, _ error) {
	var points decode.Points
	for _, m := range messages {
		if err := d.Decode(context.Background(), m, &points); err != nil {
			return nil, fmt.Errorf("%q: %w", m.Value, err)
		}
	}
	for i := range points.Batch.Len() {
		rows = append(rows, row{points.Names[points.Batch.Items[i]], points.Batch.At(i)}.spelled())
	}
	return rows, nil
}

func TestEachPublishedFormatReadsBack(t *testing.T) {
	for _, tr := range trips() {
		registry, checked := new(shelf), 0
		d := decoder(tr.settings(), registry)
		rapid.Check(t, func(t *rapid.T) {
			batched := fmt.Sprintf(`,"batched":%t}`, rapid.Bool().Draw(t, "batched"))
			messages, rows := published("{"+tr.publisher+batched, registry, rapid.SliceOfN(rapid.Custom(drawRow), 4, 8).Draw(t, "rows"))
			var want []string
			for _, r := range rows {
				if r.Value, r.Quality = tr.value(r.Value), tr.quality(r.Quality); tr.unit == 0 {
					r.Time = arrival
				} else {
					r.Time -= (r.Time%tr.unit + tr.unit) % tr.unit
				}
				want, checked = append(want, r.spelled()), checked+1
			}
			if got, err := decoded(d, messages); !slices.Equal(got, want) {
				t.Fatalf("%s: %v\n got %q\nwant %q", tr.publisher, err, got, want)
			}
		})
		if checked == 0 {
			t.Errorf("%s carried no point", tr.publisher)
		}
	}
}

func TestKuraPositionAndBodyReadBack(t *testing.T) {
	const kura = `"kura":{"position":{"latitude":"/t/lat","longitude":"/t/lon","satellites":"/t/n"},"body":"/t/report"}`
	at := func(path string, v vqt.Value) row { return row{path, vqt.Point{Value: v, Time: arrival}} }
	rows := []row{
		at("/t/lat", vqt.FloatValue(53.5)), at("/t/lon", vqt.FloatValue(-10)), at("/t/temp", vqt.FloatValue(21)), at("/t/report", vqt.BytesValue(make([]byte, 3))),
	}
	for format, valueType := range map[string]string{"kura_json": "auto", "kura_protobuf": "kura_protobuf"} {
		messages, _ := published(`{"format":"`+format+`",`+kura+`}`, nil, rows)
		for properties, want := range map[string]string{
			kura + `,`: `lat=53.5 float64; lon=-10.0 float64; temp=21.0 float64; report="AAAA" bytes`,
			``:         `position/latitude=53.5 float64; position/longitude=-10.0 float64; temp=21.0 float64; body="AAAA" bytes`,
		} {
			d := decoder(`{`+properties+`"item":".","strip_prefix":"/t","value_type":"`+valueType+`"}`, nil)
			expect(t, format, outcome(d, "t", nil, string(messages[0].Value)), want)
		}
	}
}

func TestIDsThatAreNoPathsAreOneName(t *testing.T) {
	expectAll(t, `{}`, map[string]string{
		`{"values":[{"id":"Pump1.Flow/h","value":"NaN","quality":false},{"id":"/a/b","value":[1.5,"Infinity"],"timestamp":1729993200}]}`: `t/Pump1.Flow^/h="NaN" float64 q80000000; t/a/b=[1.5,"Infinity"] float64[]`,
		`{"values":[{"id":"/a","value":1},{"id":"/../b","value":2}]}`:                                                                    `!element 2`,
	})
	expectAll(t, `{"json":{"id_field":"site|tag","include_timestamp":false}}`, map[string]string{
		`{"values":[{"site":"HH","tag":"flow","value":1}]}`: "t/HH|flow=1 int64", `{"value":1}`: `!no array "values"`,
	})
}
