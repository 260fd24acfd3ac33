package payload_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/payload"
	"penstock/pkg/schema"
	"penstock/pkg/vqt"
	nodev1 "penstock/proto/penstock/node/v1"
	api "penstock/proto/penstock/v1"
)

func TestDefaultJSON(t *testing.T) {
	flow := row{&payload.Item{Path: "/Pump1/Flow", ID: "Pump1.Flow"}, vqt.FloatValue(12.5), vqt.Good, moment}
	wantTexts(t, encode(t, `{}`, flow), `{"values":[{"id":"Pump1.Flow","value":12.5,"quality":true,"timestamp":"2024-01-02T03:04:05.678Z"}]}`)

	rows := []row{at(`/a"b`, vqt.BoolValue(true)), at("/c", vqt.Value{}).with(vqt.Bad|5, 0), at("/d", array(vqt.BoolValue(false))).with(vqt.Uncertain, 0)}
	wantTexts(t, encode(t, `{"boolean_as_number":true,"json":{"values_field":"a\"ll","id_field":"tag.id","value_field":"v","quality_field":"q","quality_type":"code","include_timestamp":false}}`, rows...),
		`{"a\"ll":[{"tag.id":"/a\"b","v":1,"q":0},{"tag.id":"/c","v":null,"q":2147483653},{"tag.id":"/d","v":[0],"q":1073741824}]}`)
	wantTexts(t, encode(t, `{"batched":false,"json":{"include_timestamp":false}}`, rows[0], rows[2]),
		`{"values":[{"id":"/a\"b","value":true,"quality":true}]}`, `{"values":[{"id":"/d","value":[false],"quality":false}]}`)
}

func TestBatched(t *testing.T) {
	for properties, want := range map[string]bool{
		`{}`: true, `{"batched":false}`: false, `{"format":"isa95"}`: false, `{"format":"kura_json"}`: true, `{"format":"kura_raw"}`: false,
	} {
		if encoder(properties).Batched() != want {
			t.Errorf("%s: want %t", properties, want)
		}
	}
}

func TestSeveralIDs(t *testing.T) {
	named := func(id string) row { return row{item: &payload.Item{Path: "/x|y", ID: id}} }
	wantTexts(t, encode(t, `{"json":{"id_field":"a|b","include_quality":false,"include_timestamp":false}}`, named("1|2|3"), named("1"), named("")),
		`{"values":[{"a":"1","b":"2|3","value":null},{"a":"1","b":null,"value":null},{"a":"/x|y","b":null,"value":null}]}`)
}

func TestTimestampTypes(t *testing.T) {
	for properties, want := range map[string][2]string{
		`"iso8601"`:                            {`"2024-01-02T03:04:05.678901234Z"`, `"1969-12-31T23:59:59.999999999Z"`},
		`"unix"`:                               {"1704164645", "-1"},
		`"unix_ms"`:                            {"1704164645678", "-1"},
		`"ticks"`:                              {"638397614456789012", "621355967999999999"},
		`"custom"`:                             {`"2024-01-02 03:04:05.678901"`, `"1969-12-31 23:59:59.999999"`},
		`"custom","timestamp_format":"'\"'yy"`: {`"\"24"`, `"\"69"`},
	} {
		format := `"batched":false,"json":{"include_quality":false,"timestamp_type":` + properties + `}}`
		rows := []row{at("/a", vqt.Value{}).with(0, moment+901234), at("/a", vqt.Value{}).with(0, -1)}
		out := encode(t, "{"+format, rows...)
		const shape = `{"values":[{"id":"/a","value":null,"timestamp":%s}]}`
		wantTexts(t, out, fmt.Sprintf(shape, want[0]), fmt.Sprintf(shape, want[1]))
		cut := 2
		if properties == `"iso8601"` {
			cut = 0
		}
		if exact := encode(t, `{"exact_times":true,`+format, rows...); len(exact.Rejected) != cut {
			t.Errorf("%s: rejected %v, want %d", properties, exact.Rejected, cut)
		}
	}
}

func TestJSONSpellsValuesAsPointFilesDo(t *testing.T) {
	ctx, e := t.Context(), encoder(`{"json":{"include_quality":false}}`)
	check := func(t failer, r row) {
		wantTexts(t, must(e.Encode(ctx, request(r))), fmt.Sprintf(`{"values":[{"id":%s,"value":%s,"timestamp":"%s"}]}`,
			vqt.AppendJSON(nil, vqt.StringValue(r.item.Path)), vqt.AppendJSON(nil, r.value), vqt.AppendTime(nil, r.time)))
	}
	for _, v := range extremes() {
		check(t, at("/a", v).with(0, math.MinInt64))
	}
	for n := range 20000 {
		check(t, at("/a", vqt.FloatValue(float64(n)/100)).with(0, int64(n)*1e5))
		check(t, at("/a", vqt.FloatValue(float64(1e15-n+100)/1e6)).with(0, int64(n)*-1e8))
	}
	rapid.Check(t, func(t *rapid.T) {
		check(t, at("/"+rapid.String().Draw(t, "name"), values().Draw(t, "value")).with(0, rapid.Int64().Draw(t, "time")))
	})
}

