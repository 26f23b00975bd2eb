package script

import (
	"errors"
	"fmt"

	"github.com/sluicedb/sluice/engine/script/library"
	"github.com/sluicedb/sluice/engine/script/lua"
	"github.com/sluicedb/sluice/protocol"
)

// MaxSteps is the budget of a run.
const MaxSteps = lua.MaxSteps

// A Host runs the commands that a script calls.
type Host interface {
	// Call runs a command. It returns the reply as a typed protocol.Writer writes it, which is
	// valid until the next call. It also returns the steps that the command cost beyond those for
	// its arguments and reply. A command that fails has an error as its reply. If abort is not nil,
	// the run ends at once, and the script cannot catch that.
	Call(args [][]byte, resp3, readOnly bool) (reply []byte, steps int, abort error)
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

// An Interpreter runs one script at a time, and holds all that a run changes. Any
// number of interpreters may run the same Script side by side.
type Interpreter struct {
	machine  *lua.Machine
	settings *library.Settings
	log      func(level int, message string)

	keys, args *lua.Table
	// writeResult is made once, because a method value is allocated.
	writeResult func(lua.Value)
	lastSteps   int

	// These fields belong to the current run.
	run      Invocation
	resp3    bool
	logLines []logLine
	command  command
}

// NewInterpreter returns an interpreter whose scripts log through log. The levels
// go from 0, for debugging, to 3, for warnings.
func NewInterpreter(log func(level int, message string)) *Interpreter {
	in := &Interpreter{machine: lua.New(), log: log}
	in.settings = library.Open(in.machine)
	in.keys, in.args = in.machine.DefineInput("KEYS"), in.machine.DefineInput("ARGV")
	in.writeResult = func(result lua.Value) { in.writeValue(result, 0) }
	in.openRedis()
	return in
}

// maxInputs bounds the number of a script's keys and arguments, so that they always fit its budget.
const maxInputs = 250_000

var errWritesInReadOnly = errors.New("ERR Can not execute a script with write flag using *_ro command.")

// Run runs a script. It either writes a reply, or returns an error whose text is the reply. What a
// script has changed stays changed if it fails. If the host aborted the run, Run returns the host's
// error.
func (in *Interpreter) Run(script *Script, invocation Invocation) error {
	in.lastSteps = 0
	switch {
	case invocation.ReadOnly && script.flags.declared && !script.flags.noWrites:
		return errWritesInReadOnly
	case len(invocation.Keys)+len(invocation.Args) > maxInputs:
		return fmt.Errorf("ERR a script may have at most %d keys and arguments", maxInputs)
	}
	invocation.ReadOnly = invocation.ReadOnly || script.flags.noWrites
	in.run, in.resp3 = invocation, false
	fill(in.keys, invocation.Keys)
	fill(in.args, invocation.Args)

	before := *invocation.Reply
	fault := in.machine.Run(script.program, in.writeResult)
	in.lastSteps = in.machine.LastSteps()
	in.run = Invocation{}
	in.settings.Reset()
	in.command.release()
	// A run that its host has aborted will be repeated, so its lines would be logged twice.
	if fault == nil || fault.Cause == nil {
		for _, line := range in.logLines {
			in.log(line.level, line.text)
		}
	}
	in.logLines = nil
	if fault == nil {
		return nil
	}
	*invocation.Reply = before
	if fault.Cause != nil {
		return fault.Cause
	}
	return script.failure(fault)
}

// LastSteps returns the steps that the latest run took, which is 0 if it was refused before it began.
func (in *Interpreter) LastSteps() int { return in.lastSteps }

func fill(input *lua.Table, items [][]byte) {
	for _, item := range items {
		input.Append(lua.String(lua.Borrow(item)))
	}
}

func (s *Script) failure(fault *lua.Fault) error {
	message := fault.Message
	if !fault.IsTable {
		message = "ERR " + message
	}
	if fault.At == "" {
		return fmt.Errorf("%s script: %s", message, s.SHA)
	}
	return fmt.Errorf("%s script: %s, on @%s.", message, s.SHA, fault.At)
}
