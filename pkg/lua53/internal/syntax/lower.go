package syntax

import (
	"slices"
	"strconv"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"
)

// lowering builds trees out of the forms that gopher-lua gets right, and calls
// a Helper for the rest.
type lowering struct {
	// A tree can hold no Helper and no Wide. It holds a marker string in
	// their place, which starts with a prefix that no script can guess.
	prefix    string
	helpers   map[string]Helper
	constants map[string]lua.LValue

	literals map[ast.Expr]literal
	enclosed map[ast.Expr]bool // in parentheses
	names    int               // made unique so far
}

// call calls a helper for one result.
func (w *lowering) call(line int, helper Helper, args ...ast.Expr) *ast.FuncCallExpr {
	marker := w.prefix + "#" + strconv.Itoa(int(helper))
	w.helpers[marker] = helper
	return at(line, &ast.FuncCallExpr{Func: text(line, marker), Args: args, AdjustRet: true})
}

// helperOf gives the helper that e calls.
func (w *lowering) helperOf(e ast.Expr) (helper Helper, ok bool) {
	if call, isCall := e.(*ast.FuncCallExpr); isCall {
		if marker, isText := call.Func.(*ast.StringExpr); isText {
			helper, ok = w.helpers[marker.Value]
		}
	}
	return helper, ok
}

// tick lets the runtime end the call. Every cycle of control passes one.
func (w *lowering) tick(line int) ast.Stmt {
	return at(line, &ast.FuncCallStmt{Expr: w.call(line, Tick)})
}

// filler takes up one instruction and one register.
//
// gopher-lua misroutes a jump back to another jump, so no loop may start with
// one. And register 0 must never belong to a block: see mend.
func (w *lowering) filler(line int) ast.Stmt { return declaration(line, []string{w.unique("")}) }

func (w *lowering) closure(line, last int, parameters *ast.ParList, body []ast.Stmt) ast.Expr {
	if len(parameters.Names) == 0 && !parameters.HasVargs { // gopher-lua gives register 0 to varargs
		parameters.Names = []string{w.unique("")}
	}
	f := at(line, &ast.FunctionExpr{ParList: parameters, Stmts: slices.Insert(body, 0, w.tick(line))})
	f.SetLastLine(last)
	return w.call(line, Created, f)
}

func (w *lowering) loopBound(line int, e ast.Expr, role string) ast.Expr {
	if is[*ast.NumberExpr](e) {
		return e
	}
	return w.call(line, Bound, single(e), text(line, role))
}

func (w *lowering) assign(line int, target, value ast.Expr) ast.Stmt {
	value = single(value)
	if index, ok := target.(*ast.AttrGetExpr); ok {
		// Only a field can be told from a constructor's key. A constant object is miscompiled.
		if !is[*ast.StringExpr](index.Key) || !is[*ast.IdentExpr](index.Object) && !is[*ast.AttrGetExpr](index.Object) {
			return at(line, &ast.FuncCallStmt{Expr: w.call(line, Set, single(index.Object), index.Key, value)})
		}
	} else if is[*ast.FuncCallExpr](value) || is[*ast.LogicalOpExpr](value) || is[*ast.Comma3Expr](value) {
		// gopher-lua would build these in the variable's own register, over its neighbours.
		temporary := w.unique("")
		return do(line, declaration(line, []string{temporary}, value), w.assign(line, target, identifier(line, temporary)))
	}
	return at(line, &ast.AssignStmt{Lhs: []ast.Expr{target}, Rhs: []ast.Expr{value}})
}

// assignMany evaluates everything into temporaries before it assigns anything.
func (w *lowering) assignMany(line int, targets, values []ast.Expr) ast.Stmt {
	var body []ast.Stmt
	hold := func(e ast.Expr) ast.Expr {
		name := w.unique("")
		body = append(body, declaration(line, []string{name}, e))
		return identifier(line, name)
	}
	names := make([]string, len(targets))
	for i, target := range targets {
		names[i] = w.unique("")
		if index, ok := target.(*ast.AttrGetExpr); ok {
			index.Object = hold(index.Object)
			if !is[ast.ConstExpr](index.Key) {
				index.Key = hold(index.Key)
			}
		}
	}
	body = append(body, declaration(line, names, values...))
	for i, target := range slices.Backward(targets) {
		body = append(body, w.assign(line, target, identifier(line, names[i])))
	}
	return do(line, body...)
}

const (
	maxRecordFields = 12     // each takes two registers
	listBatch       = 50     // gopher-lua stores list items in batches
	maxListItems    = 25_000 // and cannot number many more batches
)

func (w *lowering) table(line int, fields []*ast.Field) ast.Expr {
	if args, ok := recordArguments(fields); ok {
		return w.call(line, Record, args...)
	}
	items := 0
	for i, f := range fields {
		if f.Key == nil {
			items++
		} else if !is[*ast.StringExpr](f.Key) {
			f.Key = w.call(f.Key.Line(), Key, f.Key)
		}
		if f.Key != nil || i < len(fields)-1 {
			single(f.Value)
		}
	}
	table := at(line, &ast.TableExpr{Fields: fields})
	last := fields[len(fields)-1].Value
	if items < listBatch || items == len(fields) && items <= maxListItems && !spreads(last) {
		return w.call(line, Created, table)
	}
	// Whatever follows a full batch is miscompiled, so the items get explicit keys.
	index := int64(0)
	for _, f := range fields {
		if f.Key == nil {
			index++
			f.Key = w.integer(line, index)
		}
	}
	if !spreads(last) {
		return w.call(line, Created, table)
	}
	table.Fields = fields[:len(fields)-1]
	return w.call(line, Extend, w.call(line, Created, table), w.integer(line, index), last)
}

// recordArguments gives keys and values in turn, if the keys are a few distinct strings.
func recordArguments(fields []*ast.Field) (args []ast.Expr, ok bool) {
	seen := map[string]bool{}
	for _, f := range fields {
		key, ok := f.Key.(*ast.StringExpr)
		if !ok || seen[key.Value] || len(seen) == maxRecordFields {
			return nil, false
		}
		seen[key.Value] = true
		args = append(args, key, single(f.Value))
	}
	return args, true
}
