package lua53_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53"
)

func TestOnlyHarmlessGlobalsExist(t *testing.T) {
	expect(t, `local function names(t)
			local list = {}
			for name in pairs(t) do list[#list + 1] = name end
			table.sort(list)
			return table.concat(list, " ")
		end `, [][2]string{
		{"return names(_G)", "_G _VERSION assert error getmetatable ipairs math next os package pairs pcall print rawequal " +
			"rawget rawlen rawset require select setmetatable string table tonumber tostring type utf8 xpcall"},
		{"return names(os), names(package), string.dump", "clock date difftime time loaded nil"},
		{"require('io')", "error: test:6: module 'io' not found"},
	})
}

// endsAtLine2 runs one-line sources bare and in every kind of protection.
func endsAtLine2(t *testing.T, options lua53.Options, reason error, sources ...string) {
	for _, source := range sources {
		for _, form := range []string{
			"\n%s",
			"return pcall(function()\n%s\nend)",
			"while true do xpcall(function() pcall(function()\n%s\nend) caught = true end, function() caught = true end) end",
		} {
			var s *lua53.State
			var err error
			atLine2 := func() bool { return errors.Is(err, reason) && strings.HasPrefix(err.Error(), "test:2: ") }
			// On a busy machine a short timeout can pass before line 2 is reached.
			for o := options; !atLine2() && (s == nil || errors.Is(err, lua53.ErrTimeout) && o.Timeout < 10*time.Second); o.Timeout *= 4 {
				s = newState(t, o)
				_, err = s.Call(t.Context(), load(t, s, fmt.Sprintf(form, source)))
			}
			if !atLine2() {
				t.Errorf(form+"\ngave %v", source, err)
			}
			if got := run(t, s, "return caught"); got != "nil" {
				t.Errorf(form+"\nthe next call gave %s", source, got)
			}
		}
	}
}

func TestEndlessWorkTimesOut(t *testing.T) {
	for i, source := range []string{
		"while true do end",
		"repeat until false",
		"for i = 1, math.huge do end",
		"for i = 2, 1, 0 do end",
		"::again:: goto again",
		"local function f() return f() end f()",
		"local function f(n) if n > 0 then f(n - 1) f(n - 1) end end f(200)",
		"for _ in os.clock do end",
		"for _ in setmetatable({}, {__call = rawlen}) do end",
		"string.find(('a'):rep(100), ('a*'):rep(30) .. 'b')",
		"string.gsub(('a'):rep(1e5), '.-b', '')",
		"table.move({}, 1, 1 << 50, 2)",
		"table.concat(setmetatable({}, {__index = function() return '' end}), '', 1, 1 << 50)",
		"tostring(setmetatable({}, {__tostring = function() while true do end end}))",
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			endsAtLine2(t, lua53.Options{Timeout: 30 * time.Millisecond}, lua53.ErrTimeout, source)
		})
	}
}

func TestRunawayRecursionEndsTheCall(t *testing.T) {
	endsAtLine2(t, lua53.Options{}, lua53.ErrStack,
		"local function f() return 1 + f() end f()",
		"local function f(...) return f(1, 2, 3, table.unpack({}, 1, 1e5)) + f(...) end f()",
		"local function f() pcall(f) end f()",
		"local function f() xpcall(error, f) end f()",
		"local t = setmetatable({}, {__index = function(t, k) return t[k] + 1 end}); local _ = t.x",
		"local t = setmetatable({}, {__tostring = tostring}); tostring(t)",
		"local function f() string.gsub('a', '.', f) end f()",
		"string.byte(('a'):rep(1e6), 1, -1)",
	)
}

