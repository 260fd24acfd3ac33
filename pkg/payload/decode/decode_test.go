package decode_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"penstock/pkg/kind"
	"penstock/pkg/payload/decode"
	"penstock/pkg/schema"
	"penstock/pkg/vqt"
)

// arrival is 2024-10-27T01:40:00Z, in the second pass of Berlin's repeated hour.
const arrival = 1729993200e9

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type settings struct {
	kind.Decoding
	kind.KeyDecoding
}

func decoder(properties string, registry decode.Registry) *decode.Decoder {
	s := must(schema.DecodeSection[settings](properties))
	return must(decode.New(s.Decoding, decode.Source{Path: "/in", Keys: &s.KeyDecoding, Registry: registry}))
}

// show leaves out a good quality and the time of arrival.
func show(points *decode.Points) string {
	var lines []string
	for i := range points.Batch.Len() {
		p := points.Batch.At(i)
		line := fmt.Sprintf("%s=%s %s", strings.TrimPrefix(points.Names[p.Item], "/in/"), vqt.AppendJSON(nil, p.Value), p.Value.Type)
		if p.Quality != vqt.Good {
			line += fmt.Sprintf(" q%x", p.Quality)
		}
		if p.Time != arrival {
			line += " " + string(vqt.AppendTime(nil, p.Time))
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "; ")
}

// outcome gives a message's points, or ! and its error. It overwrites the message, which no point may depend on.
func outcome(d *decode.Decoder, topic string, key []byte, value string) string {
	var points decode.Points
	m := decode.Message{Topic: topic, Key: key, Value: []byte(value), Time: arrival}
	err := d.Decode(context.Background(), m, &points)
	clear(m.Value)
	if err != nil && points.Batch.Len()+len(points.Batch.Data)+len(points.Names) == 0 && !errors.Is(err, decode.ErrUnavailable) {
		return "!" + err.Error()
	}
	return show(&points)
}

func expect(t *testing.T, input, got, want string) {
	t.Helper()
	if cause, fails := strings.CutPrefix(want, "!"); got != want && (!fails || !strings.HasPrefix(got, "!") || !strings.Contains(got, cause)) {
		t.Errorf("%.200q:\n got %.400s\nwant %s", input, got, want)
	}
}

func expectAll(t *testing.T, properties string, cases map[string]string) {
	t.Helper()
	d := decoder(properties, nil)
	for value, want := range cases {
		expect(t, properties+" "+value, outcome(d, "t", nil, value), want)
	}
}

func TestKafkasStockTypes(t *testing.T) {
	for typ, cases := range map[string]map[string]string{
		"short":  {"\xff\xfe": "t=-2 int16", "\x01": "!takes 2 bytes, not 1"},
		"int":    {"\x80\x00\x00\x00": "t=-2147483648 int32", "12345": "!takes 4 bytes, not 5"},
		"long":   {"\x00\x20\x00\x00\x00\x00\x00\x01": "t=9007199254740993 int64", "": "!takes 8 bytes"},
		"float":  {"\x3d\xcc\xcc\xcd": "t=0.1 float32"},
		"double": {"\x40\x29\x00\x00\x00\x00\x00\x00": "t=12.5 float64"},
		"string": {"12": `t="12" string`, "": `t="" string`, "\xff": "!UTF-8"},
		"bytes":  {"\xff": `t="/w==" bytes`},
		"number": {
			"\t21\n": "t=21.0 float64", "+.5": "t=0.5 float64", "nan": `t="NaN" float64`, "9007199254740993": "t=9007199254740993 int64",
			"0x10": "!not a number", "1,5": "!not a number", "1e999": "!not a number", "99999999999999999999": "!64 bits",
		},
		"auto": {
			"21": "t=21 int64", "21.5\r\n": "t=21.5 float64", "1.5\x00": "t=1.5 float64", "true": "t=true bool", "ON": `t="ON" string`,
			"007": `t="007" string`, "12 bar": `t="12 bar" string`, "": `t="" string`, `{"a":1}`: "t/a=1 int64", `{"a":`: "!not valid JSON", "\xff": "!UTF-8",
		},
	} {
		expectAll(t, `{"value_type":"`+typ+`"}`, cases)
	}
}

func TestWrittenValuesReadBack(t *testing.T) {
	for _, c := range []struct {
		typ   string
		value vqt.Value
		want  string
	}{
		{"short", vqt.IntValue(-2), "t=-2 int16"}, {"short", vqt.IntValue(1 << 15), "!does not fit"}, {"int", vqt.FloatValue(-3), "t=-3 int32"},
		{"long", vqt.IntValue(1<<53 + 1), "t=9007199254740993 int64"}, {"float", vqt.FloatValue(0.1), "t=0.1 float32"},
		{"double", vqt.IntValue(2), "t=2.0 float64"}, {"double", vqt.Value{}, "!cannot be written"}, {"number", vqt.StringValue("x"), "!cannot be written"},
		{"string", vqt.FloatValue(1.5), `t="1.5" string`}, {"bytes", vqt.BytesValue([]byte{255}), `t="/w==" bytes`}, {"auto", vqt.BoolValue(true), "t=true bool"},
		{"json", vqt.StringValue(`{"a":1}`), "t/a=1 int64"}, {"json", vqt.StringValue("1"), `t="1" string`}, {"avro", vqt.IntValue(1), "!cannot be written"},
	} {
		data, err := decode.Encode(c.typ, c.value)
		got := fmt.Sprint("!", err)
		if err == nil {
			got = outcome(decoder(`{"value_type":"`+c.typ+`"}`, nil), "t", nil, string(data))
		}
		expect(t, c.typ, got, c.want)
	}
}

func TestJSONMembersBecomeItems(t *testing.T) {
	expectAll(t, `{"value_type":"json"}`, map[string]string{
		`{"a":1,"b":{"c":1.0,"d":null},"e":"x\n\u00e9"}`: `t/a=1 int64; t/b/c=1.0 float64; t/b/d=null null; t/e="x\né" string`,
		`{"a/b":1,"c^":2,"":3}`:                          "t/a^/b=1 int64; t/c^^=2 int64; t/_=3 int64",
		`{"a/":1}`:                                       "t/a^/=1 int64",
		`[9007199254740993,18446744073709551615]`:        "t=[9007199254740993,18446744073709551615] uint64[]",
		`-9223372036854775809`:                           `t="-9223372036854775809" string`,
		`{"a":[1,2.5],"b":[],"c":["x"]}`:                 `t/a=[1.0,2.5] float64[]; t/b=[] float64[]; t/c=["x"] string[]`,
		`[1,"x",null,{"a":[true]}]`:                      `t/0=1 int64; t/1="x" string; t/2=null null; t/3/a=[true] bool[]`,
		`[9007199254740993,0.5]`:                         "t/0=9007199254740993 int64; t/1=0.5 float64",
		`{"a":NaN,"b":"NaN"}`:                            `t/a="NaN" float64; t/b="NaN" string`,
		"\ufeff {}\n":                                    "",
		// These only resemble a publisher's formats.
		`{"values":[{"id":"a","value":1,"unit":"bar"}]}`: `t/values/0/id="a" string; t/values/0/value=1 int64; t/values/0/unit="bar" string`,
		`{"values":[{"id":"a","value":{"b":1}}]}`:        `t/values/0/id="a" string; t/values/0/value/b=1 int64`,
		`{"sentOn":1,"metrics":{},"x":2}`:                "t/sentOn=1 int64; t/x=2 int64",

		`{"a":"b","..":1}`: `!".."`, `{"a":1,"\u0000":1}`: "!control character", `{"a":1,}`: "!byte 8", `{"a":01}`: "!not valid JSON", `{"a":1}{}`: "!the end",
		"": "!not valid JSON", `"\x"`: "!not valid JSON", "\"\xc3\"": "!UTF-8", `ON`: "!not valid JSON", `[1.]`: "!not valid JSON",
	})
}

func TestMembersGiveTimeQualityAndItem(t *testing.T) {
	expectAll(t, `{"members":{"time":"meta/at","quality":"q"}}`, map[string]string{
		`{"a":1,"meta":{"at":"2024-01-02T04:04:05.000000001+01:00"},"q":false}`: "t/a=1 int64 q80000000 2024-01-02T03:04:05.000000001Z",
		`{"a":1,"meta":{"at":1704164645.678},"q":"Uncertain"}`:                  "t/a=1 int64 q40000000 2024-01-02T03:04:05.678Z",
		`{"a":1,"meta":{"at":"1704164645678"},"q":2150694912}`:                  "t/a=1 int64 q80310000 2024-01-02T03:04:05.678Z",
		`{"a":1,"meta":{"at":1704164645678001}}`:                                "t/a=1 int64 2024-01-02T03:04:05.678001Z",
		`{"a":1,"meta":{"at":638397614456780000}}`:                              "t/a=1 int64 2024-01-02T03:04:05.678Z",
		`{"a":1}`: `!"meta/at" is missing`, `{"a":1,"meta":{"at":12345}}`: "!does not tell its unit",
		`{"a":1,"meta":{"at":"2024-01-02T03:04:05"}}`: "!members.time_zone", `{"a":1,"meta":{"at":"9999-01-01T00:00:00Z"}}`: "!outside the years",
		`{"a":1,"meta":{"at":1704164645},"q":-1}`: "!quality",
	})
	expectAll(t, `{"members":{"time":"at","time_zone":"Europe/Berlin"}}`, map[string]string{
		`{"a":1,"at":"2024-10-27 02:30:00"}`: "t/a=1 int64 2024-10-27T01:30:00Z",
		`{"a":1,"at":"2024-03-31T02:30:00"}`: "!does not exist",
	})
	expectAll(t, `{"members":{"time":"at","time_type":"unix"}}`, map[string]string{`{"a":1,"at":-1.5}`: "t/a=1 int64 1969-12-31T23:59:58.500Z"})
	expectAll(t, `{"members":{"id":"tag","value":"v","quality":"q"}}`, map[string]string{
		`[{"tag":"a/b","v":1,"x":0},{"tag":7,"v":{"c":2}},{"tag":"d","q":"bad"}]`: "t/a^/b=1 int64; t/7/c=2 int64; t/d=null null q80000000",
		`[{"tag":"a","v":"x"},{"tag":"b"}]`:                                       `!element 2: the member "v" is missing`,
	})
}

func TestTopicAndKeyPickTheItem(t *testing.T) {
	for _, c := range [][4]string{
		{`{}`, "/a//b^", "", "_/a/_/b^^=1 int64"},
		{`{"item":"{topic:2}-x/{topic:4-}"}`, "p/a/s/b/c", "", "a-x/b/c=1 int64"},
		{`{"item":"{topic:2-}/v"}`, "p", "", "v=1 int64"},
		{`{"item":"{topic:2}"}`, "p", "", "!level 2"},
		{`{"item":"/other/{{{topic}}"}`, "p", "", "/other/{p}=1 int64"},
		{`{}`, "a/../b", "", `!".."`},
		{`{}`, "t", "\xff", "t=1 int64"},
		{`{"item":"{key}"}`, "t", "a/b^/", "a^/b^^^/=1 int64"},
		{`{"item":"{key}"}`, "t", "", "!has none"},
		{`{"item":"{key_path}","strip_prefix":"/a"}`, "t", "/a/b/c^/d", "b/c^/d=1 int64"},
		{`{"item":"{key_path}","strip_prefix":"/a"}`, "t", "/ab", "ab=1 int64"},
		{`{"item":"{key_path}"}`, "t", "/../x", `!".."`},
		{`{"item":"{key}","key_type":"short"}`, "t", "\xff\xfe", "-2=1 int64"},
		{`{"item":"{key}","key_type":"bytes"}`, "t", "\xff\x01", "ff01=1 int64"},
		{`{"item":"{key.a/b}/{key.c}","key_type":"json"}`, "t", `{"a":{"b":"x"},"c":2}`, "x/2=1 int64"},
		{`{"item":"{key}","key_type":"json"}`, "t", `{"a":1}`, "!not a single value"},
		{`{"item":"{key}","key_type":"avro","key_schema":"\"int\""}`, "t", "\xc3\x01\x8f\x5c\x39\x3f\x1a\xd5\x75\x72\x54", "42=1 int64"},
		{`{"key_type":"long"}`, "t", "abc", "!the key: the type long takes 8 bytes"},
	} {
		var key []byte
		if c[2] != "" {
			key = []byte(c[2])
		}
		expect(t, c[0], outcome(decoder(c[0], nil), c[1], key, "1"), c[3])
	}
	for item, want := range map[string]string{"": "/in", ".": "/in", "a/b": "/in/a/b", "/x/y-{key}/z": "/x", "/": "/", "/{topic}": "/"} {
		expect(t, item, decode.Root(kind.Decoding{Item: item}, "/in"), want)
	}
}

func TestKuraQualityMetrics(t *testing.T) {
	const message = `{"sentOn":1729993200000,"metrics":{"air":1,"air_quality":42,"x_quality":2147483648}}`
	expectAll(t, `{}`, map[string]string{message: "t/air=1 int64; t/air_quality=42 int64; t/x=null null q80000000"})
	expectAll(t, `{"kura":{"quality_metrics":"all"}}`, map[string]string{message: "t/air=1 int64 q2a; t/x=null null q80000000"})
	expectAll(t, `{"kura":{"quality_metrics":"none"}}`, map[string]string{message: "t/air=1 int64; t/air_quality=42 int64; t/x_quality=2147483648 int64"})
}

func TestOneMessageIsBounded(t *testing.T) {
	expectAll(t, `{"max_points":2}`, map[string]string{
		`{"a":"x","b":2,"c":3}`:                              "!max_points, which is 2",
		"[" + strings.Repeat("0,", 5000) + "0]":              "!more than 4112 values",
		strings.Repeat("[", 1<<20):                           "!more than 64 deep",
		`{"` + strings.Repeat("n", 1024) + `":1}`:            "!longer than 1024 bytes",
		`["` + strings.Repeat("n", vqt.MaxValueSize) + `x"]`: "!",
	})
	expectAll(t, `{"max_items":2}`, map[string]string{`{"a":1,"b":2,"a":3}`: "t/a=1 int64; t/b=2 int64; t/a=3 int64", `{"a":1,"b":2,"c":3}`: "!max_items"})
	var bomb bytes.Buffer
	zip := must(gzip.NewWriterLevel(&bomb, gzip.BestSpeed))
	must(zip.Write(make([]byte, 17<<20)))
	must(0, zip.Close())
	expectAll(t, `{"value_type":"kura_protobuf"}`, map[string]string{bomb.String(): "!more than 16777216 bytes", "": "!none of a payload's fields", "\x08": "!Kura protobuf"})
}

func TestSettingsThatCannotWorkAreRefused(t *testing.T) {
	for properties, want := range map[string]string{
		`{"item":"{tpic}"}`: "item", `{"item":"a//b"}`: "item", `{"item":"a^{key}"}`: "item", `{"item":"{key.a}"}`: "item", `{"strip_prefix":"a"}`: "strip_prefix",
		`{"value_type":"int","format":"json"}`: "format", `{"value_type":"int","members":{}}`: "members", `{"members":{},"json":{}}`: "json",
		`{"format":"avro"}`: "avro.schema", `{"avro":{"schema":"{"}}`: "avro.schema", `{"key_type":"avro"}`: "key_type",
		`{"members":{"time":"t","time_zone":"Mars"}}`: "members.time_zone", `{"members":{"time_type":"unix"}}`: "members.time",
		`{"json":{"timestamp_type":"custom","timestamp_format":"HH:mm"}}`: "json.timestamp_format",
	} {
		s := must(schema.DecodeSection[settings](properties))
		err := decode.Check(s.Decoding, &s.KeyDecoding, false)
		if fault, ok := errors.AsType[*schema.Error](err); !ok || fault.Property != want {
			t.Errorf("%s: got %v, want a fault in %s", properties, err, want)
		}
	}
}
