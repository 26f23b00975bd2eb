package lua

import (
	"fmt"
	"slices"

	"github.com/yuin/gopher-lua/ast"
)

// A statement is a compiled statement. It returns where control goes next.
type statement func(m *Machine) flow

type flow uint8

const (
	flowNext flow = iota
	flowBreak
	// flowReturn leaves the results on top of the stack, and their number in passed.
	flowReturn
	// flowTailCall leaves a Lua function and its arguments there instead.
	flowTailCall
)

// A block is a list of statements with a scope of its own.
type block struct {
	statements []statement
	// steps is the cost of the statements, without that of the blocks inside them. It is paid each
	// time the block starts. Every loop and function has a block, so no work can repeat without
	// paying.
	steps int
	// firstSlot is that of the block's first local.
	firstSlot   int
	hasCaptured bool
	at          *site
}

func (b *block) run(m *Machine) (next flow) {
	m.steps -= b.steps
	if m.steps < 0 {
		m.stoppedAt = b.at
		m.Abort(errSteps)
	}
	for _, run := range b.statements {
		next = run(m)
		if next != flowNext {
			break
		}
	}
	if b.hasCaptured {
		m.closeUpvalues(m.base + b.firstSlot)
	}
	return next
}

// block compiles statements in a scope that starts with the given locals.
func (c *compiler) block(statements []ast.Stmt, locals ...string) *block {
	b := &block{statements: make([]statement, len(statements)), firstSlot: c.nextSlot(), at: c.site(roleOperator)}
	outerSteps, outerLocals := c.steps, len(c.locals)
	c.steps = 2 + len(locals)
	c.nodes += 2
	c.declare(locals...)
	for i, s := range statements {
		outerLine := c.enter(s)
		b.statements[i] = c.statement(s)
		c.leave(outerLine)
	}
	b.steps = c.steps
	b.hasCaptured = slices.ContainsFunc(c.locals[outerLocals:], func(l local) bool { return l.captured })
	c.steps, c.locals = outerSteps, c.locals[:outerLocals]
	return b
}

func (c *compiler) statement(node ast.Stmt) statement {
	switch s := node.(type) {
	case *ast.LocalAssignStmt:
		return c.declaration(s)
	case *ast.AssignStmt:
		return c.assignment(s.Lhs, s.Rhs)
	case *ast.FuncDefStmt:
		return c.definition(s)
	case *ast.FuncCallStmt:
		return c.callStatement(s.Expr.(*ast.FuncCallExpr))
	case *ast.DoBlockStmt:
		return c.block(s.Stmts).run
	case *ast.IfStmt:
		return c.branch(s)
	case *ast.ReturnStmt:
		return c.returnStatement(s.Exprs)
	case *ast.WhileStmt:
		return c.whileLoop(s)
	case *ast.RepeatStmt:
		return c.repeatLoop(s)
	case *ast.NumberForStmt:
		return c.numericLoop(s)
	case *ast.GenericForStmt:
		return c.genericLoop(s)
	case *ast.BreakStmt:
		if c.scope.loops == 0 {
			panic(compileError("no loop to break"))
		}
		return func(*Machine) flow { return flowBreak }
	case *ast.LabelStmt, *ast.GotoStmt:
		panic(compileError("Lua 5.1 has no goto"))
	}
	panic(fmt.Sprintf("unknown statement %T", node))
}

func (c *compiler) branch(s *ast.IfStmt) statement {
	holds, then := c.condition(s.Condition), c.block(s.Then)
	if len(s.Else) == 0 {
		return func(m *Machine) flow {
			if holds(m) {
				return then.run(m)
			}
			return flowNext
		}
	}
	otherwise := c.block(s.Else)
	return func(m *Machine) flow {
		if holds(m) {
			return then.run(m)
		}
		return otherwise.run(m)
	}
}

func (c *compiler) returnStatement(results []ast.Expr) statement {
	if len(results) == 1 {
		if call, ok := results[0].(*ast.FuncCallExpr); ok && !call.AdjustRet {
			return c.tailCall(call)
		}
	}
	values := c.list(results)
	return func(m *Machine) flow {
		first := m.top
		values.push(m)
		m.passed = m.top - first
		return flowReturn
	}
}
