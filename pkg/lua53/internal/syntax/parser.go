package syntax

import (
	"fmt"
	"strconv"

	"github.com/yuin/gopher-lua/ast"
)

const (
	maxDepth    = 200  // of nested blocks and expressions
	maxChain    = 2000 // of operators, suffixes or elseifs in a row, which nest in the tree
	maxLocals   = 200
	maxUpvalues = 255

	maxSearch = 400_000_000 // see parser.constant
)

// parser reads Lua 5.3, and hands each construct to lowering as it is complete.
type parser struct {
	lowering
	lexer    lexer
	token    token
	depth    int
	search   int // see constant
	function *function
}

// function is what the parser knows of a function while it is inside it.
type function struct {
	outer     *function
	variadic  bool
	locals    []local // those in scope
	upvalues  map[string]bool
	loop      *loop
	labels    map[string]bool // those seen so far
	constants map[string]bool
}

// local pairs a variable's name with one that is unique in the chunk. gopher-lua
// resolves some names too early, which unique names make harmless.
type local struct{ name, unique string }

type loop struct{ exit string } // a label, once a break needs it

func (p *parser) advance() token {
	t := p.token
	p.token = p.lexer.next()
	if t.kind == kindName || t.kind == kindNumber || t.kind == kindString {
		p.constant(t.line, t.text)
	}
	return t
}

// constant bounds the time of gopher-lua's compiler, which cannot be interrupted
// and searches all of a function's constants at each use of one.
func (p *parser) constant(line int, text string) {
	p.function.constants[text] = true
	if p.search += len(p.function.constants); p.search > maxSearch {
		panic(fault{line, "too many constants in one function: split it, or keep the data in a JSON string"})
	}
}

func (p *parser) fail(format string, args ...any) {
	near := kindEOF
	if p.token.kind != kindEOF {
		near = fmt.Sprintf("'%.40s'", p.token.text)
	}
	panic(fault{p.token.line, fmt.Sprintf(format, args...) + " near " + near})
}

func (p *parser) accept(kind string) bool {
	found := p.token.kind == kind
	if found {
		p.advance()
	}
	return found
}

func (p *parser) expect(kind string) {
	if !p.accept(kind) {
		p.fail("'%s' expected", kind)
	}
}

// expectClosing expects the token that closes what opening began.
func (p *parser) expectClosing(kind string, opening token) {
	if p.token.kind != kind && p.token.line != opening.line {
		p.fail("'%s' expected (to close '%s' at line %d)", kind, opening.kind, opening.line)
	}
	p.expect(kind)
}

func (p *parser) name() string {
	if p.token.kind != kindName {
		p.fail("<name> expected")
	}
	return p.advance().text
}

// nest guards a recursion. The caller defers its result.
func (p *parser) nest() (leave func()) {
	if p.depth++; p.depth > maxDepth {
		p.fail("more than %d levels of nesting", maxDepth)
	}
	return func() { p.depth-- }
}

// scope opens a scope, which its result closes.
func (p *parser) scope() (leave func()) {
	f, count := p.function, len(p.function.locals)
	return func() { f.locals = f.locals[:count] }
}

// declare brings names into scope, and gives their unique names.
func (p *parser) declare(names ...string) []string {
	unique := make([]string, len(names))
	for i, name := range names {
		unique[i] = p.unique(name)
		p.function.locals = append(p.function.locals, local{name, unique[i]})
	}
	if len(p.function.locals) > maxLocals {
		p.fail("more than %d local variables", maxLocals)
	}
	return unique
}

// resolve gives the unique name of a local variable that f can see.
func (p *parser) resolve(f *function, name string) (unique string, ok bool) {
	if f == nil {
		return "", false
	}
	for i := len(f.locals) - 1; i >= 0; i-- {
		if f.locals[i].name == name {
			return f.locals[i].unique, true
		}
	}
	if unique, ok = p.resolve(f.outer, name); ok {
		if f.upvalues[unique] = true; len(f.upvalues) > maxUpvalues {
			p.fail("more than %d upvalues", maxUpvalues)
		}
	}
	return unique, ok
}

func (p *parser) variable(line int, name string) ast.Expr {
	if unique, ok := p.resolve(p.function, name); ok {
		return identifier(line, unique)
	}
	if name == "_ENV" {
		return p.call(line, Globals)
	}
	if env, ok := p.resolve(p.function, "_ENV"); ok {
		return field(line, identifier(line, env), name)
	}
	if name == "arg" { // gopher-lua declares a local of that name beside varargs
		return field(line, p.call(line, Globals), name)
	}
	return identifier(line, name)
}

func (p *parser) enterFunction(variadic bool) {
	p.function = &function{
		outer: p.function, variadic: variadic,
		upvalues: map[string]bool{}, labels: map[string]bool{}, constants: map[string]bool{},
	}
}

func (p *parser) chunk() []ast.Stmt {
	p.enterFunction(true)
	p.advance()
	body := p.statements()
	if p.token.kind != kindEOF {
		p.fail("<eof> expected")
	}
	return append([]ast.Stmt{p.filler(1), p.tick(1)}, body...)
}

// functionBody reads from the parameters to the end.
func (p *parser) functionBody(keyword token, parameters ...string) ast.Expr {
	p.enterFunction(false)
	p.expect("(")
	for more := p.token.kind != ")"; more; more = !p.function.variadic && p.accept(",") {
		if p.function.variadic = p.accept("..."); !p.function.variadic {
			parameters = append(parameters, p.name())
		}
	}
	p.expect(")")
	list := &ast.ParList{HasVargs: p.function.variadic, Names: p.declare(parameters...)}
	body := p.statements()
	p.function = p.function.outer
	last := p.token.line
	p.expectClosing("end", keyword)
	return p.closure(keyword.line, last, list, body)
}

// unique gives a name that no script can write.
func (w *lowering) unique(name string) string {
	w.names++
	return name + "#" + strconv.Itoa(w.names)
}
