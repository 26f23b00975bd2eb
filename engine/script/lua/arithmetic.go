package lua

import "github.com/yuin/gopher-lua/ast"

// arithmetic compiles an arithmetic operator. It has a closure for each common shape of operands,
// because loops spend most of their time here. As in Lua, a local on the left is read only after
// the right operand has been computed.
func (c *compiler) arithmetic(e *ast.ArithmeticOpExpr) expression {
	left, right, o := c.operand(e.Lhs), c.operand(e.Rhs), operator(e.Operator[0])
	at := c.site(roleOperator, left.variable, right.variable)
	leftSlot, rightSlot, fixed := left.slot, right.slot, right.value
	switch {
	case o == '^':
		operands := pair(left, right)
		return func(m *Machine) Value {
			a, b := operands(m)
			return m.arithmetic(at, o, a, b)
		}
	case left.isLocal() && fixed.isNumber():
		return func(m *Machine) Value {
			a := m.local(leftSlot)
			if a.isNumber() {
				return Number(o.apply(a.number(), fixed.number()))
			}
			return m.arithmetic(at, o, a, fixed)
		}
	case fixed.isNumber():
		computeLeft := left.expression()
		return func(m *Machine) Value {
			a := computeLeft(m)
			if a.isNumber() {
				return Number(o.apply(a.number(), fixed.number()))
			}
			return m.arithmetic(at, o, a, fixed)
		}
	}
	computeLeft, computeRight := left.unlessLocal(), right.unlessLocal()
	return func(m *Machine) Value {
		var a, b Value
		if computeLeft != nil {
			a = computeLeft(m)
		}
		if computeRight != nil {
			b = computeRight(m)
		} else {
			b = m.local(rightSlot)
		}
		if computeLeft == nil {
			a = m.local(leftSlot)
		}
		if a.isNumber() && b.isNumber() {
			return Number(o.apply(a.number(), b.number()))
		}
		return m.arithmetic(at, o, a, b)
	}
}

// pair compiles the evaluation of two operands, in Lua's order. It reads a local or a constant
// directly, which saves the call of a closure.
func pair(left, right operand) func(m *Machine) (a, b Value) {
	leftSlot, rightSlot, fixed := left.slot, right.slot, right.value
	switch {
	case left.isLocal() && right.isLocal():
		return func(m *Machine) (a, b Value) { return m.local(leftSlot), m.local(rightSlot) }
	case left.isLocal() && right.isConstant():
		return func(m *Machine) (a, b Value) { return m.local(leftSlot), fixed }
	case left.isLocal():
		computeRight := right.compute
		return func(m *Machine) (a, b Value) {
			b = computeRight(m)
			return m.local(leftSlot), b
		}
	case right.isConstant():
		computeLeft := left.expression()
		return func(m *Machine) (a, b Value) { return computeLeft(m), fixed }
	}
	computeLeft, computeRight := left.expression(), right.expression()
	return func(m *Machine) (a, b Value) { return computeLeft(m), computeRight(m) }
}

func (c *compiler) negation(e *ast.UnaryMinusOpExpr) operand {
	of := c.operand(e.Expr)
	if number, ok := of.value.AsNumber(); ok {
		return constant(Number(-number))
	}
	at, compute := c.site(roleOperator, of.variable), of.expression()
	return operand{compute: func(m *Machine) Value {
		value := compute(m)
		if value.isNumber() {
			return Number(-value.number())
		}
		return m.arithmetic(at, negation, value, value)
	}}
}
