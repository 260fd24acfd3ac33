// Package syntax compiles Lua 5.3 for gopher-lua's virtual machine.
//
// It parses the source into gopher-lua's syntax tree, which is that of Lua 5.1.
// What that machine lacks, gets wrong or cannot bound becomes a call to a
// Helper. Helpers are constants of the compiled code, so scripts can neither see
// nor replace them, and reaching one costs no lookup.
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

// Helper names a function that the runtime supplies to compiled code.
type Helper string

// The helpers. That of a binary operator is named by its symbol.
const (
	Tick    Helper = "tick"    // () may end the call
	Iterate Helper = "iterate" // (f, state, control) gives the same, with an f that ticks
	Bound   Helper = "bound"   // (v, role) gives a numeric loop's bound as a float
	Globals Helper = "globals" // () gives the table of globals
	Created Helper = "created" // (v) finishes and gives a new table or closure
	Record  Helper = "record"  // (name, value, ...) gives a new table
	Key     Helper = "key"     // (k) gives what stands for a key until Created
	Extend  Helper = "extend"  // (t, i, ...) gives a copy of t with the values from index i on
	Index   Helper = "index"   // (t, k) is t[k]
	Set     Helper = "set"     // (t, k, v) is t[k] = v

	Complement   Helper = "complement"
	Concat       Helper = ".." // takes a whole chain
	Equal        Helper = "=="
	Less         Helper = "<"
	LessEqual    Helper = "<="
	Greater      Helper = ">"
	GreaterEqual Helper = ">="
	Add          Helper = "+"
	Subtract     Helper = "-"
	Multiply     Helper = "*"
	WrapMultiply Helper = "wrapping *"
	FloorDivide  Helper = "//"
	Modulo       Helper = "%"
	And          Helper = "&"
	Or           Helper = "|"
	Xor          Helper = "~"
	ShiftLeft    Helper = "<<"
	ShiftRight   Helper = ">>"
)

// Chunk is compiled source. It is immutable.
type Chunk struct {
	proto     *lua.FunctionProto
	helpers   map[string]Helper
	constants map[string]lua.LValue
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
	mend(proto)
	return &Chunk{proto, p.helpers, p.constants}, nil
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
func mend(proto *lua.FunctionProto) {
	// Lua 5.1 collects varargs into a table named arg.
	proto.IsVarArg &^= lua.VarArgNeedsArg

	// A goto that leaves no captured variable behind closes the upvalues from
	// register 0, which is all of them. Lowering keeps register 0 out of every
	// block, so nothing else does that.
	const opcodeShift = 26
	for pc, instruction := range proto.Code {
		if instruction == uint32(lua.OP_CLOSE)<<opcodeShift {
			proto.Code[pc] = uint32(lua.OP_NOP) << opcodeShift
		}
	}
	// The compiler leaves 12 KiB behind each function.
	proto.Code, proto.DbgSourcePositions = slices.Clone(proto.Code), slices.Clone(proto.DbgSourcePositions)

	// Both zeros share one constant, which folding may have made negative.
	for i, constant := range proto.Constants {
		if constant == lua.LNumber(0) {
			proto.Constants[i] = lua.LNumber(0)
		}
	}
	for _, inner := range proto.FunctionPrototypes {
		mend(inner)
	}
}

// Link gives the chunk's code with one state's helpers in place.
func (c *Chunk) Link(helpers map[Helper]*lua.LFunction) *lua.FunctionProto {
	return c.link(*c.proto, helpers)
}

func (c *Chunk) link(proto lua.FunctionProto, helpers map[Helper]*lua.LFunction) *lua.FunctionProto {
	proto.Constants = slices.Clone(proto.Constants)
	for i, constant := range proto.Constants {
		marker, _ := constant.(lua.LString)
		if helper, ok := c.helpers[string(marker)]; ok {
			proto.Constants[i] = helpers[helper]
		} else if value, ok := c.constants[string(marker)]; ok {
			proto.Constants[i] = value
		}
	}
	proto.FunctionPrototypes = slices.Clone(proto.FunctionPrototypes)
	for i, inner := range proto.FunctionPrototypes {
		proto.FunctionPrototypes[i] = c.link(*inner, helpers)
	}
	return &proto
}
