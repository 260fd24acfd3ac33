package syntax

import (
	"fmt"

	"github.com/yuin/gopher-lua/ast"
)

func (p *parser) atBlockEnd() bool {
	switch p.token.kind {
	case kindEOF, "end", "else", "elseif", "until":
		return true
	}
	return false
}

func (p *parser) statements() (list []ast.Stmt) {
	defer p.nest()()
	for !p.atBlockEnd() {
		if p.token.kind == "return" {
			return append(list, p.returnStatement())
		}
		next := p.statement()
		if len(list) > 0 && len(next) > 0 && isLabel(list[len(list)-1]) && !isLabel(next[0]) {
			list = append(list, do(next[0].Line(), p.filler(next[0].Line())))
		}
		list = append(list, next...)
	}
	return list
}

func (p *parser) block() []ast.Stmt {
	defer p.scope()()
	return p.statements()
}

func (p *parser) statement() []ast.Stmt {
	switch first := p.token; {
	case p.accept(";"):
		return nil
	case p.accept("::"):
		name := p.name()
		p.expect("::")
		p.function.labels[name] = true
		return []ast.Stmt{at(first.line, &ast.LabelStmt{Name: name})}
	case p.accept("goto"):
		name := p.name()
		jump := at(first.line, &ast.GotoStmt{Label: name})
		if p.function.labels[name] { // it may jump back
			return []ast.Stmt{p.tick(first.line), jump}
		}
		return []ast.Stmt{jump}
	case p.accept("break"):
		return []ast.Stmt{p.breakStatement(first.line)}
	case p.accept("do"):
		body := p.block()
		p.expectClosing("end", first)
		return []ast.Stmt{do(first.line, body...)}
	case p.accept("if"):
		return []ast.Stmt{p.ifStatement(first)}
	case p.accept("while"):
		return p.loop(first, p.whileLoop)
	case p.accept("repeat"):
		return p.loop(first, p.repeatLoop)
	case p.accept("for"):
		return p.loop(first, p.forLoop)
	case p.accept("function"):
		return []ast.Stmt{p.functionStatement(first)}
	case p.accept("local"):
		return p.localStatement(first.line)
	}
	return []ast.Stmt{p.expressionStatement()}
}

func (p *parser) returnStatement() ast.Stmt {
	s := at(p.advance().line, &ast.ReturnStmt{})
	if !p.atBlockEnd() && p.token.kind != ";" {
		s.Exprs = p.expressions()
	}
	p.accept(";")
	return s
}

func (p *parser) ifStatement(keyword token) ast.Stmt {
	var whole []ast.Stmt
	rest := &whole
	for links := 0; links == 0 || p.accept("elseif"); links++ {
		if links > maxChain {
			p.fail("more than %d elseifs", maxChain)
		}
		branch := at(p.token.line, &ast.IfStmt{})
		branch.Condition = p.expression()
		p.expect("then")
		branch.Then = p.block()
		*rest, rest = []ast.Stmt{branch}, &branch.Else
	}
	if p.accept("else") {
		*rest = p.block()
	}
	p.expectClosing("end", keyword)
	return whole[0]
}

// breakStatement is a goto, since gopher-lua's break leaves the upvalues of inner blocks open.
func (p *parser) breakStatement(line int) ast.Stmt {
	inner := p.function.loop
	if inner == nil {
		panic(fault{line, fmt.Sprintf("<break> at line %d not inside a loop", line)})
	}
	if inner.exit == "" {
		inner.exit = p.unique("break")
	}
	return at(line, &ast.GotoStmt{Label: inner.exit})
}

func (p *parser) loop(keyword token, parse func(token) ast.Stmt) []ast.Stmt {
	defer p.scope()()
	outer, this := p.function.loop, &loop{}
	p.function.loop = this
	s := parse(keyword)
	p.function.loop = outer
	if this.exit != "" {
		s = do(keyword.line, s, at(keyword.line, &ast.LabelStmt{Name: this.exit}))
	}
	return []ast.Stmt{s}
}

