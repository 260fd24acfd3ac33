// Package number is Lua 5.3's arithmetic for a machine that has only float64.
//
// A number is a lua.LNumber or a Wide. Integers below 2^53 in magnitude are
// always the former and larger ones the latter, so each has one form. A float
// from 2^53 on may have been rounded, so it never passes for an integer.
package number

import (
	"cmp"
	"math"
	"strconv"

	lua "github.com/yuin/gopher-lua"
)

// Limit is the magnitude up to which a float64 holds every integer.
const Limit = 1 << 53

// Wide is an integer from the least int64 to the greatest uint64. It is a
// comparable value, so gopher-lua tests it for equality and finds it as a table
// key without help.
type Wide struct {
	Magnitude uint64
	Negative  bool
}

// Type implements lua.LValue. Scripts are told "number".
func (Wide) Type() lua.LValueType { return lua.LTUserData }

func (w Wide) String() string { return string(w.append(nil)) }

func (w Wide) append(dst []byte) []byte {
	if w.Negative {
		dst = append(dst, '-')
	}
	return strconv.AppendUint(dst, w.Magnitude, 10)
}

// Bits gives the integer in two's complement.
func (w Wide) Bits() int64 {
	if w.Negative {
		return -int64(w.Magnitude)
	}
	return int64(w.Magnitude)
}

// Signed reports whether the integer fits an int64.
func (w Wide) Signed() bool { return w.Negative || w.Magnitude <= math.MaxInt64 }

// Value gives the integer in the one form that scripts see.
func (w Wide) Value() lua.LValue {
	if w.Magnitude < Limit {
		return lua.LNumber(w.Bits())
	}
	return w
}

// Int gives n as a number.
func Int(n int64) lua.LValue {
	if n < 0 {
		return Wide{-uint64(n), true}.Value()
	}
	return Wide{uint64(n), false}.Value()
}

// Is reports whether v is a number.
func Is(v lua.LValue) bool {
	switch v.(type) {
	case lua.LNumber, Wide:
		return true
	}
	return false
}

// Whole gives the integer that f is, if it is whole and below Limit.
func Whole(f lua.LNumber) (n int64, ok bool) {
	n = int64(f)
	return n, lua.LNumber(n) == f && -Limit < n && n < Limit
}

// Exact gives the integer that v is.
func Exact(v lua.LValue) (w Wide, ok bool) {
	if f, isFloat := v.(lua.LNumber); isFloat {
		n, ok := Whole(f)
		return Wide{uint64(max(n, -n)), n < 0}, ok
	}
	w, ok = v.(Wide)
	return w, ok
}

// Float gives the float nearest to the number v, and whether it equals v.
func Float(v lua.LValue) (f float64, exact bool) {
	w, ok := v.(Wide)
	if !ok {
		return float64(v.(lua.LNumber)), true
	}
	f = float64(w.Magnitude)
	exact = f < 1<<64 && uint64(f) == w.Magnitude
	if w.Negative {
		f = -f
	}
	return f, exact
}

// Compare orders two numbers exactly. They have no order if one is NaN.
func Compare(a, b lua.LValue) (order int, ordered bool) {
	x, _ := Float(a)
	y, _ := Float(b)
	if x != y {
		return cmp.Compare(x, y), !math.IsNaN(x) && !math.IsNaN(y)
	}
	// Rounding keeps order, so only numbers that round alike need a closer look.
	order = cmp.Compare(roundingError(a, x), roundingError(b, y))
	if x < 0 {
		order = -order
	}
	return order, true
}

// roundingError is how far the magnitude of v exceeds that of its float.
func roundingError(v lua.LValue, f float64) int64 {
	w, ok := v.(Wide)
	switch {
	case !ok:
		return 0
	case f == 1<<64:
		return int64(w.Magnitude)
	}
	return int64(w.Magnitude - uint64(math.Abs(f)))
}
