package lua

import (
	"fmt"

	"github.com/yuin/gopher-lua/ast"
)

// An expression computes one value, and leaves the top of the stack where it was.
type expression func(m *Machine) Value

// An operand is a compiled expression, with what the compiler knows about it. An
// operator reads a local or a constant itself, which saves the call of a closure.
type operand struct {
	// compute is nil for a local and for a constant.
	compute expression
	variable
	slot  int
	value Value
}

func constant(value Value) operand { return operand{value: value} }

func (o operand) isLocal() bool    { return o.kind == variableLocal }
func (o operand) isConstant() bool { return o.compute == nil && !o.isLocal() }

func (o operand) expression() expression {
	if o.compute != nil {
		return o.compute
	}
	if o.isLocal() {
		slot := o.slot
		return func(m *Machine) Value { return m.local(slot) }
	}
	value := o.value
	return func(*Machine) Value { return value }
}

// unlessLocal returns the operand's expression, or nil for a local, which the caller reads itself
// once the other operands are computed.
func (o operand) unlessLocal() expression {
	if o.isLocal() {
		return nil
	}
	return o.expression()
}

func (c *compiler) expression(node ast.Expr) expression { return c.operand(node).expression() }

func (c *compiler) operand(node ast.Expr) (result operand) {
	outerLine := c.enter(node)
	switch e := node.(type) {
	case *ast.NilExpr:
	case *ast.TrueExpr:
		result.value = True
	case *ast.FalseExpr:
		result.value = False
	case *ast.NumberExpr:
		result.compute = c.placeholder(e.Value, numberPlaceholder)
		if result.compute == nil {
			result.value = c.number(e.Value)
		}
	case *ast.StringExpr:
		result.compute = c.placeholder(e.Value, stringPlaceholder)
		if result.compute == nil {
			result.value = String(e.Value)
		}
	case *ast.IdentExpr:
		result = c.variable(e.Value)
	case *ast.AttrGetExpr:
		result = c.field(e)
	case *ast.UnaryMinusOpExpr:
		result = c.negation(e)
	default:
		result.compute = c.computation(node)
	}
	c.leave(outerLine)
	return result
}

func (c *compiler) computation(node ast.Expr) expression {
	switch e := node.(type) {
	case *ast.ArithmeticOpExpr:
		return c.arithmetic(e)
	case *ast.FuncCallExpr:
		return c.callExpression(e)
	case *ast.TableExpr:
		return c.constructor(e)
	case *ast.FunctionExpr:
		return c.function(e)
	case *ast.StringConcatOpExpr:
		return c.concatenation(e)
	case *ast.LogicalOpExpr:
		return c.shortCircuit(e)
	case *ast.RelationalOpExpr, *ast.UnaryNotOpExpr:
		holds := c.test(node)
		return func(m *Machine) Value { return Bool(holds(m)) }
	case *ast.UnaryLenOpExpr:
		of := c.operand(e.Expr)
		at, value := c.site(roleOperator, of.variable), of.expression()
		return func(m *Machine) Value { return m.length(at, value(m)) }
	case *ast.Comma3Expr:
		c.checkVariadic()
		return firstVararg
	}
	panic(fmt.Sprintf("unknown expression %T", node))
}

func (c *compiler) number(text string) Value {
	// Parsing a number may need arbitrary precision, so it counts as this much searching.
	const parseSearches = 1000
	number, ok := parseWhole(text)
	if !ok {
		c.search(parseSearches)
		if number, ok = parseNumber(text); !ok {
			panic(compileError("malformed number near '" + excerpt(text) + "'"))
		}
	}
	return Number(number)
}

func (c *compiler) variable(name string) operand {
	found, index := c.resolve(name)
	result := operand{variable: found, slot: index}
	switch found.kind {
	case variableUpvalue:
		result.compute = func(m *Machine) Value { return *m.function.upvalues[index].at }
	case variableGlobal:
		// The slot of a global is its place among the globals, or -1 if there is none.
		place := c.globals.find(String(name))
		result.slot = place
		if place >= 0 {
			result.compute = func(m *Machine) Value { return m.globals.list[place].value }
		} else {
			result.compute = c.lookup(operand{compute: globalTable}, constant(String(name)))
		}
	}
	return result
}

func globalTable(m *Machine) Value { return m.globals.Value() }

func (c *compiler) field(e *ast.AttrGetExpr) operand {
	object, key := c.operand(e.Object), c.operand(e.Key)
	result := operand{variable: variable{"?", variableField}}
	if name, ok := key.value.AsString(); ok {
		result.name, result.compute = name, c.libraryField(object, key.value)
	}
	if result.compute == nil {
		result.compute = c.lookup(object, key)
	}
	return result
}

// libraryField resolves a field of a library, such as math.floor, at compile time. It returns nil
// for any other field.
func (c *compiler) libraryField(object operand, key Value) expression {
	if object.kind != variableGlobal || object.slot < 0 {
		return nil
	}
	global := object.slot
	library := c.globals.list[global].value.AsTable()
	if library == nil || !library.readOnly {
		return nil
	}
	place := library.find(key)
	if place < 0 {
		return nil
	}
	c.steps -= 2 // the library and the field count as one operand
	return func(m *Machine) Value { return m.globals.list[global].value.AsTable().list[place].value }
}

// lookup compiles object[key].
func (c *compiler) lookup(object, key operand) expression {
	c.steps += lookupSteps
	at, computeObject, objectSlot := c.site(roleOperator, object.variable), object.unlessLocal(), object.slot
	computeKey, keySlot, fixedKey := key.compute, key.slot, key.value
	keyIsLocal := key.isLocal()
	return func(m *Machine) Value {
		o, k := Value{}, fixedKey
		if computeObject != nil {
			o = computeObject(m)
		}
		if computeKey != nil {
			k = computeKey(m)
		} else if keyIsLocal {
			k = m.local(keySlot)
		}
		if computeObject == nil {
			o = m.local(objectSlot)
		}
		if table := o.AsTable(); table != nil {
			if slot := slotOf(k); uint(slot) < uint(len(table.array)) && table.array[slot].IsTrue() {
				return table.array[slot]
			}
		}
		return m.index(at, o, k)
	}
}

// shortCircuit compiles "and" and "or" where their value matters, and not only their truth.
func (c *compiler) shortCircuit(e *ast.LogicalOpExpr) expression {
	left, right, stopsAt := c.expression(e.Lhs), c.expression(e.Rhs), e.Operator == "or"
	return func(m *Machine) Value {
		if value := left(m); value.IsTrue() == stopsAt {
			return value
		}
		return right(m)
	}
}

// concatenation compiles a whole chain such as a .. b .. c, to join it at once.
func (c *compiler) concatenation(e *ast.StringConcatOpExpr) expression {
	left := c.operand(e.Lhs)
	parts := list{fixed: []item{left.item()}}
	var sites []*site
	for e != nil {
		next := e.Rhs
		e, _ = next.(*ast.StringConcatOpExpr)
		if e != nil {
			next = e.Lhs
		}
		right := c.operand(next)
		parts.fixed = append(parts.fixed, right.item())
		sites = append(sites, c.site(roleOperator, left.variable, right.variable))
		left = right
		c.nodes++
		c.checkNesting(len(sites))
	}
	return func(m *Machine) Value {
		first := m.top
		parts.push(m)
		return m.concatenate(sites, first)
	}
}
