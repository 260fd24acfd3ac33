package transform_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"

	"penstock/pkg/kind"
	"penstock/pkg/schema"
	"penstock/pkg/topic/transform"
)

func compile(steps ...string) (*transform.Pipeline, error) {
	spec, err := schema.Decode(kind.TransformKind, `{"steps":[`+strings.Join(steps, ",")+`]}`)
	if err != nil {
		return nil, err
	}
	return transform.New(spec.(*kind.Transform), func(name string) (string, bool) { return "return {factor = 10}", name == "scale" })
}

func pipeline(t testing.TB, steps ...string) *transform.Pipeline {
	t.Helper()
	p, err := compile(steps...)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// run writes strings in quotes, and other values as JSON.
func run(p *transform.Pipeline, payload string) string {
	fields, err := p.Run("line/1", []byte(payload))
	var parts []string
	for _, f := range fields {
		if f.GetJson() != "" {
			parts = append(parts, f.Name+"="+f.GetJson())
		} else {
			parts = append(parts, fmt.Sprintf("%s=%q", f.Name, f.GetText()))
		}
	}
	if err != nil {
		parts = append(parts, "error: "+err.Error())
	}
	return strings.Join(parts, " ")
}

func take(path, typ string) string {
	return fmt.Sprintf(`{"json_to_table_fields":{"fields":[{"path":%q,"name":"v","type":%q}]}}`, path, typ)
}

func script(source string) string {
	return fmt.Sprintf(`{"lua":{"script":%q,"timeout":"10s","max_memory":"32MiB"}}`, source)
}

func TestFieldsFromJSON(t *testing.T) {
	const failed = "error: step 1 (json_to_table_fields): "
	for _, c := range [][4]string{
		{"a.b[1].c", "json", `{"a":{"b":[0,{"c":18446744073709551615}]}}`, `v=18446744073709551615`},
		{`$["a.b"]`, "json", `{"a.b":{"x":0.10,"y":"<"}}`, `v={"x":0.10,"y":"<"}`},
		{"$", "number", `-0.0`, `v=-0.0`},
		{"[0]", "string", `[12.50]`, `v="12.50"`},
		{"a", "number", `{"a":"1e-7"}`, `v=1e-7`},
		{"a", "integer", `{"a":9007199254740993.0}`, `v=9007199254740993`},
		{"a", "boolean", `{"a":1}`, `v=true`},
		{"a", "timestamp", `{"a":"2026-03-01T13:00:00.000000001+01:00"}`, `v="2026-03-01T12:00:00.000000001Z"`},
		{"a", "json", " {\"a\" : { \"z\": [1, \" \"],\n\"b\": 2 } } ", `v={"z":[1," "],"b":2}`},
		{"é", "json", `{"\u00e9":"\ud83d\ude00\n"}`, `v="😀\n"`},
		{"$", "json", " true\n", `v=true`},
		{"$", "json", " -1e5\n", `v=-1e5`},
		{"a.b", "json", `{"a":{"b":1},"a":{"c":2}}`, ``},
		{"a", "json", `{"a":1,"a":2}`, `v=2`},
		{"[0]", "json", `{"0":1}`, ``},
		{`[""]`, "json", `[1]`, ``},
		{"a", "json", strings.Repeat("[", 1e6), failed + `source_payload is not JSON: exceeded max depth`},
		{"a.b", "number", `{"a":5}`, ``},
		{"a[2]", "number", `{"a":[1,2]}`, ``},
		{"a", "number", `{"a":null}`, ``},
		{"a", "integer", `{"a":5.5}`, failed + `a: "5.5" is no integer`},
		{"a", "integer", `{"a":1e999999}`, failed + `a: "1e999999" is no integer`},
		{"a", "number", `{"a":"5 bar"}`, failed + `a: "5 bar" is no number`},
		{"a", "json", ``, failed + `source_payload is not JSON: it is empty`},
		{"a", "json", `{"a":1}}`, failed + `source_payload is not JSON: more text follows the first value`},
		{"a", "json", "{\"a\":\"\xff\"}", failed + `source_payload is not JSON: it is not UTF-8`},
	} {
		got := strings.Replace(run(pipeline(t, take(c[0], c[1])), c[2]), "invalid character '[' ", "", 1) // which Go 1.27 leaves out
		if got != c[3] {
			t.Errorf("%s as %s of %s:\ngot  %s\nwant %s", c[0], c[1], c[2], got, c[3])
		}
	}
}

func TestStepsBuildOnEachOther(t *testing.T) {
	p := pipeline(t, take("raw", "number"),
		script(`local scale = require "scale"; return function(m, topic) return {scaled = m.v * scale.factor, from = topic, packed = "\255\0"} end`),
		`{"table_fields_to_json":{"output":"out","properties":[{"path":"s.all[1]","field":"scaled"},{"path":"s.from","field":"from"},{"path":"p","field":"packed"},{"path":"none","field":"x"}]}}`)
	fields, err := p.Run("line/1", []byte(`{"raw":2.5}`))
	for name, want := range map[string]string{"out": `{"none":null,"p":"/wA=","s":{"all":[null,25],"from":"line/1"}}`, "packed": "\xff\x00", "scaled": "25"} {
		if got, _ := transform.Payload(fields, name); err != nil || string(got) != want {
			t.Errorf("%s is %q, %v; want %q", name, got, err, want)
		}
	}
}

func TestAFailingStepKeepsTheFieldsBeforeIt(t *testing.T) {
	for source, want := range map[string]string{
		`error("no such bath")`:                    "script:1: no such bath",
		`return 5`:                                 "must return a table of fields, not a number",
		`return {1}`:                               "must be the names of fields",
		`return {a = 1, v = 2}`:                    "has a field v already",
		`return {id = 1}`:                          "every message has the field id",
		`return {a = print}`:                       "a: ",
		`return {a = ("x"):rep(5 << 20)}`:          "the fields take more than 4MiB",
		`io.open("x")`:                             "script:1:",
		`local s = "x" while true do s = s..s end`: "memory",
	} {
		if got := run(pipeline(t, take("$", "json"), script(source)), "7"); !strings.HasPrefix(got, "v=7 error: step 2 (lua): ") || !strings.Contains(got, want) {
			t.Errorf("%s gave %s; want %s", source, got, want)
		}
	}
}

func TestAScriptGoesOnAfterALimit(t *testing.T) {
	const source = `local m = ... while m.source_payload == "spin" do end return {ok = true}`
	p := pipeline(t, fmt.Sprintf(`{"lua":{"script":%q,"timeout":"200ms"}}`, source))
	if got := run(p, "spin"); !strings.Contains(got, "time") {
		t.Errorf("got %s", got)
	}
	if got := run(p, "next"); got != "ok=true" {
		t.Errorf("got %s", got)
	}
}

func TestAScriptSeesOneMessageAtATime(t *testing.T) {
	p := pipeline(t, script(`local n = 0 return function() n = n + 1 return {n = n} end`))
	var all sync.WaitGroup
	for range 50 {
		all.Go(func() { run(p, "") })
	}
	if all.Wait(); run(p, "") != "n=51" {
		t.Error("a call was lost")
	}
}

func TestFaultsAreFoundAhead(t *testing.T) {
	place := func(a, b string) string {
		return fmt.Sprintf(`{"table_fields_to_json":{"output":"o","properties":[{"path":%q,"field":"x"},{"path":%q,"field":"y"}]}}`, a, b)
	}
	for step, want := range map[string]string{
		`{}`:                    "steps.0: set one of",
		take("a..b", "json"):    `steps.0.json_to_table_fields: "a..b" is not a path`,
		script("return {"):      "steps.0.lua: script:1:",
		place("a", "a.b"):       `"a.b" clashes`,
		place("a.b", "a[0]"):    `"a[0]" clashes`,
		place("a.b", "a"):       `"a" clashes`,
		place("a", "b[999999]"): "an index above 1023",
		`{"json_to_table_fields":{"fields":[{"path":"a","name":"error"}]}}`:                     "every message has the field error",
		`{"json_to_table_fields":{"fields":[{"path":"a","name":"v"},{"path":"b","name":"v"}]}}`: "two fields are named v",
	} {
		if _, err := compile(step); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gave %v; want %s", step, err, want)
		}
	}
}

