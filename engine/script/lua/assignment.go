package lua

import (
	"slices"

	"github.com/yuin/gopher-lua/ast"
)

func (c *compiler) declaration(s *ast.LocalAssignStmt) statement {
	first, count := c.nextSlot(), len(s.Names)
	c.steps += count
	// The parser sets a last line only for "local function", which is the one declaration whose
	// value can refer to the new local.
	if s.LastLine() != 0 {
		c.declare(s.Names...)
		return storeLocal(first, c.expression(s.Exprs[0]))
	}
	if count == 1 && len(s.Exprs) == 1 {
		value := c.expression(s.Exprs[0])
		c.declare(s.Names...)
		return storeLocal(first, value)
	}
	values := c.list(s.Exprs)
	c.declare(s.Names...)
	return func(m *Machine) flow {
		top := m.top
		values.push(m)
		m.popToLocals(top, first, count)
		return flowNext
	}
}

// popToLocals moves the values from slot on into count locals that start at first. Locals without a
// value become nil.
func (m *Machine) popToLocals(slot, first, count int) {
	for i := range count {
		var value Value
		if slot+i < m.top {
			value = m.stack[slot+i]
		}
		m.setLocal(first+i, value)
	}
	m.top = slot
}

func storeLocal(slot int, value expression) statement {
	return func(m *Machine) flow {
		m.setLocal(slot, value(m))
		return flowNext
	}
}

// definition compiles "function a.b()" and "function a:b()".
func (c *compiler) definition(s *ast.FuncDefStmt) statement {
	name := s.Name.Func
	if name == nil {
		name = &ast.AttrGetExpr{Object: s.Name.Receiver, Key: &ast.StringExpr{Value: s.Name.Method}}
		name.SetLine(s.Line())
		s.Func.ParList.Names = slices.Insert(s.Func.ParList.Names, 0, "self")
	}
	return c.assignment([]ast.Expr{name}, []ast.Expr{s.Func})
}

// A target is what an assignment changes: a local, an upvalue, or a key of a table.
type target struct {
	kind  variableKind
	index int

	object, key operand
	at          *site
}

func (c *compiler) target(node ast.Expr) target {
	var object, key operand
	if field, ok := node.(*ast.AttrGetExpr); ok {
		object, key = c.operand(field.Object), c.operand(field.Key)
	} else if name, index := c.resolve(node.(*ast.IdentExpr).Value); name.kind == variableGlobal {
		object, key = operand{compute: globalTable}, constant(String(name.name))
	} else {
		c.nodes++
		return target{kind: name.kind, index: index}
	}
	c.steps += lookupSteps
	return target{kind: variableField, object: object, key: key, at: c.site(roleOperator, object.variable)}
}

func (c *compiler) assignment(names, values []ast.Expr) statement {
	if len(names) > 1 || len(values) > 1 {
		return c.multipleAssignment(names, values)
	}
	to := c.target(names[0])
	index, value := to.index, c.expression(values[0])
	switch to.kind {
	case variableLocal:
		return storeLocal(index, value)
	case variableUpvalue:
		return func(m *Machine) flow {
			result := value(m)
			*m.function.upvalues[index].at = result
			return flowNext
		}
	}
	return storeField(to, value)
}

// storeField compiles an assignment to a key of a table. As in Lua, a table or key that is a local
// is read after the value. The order matters if the value comes from a function that changes the
// local.
func storeField(to target, value expression) statement {
	at, object, key := to.at, to.object.unlessLocal(), to.key.unlessLocal()
	objectSlot, keySlot := to.object.slot, to.key.slot
	return func(m *Machine) flow {
		var o, k Value
		if object != nil {
			o = object(m)
		}
		if key != nil {
			k = key(m)
		}
		v := value(m)
		if object == nil {
			o = m.local(objectSlot)
		}
		if key == nil {
			k = m.local(keySlot)
		}
		if table, slot := o.AsTable(), slotOf(k); table != nil && table.metatable == nil && uint(slot) < uint(len(table.array)) {
			table.array[slot] = v
		} else {
			m.assign(at, o, k, v)
		}
		return flowNext
	}
}

// multipleAssignment evaluates all tables, keys and values before it stores any.
func (c *compiler) multipleAssignment(names, values []ast.Expr) statement {
	type store struct {
		kind  variableKind
		index int
		at    *site
	}
	var places list
	stores := make([]store, len(names))
	for i, name := range names {
		to := c.target(name)
		if to.kind == variableField {
			to.index = len(places.fixed)
			places.fixed = append(places.fixed, to.object.item(), to.key.item())
		}
		stores[i] = store{to.kind, to.index, to.at}
	}
	c.steps += 2 * len(names)
	results := c.list(values)
	return func(m *Machine) flow {
		top := m.top
		places.push(m)
		first := m.top
		results.push(m)
		m.setTop(first + len(stores))
		for i, to := range slices.Backward(stores) {
			switch value := m.stack[first+i]; to.kind {
			case variableLocal:
				m.setLocal(to.index, value)
			case variableUpvalue:
				*m.function.upvalues[to.index].at = value
			default:
				m.assign(to.at, m.stack[top+to.index], m.stack[top+to.index+1], value)
			}
		}
		m.top = top
		return flowNext
	}
}
