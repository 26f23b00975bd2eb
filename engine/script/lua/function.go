package lua

// A Function is a builtin, or a Lua function with the locals that it has captured.
type Function struct {
	builtin   func(Call) int
	prototype *prototype
	upvalues  []*upvalue
}

// A prototype is the compiled code of a Lua function.
type prototype struct {
	body       *block
	parameters int
	variadic   bool
	// slots is the most locals that are in scope at once.
	slots int
}

// Builtin makes a Go function callable.
func Builtin(run func(Call) int) Value { return (&Function{builtin: run}).Value() }

// IsBuiltin reports whether the function is written in Go.
func (f *Function) IsBuiltin() bool { return f.builtin != nil }

// call calls the value in a slot, with all the values above it as arguments. The results are then
// the topmost values, and the caller must drop what is left below them.
func (m *Machine) call(from *site, slot int) (results int) {
	function := m.stack[slot].AsFunction()
	if function == nil {
		function = m.callHandler(from, slot)
	}
	depth := len(m.frames)
	if depth == MaxCallDepth {
		m.fail(from, "stack overflow")
	}
	m.levels += from.levels
	if m.levels > m.paidLevels {
		m.Allocate((m.levels - m.paidLevels) * levelBytes)
		m.paidLevels = m.levels
	}
	m.frames = append(m.frames, frame{from: from})
	if function.builtin != nil {
		results = function.builtin(Call{m, slot})
	} else {
		results = m.enter(function, slot)
	}
	m.frames = m.frames[:depth]
	m.levels -= from.levels
	return results
}

// callHandler is for calling a value that is not a function. It inserts the value's __call
// metamethod before it, and returns that.
func (m *Machine) callHandler(from *site, slot int) *Function {
	handler := m.Metafield(m.stack[slot], "__call").AsFunction()
	if handler == nil {
		m.failOperand(from, "call", from.operands[0], m.stack[slot])
	}
	m.insert(slot, handler.Value())
	return handler
}

// enter runs a Lua function, and then in the same frame any function that it tail-calls.
func (m *Machine) enter(function *Function, slot int) (results int) {
	caller := m.activation
	for {
		code, base, varargs := function.prototype, slot+1, 0
		m.reserve(code.slots)
		if extra := m.top - base - code.parameters; extra > 0 && code.variadic {
			copy(m.stack[m.top:], m.stack[base:base+code.parameters])
			base, varargs = m.top, extra
		} else if extra < 0 {
			clear(m.stack[m.top : base+code.parameters])
		}
		m.activation, m.top = activation{function, base, varargs}, base+code.slots
		switch code.body.run(m) {
		case flowTailCall:
			m.moveDown(slot, m.passed)
			m.frames[len(m.frames)-1].tailCalls++
			function = m.stack[slot].AsFunction()
			continue
		case flowReturn:
			results = m.passed
		}
		m.activation = caller
		return results
	}
}

// callForValue is like call, but returns the first result and drops the function and all above it
// from the stack.
func (m *Machine) callForValue(from *site, slot int) (result Value) {
	if results := m.call(from, slot); results > 0 {
		result = m.stack[m.top-results]
	}
	m.top = slot
	return result
}

// callForList is like call, but moves the results down so that they start in the function's slot.
func (m *Machine) callForList(from *site, slot int) { m.moveDown(slot, m.call(from, slot)) }

func (m *Machine) invoke(from *site, function Value, args ...Value) Value {
	m.Spend(callSteps + len(args))
	slot := m.top
	m.Push(function)
	m.pushAll(args)
	return m.callForValue(from, slot)
}

// Invoke calls a function for a builtin, and returns its first result.
func (m *Machine) Invoke(function Value, args ...Value) Value {
	return m.invoke(builtinSite, function, args...)
}

// InvokePushed is like Invoke, for a function that is already on the stack below its arguments.
func (m *Machine) InvokePushed(args int) Value {
	m.Spend(callSteps)
	return m.callForValue(builtinSite, m.top-args-1)
}
