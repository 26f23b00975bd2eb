package lua

import (
	"slices"

	"github.com/yuin/gopher-lua/ast"
)

const (
	maxLocals   = 200
	maxUpvalues = 255
)

type local struct {
	name string
	// captured says whether an inner function uses the local.
	captured bool
}

// A functionScope is what the compiler knows of the function that it is in.
type functionScope struct {
	outer *functionScope
	// firstLocal is where the function's own locals start among the compiler's.
	firstLocal int
	// depth is the compiler's nesting depth at the start of the function.
	depth    int
	slots    int
	variadic bool
	// loops is how many of the function's loops enclose the code that is being compiled.
	loops    int
	captures []capture
}

// A capture says where a new function finds one of its upvalues: in a local of
// the function that makes it, or else in one of that function's own upvalues.
type capture struct {
	isLocal bool
	index   int
}

// nextSlot returns the slot of the next local to be declared.
func (c *compiler) nextSlot() int { return len(c.locals) - c.scope.firstLocal }

func (c *compiler) declare(names ...string) {
	for _, name := range names {
		c.locals = append(c.locals, local{name: name})
	}
	c.scope.slots = max(c.scope.slots, c.nextSlot())
	if c.scope.slots > maxLocals {
		panic(compileError("too many local variables"))
	}
}

// resolve finds what a name means. The index is a local's slot, or an upvalue's number.
func (c *compiler) resolve(name string) (found variable, index int) {
	place := len(c.locals) - 1
	for place >= 0 && c.locals[place].name != name {
		place--
	}
	c.search(len(c.locals) - place)
	switch {
	case place < 0:
		return variable{name, variableGlobal}, 0
	case place >= c.scope.firstLocal:
		return variable{name, variableLocal}, place - c.scope.firstLocal
	}
	c.locals[place].captured = true
	return variable{name, variableUpvalue}, c.upvalueOf(c.scope, place)
}

// upvalueOf returns the number of the upvalue by which a function reaches the local at place. It
// adds that upvalue if needed, here and in each function in between.
func (c *compiler) upvalueOf(scope *functionScope, place int) int {
	wanted := capture{isLocal: true, index: place - scope.outer.firstLocal}
	if wanted.index < 0 {
		wanted = capture{index: c.upvalueOf(scope.outer, place)}
	}
	c.search(1 + len(scope.captures))
	if index := slices.Index(scope.captures, wanted); index >= 0 {
		return index
	}
	if len(scope.captures) == maxUpvalues {
		panic(compileError("function has too many upvalues"))
	}
	c.nodes++
	scope.captures = append(scope.captures, wanted)
	return len(scope.captures) - 1
}

func (c *compiler) prototype(parameters *ast.ParList, body []ast.Stmt) (*prototype, []capture) {
	c.functions++
	if c.functions > maxFunctions {
		panic(compileError("chunk has too many functions"))
	}
	scope := &functionScope{outer: c.scope, firstLocal: len(c.locals), depth: c.depth, variadic: parameters.HasVargs}
	c.scope = scope
	code := &prototype{body: c.block(body, parameters.Names...), parameters: len(parameters.Names), variadic: scope.variadic}
	code.slots = scope.slots
	c.scope = scope.outer
	return code, scope.captures
}

// function compiles the expression that makes a function.
func (c *compiler) function(e *ast.FunctionExpr) expression {
	code, captures := c.prototype(e.ParList, e.Stmts)
	return func(m *Machine) Value {
		m.Allocate(closureBytes + len(captures)*upvalueBytes)
		function := &Function{prototype: code, upvalues: make([]*upvalue, len(captures))}
		for i, from := range captures {
			if from.isLocal {
				function.upvalues[i] = m.capture(m.base + from.index)
			} else {
				function.upvalues[i] = m.function.upvalues[from.index]
			}
		}
		return function.Value()
	}
}
