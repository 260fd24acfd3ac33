package lua53_test

import (
	"errors"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53"
)

// TestDifferencesFromLua53 holds the list in docs/lua-language.md.
func TestDifferencesFromLua53(t *testing.T) {
	expect(t, "", [][2]string{
		{"return 1.0, 10 / 2, -0.0, math.type(1.0), 1e15", "1 5 0 integer 1000000000000000"},
		{"return 0.1 + 0.2, 1 / 3, 2 ^ 53, 0 / 0", "0.30000000000000004 0.3333333333333333 9.007199254740992e+15 nan"},
		{"return 1 // 0, 1 % 0, math.fmod(1, 0)", "inf nan nan"},
		{"local a, b = 9007199254740991, 2; return a + b, math.type(a + b)", "9.007199254740992e+15 float"},
		{"local a, b = 1700000000001, 1000000; return a * b, a * 1000000, a * b | 0", "1.700000000001e+18 1700000000001000000 1700000000001000000"},
		{"return 2 ^ 53 | 0", "error: test:1: number has no integer representation: a float from 2^53 on may have been rounded"},
		{"return 9007199254740993 + 0.5", "error: test:1: the integer 9007199254740993 would be rounded: use math.tofloat to allow that"},
		{"return 9007199254740993 / 1", "9007199254740993"},
		{"return math.tofloat(9007199254740993) + 0.5, 1700000000001000001 / 1e6", "9.007199254740992e+15 1700000000001"},
		{"local n = math.maxinteger; return n * n", "error: test:1: integer overflow: write (a * b) | 0 to wrap around, or use math.tofloat"},
		{"return 18446744073709551615, 18446744073709551615 - 1, 18446744073709551615 | 0", "18446744073709551615 18446744073709551614 -1"},
		{"return string.unpack('J', ('\\255'):rep(8))", "18446744073709551615 9"},
		{"return ('%.1f %d'):format(9007199254740993, 18446744073709551615)", "9007199254740993.0 18446744073709551615"},
		{"return string.pack('d', 9007199254740993)", "error: test:1: bad argument #2 to 'pack' (the integer 9007199254740993 would be rounded: use math.tofloat to allow that)"},
		{"for i = 1 << 60, 1 << 61 do end", "error: test:1: 'for' initial value must be below 2^53: use a while loop"},
		{"return ({[1 << 60] = 1})[2 ^ 60], '9007199254740993' + 0", "nil 9007199254740993"},
		{"local list = {}; for k in pairs({z = 1, a = 1, m = 1, 'x'}) do list[#list + 1] = k end return table.concat(list)", "1zam"},
	})
}

func TestErrorsNameTheLine(t *testing.T) {
	expect(t, "local t = {}\n", [][2]string{
		{"return t.pump.flow", "error: test:2: attempt to index a nil value (with key 'flow')"},
		{"t.start()", "error: test:2: attempt to call a nil value ('start')"},
		{"local stop = 5; return stop()", "error: test:2: attempt to call a number value ('stop')"},
		{"t()", "error: test:2: attempt to call a value that is not a function"},
		{"return -t", "error: test:2: attempt to perform arithmetic on a value that is not a number"},
		{"error(t)", "error: test:2: (error object is a table value)"},
		{"error(404)", "error: test:2: 404"},
		{"error(setmetatable(t, {__tostring = function() return 'described' end}))", "error: test:2: described"},
		{"error(setmetatable(t, {__tostring = error}))", "error: test:2: (error object is a table value)"},
		{"setmetatable(t, {__index = t}); return t[1]", "error: test:2: '__index' chain too long; possible loop"},
	})
	for source, want := range map[string]string{
		"x = 1\nif x then\n\ny = = 2": "script:4: unexpected symbol near '='",
		"if x then\n\n":               "script:3: 'end' expected (to close 'if' at line 1) near <eof>",
		"\r\n\r\n_ENV = {}":           "script:3: only a local _ENV can be assigned to near '='",
	} {
		if _, err := lua53.Compile("script", source); err == nil || err.Error() != want {
			t.Errorf("%q gave %v", source, err)
		}
	}
}

func TestDescribingAnErrorIsLimitedToo(t *testing.T) {
	s := newState(t, lua53.Options{Timeout: time.Millisecond})
	_, err := s.Call(t.Context(), load(t, s, "error(setmetatable({}, {__tostring = function() while true do end end}))"))
	if !errors.Is(err, lua53.ErrTimeout) {
		t.Error(err)
	}
}

func TestHostErrors(t *testing.T) {
	s := newState(t, lua53.Options{})
	s.L.SetGlobal("refuse", s.L.NewFunction(func(l *lua.LState) int { l.RaiseError("%d%% refused", 100); return 0 }))
	s.L.SetGlobal("crash", s.L.NewFunction(func(*lua.LState) int { panic("a bug") }))
	for source, want := range map[string]string{
		"\nrefuse()":           "error: test:2: 100% refused",
		"return pcall(refuse)": "false 100% refused",
		"\npcall(crash)":       "error: test:2: internal error: a bug",
	} {
		if got := run(t, s, source); got != want {
			t.Errorf("%q gave %s", source, got)
		}
	}
}

func TestKeptFunctionsShareVariablesAfterAnError(t *testing.T) {
	s := newState(t, lua53.Options{})
	run(t, s, "local n = 0; function add() n = n + 1; error('after adding') end function get() return n end add()")
	run(t, s, "add()")
	if got := run(t, s, "pcall(add); return get()"); got != "3" {
		t.Error(got)
	}
}

