package lua53_test

import (
	"testing"
	"time"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53"
)

const pointsPerCall = 10_000

// points gives an iterator like a buffer's, and a way to rewind it.
func points(l *lua.LState, number func(float64) lua.LValue) (next *lua.LFunction, rewind func()) {
	i := 0
	var quality, stamp, code lua.LValue = lua.LNumber(0), lua.LNumber(1700000000001), lua.LNumber(5)
	return l.NewFunction(func(l *lua.LState) int {
		if i++; i > pointsPerCall {
			return 0
		}
		l.Push(number(1<<32 + float64(i)))
		l.Push(number(1<<32 + float64(i%1000<<16)))
		l.Push(number(float64(i*37%100_000) / 100))
		l.Push(quality)
		l.Push(stamp)
		l.Push(code)
		return 6
	}), func() { i = 0 }
}

// BenchmarkPoint times a loop's body, here with the guards on and in bare gopher-lua without any.
func BenchmarkPoint(b *testing.B) {
	for _, c := range []struct {
		name, body string
		portable   bool
	}{
		{"loop", "last = id", true},
		{"compare", "if v > 500 then n = n + 1 end", true},
		{"index", "out[item] = (out[item] or 0) + v", true},
		{"pcall", "pcall(type, v)", true},
		{"concat", "out[#out + 1] = item .. ',' .. v .. ',' .. t", true},
		{"format", `table.insert(out, string.format('{"id":%d,"v":%s,"q":%d,"t":%d}', item, v, q, t))`, true},
		{"fixed", `table.insert(out, string.format("%d %.2f", item, v))`, true},
		{"record", "last = {id = item, v = v, q = q, t = t}", true},
		{"json", "out[#out + 1] = json.encode({id = item, v = v, q = q, t = t})", false},
	} {
		source := "local next, json = ...; local out, point, n, last = {}, {}, 0; for id, item, v, q, t, d in next do " + c.body + " end"
		b.Run(c.name+"/lua53", func(b *testing.B) {
			s := newState(b, lua53.Options{Timeout: time.Minute})
			json, _ := s.Call(b.Context(), load(b, s, "return require('rapidjson')"))
			fn := load(b, s, source)
			next, rewind := points(s.L, s.Number)
			measure(b, rewind, func() error {
				_, err := s.Call(b.Context(), fn, next, json[0])
				return err
			})
		})
		if !c.portable {
			continue
		}
		b.Run(c.name+"/bare", func(b *testing.B) {
			l := lua.NewState()
			defer l.Close()
			fn, err := l.LoadString(source)
			if err != nil {
				b.Fatal(err)
			}
			next, rewind := points(l, func(f float64) lua.LValue { return lua.LNumber(f) })
			measure(b, rewind, func() error { return l.CallByParam(lua.P{Fn: fn, Protect: true}, next) })
		})
	}
}

func measure(b *testing.B, rewind func(), call func() error) {
	for b.Loop() {
		rewind()
		if err := call(); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N)/pointsPerCall, "ns/point")
}

func BenchmarkCall(b *testing.B) {
	s := newState(b, lua53.Options{Timeout: time.Minute})
	fn := load(b, s, "for _ = 1, 1 do end")
	for b.Loop() {
		if _, err := s.Call(b.Context(), fn); err != nil {
			b.Fatal(err)
		}
	}
}
