package lua53_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"penstock/pkg/lua53"
)

const jsonModules = `local json, dk = require("rapidjson"), require("dkjson") `

func TestEncodeJSON(t *testing.T) {
	expect(t, jsonModules, [][2]string{
		{"return json.encode({1.5, 0/0, 1/0, -1/0, 2.5, -0.0})", `[1.5,"NaN","Infinity","-Infinity",2.5,-0]`},
		{"return json.encode({9007199254740993, math.mininteger, 18446744073709551615})", "[9007199254740993,-9223372036854775808,18446744073709551615]"},
		{"return json.encode({t = 1700000000001, fine = 1700000000001.25, v = 1.0, tiny = 1e-7})", `{"t":1700000000001,"fine":1700000000001.25,"v":1,"tiny":1e-07}`},
		{`return json.encode("a\"b\\/\n\0\31é😀")`, `"a\"b\\/\n\u0000\u001fé😀"`},
		{"return json.encode(nil), json.encode({true, false, json.null}), json.null == dk.null, json.null", "null [true,false,null] true null"},
		{"return json.encode({}), dk.encode({}), json.encode(json.array()), dk.encode(dk.object()), json.encode({}, {empty_table_as_array = true})", "{} [] [] {} []"},
		{"return json.encode({1, nil, 3}), json.encode({[2] = 2}), json.encode({[1000] = 1}), json.encode({1, k = 2, [0.5] = 3})", `[1,null,3] [null,2] {"1000":1} {"1":1,"k":2,"0.5":3}`},
		{"local t = {gone = 1, 7}; t.gone = nil; return json.encode(t), json.encode(json.object(t))", `[7] {"1":7}`},
		{"return json.encode({b = 1, c = 2, a = 3}, {sort_keys = true}), dk.encode({b = 1, c = 2, a = 3}, {keyorder = {'x', 'a'}})", `{"a":3,"b":1,"c":2} {"a":3,"b":1,"c":2}`},
		{"return dk.encode(setmetatable({a = 1, b = 2}, {__jsonorder = {'b'}}))", `{"b":2,"a":1}`},
		{"return dk.encode({a = {1, {}}, b = 2}, {indent = true})", "{\n  \"a\": [\n    1,\n    []\n  ],\n  \"b\": 2\n}"},
		{"return json.encode({1}, {pretty = true})", "[\n    1\n]"},
		{"json.encode({print})", "error: test:1: cannot encode a function value as JSON"},
		{"json.encode({[true] = 1})", "error: test:1: cannot encode a boolean key as JSON"},
		{`json.encode("\xff")`, "error: test:1: cannot encode a string that is not UTF-8 as JSON: use base64 for bytes"},
		{"local t = {}; t.t = t; json.encode(t)", "error: test:1: cannot encode as JSON: a table contains itself, or is nested more than 200 deep"},
	})
}

func TestDecodeJSON(t *testing.T) {
	expect(t, jsonModules, [][2]string{
		{`local t = json.decode(' {"a": [1, 2.5e0, null], "b": "\\u00e9\\ud83d\\ude00\\/"} '); return t.a[2], t.a[3] == json.null, #t.a, t.b`, "2.5 true 3 é😀/"},
		{`return json.encode(json.decode('[[],{},9007199254740993,-9223372036854775808,-0]'))`, "[[],{},9007199254740993,-9223372036854775808,-0]"},
		{`local t, next = dk.decode('x [null, 2] rest', 2); return t[1], t[2], next`, "nil 2 12"},
		{`return dk.decode('{"a": null}', 1, "none").a`, "none"},
		{`return json.decode('{"a" 1}')`, "nil invalid JSON at byte 6: ':' expected"},
		{`return json.decode('1 2')`, "nil invalid JSON at byte 3: the end expected"},
		{`return dk.decode('[1,]')`, "nil 4 invalid JSON at byte 4: a value expected"},
		{`return json.decode('"\\ud83d"')`, "nil invalid JSON at byte 8: a valid escape expected"},
		{`return json.decode(('['):rep(1e5))`, "nil invalid JSON at byte 202: less nesting expected"},
	})
}

// FuzzJSON checks that a text is accepted as encoding/json accepts it, and keeps its meaning.
func FuzzJSON(f *testing.F) {
	for _, seed := range []string{
		`{"a":[1,-2.5e-3,true,false],"b":{"":"\b\f\n\r\t\u0041"}}`, `{"a":1,"a":2}`, `[[],{}]`, " 0 ", `1E+2`,
		``, `01`, `1.`, `-`, `.5`, `1e`, `+1`, `nul`, `[1 2]`, `[,]`, `{"a":1,}`, `{a:1}`, `"open`, "\"\n\"", `"\x"`, `"\u12"`, `NaN`,
	} {
		f.Add(seed)
	}
	s := lua53.New(lua53.Options{})
	f.Fuzz(func(t *testing.T, text string) {
		// Go replaces bad characters, keeps nulls, and has no room for huge numbers.
		var want, got any
		wantErr := json.Unmarshal([]byte(text), &want)
		if !utf8.ValidString(text) || strings.Contains(strings.ToLower(text), `\ud`) || strings.Contains(text, "null") ||
			len(text) > 200 || wantErr != nil && json.Valid([]byte(text)) {
			return
		}
		v, err := s.DecodeJSON([]byte(text))
		if (err == nil) != (wantErr == nil) {
			t.Fatalf("%q gave %v, and in Go %v", text, err, wantErr)
		} else if err != nil {
			return
		}
		encoded, err := s.EncodeJSON(v)
		if err != nil || json.Unmarshal(encoded, &got) != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q came back as %q, %v", text, encoded, err)
		}
	})
}
