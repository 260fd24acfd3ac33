package script_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"strings"
	"testing"

	"penstock/pkg/vqt"
)

func array(t *testing.T, elements ...vqt.Value) vqt.Value {
	v, err := vqt.ArrayValue(elements[0].Type, elements)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func TestEveryTypeIsCopiedExactly(t *testing.T) {
	signed := func(t vqt.Type, n int64) vqt.Value { return vqt.Value{Type: t, Bits: uint64(n)} }
	codes := map[vqt.Value]int{
		{}:                                     0,
		vqt.BoolValue(true):                    11,
		signed(vqt.Int8, -128):                 16,
		signed(vqt.Int16, -32768):              2,
		signed(vqt.Int32, math.MinInt32):       3,
		vqt.IntValue(1):                        20,
		vqt.IntValue(1 << 53):                  20,
		vqt.IntValue(1<<53 + 1):                20,
		vqt.IntValue(math.MinInt64):            20,
		signed(vqt.Uint8, 255):                 17,
		signed(vqt.Uint16, 65535):              18,
		signed(vqt.Uint32, math.MaxUint32):     19,
		vqt.UintValue(math.MaxUint64):          21,
		vqt.Float32Value(0.1):                  4,
		vqt.Float32Value(float32(math.Inf(1))): 4,
		vqt.FloatValue(1):                      5,
		vqt.FloatValue(1e300):                  5,
		vqt.FloatValue(math.Copysign(0, -1)):   5,
		vqt.FloatValue(math.NaN()):             5,
		vqt.FloatValue(math.Inf(-1)):           5,
		vqt.StringValue("grün\x00"):            8,
		vqt.TimeValue(1700000000001_002000):    7,
		vqt.TimeValue(-1000):                   7,
	}
	for v, code := range maps.Clone(codes) {
		if v.Type != vqt.Null {
			codes[array(t, v, v)] = 0x2000 + code
		}
	}
	codes[vqt.BytesValue([]byte{0xff, 0})] = 0x2011
	codes[array(t, vqt.BytesValue([]byte{0xff}))] = 0x200c
	codes[vqt.Value{Type: vqt.Int16 | vqt.Array}] = 0x2002

	r := start(t, `for _, _, v, q, t, d, ns in (...)() do print(d); syslib.setvalue("copy", v, q, t, d, ns) end`)
	for v, code := range codes {
		want := vqt.Point{Value: v, Quality: 0x80ab0001, Time: 1700000000001_999999}
		if err := r.call(callOf(want)); err != nil {
			t.Errorf("%+v: %v", v, err)
			continue
		}
		got, _, _ := r.GetValue(t.Context(), plant+"/copy")
		if got.Item = 0; got != want || !strings.HasPrefix(r.output, fmt.Sprintln(code)) {
			t.Errorf("%+v with code %d became %+v\n%s", want, code, got, r.output)
		}
	}
}

func TestNonFiniteFloatsGiveValidJSON(t *testing.T) {
	c := values(vqt.FloatValue(1.5), vqt.FloatValue(math.NaN()), vqt.FloatValue(math.Inf(1)), vqt.FloatValue(math.Inf(-1)), vqt.FloatValue(2.5))
	r := start(t, `
		local list = {}
		for _, _, v in (...)() do list[#list + 1] = v end
		print(require("rapidjson").encode(list))`)
	if r.succeeds(c, `[1.5,"NaN","Infinity","-Infinity",2.5]`); !json.Valid([]byte(r.output)) {
		t.Fatal(r.output)
	}
}

func TestWideIntegersKeepEveryDigit(t *testing.T) {
	r := start(t, `
		local iter, sink = ...
		for _, _, v in iter() do
			print(v, "" .. v, ("%d"):format(v), ("%s"):format(v), require("dkjson").encode({v}))
			sink:SEND({v})
			syslib.setvalue("wide", v)
			print(v == syslib.getvalue("wide"), v > 9007199254740992, v == 9007199254740992)
		end`)
	for digits, v := range map[string]vqt.Value{
		"9007199254740993":     vqt.IntValue(1<<53 + 1),
		"-9223372036854775808": vqt.IntValue(math.MinInt64),
		"18446744073709551615": vqt.UintValue(math.MaxUint64),
	} {
		r.succeeds(values(v), strings.Repeat(digits+"\t", 4)+"["+digits+"]", "sent: "+digits,
			fmt.Sprintf("wrote %s/wide: %s (%s, quality 0x0, 2026-03-01T08:00:00Z)", plant, digits, v.Type),
			fmt.Sprintf("true\t%t\tfalse", digits[0] != '-'))
	}
}

func TestWholeFloatAndIntegerKeepTheirTypeAndTime(t *testing.T) {
	const at = 1700000000001_000000
	start(t, `
		for _, _, v, q, t, d in (...)() do
			print(d, t, "" .. t, ("%s"):format(t), require("rapidjson").encode({t}))
			syslib.setvalue("x", v, q, t, d)
		end`).succeeds(callOf(vqt.Point{Value: vqt.FloatValue(1), Time: at}, vqt.Point{Value: vqt.IntValue(1), Time: at}),
		"5\t1700000000001\t1700000000001\t1700000000001\t[1700000000001]",
		"wrote "+plant+"/x: 1.0 (float64, quality 0x0, 2023-11-14T22:13:20.001Z)",
		"20\t1700000000001\t1700000000001\t1700000000001\t[1700000000001]",
		"wrote "+plant+"/x: 1 (int64, quality 0x0, 2023-11-14T22:13:20.001Z)")
}

func TestTypeOfAWrite(t *testing.T) {
	for arguments, want := range map[string]string{
		`"x", 1`:                        "x: 1.0 (float64",
		`"count", 1`:                    "count: 1 (int16",
		`"due", 1001`:                   `due: "1970-01-01T00:00:01.001Z" (datetime`,
		`"gains", {1 / 3}`:              "gains: [0.33333334] (float32[]",
		`"x", nil`:                      "x: null (null",
		`"x", true`:                     "x: true (bool",
		`"x", "1"`:                      `x: "1" (string`,
		`"x", "\255"`:                   `x: "/w==" (bytes`,
		`"x", {1, 2.5}`:                 "x: [1.0,2.5] (float64[]",
		`"x", {1, 9007199254740993}`:    "x: [1,9007199254740993] (int64[]",
		`"x", {"a", "\255"}`:            `x: ["YQ==","/w=="] (bytes[]`,
		`"x", 1 / 3, nil, nil, 4`:       "x: 0.33333334 (float32",
		`"x.ItemValue.a", 1, 0, nil, 2`: "x.ItemValue.a: 1 (int16",
	} {
		start(t, "syslib.setvalue("+arguments+")").
			succeeds(numbers(0), "wrote "+plant+"/"+want+", quality 0x0, 2026-03-01T08:00:00Z)")
	}
}

func TestWritesThatAreRefused(t *testing.T) {
	refuses(t, map[string]string{
		`syslib.setvalue("x")`:                                   "value expected",
		`syslib.setvalue(nil, 1)`:                                "a path, an object or an id is expected",
		`syslib.setvalue(12, 1)`:                                 "no object with the id 12",
		`syslib.setvalue("a//b", 1)`:                             "empty name",
		`syslib.setvalue("x", print)`:                            "a function cannot be an item's value",
		`syslib.setvalue("x", {a = 1})`:                          "only a list",
		`syslib.setvalue("x", {1, "a"})`:                         "element 2",
		`syslib.setvalue("x", {1, nil, 3})`:                      "element 2",
		`syslib.setvalue("x", {{1}})`:                            "element 1",
		`syslib.setvalue("x", ("x"):rep(9 << 20))`:               "8 MiB",
		`syslib.setvalue("x", 1, -1)`:                            "a quality must be",
		`syslib.setvalue("x", 1, 0, "today")`:                    "a time must be a number",
		`syslib.setvalue("x", 1, 0, 1700000000000000)`:           "between the years",
		`syslib.setvalue("x", 1, 0, 0/0)`:                        "between the years",
		`syslib.setvalue("x", 1, 0, 0, 99)`:                      "not a code",
		`syslib.setvalue("x", 1, 0, 0, 5, 1000000)`:              "the nanoseconds must be",
		`syslib.setvalue("x", 1.5, 0, 0, 3)`:                     "does not fit int32",
		`syslib.setvalue("x", 9007199254740993, 0, 0, 5)`:        "does not fit float64",
		`syslib.setvalue("x", "\255", 0, 0, 8)`:                  "not UTF-8",
		`syslib.setvalue("count", 40000)`:                        "declared as int16",
		`syslib.setvalue("Line/pump/flow", 1)`:                   "would come back",
		`syslib.setvalue(syslib.getobject("Line/pump/flow"), 1)`: "would come back",
	})
}
