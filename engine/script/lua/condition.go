package lua

import "github.com/yuin/gopher-lua/ast"

// A condition is a compiled expression of which only the truth matters.
type condition func(m *Machine) bool

func (c *compiler) condition(node ast.Expr) condition {
	switch node.(type) {
	case *ast.RelationalOpExpr, *ast.UnaryNotOpExpr, *ast.LogicalOpExpr:
		outerLine := c.enter(node)
		holds := c.test(node)
		c.leave(outerLine)
		return holds
	}
	value := c.expression(node)
	return func(m *Machine) bool { return value(m).IsTrue() }
}

// test compiles a comparison, "not", "and" or "or".
func (c *compiler) test(node ast.Expr) condition {
	switch e := node.(type) {
	case *ast.UnaryNotOpExpr:
		holds := c.condition(e.Expr)
		return func(m *Machine) bool { return !holds(m) }
	case *ast.LogicalOpExpr:
		left, right := c.condition(e.Lhs), c.condition(e.Rhs)
		if e.Operator == "or" {
			return func(m *Machine) bool { return left(m) || right(m) }
		}
		return func(m *Machine) bool { return left(m) && right(m) }
	}
	return c.comparison(node.(*ast.RelationalOpExpr))
}

func (c *compiler) comparison(e *ast.RelationalOpExpr) condition {
	operands, at := pair(c.operand(e.Lhs), c.operand(e.Rhs)), c.site(roleOperator)
	if e.Operator == "==" || e.Operator == "~=" {
		wanted := e.Operator == "=="
		return func(m *Machine) bool {
			a, b := operands(m)
			if a.isNumber() && b.isNumber() {
				return (a.number() == b.number()) == wanted
			}
			return m.equal(at, a, b) == wanted
		}
	}
	swapped, orEqual := e.Operator[0] == '>', len(e.Operator) > 1
	return func(m *Machine) bool {
		a, b := operands(m)
		if swapped {
			a, b = b, a
		}
		if a.isNumber() && b.isNumber() {
			return a.number() < b.number() || orEqual && a.number() == b.number()
		}
		return m.less(at, a, b, orEqual)
	}
}
