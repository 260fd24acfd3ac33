// Package syntax compiles Lua 5.3 for gopher-lua's virtual machine.
//
// It parses the source into gopher-lua's syntax tree, which is that of Lua 5.1.
// What that machine lacks, gets wrong or cannot bound becomes a Trap, which the
// runtime carries out. Scripts can neither see nor replace those.
package syntax

import (
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"
)

// Chunk is compiled source. It is immutable.
type Chunk struct {
	proto *lua.FunctionProto
	traps map[*lua.FunctionProto][]Trap
}

// Compile compiles source. Errors read "name:LINE: ...".
func Compile(name, source string) (chunk *Chunk, err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case fault:
			err = fmt.Errorf("%s:%d: %s", name, r.line, r.message)
		default:
			panic(r)
		}
	}()
	p := parser{
		lexer: lexer{source: strings.TrimPrefix(source, "\ufeff"), line: 1},
		lowering: lowering{
			prefix:    rand.Text(),
			helpers:   map[string]Helper{},
			constants: map[string]lua.LValue{},
			literals:  map[ast.Expr]literal{},
			enclosed:  map[ast.Expr]bool{},
		},
	}
	if p.lexer.accept("#") {
		p.lexer.skipLine()
	}
	proto, err := lua.Compile(p.chunk(), name)
	if refusal, ok := errors.AsType[*lua.CompileError](err); ok {
		panic(explain(refusal))
	} else if err != nil {
		return nil, err
	}
	chunk = &Chunk{proto, map[*lua.FunctionProto][]Trap{}}
	p.mend(chunk, proto)
	return chunk, nil
}

var (
	gotoLine     = regexp.MustCompile(`at line (\d+)`)
	uniqueSuffix = regexp.MustCompile(`#\d+`)
)

// explain restates what gopher-lua's compiler refuses: bad labels, and too much of something.
func explain(refusal *lua.CompileError) fault {
	f := fault{max(refusal.Line, 1), uniqueSuffix.ReplaceAllString(refusal.Message, "")}
	if match := gotoLine.FindStringSubmatch(f.message); match != nil {
		f.line, _ = strconv.Atoi(match[1])
	} else if strings.HasPrefix(f.message, "label") {
		f.line--
	} else if strings.HasPrefix(f.message, "register overflow") {
		f.message = "function or expression needs too many registers"
	}
	return f
}

// mend corrects what no shape of the tree can.
func (w *lowering) mend(chunk *Chunk, proto *lua.FunctionProto) {
	// Lua 5.1 collects varargs into a table named arg.
	proto.IsVarArg &^= lua.VarArgNeedsArg

	// A goto that leaves no captured variable behind closes the upvalues from
	// register 0, which is all of them. Lowering keeps register 0 out of every
	// block, so nothing else does that.
	for pc, instruction := range proto.Code {
		if instruction == uint32(lua.OP_CLOSE)<<opcodeShift {
			proto.Code[pc] = uint32(lua.OP_NOP) << opcodeShift
		}
	}
	// The compiler leaves 12 KiB behind each function.
	proto.Code, proto.DbgSourcePositions = slices.Clone(proto.Code), slices.Clone(proto.DbgSourcePositions)

	chunk.traps[proto] = w.setTraps(proto)
	for i, constant := range proto.Constants {
		marker, _ := constant.(lua.LString)
		if value, ok := w.constants[string(marker)]; ok {
			proto.Constants[i] = value
		} else if constant == lua.LNumber(0) { // both zeros share one constant, which folding may have made negative
			proto.Constants[i] = lua.LNumber(0)
		}
	}
	for _, inner := range proto.FunctionPrototypes {
		w.mend(chunk, inner)
	}
}