// What one step takes from a path, the other puts back there as valid JSON.
func FuzzPaths(f *testing.F) {
	f.Add("a.b[1]", "integer", `{"a":{"b":[1,2e3]}}`)
	f.Add(`$["x"]`, "string", `{"x":{"y":"\u0000"}}`)
	f.Fuzz(func(t *testing.T, path, typ, payload string) {
		p, err := compile(take(path, typ), fmt.Sprintf(`{"table_fields_to_json":{"output":"o","properties":[{"path":%q,"field":"v"}]}}`, path))
		if err != nil {
			return
		}
		if fields, err := p.Run("t", []byte(payload)); err == nil {
			if out := fields[len(fields)-1]; out.Name != "o" || out.GetJson() != "" && !json.Valid([]byte(out.GetJson())) {
				t.Fatalf("got %v", out)
			}
		}
	})
}

// FuzzTaking checks that the pass over a document finds what a full parse holds.
func FuzzTaking(f *testing.F) {
	f.Add(`{"a":[0,{"b":"\ud800x\"}"}], "a\u0000":1}`)
	f.Add(`{"a":[[],{"b":{"c":[1e9,null]}}]}`)
	p := pipeline(f, take("a[1].b", "json"))
	f.Fuzz(func(t *testing.T, payload string) {
		var whole, got any
		fields, err := p.Run("t", []byte(payload))
		if err != nil || json.Unmarshal([]byte(payload), &whole) != nil {
			return
		}
		var want any
		object, _ := whole.(map[string]any)
		if array, _ := object["a"].([]any); len(array) > 1 {
			inner, _ := array[1].(map[string]any)
			want = inner["b"]
		}
		if len(fields) > 0 {
			if got = string(fields[0].GetText()); fields[0].GetJson() != "" {
				err = json.Unmarshal([]byte(fields[0].GetJson()), &got)
			}
		}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	})
}