func TestISA95(t *testing.T) {
	out := encode(t, `{"format":"isa95","exact_times":true}`, row{pump(), vqt.FloatValue(4.5), vqt.Good, moment}, at("/x", vqt.UintValue(math.MaxUint64)).with(vqt.Uncertain, 1), at("/x", vqt.Value{}))
	const none = `{"equipmentHierarchy":{"enterprise":null,"site":null,"siteId":null,"area":null,"workCenter":null,"workCenterType":null,"workUnit":null,"workUnitType":null,` +
		`"workUnitId":null,"equipmentModule":null,"equipmentModuleId":null,"controlModule":null,"controlModuleId":null},"groupPath":[],"tagName":"/x",`
	wantTexts(t, out,
		`{"equipmentHierarchy":{"enterprise":"Acme","site":"Hamburg","siteId":"DE1","area":"A/B","workCenter":"L3","workCenterType":"PRODUCTION_LINE","workUnit":"C",`+
			`"workUnitType":"WORK_CELL","workUnitId":"C7","equipmentModule":"Pump","equipmentModuleId":"E1","controlModule":"Loop","controlModuleId":"M1"},`+
			`"groupPath":["Acme","HH","A/B","Pump"],"tagName":"/Acme/HH/A^/B/Pump/pressure","timestamp":1704164645678,"dataType":"DOUBLE","value":4.5,`+
			`"quality":{"isGood":true,"severity":"GOOD"},"units":"bar","sourceProtocol":"simulator","metadata":{"asset":"P\"1","limit":"12.5"}}`,
		none+`"timestamp":0,"dataType":"ULONG","value":18446744073709551615,"quality":{"isGood":false,"severity":"BAD"},"units":null,"sourceProtocol":null,`+
			`"metadata":{"penstock.quality":"1073741824","penstock.time":"1970-01-01T00:00:00.000000001Z"}}`,
		none+`"timestamp":1704164645678,"dataType":"NULL","value":null,"quality":{"isGood":true,"severity":"GOOD"},"units":null,"sourceProtocol":null,"metadata":{}}`)
}

func TestDescribeFindsLevels(t *testing.T) {
	tree := model.Empty()
	for _, command := range []*nodev1.Command{
		{Body: &nodev1.Command_Found{Found: &nodev1.Found{Authority: &nodev1.Authority{Certificate: []byte("certificate")}}}},
		{Body: &nodev1.Command_Change{Change: &nodev1.Change{Edits: []*api.Edit{
			{Operation: api.Operation_OPERATION_PUT, Path: "/System/Core/HH", Kind: "LocalCore", Properties: `{"isa95":{"level":"site","export_name":"Hamburg","id":"DE1"}}`},
			{Operation: api.Operation_OPERATION_PUT, Path: "/System/Core/HH/x/L^/3", Kind: "Folder", Properties: `{"isa95":{"level":"production_line"}}`},
			{Operation: api.Operation_OPERATION_PUT, Path: "/System/Core/HH/x/L^/3/unknown/flow", Kind: "Item", Properties: `{"isa95":{"level":"control_module"}}`},
		}}}},
	} {
		var err error
		if tree, _, err = model.Apply(tree, command); err != nil {
			t.Fatal(err)
		}
	}
	got := payload.Describe(tree.Define(1, model.MasterPath+"/HH/x/L^/3/unknown/flow", "")).Levels
	want := []payload.Level{
		{Name: "HH", ISA95: kind.ISA95{Level: "site", ExportName: "Hamburg", ID: "DE1"}},
		{Name: "L/3", ISA95: kind.ISA95{Level: "production_line"}}, {Name: "flow", ISA95: kind.ISA95{Level: "control_module"}},
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestCatalogDescribesOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		described, paths := map[string]bool{}, map[uint64]string{}
		c := payload.NewCatalog(func(definition *nodev1.Item) *payload.Item {
			if described[definition.Path] {
				t.Fatalf("%s was described twice", definition.Path)
			}
			described[definition.Path] = true
			return payload.Describe(definition)
		})
		for call := range 4 {
			definitions := map[uint64]*nodev1.Item{}
			for id := range uint64(6) {
				if call == 0 || rapid.Bool().Draw(t, "rename") {
					paths[id] = fmt.Sprint(id, "/", call)
				}
				definitions[id] = &nodev1.Item{Path: paths[id]}
			}
			ids := rapid.SliceOf(rapid.Uint64Range(0, 5)).Draw(t, "ids")
			if !slices.EqualFunc(c.Items(ids, definitions), ids, func(item *payload.Item, id uint64) bool { return item.Path == paths[id] }) {
				t.Fatalf("wrong items for %v", ids)
			}
		}
	})
}

