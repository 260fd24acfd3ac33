package number

import (
	"errors"
	"fmt"
	"math"
	"math/big"

	lua "github.com/yuin/gopher-lua"
)

// Op is an arithmetic or bitwise operator. A unary one takes its operand twice.
type Op int

// The operators. Those from And on are bitwise.
const (
	Add Op = iota
	Sub
	Mul
	WrapMul // Mul, where the source shows that it means 64-bit integers
	Div
	FloorDiv
	Mod
	Pow
	Negate
	And
	Or
	Xor
	ShiftLeft
	ShiftRight
	Not
)

// Event names the operator's metamethod.
func (op Op) Event() string {
	return [...]string{
		"__add", "__sub", "__mul", "__mul", "__div", "__idiv", "__mod", "__pow", "__unm",
		"__band", "__bor", "__bxor", "__shl", "__shr", "__bnot",
	}[op]
}

// Bitwise reports whether the operator takes only integers.
func (op Op) Bitwise() bool { return op >= And }

var errOverflow = errors.New("integer overflow: write (a * b) | 0 to wrap around, or use math.tofloat")

// NotInteger explains why Exact refuses the number v.
func NotInteger(v lua.LValue) error {
	if f, _ := Float(v); math.Abs(f) >= Limit && math.Abs(f) < 1<<64 {
		return errors.New("number has no integer representation: a float from 2^53 on may have been rounded")
	}
	return errors.New("number has no integer representation")
}

// Rounded is the error for a number that a float cannot hold.
func Rounded(v lua.LValue) error {
	return fmt.Errorf("the integer %s would be rounded: use math.tofloat to allow that", v)
}

// Plain applies op to two floats. It fails where the result is Wide or an error.
func Plain(op Op, a, b lua.LNumber) (result float64, ok bool) {
	x, xWhole := Whole(a)
	y, yWhole := Whole(b)
	whole := xWhole && yWhole
	if op.Bitwise() || whole && y != 0 && (op == FloorDiv || op == Mod) {
		n := signed(op, x, y)
		return float64(n), whole && -Limit < n && n < Limit
	}
	result = floating(op, float64(a), float64(b))
	return result, !whole || op > WrapMul || math.Abs(result) < Limit
}

// Apply applies op to two numbers.
func Apply(op Op, a, b lua.LValue) (lua.LValue, error) {
	p, aPlain := a.(lua.LNumber)
	q, bPlain := b.(lua.LNumber)
	if aPlain && bPlain {
		if result, ok := Plain(op, p, q); ok {
			return lua.LNumber(result), nil
		}
	}
	x, xWhole := Exact(a)
	y, yWhole := Exact(b)
	switch {
	case op.Bitwise() && !xWhole:
		return nil, NotInteger(a)
	case op.Bitwise() && !yWhole:
		return nil, NotInteger(b)
	case !xWhole || !yWhole || op == Pow:
		return inexact(op, a, b)
	case op == Div && (y.Magnitude == 0 || x.Magnitude%y.Magnitude != 0):
		return inexact(op, a, b)
	case op == FloorDiv && y.Magnitude == 0:
		return nil, errors.New("attempt to divide by zero")
	case op == Mod && y.Magnitude == 0:
		return nil, errors.New("attempt to perform 'n%0'")
	case op.Bitwise(), op == WrapMul, op != Mul && op != Div && x.Signed() && y.Signed():
		return Int(signed(op, x.Bits(), y.Bits())), nil
	}
	switch n := unbounded(op, x.Big(), y.Big()); {
	case n.IsInt64():
		return Int(n.Int64()), nil
	case aPlain && bPlain: // they may well be floats in Lua 5.3
		return inexact(op, a, b)
	case n.IsUint64():
		return Wide{Magnitude: n.Uint64()}, nil
	}
	return nil, errOverflow
}

// inexact computes in floats. It rounds a Wide only to scale it down into the
// range of plain numbers, where the error is that of any float operation.
func inexact(op Op, a, b lua.LValue) (lua.LValue, error) {
	x, xExact := Float(a)
	y, yExact := Float(b)
	result := floating(op, x, y)
	scaled := (op == Mul || op == WrapMul || op == Div || op == Pow) && math.Abs(result) < Limit
	switch {
	case xExact && yExact, scaled, math.IsNaN(result), math.IsInf(result, 0):
		return lua.LNumber(result), nil
	case xExact:
		return nil, Rounded(b)
	}
	return nil, Rounded(a)
}

func floating(op Op, a, b float64) float64 {
	switch op {
	case Add:
		return a + b
	case Sub:
		return a - b
	case Mul, WrapMul:
		return a * b
	case Div:
		return a / b
	case FloorDiv:
		return math.Floor(a / b)
	case Mod:
		m := math.Mod(a, b)
		if m != 0 && (m < 0) != (b < 0) {
			m += b
		}
		return m
	case Pow:
		return math.Pow(a, b)
	}
	return -a
}

func signed(op Op, a, b int64) int64 {
	switch op {
	case Add:
		return a + b
	case Sub:
		return a - b
	case WrapMul:
		return a * b
	case FloorDiv:
		if a%b != 0 && (a < 0) != (b < 0) {
			return a/b - 1
		}
		return a / b
	case Mod:
		m := a % b
		if m != 0 && (m < 0) != (b < 0) {
			m += b
		}
		return m
	case And:
		return a & b
	case Or:
		return a | b
	case Xor:
		return a ^ b
	case ShiftLeft:
		return shift(a, b)
	case ShiftRight:
		return shift(a, -b)
	case Not:
		return ^a
	}
	return -a
}

func shift(n, left int64) int64 {
	if left < 0 {
		return int64(uint64(n) >> uint64(-left))
	}
	return n << left
}

func unbounded(op Op, a, b *big.Int) *big.Int {
	switch op {
	case Add:
		return a.Add(a, b)
	case Sub:
		return a.Sub(a, b)
	case Mul:
		return a.Mul(a, b)
	case Negate:
		return a.Neg(a)
	}
	quotient, remainder := a.QuoRem(a, b, new(big.Int))
	if remainder.Sign()*b.Sign() < 0 {
		quotient.Sub(quotient, big.NewInt(1))
		remainder.Add(remainder, b)
	}
	if op == Mod {
		return remainder
	}
	return quotient
}

// Big gives the integer as a big.Int.
func (w Wide) Big() *big.Int {
	if w.Negative {
		return big.NewInt(w.Bits())
	}
	return new(big.Int).SetUint64(w.Magnitude)
}
