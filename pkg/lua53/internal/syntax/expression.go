package syntax

import "github.com/yuin/gopher-lua/ast"

const unaryPrecedence = 11

// precedence is 0 for a token that is no binary operator.
func precedence(kind string) int {
	switch kind {
	case "or":
		return 1
	case "and":
		return 2
	case "<", ">", "<=", ">=", "~=", "==":
		return 3
	case "|":
		return 4
	case "~":
		return 5
	case "&":
		return 6
	case "<<", ">>":
		return 7
	case "..":
		return 8
	case "+", "-":
		return 9
	case "*", "/", "//", "%":
		return 10
	case "^":
		return unaryPrecedence + 1
	}
	return 0
}

func (p *parser) expressions() []ast.Expr {
	list := []ast.Expr{p.expression()}
	for p.accept(",") {
		list = append(list, p.expression())
	}
	return list
}

func (p *parser) expression() ast.Expr { return p.operation(0) }

// operation reads an expression whose operators bind tighter than floor.
func (p *parser) operation(floor int) (e ast.Expr) {
	defer p.nest()()
	switch op := p.token; op.kind {
	case "not", "-", "#", "~":
		p.advance()
		e = p.unary(op.line, op.kind, single(p.operation(unaryPrecedence)))
	default:
		e = p.operand()
	}
	for links := 0; precedence(p.token.kind) > floor; links++ {
		p.checkChain(links)
		op := p.advance()
		right := precedence(op.kind)
		if op.kind == ".." || op.kind == "^" { // these group to the right
			right--
		}
		e = p.binary(op.line, op.kind, single(e), single(p.operation(right)))
	}
	return e
}

func (p *parser) checkChain(links int) {
	if links > maxChain {
		p.fail("expression too long")
	}
}

func (p *parser) operand() ast.Expr {
	switch t := p.token; {
	case p.accept(kindNumber):
		return p.numeral(t.line, t.text)
	case p.accept(kindString):
		return text(t.line, t.value)
	case p.accept("nil"):
		return at(t.line, &ast.NilExpr{})
	case p.accept("true"):
		return at(t.line, &ast.TrueExpr{})
	case p.accept("false"):
		return at(t.line, &ast.FalseExpr{})
	case t.kind == "..." && !p.function.variadic:
		p.fail("cannot use '...' outside a vararg function")
	case p.accept("..."):
		return at(t.line, &ast.Comma3Expr{})
	case p.accept("function"):
		return p.functionBody(t)
	case t.kind == "{":
		return p.constructor()
	}
	return p.suffixed()
}

func (p *parser) primary() ast.Expr {
	t := p.token
	if p.accept(kindName) {
		return p.variable(t.line, t.text)
	}
	if !p.accept("(") {
		p.fail("unexpected symbol")
	}
	e := single(p.expression())
	p.expectClosing(")", t)
	p.enclosed[e] = true
	return e
}

func (p *parser) suffixed() ast.Expr {
	line := p.token.line
	e := p.primary()
	for links := 0; ; links++ {
		p.checkChain(links)
		switch t := p.token; {
		case p.accept("."):
			e = field(t.line, e, p.name())
		case p.accept("["):
			e = at(t.line, &ast.AttrGetExpr{Object: single(e), Key: single(p.expression())})
			p.expect("]")
		case p.accept(":"):
			e = at(line, &ast.FuncCallExpr{Receiver: e, Method: p.name(), Args: p.arguments()})
		case t.kind == "(" || t.kind == "{" || t.kind == kindString:
			e = at(line, &ast.FuncCallExpr{Func: e, Args: p.arguments()})
		default:
			return e
		}
	}
}

func (p *parser) arguments() (list []ast.Expr) {
	opening := p.token
	if opening.kind == "{" || opening.kind == kindString {
		return []ast.Expr{p.operand()}
	}
	if !p.accept("(") {
		p.fail("function arguments expected")
	}
	if p.token.kind != ")" {
		list = p.expressions()
	}
	p.expectClosing(")", opening)
	return list
}

func (p *parser) constructor() ast.Expr {
	opening := p.advance()
	var fields []*ast.Field
	for p.token.kind != "}" {
		f := &ast.Field{}
		ahead := p.lexer
		switch t := p.token; {
		case p.accept("["):
			f.Key = single(p.expression())
			p.expect("]")
			p.expect("=")
		case t.kind == kindName && ahead.next().kind == "=":
			f.Key = text(t.line, p.name())
			p.advance()
		}
		f.Value = p.expression()
		fields = append(fields, f)
		if !p.accept(",") && !p.accept(";") {
			break
		}
	}
	p.expectClosing("}", opening)
	table := p.table(opening.line, fields)
	for _, f := range fields {
		if index, ok := f.Key.(*ast.NumberExpr); ok { // that lowering gave to an item
			p.constant(opening.line, index.Value)
		}
	}
	return table
}
