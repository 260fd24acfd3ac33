package lua53_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/alloctest"
	"penstock/pkg/lua53"
)

// literal writes any bytes as a Lua string.
func literal(s string) string {
	var text strings.Builder
	for i := range len(s) {
		fmt.Fprintf(&text, `\%03d`, s[i])
	}
	return `"` + text.String() + `"`
}

// FuzzSyntax checks that source compiles just when Lua 5.3 compiles it, and that a refusal has a line.
func FuzzSyntax(f *testing.F) {
	for _, seed := range []string{
		"local a <const> = 1", "for i = 1, 2 do goto done; ::done:: end", "return 0x1.8p1, 1e+3, .5 // 2 ~ ~1, 0x", "x = [==[\r\n]]]==] --[[ ]] y = '\\z \\u{41}\\x41\\65'",
		"function a.b:c(...) return ... end", "break", "repeat local x until x", "t = {[1] = 2; a = 3, f 's' {}}", "x = '\\400'", "if a then elseif b then else end",
	} {
		f.Add(seed)
	}
	placed := regexp.MustCompile(`^test:\d+: `)
	f.Fuzz(func(t *testing.T, source string) {
		var err error
		alloctest.AtMost(t, 8192*len(source), func() { _, err = lua53.Compile("test", source) })
		if err != nil && !placed.MatchString(err.Error()) {
			t.Fatalf("the error has no line: %v", err)
		}
		// Long source may pass limits that differ. The reference only loads the text, and runs none of it.
		if len(source) > 200 || strings.Contains(source, "_ENV") || strings.HasPrefix(source, "#") || strings.HasPrefix(source, "\ufeff") {
			return
		}
		loads := program{"load", "print(load(" + literal(source) + ", 'test', 't') ~= nil)"}
		if want := runReference(t, readFile(t, "testdata/prelude.lua"), []program{loads})[0]; strings.HasPrefix(want, "true") != (err == nil) {
			t.Fatalf("%q gave %v, and loads in Lua 5.3: %s", source, err, want)
		}
	})
}

// agrees compares a call on two strings with Lua 5.3, unless it is refused here for an excused reason.
func agrees(t *testing.T, call, a, b, excused string) {
	s := newState(t, lua53.Options{Timeout: 100 * time.Millisecond, MaxMemory: 1 << 20})
	source := "local a, b = ... " + call
	var err error
	alloctest.AtMost(t, 16<<20+256*len(a+b), func() { _, err = s.Call(t.Context(), load(t, s, source), lua.LString(a), lua.LString(b)) })
	if err != nil && strings.Contains(err.Error(), "internal error") {
		t.Fatal(err)
	}
	if len(a+b) > 100 || err != nil && regexp.MustCompile(excused+"|time|memory").MatchString(err.Error()) {
		return
	}
	source = fmt.Sprintf("local a, b = %s, %s local r = table.pack(pcall(function() %s end)) if r[1] then print(table.unpack(r, 2, r.n)) else print('failed') end",
		literal(a), literal(b), call)
	compareWithReference(t, []program{{call, source}})
}

func FuzzPattern(f *testing.F) {
	for _, seed := range [][2]string{
		{"key = value", "^(%w+)%s*=%s*(.-)$"}, {"f(a(b))c", "%b()()"}, {"THE (quick) fox", "%f[%a]%a+"}, {"abab", "(a?b)%1"}, {"a]-^", "[]%-^a-c]*"}, {"a", "[a"},
	} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, text, pattern string) {
		// A malformed pattern is refused here even where the match would not reach the fault.
		agrees(t, "return {a:find(b)}, {a:match(b, 2)}, a:gsub(b, '<%0>')", text, pattern, "pattern|capture|missing")
	})
}

func FuzzFormat(f *testing.F) {
	for _, seed := range []string{"%5s|%-+8d|%#x|%08.3f", "%q %c %o %a", "%.3s%i%X%g%%", "%s% d%5.2e%G", "%100s", "%"} {
		f.Add(seed, "text\n")
	}
	// Lua 5.3 has no %F, takes five flags at most, and may start a rounded %a with 2 where the same value starts with 1 here.
	lenient := regexp.MustCompile(`%[-+ #0-9.]*F|%[-+ #0]{6}|\.\d*[aA]`)
	f.Fuzz(func(t *testing.T, format, text string) {
		if lenient.MatchString(format) {
			return
		}
		// Lua 5.3 refuses to pad or cut a string that holds a zero byte, which is done here.
		agrees(t, "return a:format(b .. 'x', 65, -255, 1234.5625)", format, strings.ReplaceAll(text, "\x00", "0"), "^$")
	})
}

func FuzzUnpack(f *testing.F) {
	for _, seed := range []string{"<i2 I3 b", ">!4 B Xi4 f", "s1 z c2", "=d x", "i16", "s4", "c999999999"} {
		f.Add(seed, "\x02ab\x00\xff\xfe\x01\x80\x00\x00\x00\x00\x00\x00\x00\x00")
	}
	f.Fuzz(func(t *testing.T, format, data string) {
		// An unsigned integer from 2^63 on stays positive here, so integers are compared by their bits.
		// A z that has no end is refused here, where Lua 5.3 reads past the data.
		agrees(t, `local r = {a:unpack(b)} for i, v in ipairs(r) do if math.type(v) == "integer" then r[i] = v | 0 end end return r`, format, data, "unfinished string")
	})
}
