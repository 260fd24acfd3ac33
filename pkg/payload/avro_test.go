package payload_test

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/avro"

	"penstock/pkg/payload"
	"penstock/pkg/vqt"
)

func TestSingleObjectVector(t *testing.T) {
	const record = `{"name":"foo","type":"record","doc":"Not part of the fingerprint.","fields":[{"name":"f1","type":"boolean"}]}`
	out := encode(t, fmt.Sprintf(`{"format":"avro","avro":{"schema":%q,"mapping":[{"field":"f1","source":"value"}]}}`, record), at("/a", vqt.BoolValue(true)))
	wantTexts(t, out, string(must(hex.DecodeString("c3013ba368c9f1ead86c01"))))
}

func TestFingerprintIgnoresLogicalTypes(t *testing.T) {
	with := func(typ string) []string {
		return texts(encode(t, custom("single_object", typ, `"source":"timestamp"`), at("/a", vqt.Value{})))
	}
	if plain, logical := with(`"long"`), with(`{"type":"long","logicalType":"timestamp-millis"}`); len(plain) != 1 || !slices.Equal(plain, logical) {
		t.Errorf("%x and %x differ", plain, logical)
	}
}

// fieldCase is a mapping for the field f, and its JSON or else a part of the reason for a rejection.
type fieldCase struct {
	typ, mapping string
	value        vqt.Value
	want         string
}

func (c fieldCase) row() row { return row{pump(), c.value, vqt.Uncertain | 1, moment + 901} }

