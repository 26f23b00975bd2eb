package lua

import "github.com/yuin/gopher-lua/ast"

// A list is a list of expressions, of which the last may give any number of values.
type list struct {
	fixed []item
	// rest pushes the values of a call or of "..." at the end, if there is one.
	rest func(m *Machine)
}

// An item is an operand in a list. Most are locals and constants, which need no call.
type item struct {
	compute expression
	// slot is that of a local, or else -1.
	slot  int
	value Value
}

func (o operand) item() item {
	if o.isLocal() {
		return item{slot: o.slot}
	}
	return item{o.compute, -1, o.value}
}

func (l *list) push(m *Machine) {
	m.reserve(len(l.fixed))
	for i := range l.fixed {
		next := &l.fixed[i]
		value := next.value
		if next.compute != nil {
			value = next.compute(m)
		} else if next.slot >= 0 {
			value = m.local(next.slot)
		}
		m.pushReserved(value)
	}
	if l.rest != nil {
		l.rest(m)
	}
}

// list compiles a list of expressions. Any items in first come before them.
func (c *compiler) list(nodes []ast.Expr, first ...item) *list {
	l := &list{fixed: append(make([]item, 0, len(first)+len(nodes)), first...)}
	for i, node := range nodes {
		if i == len(nodes)-1 && givesList(node) {
			l.rest = c.spread(node)
		} else {
			l.fixed = append(l.fixed, c.operand(node).item())
		}
	}
	return l
}

// givesList reports whether an expression is a call or "...", with no parentheses around it.
func givesList(node ast.Expr) bool {
	switch e := node.(type) {
	case *ast.FuncCallExpr:
		return !e.AdjustRet
	case *ast.Comma3Expr:
		return !e.AdjustRet
	}
	return false
}

// spread compiles a call or "..." whose values are all wanted.
func (c *compiler) spread(node ast.Expr) (push func(m *Machine)) {
	outerLine := c.enter(node)
	if e, ok := node.(*ast.FuncCallExpr); ok {
		call := c.call(e, roleCall)
		push = func(m *Machine) { m.callForList(call.at, call.push(m)) }
	} else {
		c.checkVariadic()
		push = pushVarargs
	}
	c.leave(outerLine)
	return push
}

func (c *compiler) checkVariadic() {
	if !c.scope.variadic {
		panic(compileError("cannot use '...' outside a vararg function"))
	}
}

func pushVarargs(m *Machine) {
	m.PassValues(m.varargs)
	m.pushAll(m.stack[m.base-m.varargs : m.base])
}

func firstVararg(m *Machine) Value {
	if m.varargs == 0 {
		return Nil
	}
	return m.stack[m.base-m.varargs]
}

// A compiledCall gathers a function and its arguments.
type compiledCall struct {
	at *site
	// values has the function and the arguments, or only the arguments of a method.
	values *list
	// pushMethod pushes a method and its receiver.
	pushMethod func(m *Machine)
}

// push pushes the function and its arguments, and returns the function's slot.
func (call *compiledCall) push(m *Machine) (slot int) {
	slot = m.top
	if call.pushMethod != nil {
		call.pushMethod(m)
	}
	call.values.push(m)
	return slot
}

func (c *compiler) call(e *ast.FuncCallExpr, role role) *compiledCall {
	c.steps += callSteps
	c.nodes += 2
	if e.Func != nil {
		function := c.operand(e.Func)
		return &compiledCall{at: c.site(role, function.variable), values: c.list(e.Args, function.item())}
	}
	c.steps += lookupSteps
	object := c.operand(e.Receiver)
	at, receiver, name := c.site(roleOperator, object.variable), object.expression(), String(e.Method)
	return &compiledCall{
		at: c.site(role, variable{e.Method, variableMethod}), values: c.list(e.Args),
		pushMethod: func(m *Machine) {
			self := receiver(m)
			m.Push(m.index(at, self, name))
			m.Push(self)
		},
	}
}

func (c *compiler) callExpression(e *ast.FuncCallExpr) expression {
	call := c.call(e, roleCall)
	return func(m *Machine) Value { return m.callForValue(call.at, call.push(m)) }
}

func (c *compiler) callStatement(e *ast.FuncCallExpr) statement {
	call := c.call(e, roleCallStatement)
	return func(m *Machine) flow {
		slot := call.push(m)
		m.call(call.at, slot)
		m.top = slot
		return flowNext
	}
}

// tailCall compiles "return f()". A Lua function takes the place of its caller, so
// that such calls can go on without end. A builtin is called in the usual way.
func (c *compiler) tailCall(e *ast.FuncCallExpr) statement {
	outerLine := c.enter(e)
	call := c.call(e, roleCall)
	c.leave(outerLine)
	return func(m *Machine) flow {
		slot := call.push(m)
		function := m.stack[slot].AsFunction()
		if function == nil {
			function = m.callHandler(call.at, slot)
		}
		if function.IsBuiltin() {
			m.passed = m.call(call.at, slot)
			return flowReturn
		}
		m.passed = m.top - slot
		return flowTailCall
	}
}
