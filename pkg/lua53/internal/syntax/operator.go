package syntax

import (
	"math"
	"slices"
	"strconv"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"

	"penstock/pkg/lua53/internal/number"
)

// literal is a number as the source writes it, which is the only sign left of
// whether Lua 5.3 would compute with integers.
type literal struct {
	value        lua.LValue
	integer, hex bool
}

// large reports whether adding to the literal could cross number.Limit.
func (n literal) large() bool {
	f, _ := number.Float(n.value)
	return math.Abs(f) >= number.Limit/2
}

func (w *lowering) numeral(line int, source string) ast.Expr {
	value, _ := number.Parse(source)
	_, exact := number.Exact(value)
	return w.literal(line, literal{value, exact && number.IsInteger(source), number.IsHex(source)})
}

func (w *lowering) integer(line int, n int64) ast.Expr {
	return w.literal(line, literal{value: number.Int(n), integer: true})
}

func (w *lowering) literal(line int, n literal) (e ast.Expr) {
	if f, ok := n.value.(lua.LNumber); ok && !isNegativeZero(f) {
		e = at(line, &ast.NumberExpr{Value: strconv.FormatFloat(float64(f), 'e', -1, 64)})
	} else {
		marker := w.prefix + n.value.String()
		w.constants[marker] = n.value
		// A bare string would be taken for a field name.
		e = at(line, &ast.LogicalOpExpr{Operator: "or", Lhs: text(line, marker), Rhs: text(line, marker)})
	}
	w.literals[e] = n
	return e
}

func isNegativeZero(f lua.LNumber) bool { return f == 0 && math.Signbit(float64(f)) }

func (w *lowering) unary(line int, op string, e ast.Expr) ast.Expr {
	n, isLiteral := w.literals[e]
	switch {
	case op == "not":
		return at(line, &ast.UnaryNotOpExpr{Expr: e})
	case op == "#":
		return at(line, &ast.UnaryLenOpExpr{Expr: e})
	case op == "~" && n.integer:
		value, _ := number.Exact(n.value)
		return w.integer(line, ^value.Bits())
	case op == "~":
		return w.call(line, Helper(number.Not), w.wrapping(e))
	case isLiteral && !n.integer:
		n.value = -n.value.(lua.LNumber)
		return w.literal(line, n)
	case isLiteral:
		if value, err := number.Apply(number.Sub, lua.LNumber(0), n.value); err == nil {
			n.value = value
			return w.literal(line, n)
		}
	}
	return at(line, &ast.UnaryMinusOpExpr{Expr: e})
}

func (w *lowering) binary(line int, op string, a, b ast.Expr) ast.Expr {
	x, y := w.literals[a], w.literals[b]
	switch op {
	case "and", "or":
		return at(line, &ast.LogicalOpExpr{Operator: op, Lhs: a, Rhs: b})
	case "==", "~=", "<", "<=", ">", ">=":
		return at(line, &ast.RelationalOpExpr{Operator: op, Lhs: a, Rhs: b})
	case "..":
		if helper, _ := w.helperOf(b); helper == Concat {
			return w.call(line, Concat, append([]ast.Expr{a}, b.(*ast.FuncCallExpr).Args...)...)
		}
		return w.call(line, Concat, a, b)
	case "&", "|", "~", "<<", ">>", "//", "%":
		return w.call(line, helperFor(op), w.wrapping(a), w.wrapping(b))
	case "+", "-":
		if x.integer && x.large() || y.integer && y.large() {
			return w.call(line, helperFor(op), a, b)
		}
	case "*":
		switch {
		case w.isFloat(a) || w.isFloat(b):
		case x.hex || y.hex || w.isBits(a) || w.isBits(b):
			return w.call(line, wrapMultiply, a, b)
		case x.integer || y.integer:
			return w.call(line, multiply, a, b)
		}
	}
	return at(line, &ast.ArithmeticOpExpr{Operator: op, Lhs: a, Rhs: b})
}

// The helpers for a product, in place of gopher-lua's floats.
const multiply, wrapMultiply = Helper(number.Mul), Helper(number.WrapMul)

// helperFor gives the helper of a binary operator.
func helperFor(symbol string) Helper {
	return Helper(slices.Index([]string{
		number.Add: "+", number.Sub: "-", number.WrapMul: "*", number.FloorDiv: "//", number.Mod: "%",
		number.And: "&", number.Or: "|", number.Xor: "~", number.ShiftLeft: "<<", number.ShiftRight: ">>",
	}, symbol))
}

// wrapping makes the products in an integer operator's operand wrap around at
// 64 bits, as hashes and random number generators expect.
func (w *lowering) wrapping(e ast.Expr) ast.Expr {
	if helper, _ := w.helperOf(e); helper == multiply {
		args := e.(*ast.FuncCallExpr).Args
		return w.call(e.Line(), wrapMultiply, w.wrapping(args[0]), w.wrapping(args[1]))
	}
	sum, ok := e.(*ast.ArithmeticOpExpr)
	if !ok || w.isFloat(e) {
		return e
	}
	return w.call(e.Line(), helperFor(sum.Operator), w.wrapping(sum.Lhs), w.wrapping(sum.Rhs))
}

// isFloat reports whether a glance shows that e is a float in Lua 5.3.
func (w *lowering) isFloat(e ast.Expr) bool {
	if op, ok := e.(*ast.ArithmeticOpExpr); ok {
		return op.Operator == "/" || op.Operator == "^" || w.isFloat(op.Rhs) || w.isFloat(op.Lhs)
	}
	n, isLiteral := w.literals[e]
	return isLiteral && !n.integer
}

// isBits reports whether e is the result of a bitwise operator.
func (w *lowering) isBits(e ast.Expr) bool {
	helper, _ := w.helperOf(e)
	return helper < Tick && number.Op(helper).Bitwise()
}