// Whatever the format and the limit, each point is accounted for once, and in order.
func TestEveryPointIsAccountedFor(t *testing.T) {
	const position = `"position":{"latitude":"/0","longitude":"/1","satellites":"/2"},"body":"/3"`
	formats := []string{
		`{}`, `{"batched":false}`, `{"encoding":"single_object"}`, `{"format":"isa95"}`, custom("single_object", `"double"`, `"source":"value"`), `{"format":"kura_raw"}`,
		`{"format":"kura_json","kura":{` + position + `}}`, `{"format":"kura_protobuf","kura":{` + position + `}}`,
		`{"format":"kura_json","kura":{"publish_metrics":false,` + position + `}}`,
	}
	for _, properties := range formats {
		e := encoder(properties)
		items := []*payload.Item{nil, {Path: "/t", Topic: "other"}, {Path: "/k", Key: []byte("k")}}
		for i := range 6 {
			items = append(items, &payload.Item{Path: fmt.Sprint("/", i)})
		}
		rows := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) row {
			return row{
				rapid.SampledFrom(items).Draw(t, "item"), rapid.OneOf(values(), rapid.Just(vqt.FloatValue(-1.0/3e5))).Draw(t, "value"),
				rapid.SampledFrom([]uint32{0, 0, 0, vqt.Bad}).Draw(t, "quality"), rapid.SampledFrom([]int64{math.MinInt64, math.MinInt64, math.MinInt64, 0}).Draw(t, "time"),
			}
		}), 0, 40)
		rapid.Check(t, func(rt *rapid.T) {
			r := request(rows.Draw(rt, "rows")...)
			r.MaxSize = rapid.IntRange(1, 800).Draw(rt, "limit")
			checkAccounts(rt, r, must(e.Encode(t.Context(), r)))
		})
	}
}

func checkAccounts(t *rapid.T, r payload.Request, out *payload.Output) {
	seen, end := slices.Clone(out.Filtered), 0
	for _, rejection := range out.Rejected {
		seen = append(seen, rejection.Index)
	}
	for i, m := range out.Messages {
		points := carried(out, i)
		if len(m.Payload) > r.MaxSize || m.Payload == nil || len(points) == 0 || out.Done(i) < end || out.Done(i) > points[0] {
			t.Fatalf("message %d of %v has %d bytes and the points %v", i, out.Ranges, len(m.Payload), points)
		}
		if text := string(m.Payload); (strings.HasPrefix(text, `{"sentOn`) || strings.HasPrefix(text, `{"values`)) && !json.Valid(m.Payload) {
			t.Fatalf("not JSON: %s", text)
		}
		for _, p := range points {
			if item := r.Items[p]; item.Topic != m.Topic || string(item.Key) != string(m.Key) {
				t.Fatalf("point %d went to %q with the key %q", p, m.Topic, m.Key)
			}
		}
		seen, end = append(seen, points...), out.Ranges[i].To
	}
	slices.Sort(seen)
	if len(seen) != len(r.Items) || len(slices.Compact(seen)) != len(r.Items) || out.Done(len(out.Messages)) != len(r.Items) {
		t.Fatalf("%d points gave %v, rejected %v, filtered %v", len(r.Items), out.Ranges, out.Rejected, out.Filtered)
	}
}

func TestSplitsAtTheLimit(t *testing.T) {
	const two, one = `{"values":[{"id":"/a","value":1},{"id":"/a","value":1}]}`, `{"values":[{"id":"/a","value":1}]}`
	small, large := at("/a", vqt.IntValue(1)), at("/a", vqt.StringValue(strings.Repeat("x", 100)))
	e, r := encoder(`{"json":{"include_quality":false,"include_timestamp":false}}`), request(small, small, small, large, small)
	r.MaxSize = len(two)
	out := must(e.Encode(t.Context(), r))
	wantTexts(t, out, two, one, one)
	if want := (payload.Rejection{Index: 3, Reason: "a message with this point alone takes 135 bytes, and the limit is 56"}); len(out.Rejected) != 1 || out.Rejected[0] != want || out.Done(2) != 4 {
		t.Errorf("rejected %v, ranges %v", out.Rejected, out.Ranges)
	}
	r.MaxSize--
	wantTexts(t, must(e.Encode(t.Context(), r)), one, one, one, one)
}