func fieldCases() []fieldCase {
	const (
		text, optional = `"string"`, `["null","string"]`
		value          = `"source":"value"`
		money          = `{"type":"bytes","logicalType":"decimal","precision":5,"scale":2}`
		millis         = `{"type":"long","logicalType":"timestamp-millis"}`
		state          = `{"type":"enum","name":"E","symbols":["GOOD","BAD"]}`
		texts          = `{"type":"array","items":"string"}`
		inner          = `{"type":"record","name":"N","fields":[{"name":"v","type":"double"},{"name":"n","type":["int","null"]},{"name":"d","type":"string","default":"x"}]}`
	)
	none, number, words := vqt.Value{}, vqt.FloatValue, vqt.StringValue
	return []fieldCase{
		{text, `"source":"tag_name"`, none, `"Pump/pressure"`},
		{text, `"source":"tag_path"`, none, `"/Acme/HH/A^/B/Pump/pressure"`},
		{text, `"source":"tag_id"`, none, `"P1"`},
		{text, `"source":"group_path"`, none, `"/Acme/HH/A^/B/Pump"`},
		{texts, `"source":"hierarchy","level":"group_path"`, none, `["Acme","HH","A/B","Pump"]`},
		{optional, `"source":"hierarchy","level":"site"`, none, `"Hamburg"`},
		{`"boolean"`, `"source":"quality"`, none, `false`},
		{`"int"`, `"source":"quality","render":"zero_one"`, none, `0`},
		{`"long"`, `"source":"quality_code"`, none, `1073741825`},
		{state, `"source":"quality_severity"`, none, `"BAD"`},
		{text, `"source":"data_type"`, none, `"DOUBLE"`},
		{text, `"source":"data_type"`, typed(vqt.Uint16, 1), `"INT"`},
		{text, `"source":"units"`, none, `"bar"`},
		{text, `"source":"description"`, none, `"Outlet"`},
		{text, `"source":"source_protocol"`, none, `"simulator"`},
		{`"double"`, `"source":"property","property":"limit","render":"number"`, none, `12.5`},
		{optional, `"source":"property","property":"absent"`, none, `null`},
		{text, `"source":"property","property":"absent"`, none, `field f: a value of type null does not fit string`},
		{`{"type":"map","values":["null","string"]}`, `"source":"metadata"`, none,
			`{"asset":"P\"1","limit":"12.5","penstock.quality":"1073741825","penstock.time":"2024-01-02T03:04:05.678000901Z"}`},
		{text, `"source":"constant","constant":"007"`, none, `"007"`},
		{`"int"`, `"source":"constant","constant":"7"`, none, `7`},
		{`"boolean"`, `"source":"constant","constant":"true"`, none, `true`},
		{optional, `"source":"ignore"`, number(1), `null`},

		{text, `"source":"timestamp"`, none, `"2024-01-02T03:04:05.678000901Z"`},
		{`["null",` + millis + `]`, `"source":"timestamp"`, none, `1704164645678`},
		{`{"type":"long","logicalType":"timestamp-micros"}`, `"source":"timestamp"`, none, `1704164645678000`},
		{`{"type":"int","logicalType":"date"}`, `"source":"timestamp"`, none, `19724`},
		{`"int"`, `"source":"timestamp","render":"unix"`, none, `1704164645`},
		{`"long"`, `"source":"timestamp","render":"ticks"`, none, `638397614456780009`},
		{`"double"`, `"source":"timestamp","render":"ticks"`, none, `does not fit float64 exactly`},
		{text, `"source":"timestamp","render":"custom","timestamp_format":"dd.MM.yy"`, none, `"02.01.24"`},

		{`"double"`, value, vqt.IntValue(5), `5.0`},
		{`"double"`, value, vqt.IntValue(1<<53 + 1), `9007199254740993 does not fit`},
		{`"double"`, value, vqt.BoolValue(true), `type bool does not fit double`},
		{`"double"`, value, words("1"), `type string does not fit double`},
		{`"float"`, value, number(0.5), `0.5`},
		{`"float"`, value, number(0.123456789012), `does not fit float32`},
		{`"long"`, value, number(12), `12`},
		{`"long"`, value, number(12.5), `12.5 does not fit`},
		{`"long"`, value, number(math.Copysign(0, -1)), `-0.0 does not fit`},
		{`"long"`, value, vqt.UintValue(1 << 63), `does not fit int64`},
		{`["int","double"]`, value, vqt.IntValue(1 << 40), `1099511627776.0`},
		{text, value, number(1), `type float64 does not fit string`},
		{text, value, vqt.TimeValue(1), `"1970-01-01T00:00:00.000000001Z"`},
		{millis, value, vqt.TimeValue(-1e6), `-1`},
		{millis, value, vqt.TimeValue(1), `does not fit the timestamp-millis`},
		{money, value, number(-1.28), `-1.28`},
		{money, value, vqt.IntValue(999), `999`},
		{money, value, vqt.IntValue(1000), `does not fit the decimal`},
		{money, value, number(1.001), `does not fit the decimal`},
		{money, value, number(math.NaN()), `does not fit the decimal`},
		{state, value, words("UGLY"), `does not fit the enum`},
		{`{"type":"fixed","name":"F","size":2}`, value, vqt.BytesValue([]byte("ab")), `"YWI="`},
		{`{"type":"fixed","name":"F","size":2}`, value, vqt.BytesValue([]byte("a")), `does not fit the fixed`},
		{`{"type":"string","logicalType":"uuid"}`, value, words("x"), `does not fit the uuid`},
		{`{"type":"array","items":"int"}`, value, array(number(1), number(2)), `[1,2]`},
		{`{"type":"array","items":"int"}`, value, array(number(1), number(2.5)), `in the array: 2.5 does not fit`},

		{text, value + `,"render":"string"`, vqt.UintValue(math.MaxUint64), `"18446744073709551615"`},
		{text, value + `,"render":"string"`, number(math.NaN()), `"NaN"`},
		{text, value + `,"render":"string"`, array(words("a")), `"[\"a\"]"`},
		{optional, value + `,"render":"string"`, none, `null`},
		{`"double"`, value + `,"render":"number"`, words(" 1.50e1 "), `15.0`},
		{`"long"`, value + `,"render":"number"`, words("9007199254740993"), `9007199254740993`},
		{`"double"`, value + `,"render":"number"`, words("1,5"), `"1,5" is not a number`},
		{`"double"`, value + `,"render":"number"`, words("0.12345678901234567890123"), `does not fit float64 exactly`},
		{`"double"`, value + `,"render":"number"`, words("1e-999999999"), `does not fit float64 exactly`},
		{`"int"`, value + `,"render":"integer"`, number(-2.5), `-3`},
		{`"int"`, value + `,"render":"integer"`, number(-0.2), `0`},
		{`"int"`, value + `,"render":"integer"`, number(math.NaN()), `NaN does not fit`},
		{`"boolean"`, value + `,"render":"boolean"`, number(0.1), `true`},
		{`"boolean"`, value + `,"render":"boolean"`, number(math.NaN()), `neither true nor false`},
		{`"int"`, value + `,"render":"zero_one"`, words("TRUE"), `1`},
		{text, value + `,"render":"words","true_word":"on","false_word":"off"`, vqt.BoolValue(false), `"off"`},

		{`["null",` + inner + `]`, value + `,"field":"f.v"`, number(1), `{"v":1.0,"n":null,"d":"x"}`},
		{`{"type":"array","items":` + inner + `}`, value + `,"field":"f.v"`, number(1), `[{"v":1.0,"n":null,"d":"x"}]`},
		{`"int"},{"name":"next","type":["null","R"]`, value, number(1), `1,"next":null`},
	}
}