// loopBody reads from do to end, and puts first before what it read.
func (p *parser) loopBody(keyword token, first ...ast.Stmt) []ast.Stmt {
	p.expect("do")
	first = append(first, p.statements()...)
	p.expectClosing("end", keyword)
	return first
}

// whileLoop ticks in the condition, which then cannot start with a jump.
func (p *parser) whileLoop(keyword token) ast.Stmt {
	line := keyword.line
	condition := at(line, &ast.LogicalOpExpr{Operator: "or", Lhs: p.call(line, Tick), Rhs: p.expression()})
	return at(line, &ast.WhileStmt{Condition: condition, Stmts: p.loopBody(keyword)})
}

func (p *parser) repeatLoop(keyword token) ast.Stmt {
	body := append([]ast.Stmt{p.tick(keyword.line)}, p.statements()...)
	p.expectClosing("until", keyword)
	return at(keyword.line, &ast.RepeatStmt{Stmts: body, Condition: p.expression()})
}

func (p *parser) forLoop(keyword token) ast.Stmt {
	line, names := keyword.line, p.names()
	if len(names) == 1 && p.accept("=") {
		s := at(line, &ast.NumberForStmt{Init: p.loopBound(line, p.expression(), "initial value")})
		p.expect(",")
		s.Limit = p.loopBound(line, p.expression(), "limit")
		if p.accept(",") {
			s.Step = p.loopBound(line, p.expression(), "step")
		}
		s.Name = p.declare(names...)[0]
		s.Stmts = p.loopBody(keyword, p.tick(line))
		return s
	}
	if !p.accept("in") {
		p.fail("'=' or 'in' expected")
	}
	// gopher-lua miscounts a list of any other length.
	three := []string{p.unique(""), p.unique(""), p.unique("")}
	start, s := declaration(line, three, p.expressions()...), at(line, &ast.GenericForStmt{})
	for _, name := range three {
		s.Exprs = append(s.Exprs, identifier(line, name))
	}
	s.Names = p.declare(names...)
	s.Stmts = p.loopBody(keyword, p.filler(line))
	return do(line, start, s)
}

func (p *parser) names() []string {
	names := []string{p.name()}
	for p.accept(",") {
		names = append(names, p.name())
	}
	return names
}

func (p *parser) functionStatement(keyword token) ast.Stmt {
	line := keyword.line
	target := p.variable(line, p.name())
	for p.accept(".") {
		target = field(line, target, p.name())
	}
	var self []string
	if p.accept(":") {
		target, self = field(line, target, p.name()), []string{"self"}
	}
	return p.assign(line, p.target(target), p.functionBody(keyword, self...))
}

func (p *parser) localStatement(line int) []ast.Stmt {
	if keyword := p.token; p.accept("function") {
		name := p.declare(p.name())
		return []ast.Stmt{declaration(line, name), p.assign(line, identifier(line, name[0]), p.functionBody(keyword))}
	}
	names := p.names()
	var values []ast.Expr
	if p.accept("=") {
		values = p.expressions()
	}
	return []ast.Stmt{declaration(line, p.declare(names...), values...)}
}

func (p *parser) expressionStatement() ast.Stmt {
	line := p.token.line
	first := p.suffixed()
	if p.token.kind != "=" && p.token.kind != "," {
		if call, ok := first.(*ast.FuncCallExpr); !ok || call.AdjustRet {
			p.fail("syntax error")
		}
		return at(line, &ast.FuncCallStmt{Expr: first})
	}
	targets := []ast.Expr{p.target(first)}
	for p.accept(",") {
		targets = append(targets, p.target(p.suffixed()))
	}
	p.expect("=")
	values := p.expressions()
	if len(targets) == 1 && len(values) == 1 {
		return p.assign(line, targets[0], values[0])
	}
	return p.assignMany(line, targets, values)
}

// target gives e as something to assign to.
func (p *parser) target(e ast.Expr) ast.Expr {
	switch helper, _ := p.helperOf(e); {
	case p.enclosed[e]:
	case is[*ast.IdentExpr](e), is[*ast.AttrGetExpr](e):
		return e
	case helper == Globals:
		p.fail("only a local _ENV can be assigned to")
	}
	p.fail("syntax error")
	return nil
}
