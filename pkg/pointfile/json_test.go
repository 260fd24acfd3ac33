package pointfile_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"penstock/pkg/pointfile"
	"penstock/pkg/vqt"
)

func TestJSONValues(t *testing.T) {
	for members, want := range map[string]string{
		`"value": 1`:                               "1 0",
		`"value": 1.0`:                             "1.0 0",
		`"value": 1e3`:                             "1000.0 0",
		`"value": "1"`:                             `"1" 0`,
		`"value": "NaN"`:                           `"NaN" 0`,
		`"value": "NaN", "type": "float64"`:        `"NaN" 0 float64`,
		`"value": -Infinity`:                       `"-Infinity" 0 float64`,
		`"value": "12", "type": "uint8"`:           "12 0 uint8",
		`"value": 1500, "type": "datetime"`:        `"1970-01-01T00:00:01.500Z" 0 datetime`,
		`"value": null, "type": "int8"`:            "null 0",
		`"quality": 2147483648`:                    "null 80000000",
		`"value": [1, 2.5]`:                        "[1.0,2.5] 0 float64[]",
		`"value": ["a]", "\"", ""]`:                `["a]","\"",""] 0 string[]`,
		`"value": [ ]`:                             "[] 0 float64[]",
		`"value": "\u001b[2J\u009b\n\ud83d\ude00"`: `"\u001b[2J\u009b\n😀" 0`,
	} {
		expect(t, `{"item": "a", `+members+"}", utc, "a 1970-01-01T00:00:00Z "+want)
	}
	expect(t, `{"item":"a","value":1,"time":-1.5}`, utc, "a 1969-12-31T23:59:59.998500Z 1 0")
	expect(t, `{"item":"a","value":1,"time":1.7e12}`, utc, "a 2023-11-14T22:13:20Z 1 0")
}

func TestBadJSON(t *testing.T) {
	for line, cause := range map[string]string{
		`{"item": "a", "value": 1`:                           "not valid JSON",
		`{"item": "a", "value": 1,}`:                         "not valid JSON",
		`{"item": "a", "value": 1},`:                         "not valid JSON",
		`{"item": "a" "value": 1}`:                           "not valid JSON",
		`{"item": "a", "value": "\x"}`:                       "not valid JSON",
		`{"item": "a", "value": 1}{"item": "a", "value": 1}`: "not valid JSON",
		`{"item": "a", "value": [1,]}`:                       "not valid JSON",
		`{"item": "a", "value": on}`:                         "double quotes",
		`{"value": 1}`:                                       `"item"`,
		`{"item": "a"}`:                                      `"value"`,
		`{"item": "a", "value": 1, "value": 2}`:              "twice",
		`{"item": "a", "value": 1, "tme": 5}`:                `unknown member "tme"`,
		`{"item": "a", "value": {"b": 1}}`:                   "object",
		`{"item": "a", "value": [[1]]}`:                      "arrays",
		`{"item": "a", "value": [1, null]}`:                  "element 2",
		`{"item": "a", "value": [1, "b"]}`:                   "element 1",
		`{"item": "a", "value": [9007199254740993, 0.5]}`:    "exactly",
		`{"item": "a", "value": 1.5, "type": "int32"}`:       "does not fit",
		`{"item": "a", "value": 1, "type": "string"}`:        "not of type",
		`{"item": "a", "value": "*", "type": "bytes"}`:       "base64",
		`{"item": "a", "value": 1, "quality": -1}`:           "quality",
		`{"item": "a", "value": 1, "time": 170000000000000}`: "outside the years",
		`{"item": "a", "value": 1, "time": true}`:            "not a time",
	} {
		expectError(t, `{"item": "a", "value": 1}`+"\n"+line, utc, 2, cause)
	}
	expectError(t, `[{"item": "a", "value": 1}]`, utc, 1, "JSON array")
	expectError(t, "// points\n"+`{"item": "a", "value": 1}`, utc, 1, "not a JSON object")
}

func TestJSONForm(t *testing.T) {
	got := pointfile.AppendJSON(nil, "pump1/flow", vqt.Point{Value: vqt.FloatValue(12.5), Time: 1772352000250e6})
	if want := `{"item":"pump1/flow","value":12.5,"quality":0,"time":"2026-03-01T08:00:00.250Z"}`; string(got) != want {
		t.Errorf("got %s", got)
	}
}

func drawScalar(t *rapid.T, of vqt.Type) vqt.Value {
	bits := rapid.Uint64().Draw(t, "bits")
	switch {
	case of == vqt.Null:
		return vqt.Value{}
	case of == vqt.Bool:
		bits &= 1
	case of.IsSigned():
		bits = uint64(rapid.Int64().Draw(t, "int") >> (64 - 8<<(of-vqt.Int8)))
	case of.IsUnsigned():
		bits >>= 64 - 8<<(of-vqt.Uint8)
	case of == vqt.Float32:
		return vqt.Float32Value(rapid.Float32().Draw(t, "float32"))
	case of == vqt.Float64:
		odd := rapid.SampledFrom([]float64{math.NaN(), math.Inf(1), math.Inf(-1), math.Copysign(0, -1), 1, 1e21})
		return vqt.FloatValue(rapid.OneOf(rapid.Float64(), odd).Draw(t, "float64"))
	case of.HasData():
		return vqt.Value{Type: of, Data: rapid.String().Draw(t, "data")}
	}
	return vqt.Value{Type: of, Bits: bits}
}

func drawValue(t *rapid.T) vqt.Value {
	of := vqt.Type(rapid.IntRange(0, int(vqt.DateTime)).Draw(t, "type"))
	if of == vqt.Null || rapid.Bool().Draw(t, "scalar") {
		return drawScalar(t, of)
	}
	elems := make([]vqt.Value, rapid.IntRange(0, 4).Draw(t, "length"))
	for i := range elems {
		elems[i] = drawScalar(t, of)
	}
	v, _ := vqt.ArrayValue(of, elems)
	return v
}

func TestJSONFormReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			p := vqt.Point{Value: drawValue(t), Quality: rapid.Uint32().Draw(t, "quality"), Time: rapid.Int64().Draw(t, "time")}
			line := pointfile.AppendJSON(nil, `a "b"/c^/d`, p)
			r := pointfile.NewReader(bytes.NewReader(line), pointfile.Options{})
			if batch, err := readAll(r); err != nil || batch.At(0) != p || r.Names()[0] != `a "b"/c^/d` || !json.Valid(line) {
				t.Fatalf("%s: got %+v, %v", line, batch, err)
			}
		}
	})
}

func TestAnyTextGivesPointsOrALine(t *testing.T) {
	starts := []string{"", "time,a\n", "item;time;value;type\n", `{"item":"a","value":`}
	pieces := []string{
		",", ";", "\n", "\r", `"`, `\`, " ", "{", "}", "[", "]", ":", "/", ".", "-", "1", "234", "e", "a", "time", "é", "\xff",
		"2020-01-01", "01/02/2020", "int8[]",
	}
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			text := rapid.SampledFrom(starts).Draw(t, "start") + strings.Join(rapid.SliceOf(rapid.SampledFrom(pieces)).Draw(t, "pieces"), "")
			_, err := read(text, utc)
			if _, placed := errors.AsType[*pointfile.LineError](err); err != nil && !placed && strings.TrimSpace(text) != "" {
				t.Fatalf("%q: %v", text, err)
			}
		}
	})
}
