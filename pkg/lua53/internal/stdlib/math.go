package stdlib

import (
	"math"
	"math/rand/v2"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53/internal/machine"
	"penstock/pkg/lua53/internal/number"
)

func openMath(m *machine.Machine, library *lua.LTable) {
	library.RawSetString("huge", lua.LNumber(math.Inf(1)))
	library.RawSetString("maxinteger", number.Int(math.MaxInt64))
	library.RawSetString("mininteger", number.Int(math.MinInt64))
	library.RawSetString("pi", lua.LNumber(math.Pi))
	seed := rand.NewPCG(rand.Uint64(), rand.Uint64())
	generator := rand.New(seed)
	register(m, library, functions{
		"abs":        mathAbs,
		"acos":       unary(math.Acos),
		"asin":       unary(math.Asin),
		"atan":       mathAtan,
		"ceil":       rounding(math.Ceil),
		"cos":        unary(math.Cos),
		"deg":        unary(func(x float64) float64 { return x * (180 / math.Pi) }),
		"exp":        unary(math.Exp),
		"floor":      rounding(math.Floor),
		"fmod":       mathFmod,
		"log":        mathLog,
		"max":        extreme(1),
		"min":        extreme(-1),
		"modf":       mathModf,
		"rad":        unary(func(x float64) float64 { return x * (math.Pi / 180) }),
		"random":     func(m *machine.Machine) int { return mathRandom(m, generator) },
		"randomseed": func(m *machine.Machine) int { seed.Seed(math.Float64bits(m.FloatArg(1)), 0); return 0 },
		"sin":        unary(math.Sin),
		"sqrt":       unary(math.Sqrt),
		"tan":        unary(math.Tan),
		"tofloat":    unary(func(x float64) float64 { return x }),
		"tointeger":  mathToInteger,
		"type":       mathType,
		"ult":        mathUlt,

		// Lua 5.3 is usually built with these from 5.2.
		"atan2": mathAtan,
		"cosh":  unary(math.Cosh),
		"frexp": mathFrexp,
		"ldexp": mathLdexp,
		"log10": unary(log10),
		"pow":   mathPow,
		"sinh":  unary(math.Sinh),
		"tanh":  unary(math.Tanh),
	})
}

func unary(f func(float64) float64) machine.Function {
	return func(m *machine.Machine) int { return m.Return(m.Number(f(m.FloatArg(1)))) }
}

func rounding(round func(float64) float64) machine.Function {
	return func(m *machine.Machine) int {
		v := m.NumberArg(1)
		if f, ok := v.(lua.LNumber); ok {
			v = m.Number(round(float64(f)) + 0) // the sum makes -0 an integer's 0
		}
		return m.Return(v)
	}
}

func extreme(wanted int) machine.Function {
	return func(m *machine.Machine) int {
		best := m.NumberArg(1)
		for i := 2; i <= m.L.GetTop(); i++ {
			v := m.NumberArg(i)
			if order, ordered := number.Compare(v, best); ordered && order == wanted {
				best = v
			}
		}
		return m.Return(best)
	}
}

func mathAbs(m *machine.Machine) int {
	if w, ok := m.NumberArg(1).(number.Wide); ok {
		return m.Return(number.Wide{Magnitude: w.Magnitude})
	}
	return m.Return(m.Number(math.Abs(m.FloatArg(1))))
}

func mathAtan(m *machine.Machine) int {
	x := 1.0
	if m.Has(2) {
		x = m.FloatArg(2)
	}
	return m.Return(m.Number(math.Atan2(m.FloatArg(1), x)))
}

func mathFmod(m *machine.Machine) int {
	a, b := m.NumberArg(1), m.NumberArg(2)
	x, xWhole := number.Exact(a)
	y, yWhole := number.Exact(b)
	if xWhole && yWhole && y.Magnitude != 0 {
		x.Magnitude %= y.Magnitude
		return m.Return(x.Value())
	}
	if _, exact := number.Float(a); !exact {
		m.Check(number.Rounded(a))
	}
	return m.Return(m.Number(math.Mod(m.FloatArg(1), m.FloatArg(2))))
}

func mathModf(m *machine.Machine) int {
	v := m.NumberArg(1)
	f, plain := v.(lua.LNumber)
	if !plain || math.Trunc(float64(f)) == float64(f) {
		return m.Return(v, lua.LNumber(0))
	}
	whole, fraction := math.Modf(float64(f))
	return m.Return(m.Number(whole), m.Number(fraction))
}

func mathLog(m *machine.Machine) int {
	x := m.FloatArg(1)
	if !m.Has(2) {
		return m.Return(m.Number(math.Log(x)))
	}
	switch base := m.FloatArg(2); base {
	case 2:
		return m.Return(m.Number(math.Log2(x)))
	case 10:
		return m.Return(m.Number(log10(x)))
	default:
		return m.Return(m.Number(math.Log(x) / math.Log(base)))
	}
}

// log10 is exact for powers of ten, which Go's is not: scripts count digits with it.
func log10(x float64) float64 {
	y := math.Log10(x)
	if whole := math.Round(y); math.Abs(whole) <= 308 && math.Pow10(int(whole)) == x {
		return whole
	}
	return y
}

func mathPow(m *machine.Machine) int {
	return m.Return(m.Arithmetic(number.Pow, m.NumberArg(1), m.NumberArg(2)))
}

func mathFrexp(m *machine.Machine) int {
	fraction, exponent := math.Frexp(m.FloatArg(1))
	return m.Return(m.Number(fraction), m.Int(int64(exponent)))
}

func mathLdexp(m *machine.Machine) int {
	return m.Return(m.Number(math.Ldexp(m.FloatArg(1), int(int32(m.IntArg(2))))))
}

// mathToInteger is how a script vouches for a large float.
func mathToInteger(m *machine.Machine) int {
	v, ok := machine.ToNumber(m.AnyArg(1))
	if f, plain := v.(lua.LNumber); plain {
		v, ok = m.Int(int64(f)), -(1<<63) <= f && f < 1<<63 && f == lua.LNumber(int64(f))
	}
	if !ok {
		return m.Return(lua.LNil)
	}
	return m.Return(v)
}

func mathType(m *machine.Machine) int {
	v := m.AnyArg(1)
	if _, whole := number.Exact(v); whole {
		return m.Return(lua.LString("integer"))
	} else if number.Is(v) {
		return m.Return(lua.LString("float"))
	}
	return m.Return(lua.LNil)
}

func mathUlt(m *machine.Machine) int {
	return m.Return(lua.LBool(uint64(m.WideArg(1).Bits()) < uint64(m.WideArg(2).Bits())))
}

func mathRandom(m *machine.Machine, generator *rand.Rand) int {
	var least, greatest int64
	switch m.L.GetTop() {
	case 0:
		return m.Return(m.Number(generator.Float64()))
	case 1:
		least, greatest = 1, m.IntArg(1)
	case 2:
		least, greatest = m.IntArg(1), m.IntArg(2)
	default:
		m.Raise("wrong number of arguments")
	}
	m.Require(least <= greatest, m.L.GetTop(), "interval is empty")
	m.Require(greatest-least >= 0, m.L.GetTop(), "interval too large")
	return m.Return(m.Int(least + int64(generator.Uint64N(uint64(greatest-least)+1))))
}
