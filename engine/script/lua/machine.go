// Package lua runs untrusted Lua 5.1 within a budget.
//
// It takes a syntax tree from gopher-lua's parser, and compiles each statement and expression to a
// Go closure. The closures hold only what the source says, so a Program never changes, and many
// goroutines may run it at once. All that a run changes is in the Machine that the closures are
// given.
//
// Nothing that a run makes outlives it, so the next run can reuse its arena. The globals and
// libraries are read-only, which lets the compiler resolve their names.
package lua

import (
	"maps"
	"slices"
)

// A Machine runs one program at a time.
type Machine struct {
	// steps and bytes are what is left of the budget.
	steps, bytes int
	lastSteps    int
	// thread belongs to the running coroutine, or else to the program itself.
	thread
	// passed is how many values the latest return or tail call left on the stack.
	passed int
	// literals are those of the running program.
	literals []Value
	// stopped is why the run is ending in a way that it cannot catch.
	stopped error
	// stoppedAt is the site of the block that ran out of steps, if that ended the run.
	stoppedAt *site

	globals, stringMetatable *Table
	// inputs are global tables that are emptied after each run.
	inputs []*Table

	// coroutines are all that the run has started.
	coroutines []*Coroutine
	running    *Coroutine

	arena arena
}

// New returns a machine with no libraries.
func New() *Machine {
	m := new(Machine)
	m.globals, m.stringMetatable = m.Library("", nil), m.Library("", nil)
	m.globals.metatable = m.Library("", Builtins{"__index": missingGlobal})
	m.Define("_G", m.globals.Value())
	m.reset()
	return m
}

func missingGlobal(c Call) int {
	return c.Fail("Script attempted to access nonexistent global variable '%s'", excerpt(c.Text(2)))
}

// Builtins are functions by name. Each returns how many results it pushed.
type Builtins map[string]func(Call) int

// Library returns a read-only table of builtins. It is a global if it has a name.
func (m *Machine) Library(name string, builtins Builtins) *Table {
	library := &Table{readOnly: true}
	library.defineBuiltins(builtins)
	if name != "" {
		m.Define(name, library.Value())
	}
	return library
}

// Define adds a field to a library, before any program is compiled.
func (t *Table) Define(name string, value Value) { t.add(String(name), value) }

// defineBuiltins adds builtins in the order of their names, so that every machine has the same
// layout.
func (t *Table) defineBuiltins(builtins Builtins) {
	for _, name := range slices.Sorted(maps.Keys(builtins)) {
		t.Define(name, Builtin(builtins[name]))
	}
}

// Define adds a global.
func (m *Machine) Define(name string, value Value) { m.globals.Define(name, value) }

// DefineBuiltins adds global functions.
func (m *Machine) DefineBuiltins(builtins Builtins) { m.globals.defineBuiltins(builtins) }

// DefineInput adds a global table, which the caller fills before each run.
func (m *Machine) DefineInput(name string) *Table {
	input := new(Table)
	m.inputs = append(m.inputs, input)
	m.Define(name, input.Value())
	return input
}

// SetStringMethods sets the table in which text:method() finds its methods.
func (m *Machine) SetStringMethods(methods *Table) {
	m.stringMetatable.Define("__index", methods.Value())
}

// Run runs a program and hands its result to use, which may spend the rest of
// the budget and must keep nothing. The program may have been compiled by any
// machine that was given the same globals and libraries in the same order.
func (m *Machine) Run(program *Program, use func(Value)) (fault *Fault) {
	defer func() {
		if failure := recover(); failure != nil {
			fault = m.fault(failure)
		}
		m.lastSteps, _ = m.Used()
		m.reset()
	}()
	m.literals = program.literals
	use(m.Invoke(program.main.Value()))
	return nil
}

// LastSteps returns the steps that the latest run took.
func (m *Machine) LastSteps() int { return m.lastSteps }

func (m *Machine) reset() {
	m.endCoroutines()
	m.steps, m.bytes = MaxSteps, MaxBytes
	m.stopped, m.stoppedAt = nil, nil
	m.literals = nil
	m.thread.reset()
	m.arena.reset()
	for _, input := range m.inputs {
		input.empty()
	}
}