func (c fieldCase) fails() bool { return !json.Valid([]byte(`{"f":` + c.want + `}`)) }

func TestSourcesAndRenderings(t *testing.T) {
	for _, c := range fieldCases() {
		t.Run(c.mapping, func(t *testing.T) {
			asJSON, binary := encode(t, custom("json", c.typ, c.mapping), c.row()), encode(t, custom("single_object", c.typ, c.mapping), c.row())
			if !slices.Equal(asJSON.Rejected, binary.Rejected) {
				t.Errorf("JSON rejects %v, and binary %v", asJSON.Rejected, binary.Rejected)
			}
			if !c.fails() {
				wantTexts(t, asJSON, `{"f":`+c.want+`}`)
			} else if len(asJSON.Messages) > 0 || !strings.Contains(asJSON.Rejected[0].Reason, c.want) {
				t.Errorf("%s gave %q, %v; want %s", c.typ, texts(asJSON), asJSON.Rejected, c.want)
			}
		})
	}
}

func TestFreshSources(t *testing.T) {
	var last int64
	seen := map[uuid.UUID]bool{}
	for _, typ := range []string{`"string"`, `{"type":"string","logicalType":"uuid"}`, `{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}`} {
		e := encoder(custom("single_object", typ+`},{"name":"at","type":{"type":"long","logicalType":"timestamp-nanos"}`, `"source":"uuid"},{"field":"at","source":"system_timestamp"`))
		text, _, _ := e.Schema()
		same := at("/a", vqt.Value{})
		for range 2 {
			last = time.Now().UnixNano()
			for _, m := range must(e.Encode(t.Context(), request(same, same))).Messages {
				var record struct {
					ID uuid.UUID `avro:"f"`
					At int64     `avro:"at"`
				}
				must(avro.MustParse(text).DecodeSingleObject(m.Payload, &record))
				if seen[record.ID] = true; record.At < last || record.At > time.Now().UnixNano() {
					t.Errorf("the clock read %d after %d", record.At, last)
				}
			}
		}
	}
	if len(seen) != 12 {
		t.Errorf("%d distinct ids in 12 records", len(seen))
	}
}

func TestSchemaAndMapping(t *testing.T) {
	text, mapping, err := encoder(`{"json":{"value_field":"v","include_quality":false}}`).Schema()
	var got []string
	for _, m := range mapping {
		got = append(got, m.Field+"="+m.Source)
	}
	if err != nil || avro.MustParse(text).Root().Name != "Values" || !slices.Equal(got, []string{"values.id=tag_id", "values.v=value", "values.timestamp=timestamp"}) {
		t.Errorf("got %s, %v, %v", text, got, err)
	}
	if _, _, err := encoder(`{"format":"kura_json"}`).Schema(); err == nil {
		t.Error("Kura has a schema")
	}
}

func TestAnItemServesSeveralEncoders(t *testing.T) {
	r := request(at("/a", vqt.IntValue(1)))
	failing, working := encoder(custom("json", `"string"`, `"source":"units"`)), encoder(custom("json", `"string"`, `"source":"tag_id"`))
	for _, e := range []*payload.Encoder{failing, encoder(`{"format":"kura_json"}`)} {
		must(e.Encode(t.Context(), r))
		wantTexts(t, must(working.Encode(t.Context(), r)), `{"f":"/a"}`)
	}
}