func TestIntegersCrossTheBoundaryExactly(t *testing.T) {
	s := newState(t, lua53.Options{})
	for _, c := range []struct {
		value           lua.LValue
		text            string
		magnitude       uint64
		negative, boxed bool
	}{
		{s.Int(-5), "-5", 5, true, false},
		{s.Uint(1<<53 - 1), "9007199254740991", 1<<53 - 1, false, false},
		{s.Int(1<<53 + 1), "9007199254740993", 1<<53 + 1, false, true},
		{s.Int(math.MinInt64), "-9223372036854775808", 1 << 63, true, true},
		{s.Uint(math.MaxUint64), "18446744073709551615", math.MaxUint64, false, true},
	} {
		const source = `local v = ...; local json = require("dkjson")
			assert(type(v) == "number" and v == tonumber(tostring(v)) and v == json.decode(json.encode(v)))
			return v, "" .. v, ("%d"):format(v), json.encode(v), v + 0, math.floor(v)`
		if got := run(t, s, source, c.value); got+" " != strings.Repeat(c.text+" ", 6) {
			t.Errorf("%s gave %s", c.text, got)
		}
		if magnitude, negative, boxed, ok := lua53.Integer(c.value); !ok || magnitude != c.magnitude || negative != c.negative || boxed != c.boxed {
			t.Errorf("Integer(%s) = %d, %t, %t, %t", c.text, magnitude, negative, boxed, ok)
		}
	}
	for _, v := range []lua.LValue{s.Number(0.5), s.Number(1 << 53), s.Number(math.NaN()), lua.LString("1"), lua.LNil} {
		if _, _, _, ok := lua53.Integer(v); ok {
			t.Errorf("%v passed for an integer", v)
		}
	}
}

func TestHostReadsAndWritesSparseTables(t *testing.T) {
	s := newState(t, lua53.Options{MaxMemory: 1 << 20})
	table := s.L.NewTable()
	s.Set(table, s.Int(28e6), lua.LString("host"))
	if got := run(t, s, "local t = ...; t[29e6], t[1] = 'script', 'first'; return t[28e6]", table); got != "host" {
		t.Error(got)
	}
	var seen []string
	for key, v := range lua53.All(table) {
		seen = append(seen, v.String(), lua53.Get(table, key).String())
	}
	if got := strings.Join(seen, " "); got != "first first host host script script" || table.Len() != 1 {
		t.Error(got, table.Len())
	}
}

func TestRequire(t *testing.T) {
	libraries := map[string]string{
		"units":  "loads = (loads or 0) + 1; return {name = ..., scale = 10}",
		"silent": "",
		"broken": "\nreturn +",
		"faulty": "\n\nerror('no luck')",
		"circle": "require('circle')",
	}
	s := newState(t, lua53.Options{Library: func(name string) (string, bool) {
		source, ok := libraries[name]
		return source, ok
	}})
	check := func(source, want string) {
		t.Helper()
		if got := run(t, s, source); got != want {
			t.Errorf("%s gave %s", source, got)
		}
	}
	check("return require('units').name, require('units').scale, loads, require('silent')", "units 10 1 true")
	libraries["units"] = "return {scale = 20}"
	check("local old = require('units'); package.loaded.units = nil; return old.scale, require('units').scale", "10 20")
	check("require('broken')", "error: test:1: broken:2: unexpected symbol near '+'")
	check("pcall(require, 'faulty'); require('faulty')", "error: faulty:3: no luck")
	check("require('circle')", "error: circle:1: module 'circle' requires itself, directly or through others")
}

func TestStatesShareAProgramAndNothingElse(t *testing.T) {
	p, err := lua53.Compile("test", "\ufeff#!/usr/bin/lua\nfor i = 1, 1000 do string.count = (string.count or 0) + (i & 1) end print(string.count, nil)")
	if err != nil {
		t.Fatal(err)
	}
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			printed := ""
			s := newState(t, lua53.Options{Print: func(line string) { printed = line }})
			if _, err := s.Call(t.Context(), s.Load(p)); err != nil || printed != "500\tnil" {
				t.Error(printed, err)
			}
		})
	}
	group.Wait()
}

func FuzzScript(f *testing.F) {
	for source := range strings.SplitSeq(readFile(f, "testdata/programs/statements.lua.txt"), "\n\n") {
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		p, err := lua53.Compile("test", source)
		if err != nil {
			return
		}
		s := newState(t, lua53.Options{Timeout: 20 * time.Millisecond, MaxMemory: 1 << 20})
		if _, err := s.Call(t.Context(), s.Load(p)); err != nil && strings.Contains(err.Error(), "internal error: ") {
			t.Error(err)
		}
	})
}

func TestSourceThatWouldTakeMinutesToCompileIsRefused(t *testing.T) {
	for name, c := range map[string]struct{ source, want string }{
		"constants":  {"\nreturn {" + numbered("$,", 100_000) + "}", "script:2: too many constants in one function"},
		"list items": {"\nreturn {" + numbered("true,", 100_000) + "}", "script:2: too many constants in one function"},
		"functions":  {numbered("function f$() return {"+numbered("$,", 20_000)+"} end\n", 6), "script:2: too many constants"},
		"elseifs":    {"if a then " + numbered("elseif a then ", 50_000) + "end", "script:1: more than 2000 elseifs"},
		"locals":     {numbered("local a b = c\n", 50_000), "script:201: more than 200 local variables"},
	} {
		if _, err := lua53.Compile("script", c.source); err == nil || !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %s", name, err, c.want)
		}
	}
}

func TestEmptyingATableByNextTakesLinearTime(t *testing.T) {
	s := newState(t, lua53.Options{Timeout: time.Minute}) // quadratic time would be several minutes
	const source = "local t, n = {}, 0; for i = 1, 1e5 do t[-i] = i end; while next(t) do t[next(t)], n = nil, n + 1 end; return n"
	if got := run(t, s, source); got != "100000" {
		t.Error(got)
	}
}
