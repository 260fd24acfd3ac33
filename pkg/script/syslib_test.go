package script_test

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestSyslib(t *testing.T) {
	gives(t, map[string]string{
		"inmation == syslib":                                                         "true",
		"syslib.now(), syslib.currenttime()":                                         "1772352000000 1772352000000",
		"syslib.gettime(1700000000001)":                                              "2023-11-14T22:13:20.001Z",
		"syslib.gettime(-1)":                                                         "1969-12-31T23:59:59.999Z",
		"syslib.gettime('2023-11-14T22:13:20.001Z')":                                 "1700000000001",
		"syslib.gettime('2023-11-14T23:13:20+01:00')":                                "1700000000000",
		"syslib.gettimeparts(1700000000001)":                                         "2023 11 14 22 13 20 1",
		"syslib.enbase64('a\\255'), syslib.enbase64('')":                             "Yf8= ",
		"syslib.debase64('Yf8=') == 'a\\255'":                                        "true",
		"syslib.debase64('YWJj\\nZA')":                                               "abcd",
		"syslib.debase64(syslib.enbase64(1234567.5))":                                "1234567.5",
		"#syslib.uuid(), syslib.uuid() ~= syslib.uuid()":                             "36 true",
		"syslib.isgoodstatus(0x00960000), syslib.isgoodstatus(0x40000000)":           "true false",
		"syslib.isuncertainstatus(0x40900000), syslib.isuncertainstatus(0x80000000)": "true false",
		"syslib.isbadstatus(0x80000000), syslib.isbadstatus(0x7fffffff)":             "true false",
	})
	refuses(t, map[string]string{
		"syslib.gettime('yesterday')":           "is not a time such as",
		"syslib.gettime('2023-11-14T22:13:20')": "is not a time such as",
		"syslib.gettime(1e18)":                  "between the years",
		"syslib.gettimeparts(0/0)":              "between the years",
		"syslib.isgoodstatus(nil)":              "a quality must be",
		"syslib.debase64('!')":                  "base64",
		"syslib.log(5, 'a')":                    "a log level must be",
		"syslib.sleep(-1)":                      "sleep takes",
	})
}

func TestJSONValue(t *testing.T) {
	encode := func(args string) string { return "require('dkjson').encode({syslib.jsonvalue(" + args + ")})" }
	gives(t, map[string]string{
		encode("nil, 0"):                 "[null]",
		encode("'a\\255', 0x2011"):       `["Yf8="]`,
		encode("{'a\\255', ''}, 0x200c"): `[["Yf8=",""]]`,
		encode("{'a'}, 0x2008"):          `[["a"]]`,
		encode("'a', 8"):                 `["a"]`,
		encode("9007199254740993, 20"):   "[9007199254740993]",
		"require('rapidjson').encode(syslib.jsonvalue({}, 0x200c))": "[]",
	})
	refuses(t, map[string]string{
		"syslib.jsonvalue('a')":         "a type code must be",
		"syslib.jsonvalue({1}, 0x200c)": "element 1 of a list of bytes",
	})
}

func TestCodes(t *testing.T) {
	const types = "syslib.model.codes.VariantTypes"
	gives(t, map[string]string{
		types + ".EMPTY, " + types + ".R8, " + types + ".UI8, " + types + ".ARRAY": "0 5 21 8192",
		types + "[3].tag, " + types + "[3].meaning":                                "I4 32-bit signed integer",
		types + "[0].tag, " + types + "[0x2005].tag":                               "EMPTY ARRAY_R8",
		types + "[99], " + types + ".R9":                                           "nil nil",
		"syslib.model.codes.Quality[syslib.model.codes.Quality.BAD].tag":           "BAD",
	})
}

func TestLog(t *testing.T) {
	start(t, `syslib.log(1, "a", "details"); syslib.log(2, 1.5); syslib.log(3, "c"); syslib.log(4, "d")`).
		succeeds(numbers(0), "error: a: details", "warning: 1.5", "c", "debug: d")
}

func TestSleepsAddUpToTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, began := start(t, `while true do syslib.sleep(7000) end`), time.Now()
		r.fails(numbers(0), "longer than its timeout of 30s")
		r.fails(numbers(0), "longer than its timeout of 30s")
		if took := time.Since(began); took != 2*28*time.Second {
			t.Fatalf("two calls slept for %s", took)
		}
	})
}

func TestGetValue(t *testing.T) {
	start(t, `
		local item = syslib.getobject("count")
		print(syslib.getvalue(item))
		syslib.set(syslib.getpropertyid(item), 7, 0x40000000, 1000.5)
		for _, spec in ipairs({"count", item:path(), "count.ItemValue", item, item:numid()}) do
			assert(syslib.get(spec) == 7)
		end
		print(syslib.getvalue("count"))
		print(syslib.getvalue("never written"))`).succeeds(numbers(0),
		"nil\t2147483648\tnil",
		"wrote "+plant+"/count: 7 (int16, quality 0x40000000, 1970-01-01T00:00:01.000500Z)",
		"7\t1073741824\t1000",
		"nil\t2147483648\tnil")
}