func TestRunawayAllocationEndsTheCall(t *testing.T) {
	endsAtLine2(t, lua53.Options{MaxMemory: 1 << 20}, lua53.ErrMemory,
		"local s = 'x'; while true do s = s .. s end",
		"local t = {}; for i = 1, math.huge do t[i] = i end",
		"local t = {}; for i = 1, math.huge do t[-i] = true end",
		"local t = {}; while true do table.insert(t, 'x') end",
		"local t; while true do t = {next = t} end",
		"local t; while true do t = {t} end",
		"local f; while true do local g = f; f = function() return g end end",
		"local function f(...) f(('x'):rep(1e5), ...) end f()",
		"local _ = ('x'):rep(1e12)",
		"local _ = ('ab'):rep(math.maxinteger, 'cd')",
		"local s = ('x'):rep(1e5); s:gsub('.', s)",
		"local s = 'x'; while true do s = ('%s%s'):format(s, s) end",
		"local s = ('x'):rep(1e5); table.concat(setmetatable({}, {__index = function() return s end}), '', 1, 1e9)",
		"local s = ('x'):rep(1e5); local function f() return (('ab'):gsub('.', function(c) return c == 'a' and s or f() end)) end f()",
		"string.pack('c999999999', '')",
		"local t = {'x'}; for _ = 1, 60 do t = {t, t} end require('rapidjson').encode(t)",
		"require('rapidjson').decode('[' .. ('{},'):rep(1e5) .. '1]')",
		"local t = {}; while true do t[#t + 1] = ('x'):rep(1e5):gmatch('.') end",
	)
}

func TestGarbageDoesNotCount(t *testing.T) {
	for source, want := range map[string]string{
		"local n = 0; for i = 1, 2e4 do n = n + #({('x'):rep(1000)})[1] end return n":                            "20000000",
		"local s, t = ('x'):rep(1e5), {}; for i = 1, 1000 do t[i] = s end return #t":                             "1000",
		"local t = {}; for i = 1, 200 do t[i] = ('x'):rep(1e5):sub(1, 200) end return #t":                        "200",
		"local t = {}; for i = 1, 1e5 do t['key' .. i] = i; t['key' .. i - 1] = nil end return next(t)":          "key100000 100000",
		"local queue = {}; for i = 1, 2e5 do queue[i] = i; queue[i - 10] = nil end return queue[199991]":         "199991",
		"local t = {[5e7] = 1}; t[6e7] = 2; rawset(t, 4e7, 3); table.move({4}, 1, 1, 3e7, t); return #t, t[6e7]": "0 2",
	} {
		if got := run(t, newState(t, lua53.Options{MaxMemory: 1 << 20}), source); got != want {
			t.Errorf("%s\ngave %s", source, got)
		}
	}
}

func TestGrowthAcrossCallsIsLimited(t *testing.T) {
	s := newState(t, lua53.Options{MaxMemory: 1 << 20})
	kept, err := s.Call(t.Context(), load(t, s, "local seen = {}\nreturn function(v)\nseen[#seen + 1] = v\nend"))
	calls := 0
	for ; err == nil && calls < 2000; calls++ {
		_, err = s.Call(t.Context(), kept[0], lua.LString(strings.Repeat("x", 1024)))
	}
	if err == nil || err.Error() != "test:3: not enough memory: the limit is 1.0 MiB" || calls < 900 || calls > 1200 {
		t.Errorf("after %d calls: %v", calls, err)
	}
}

func TestMemoryFromTheHostIsLimited(t *testing.T) {
	s := newState(t, lua53.Options{MaxMemory: 1 << 20, Timeout: 20 * time.Second})
	s.L.SetGlobal("grow", s.L.NewFunction(func(l *lua.LState) int {
		l.Push(lua.LString(l.CheckString(1) + strings.Repeat("x", 4096)))
		return 1
	}))
	if got := run(t, s, "local s = ''\nwhile true do s = grow(s) end"); !strings.HasPrefix(got, "error: test:2: not enough memory") {
		t.Error(got)
	}
}

func heapInUse() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// TestMemoryLimitIsTight holds the figures of docs/lua-language.md.
func TestMemoryLimitIsTight(t *testing.T) {
	const limit = 8 << 20
	for _, step := range []string{
		"t[i] = i", "t[i] = 'reading ' .. i", "t[i] = ('x'):rep(1000)", "t[i] = {}", "t[i] = {i, i}", "t[i] = {v = i, q = 0}",
		"t['key' .. i] = true", "t[i * 65536] = i", "t[i] = function() return i end", "local r = {}; r.v = i; t[i] = r",
		"t[i] = {" + numbered("k$ = true, ", 12) + "}; t[i].more = true",
	} {
		before := heapInUse()
		s := lua53.New(lua53.Options{MaxMemory: limit})
		got := run(t, s, "t = {}; for i = 1, math.huge do "+step+" end")
		ratio := (heapInUse() - before) / limit
		s.Close()
		t.Logf("%.2f of the limit: %s", ratio, step)
		if !strings.Contains(got, "not enough memory") || ratio < 0.5 || ratio > 1.3 {
			t.Errorf("%s held %.2f of the limit, and gave %s", step, ratio, got)
		}
	}
}

func TestWaitingIsNotRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newState(t, lua53.Options{Timeout: time.Minute})
		hour := func(context.Context) { <-time.After(time.Hour) } // of the bubble's clock
		s.L.SetGlobal("wait", s.L.NewFunction(func(*lua.LState) int { s.Wait(hour); return 0 }))
		s.L.SetGlobal("work", s.L.NewFunction(func(*lua.LState) int { hour(t.Context()); return 0 }))
		if got := run(t, s, "for _ = 1, 3 do pcall(wait) end return os.clock()"); got != "0" {
			t.Error("waiting gave", got)
		}
		// Each is shorter than the timer's interval, and together they exceed the timeout.
		s.L.SetGlobal("ask", s.L.NewFunction(func(*lua.LState) int {
			s.Ask(func(context.Context) { <-time.After(7 * time.Millisecond) })
			return 0
		}))
		if got := run(t, s, "for _ = 1, 10000 do ask() end return os.clock() < 0.011"); got != "true" {
			t.Error("asking gave", got)
		}
		if got := run(t, s, "for _ = 1, 3 do work() end"); got != "error: test:1: timeout: the call ran for more than 1m0s" {
			t.Error("working gave", got)
		}
	})
}

func TestCancellingEndsTheCall(t *testing.T) {
	s := newState(t, lua53.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	s.L.SetGlobal("cancel", s.L.NewFunction(func(*lua.LState) int {
		cancel()
		s.Wait(func(ctx context.Context) { <-ctx.Done() })
		return 0
	}))
	for _, source := range []string{"return pcall(function() cancel() while true do end end)", "return 1"} {
		if _, err := s.Call(ctx, load(t, s, source)); !errors.Is(err, context.Canceled) {
			t.Errorf("%s gave %v", source, err)
		}
	}
}

func TestSourceThatIsTooMuchIsRefused(t *testing.T) {
	for _, source := range []string{
		"return " + strings.Repeat("(", 1e5),
		"return " + strings.Repeat("{", 1e5),
		"return " + strings.Repeat("- ", 1e5) + "1",
		"return 1" + strings.Repeat(" + x", 1e5),
		"return x" + strings.Repeat(" .. x", 1e5),
		"return x" + strings.Repeat("[1]", 1e5),
		"return x" + strings.Repeat(" | x", 1000),
		"print(1" + strings.Repeat(", 1", 300) + ")",
		strings.Repeat("do ", 1e5),
		strings.Repeat("local x ", 300),
	} {
		if _, err := lua53.Compile("test", source); err == nil || !strings.HasPrefix(err.Error(), "test:1: ") {
			t.Errorf("%.30s gave %v", source, err)
		}
	}
}

// TestLibrariesSurviveAwkwardArguments looks for Go panics, which a script would see as internal errors.
func TestLibrariesSurviveAwkwardArguments(t *testing.T) {
	s := newState(t, lua53.Options{Timeout: 20 * time.Millisecond, MaxMemory: 4 << 20})
	calls, err := s.Call(t.Context(), load(t, s, `
		local functions = {}
		for _, library in ipairs({_G, string, table, math, utf8, os, require("rapidjson"), require("dkjson")}) do
			for _, f in pairs(library) do
				if type(f) == "function" then functions[#functions + 1] = f end
			end
		end
		functions[#functions + 1], functions[#functions + 2] = ipairs({}), utf8.codes("")
		local function pick()
			local values = {0, 1, -1, 3, 0.5, 0 / 0, 1 / 0, 1 << 31, math.maxinteger, math.mininteger, 18446744073709551615,
				"", "a", "%", "%1", "%s%d", "\xed\xa0", "i8z", "s16", "(.)", {}, {1, 2, 3}, type, true}
			return values[math.random(#values + 1)]
		end
		math.randomseed(1)
		return function()
			for _ = 1, 20 do
				pcall(functions[math.random(#functions)], table.unpack({pick(), pick(), pick(), pick()}, 1, math.random(4)))
			end
		end`))
	if err != nil {
		t.Fatal(err)
	}
	for range *generated * 5 {
		if _, err := s.Call(t.Context(), calls[0]); err != nil && !errors.Is(err, lua53.ErrTimeout) && !errors.Is(err, lua53.ErrMemory) {
			t.Fatal(err)
		}
	}
}