func TestCheckNamesTheProperty(t *testing.T) {
	const value = `"source":"value"`
	doubling := `{"type":"record","name":"N0","fields":[{"name":"a","type":"null"}]}`
	for i := range 14 {
		doubling = fmt.Sprintf(`{"type":"record","name":"N%d","fields":[{"name":"a","type":%s},{"name":"b","type":"N%d"}]}`, i+1, doubling, i)
	}
	for _, c := range [][3]string{
		{custom("json", `"int"},{"name":"g","type":`+doubling, value), "avro.schema", "more than 10000 fields"},
		{custom("json", `"int"`, value+`,"field":"`+strings.Repeat(".", 500_000)+`"`), "avro.mapping.0.field", "longer than 1024"},
		{`{"encoding":"registry"}`, "encoding", "schema_registry"},
		{`{"subject":"s"}`, "subject", "registry"},
		{`{"format":"kura_json","encoding":"json"}`, "encoding", "its own"},
		{`{"format":"isa95","json":{}}`, "json", "not isa95"},
		{`{"kura":{}}`, "kura", "not json"},
		{`{"avro":{"schema":"x"}}`, "avro", "not json"},
		{`{"json":{"value_field":"id"}}`, "json.value_field", "too"},
		{`{"json":{"id_field":"a|"}}`, "json.id_field", "empty"},
		{`{"json":{"values_field":""}}`, "json.values_field", "empty"},
		{`{"json":{"timestamp_format":"yy"}}`, "json.timestamp_format", "only for a custom"},
		{`{"json":{"timestamp_type":"custom","timestamp_format":"yy'"}}`, "json.timestamp_format", "quote"},
		{`{"encoding":"single_object","json":{"value_field":"my value"}}`, "json", "my value"},
		{`{"format":"avro"}`, "avro.schema", "needs a schema"},
		{`{"format":"avro","avro":{"schema":"{"}}`, "avro.schema", ""},
		{`{"format":"avro","avro":{"schema":"\"int\""}}`, "avro.schema", "record"},
		{custom("json", `"int"`, value+`},{"field":"f",`+value), "avro.mapping.1.field", "twice"},
		{custom("json", `{"type":"record","name":"N","fields":[{"name":"flow","type":"int"}]}`, value+`,"field":"f.flw"`), "avro.mapping.0.field", `nearest is "f.flow"`},
		{custom("json", `"int"},{"name":"g","type":"int"`, value), "avro.mapping", "field g needs a source"},
		{custom("json", `"int"},{"name":"g","type":"R"`, value), "avro.mapping", "field g needs a source"},
		{custom("json", `"int"`, `"source":"tag_path"`), "avro.mapping.0.source", "gives string, which the field f (int) cannot"},
		{custom("json", `"int"`, `"source":"ignore"`), "avro.mapping.0.source", "null"},
		{custom("json", `"int"`, `"source":"constant","constant":"1.5"`), "avro.mapping.0.source", "1.5 does not fit"},
		{custom("json", `"int"`, `"source":"metadata"`), "avro.mapping.0.source", "map of strings"},
		{custom("json", `"int"`, `"source":"timestamp"`), "avro.mapping.0.render", "needs iso8601"},
		{custom("json", `"int"`, value+`,"render":"unix"`), "avro.mapping.0.render", "for timestamps"},
		{custom("json", `{"type":"long","logicalType":"timestamp-millis"}`, `"source":"timestamp","render":"unix"`), "avro.mapping.0.render", "timestamp-millis"},
		{custom("json", `"string"`, value+`,"render":"words","true_word":"on"`), "avro.mapping.0.false_word", "needs it"},
		{custom("json", `"string"`, `"source":"hierarchy"`), "avro.mapping.0.level", "needs it"},
		{custom("json", `"string"`, value+`,"property":"p"`), "avro.mapping.0.property", "only for"},
		{`{"format":"kura_json","kura":{"publish_metrics":false}}`, "kura.publish_metrics", "no position or body"},
		{`{"format":"kura_raw","kura":{"body":"gps"}}`, "kura.body", "must start with /"},
		{`{"format":"kura_json","kura":{"position":{"latitude":"/a","longitude":"/a/"}}}`, "kura.position.longitude", "latitude already"},
	} {
		err := payload.Check(settings(c[0]), payload.Target{})
		if fault, ok := errors.AsType[*schema.Error](err); !ok || fault.Property != c[1] || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%.300s gave %v; want %s: %s", c[0], err, c[1], c[2])
		}
	}
}
