package syntax

import "github.com/yuin/gopher-lua/ast"

func at[N ast.PositionHolder](line int, node N) N {
	node.SetLine(line)
	node.SetLastLine(line)
	return node
}

func identifier(line int, name string) ast.Expr { return at(line, &ast.IdentExpr{Value: name}) }

func text(line int, value string) ast.Expr { return at(line, &ast.StringExpr{Value: value}) }

func field(line int, object ast.Expr, name string) ast.Expr {
	return at(line, &ast.AttrGetExpr{Object: object, Key: text(line, name)})
}

func do(line int, body ...ast.Stmt) ast.Stmt { return at(line, &ast.DoBlockStmt{Stmts: body}) }

func declaration(line int, names []string, values ...ast.Expr) ast.Stmt {
	return at(line, &ast.LocalAssignStmt{Names: names, Exprs: values})
}

// single makes e give exactly one value.
func single(e ast.Expr) ast.Expr {
	switch e := e.(type) {
	case *ast.FuncCallExpr:
		e.AdjustRet = true
	case *ast.Comma3Expr:
		e.AdjustRet = true
	}
	return e
}

// spreads reports whether e gives all its values when it ends a list.
func spreads(e ast.Expr) bool {
	switch e := e.(type) {
	case *ast.FuncCallExpr:
		return !e.AdjustRet
	case *ast.Comma3Expr:
		return !e.AdjustRet
	}
	return false
}

func isLabel(s ast.Stmt) bool {
	_, ok := s.(*ast.LabelStmt)
	return ok
}

func is[N ast.Expr](e ast.Expr) bool {
	_, ok := e.(N)
	return ok
}
