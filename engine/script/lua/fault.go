package lua

import (
	"cmp"
	"fmt"
	"strings"
)

const (
	// errorSteps is the price of catching an error, and unwindSteps that of each
	// level of Go's stack that it leaves.
	errorSteps, unwindSteps = 1000, 8
	// maxMessageSize bounds the error of a run.
	maxMessageSize = 64 << 10
)

// A luaError is a Lua error on its way up Go's stack, as a panic.
type luaError struct {
	problem Value
	// at is nil if a builtin raised the error.
	at *site
}

// Throw raises a value as an error.
func Throw(problem Value) int { panic(&luaError{problem: problem}) }

func excerpt(text string) string {
	const maxSize = 128
	return text[:min(len(text), maxSize)]
}

// message puts a site's position, if it has one, before the text of an error.
func (m *Machine) message(at *site, text string) Value {
	m.Allocate(len(text))
	if position := at.position(); position != "" {
		text = position + ": " + text
	}
	return String(text)
}

func (m *Machine) fail(at *site, text string) {
	failure := &luaError{problem: m.message(at, text)}
	if at != builtinSite {
		failure.at = at
	}
	panic(failure)
}

// failOperand raises the error for an operand of the wrong type.
func (m *Machine) failOperand(at *site, action string, from variable, operand Value) {
	if from.kind == variableNone {
		m.fail(at, fmt.Sprintf("attempt to %s a %s value", action, operand.Kind()))
	}
	m.fail(at, fmt.Sprintf("attempt to %s %s '%s' (a %s value)", action, from.kind, from.name, operand.Kind()))
}

// protect is like callForList, but returns the error if the call raises one. The stack then ends
// below the function's slot.
func (m *Machine) protect(from *site, slot int) (failure *luaError) {
	caller, depth, levels := m.activation, len(m.frames), m.levels
	returned := false
	defer func() {
		if returned || m.stopped != nil {
			return
		}
		cause := recover()
		failure, _ = cause.(*luaError)
		if failure == nil {
			// Any other panic is a bug in Go code, which a script must not be able to catch.
			m.Abort(fmt.Errorf("%v", cause))
		}
		m.Spend(errorSteps + unwindSteps*(m.levels-levels))
		m.closeUpvalues(slot)
		m.activation, m.frames, m.levels, m.top = caller, m.frames[:depth], levels, slot
	}()
	m.callForList(from, slot)
	returned = true
	return nil
}

// Try calls its first argument with the others, and leaves the results in their
// place. If the call fails it leaves nothing, and returns the error.
func (c Call) Try() (problem Value, failed bool) {
	c.Spend(4 * callSteps)
	if failure := c.protect(builtinSite, c.slot+1); failure != nil {
		return failure.problem, true
	}
	return Nil, false
}

// A Fault is why a run failed.
type Fault struct {
	// Message is the error, or the err field of an error that is a table.
	Message string
	IsTable bool
	// At is a position such as "name:12", if it is known.
	At string
	// Cause is what Abort was given, if that ended the run.
	Cause error
}

// fault describes the panic that ended a run. The frames are still as it left them.
func (m *Machine) fault(cause any) *Fault {
	failure, isLuaError := cause.(*luaError)
	if !isLuaError {
		fault := &Fault{Message: fmt.Sprint(cause), At: cmp.Or(m.stoppedAt, m.innermostSite()).position()}
		if m.steps >= 0 && m.bytes >= 0 {
			fault.Cause = m.stopped
		}
		return fault
	}
	fault, problem := &Fault{At: cmp.Or(failure.at, m.innermostSite()).position()}, failure.problem
	if table := problem.AsTable(); table != nil {
		fault.IsTable = true
		problem = table.Field("err")
		if problem.Kind() != KindString {
			problem = String("ERR unknown error")
		}
	}
	message := problem.String()
	fault.Message = strings.Clone(message[:min(len(message), maxMessageSize)])
	return fault
}
