package lua

import "github.com/yuin/gopher-lua/ast"

func (c *compiler) loopBody(statements []ast.Stmt, locals ...string) *block {
	c.scope.loops++
	body := c.block(statements, locals...)
	c.scope.loops--
	return body
}

// afterLoop returns the flow of a whole loop, given the flow with which its body left it.
func afterLoop(exit flow) flow {
	if exit == flowBreak {
		return flowNext
	}
	return exit
}

func (c *compiler) whileLoop(s *ast.WhileStmt) statement {
	before := c.steps
	holds, body := c.condition(s.Condition), c.loopBody(s.Stmts)
	body.steps += c.steps - before // each turn evaluates the condition again
	return func(m *Machine) flow {
		for holds(m) {
			if next := body.run(m); next != flowNext {
				return afterLoop(next)
			}
		}
		return flowNext
	}
}

// repeatLoop compiles "repeat ... until". It ends the body with "if condition then break end",
// because the condition can see the body's locals.
func (c *compiler) repeatLoop(s *ast.RepeatStmt) statement {
	exit := &ast.IfStmt{Condition: s.Condition, Then: []ast.Stmt{&ast.BreakStmt{}}}
	exit.SetLine(s.LastLine())
	body := c.loopBody(append(s.Stmts, exit))
	return func(m *Machine) flow {
		for {
			if next := body.run(m); next != flowNext {
				return afterLoop(next)
			}
		}
	}
}

func (c *compiler) numericLoop(s *ast.NumberForStmt) statement {
	start, limit, step := c.expression(s.Init), c.expression(s.Limit), constant(Number(1)).expression()
	if s.Step != nil {
		step = c.expression(s.Step)
	}
	body := c.loopBody(s.Stmts, s.Name)
	return func(m *Machine) flow {
		a, b, c := start(m), limit(m), step(m)
		first, last, by := m.loopBound(body.at, a, "initial value"), m.loopBound(body.at, b, "limit"), m.loopBound(body.at, c, "step")
		// Lua steps back once before it starts, which can round the first value.
		for i := first - by + by; by > 0 && i <= last || !(by > 0) && last <= i; i += by {
			m.setLocal(body.firstSlot, Number(i))
			if next := body.run(m); next != flowNext {
				return afterLoop(next)
			}
		}
		return flowNext
	}
}

func (m *Machine) loopBound(at *site, bound Value, name string) float64 {
	number, ok := m.ToNumber(bound)
	if !ok {
		m.fail(at, "'for' "+name+" must be a number")
	}
	return number
}

// An iteration is the compiled form of a generic for loop.
type iteration struct {
	body      *block
	variables int
	at        *site
}

func (c *compiler) genericLoop(s *ast.GenericForStmt) statement {
	values := c.list(s.Exprs)
	loop := &iteration{at: c.site(roleIterator), variables: len(s.Names), body: c.loopBody(s.Stmts, s.Names...)}
	return func(m *Machine) flow {
		top := m.top
		values.push(m)
		m.setTop(top + 3)
		iterator, state, control := m.stack[top], m.stack[top+1], m.stack[top+2]
		m.top = top
		switch table := state.AsTable(); {
		case table != nil && iterator == NextItem && control == Number(0):
			return loop.overItems(m, table)
		case table != nil && iterator == NextEntry && control.IsNil():
			return loop.overEntries(m, table)
		}
		return loop.overResults(m, iterator, state, control)
	}
}

func (l *iteration) overResults(m *Machine, iterator, state, control Value) flow {
	for top := m.top; ; {
		m.Spend(callSteps)
		m.pushAll([]Value{iterator, state, control})
		results := m.call(l.at, top)
		m.popToLocals(m.top-results, l.body.firstSlot, l.variables)
		m.top = top
		control = m.local(l.body.firstSlot)
		if control.IsNil() {
			return flowNext
		}
		if next := l.body.run(m); next != flowNext {
			return afterLoop(next)
		}
	}
}

func (l *iteration) overItems(m *Machine, table *Table) flow {
	for index := 1; ; index++ {
		item := m.Item(table, index)
		if item.IsNil() {
			return flowNext
		}
		l.setVariables(m, Int(index), item)
		if next := l.body.run(m); next != flowNext {
			return afterLoop(next)
		}
	}
}

func (l *iteration) overEntries(m *Machine, table *Table) flow {
	for at := (cursor{}); ; {
		key, value := m.advance(table, &at)
		if key.IsNil() {
			return flowNext
		}
		l.setVariables(m, key, value)
		if next := l.body.run(m); next != flowNext {
			return afterLoop(next)
		}
	}
}

func (l *iteration) setVariables(m *Machine, key, value Value) {
	variables := m.stack[m.base+l.body.firstSlot:][:l.variables]
	variables[0] = key
	for i := 1; i < len(variables); i++ {
		variables[i], value = value, Nil
	}
}
