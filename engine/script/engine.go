// Package script runs Lua scripts as Redis does: it keeps them, gives them the
// redis library, and converts between replies and Lua's values.
//
// An Engine has one interpreter and takes no lock, so only one caller may use it
// at a time.
package script

import (
	"errors"
	"fmt"

	lua "github.com/yuin/gopher-lua"

	"github.com/sluicedb/sluice/engine/script/library"
	"github.com/sluicedb/sluice/engine/script/sandbox"
	"github.com/sluicedb/sluice/protocol"
)

// MaxSteps is the budget of a run.
const MaxSteps = sandbox.MaxSteps

// A Host runs the commands that a script calls.
type Host interface {
	// Call returns a command's reply, which is valid until the next call, and the
	// steps that it cost beyond those of its arguments and reply.
	Call(args [][]byte, resp3, readOnly bool) (reply []byte, steps int)
	// Permits reports whether the user may run a command, and whether it exists.
	Permits(args [][]byte) (permitted, known bool)
}

// An Invocation is one request to run a script.
type Invocation struct {
	Host       Host
	Keys, Args [][]byte
	ReadOnly   bool
	Reply      *protocol.Writer
}

// An Engine holds a node's scripts.
type Engine struct {
	cache    cache
	machine  *sandbox.Machine
	settings *library.Settings
	log      func(level int, message string)

	keys, args *lua.LTable
	// writeResult is made once, because a method value is allocated.
	writeResult func(lua.LValue)

	// The run at hand.
	run      Invocation
	resp3    bool
	logLines int
	command  command
}

// NewEngine returns an engine whose scripts log through log. The levels go from
// 0, for debugging, to 3, for warnings.
func NewEngine(log func(level int, message string)) *Engine {
	e := &Engine{cache: newCache(), machine: sandbox.New(), log: log}
	e.settings = library.Open(e.machine)
	e.keys, e.args = e.machine.DefineInput("KEYS"), e.machine.DefineInput("ARGV")
	e.writeResult = func(result lua.LValue) { e.writeValue(result, 0) }
	e.openRedis()
	return e
}

// maxInputs bounds the keys and arguments of a script, which always fit its budget.
const maxInputs = 250_000

var errWritesInReadOnly = errors.New("ERR Can not execute a script with write flag using *_ro command.")

// Run runs a script. It writes a reply, or returns an error that is one. What a
// script has changed stays changed if it fails.
func (e *Engine) Run(script *Script, invocation Invocation) error {
	switch {
	case invocation.ReadOnly && script.flags.declared && !script.flags.noWrites:
		return errWritesInReadOnly
	case len(invocation.Keys)+len(invocation.Args) > maxInputs:
		return fmt.Errorf("ERR a script may have at most %d keys and arguments", maxInputs)
	}
	invocation.ReadOnly = invocation.ReadOnly || script.flags.noWrites
	e.run, e.resp3, e.logLines = invocation, false, 0
	e.fill(e.keys, invocation.Keys)
	e.fill(e.args, invocation.Args)

	before := *invocation.Reply
	fault := e.machine.Run(script.program, e.writeResult)
	e.run = Invocation{}
	e.settings.Reset()
	e.command.release()
	if fault == nil {
		return nil
	}
	*invocation.Reply = before
	return script.failure(fault)
}

func (e *Engine) fill(input *lua.LTable, items [][]byte) {
	for _, item := range items {
		e.machine.Append(input, e.machine.String(sandbox.Borrow(item)))
	}
}

func (s *Script) failure(fault *sandbox.Fault) error {
	message := fault.Message
	if !fault.IsTable {
		message = "ERR " + message
	}
	if fault.At == "" {
		return fmt.Errorf("%s script: %s", message, s.SHA)
	}
	return fmt.Errorf("%s script: %s, on @%s.", message, s.SHA, fault.At)
}
