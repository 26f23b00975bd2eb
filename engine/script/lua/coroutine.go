package lua

import (
	"errors"
	"iter"
)

// A Coroutine runs a function on a goroutine of its own, which takes turns with
// the one that resumes it. They never run at the same time.
type Coroutine struct {
	status   Status
	function *Function
	// thread is valid while the coroutine is suspended.
	thread thread
	// passed holds the values that the latest resume or yield hands over.
	passed  []Value
	failure *luaError

	resume func() (struct{}, bool)
	yield  func(struct{}) bool
	stop   func()
}

// A Status is what coroutine.status tells.
type Status string

// The states of a coroutine.
const (
	Suspended Status = "suspended"
	Running   Status = "running"
	// Normal is the state of a coroutine that has resumed another.
	Normal Status = "normal"
	Dead   Status = "dead"
)

const switchSteps = 20

// coroutineSite is the site from which a coroutine's function is called. Its role lets that
// function yield.
var coroutineSite = &site{role: roleCall}

var errRunEnded = errors.New("the run has ended")

// NewCoroutine returns a suspended coroutine.
func (m *Machine) NewCoroutine(function *Function) *Coroutine {
	m.Allocate(coroutineBytes)
	return &Coroutine{status: Suspended, function: function}
}

// Status returns the coroutine's state.
func (c *Coroutine) Status() Status { return c.status }

// RunningCoroutine returns nil outside any coroutine.
func (m *Machine) RunningCoroutine() *Coroutine { return m.running }

// Resume passes the arguments from number first on to a coroutine, and pushes what that yields or
// returns. If it fails, Resume pushes the error.
func (c Call) Resume(co *Coroutine, first int) (results int, failed bool) {
	if co.status != Suspended {
		return c.ReturnText("cannot resume " + string(co.status) + " coroutine"), true
	}
	m := c.Machine
	m.Spend(switchSteps)
	if co.resume == nil {
		co.resume, co.stop = iter.Pull(m.coroutineBody(co))
		m.coroutines = append(m.coroutines, co)
	}
	co.passed = c.Args()[first-1:]
	resumer, resumerThread := m.running, m.thread
	if resumer != nil {
		resumer.status = Normal
	}
	m.running, m.thread = co, co.thread
	co.status = Running
	_, yielded := co.resume()
	co.thread, co.status = m.thread, Dead
	m.running, m.thread = resumer, resumerThread
	if resumer != nil {
		resumer.status = Running
	}
	if yielded {
		co.status = Suspended
	}
	if co.failure != nil {
		return c.Return(co.failure.problem), true
	}
	return c.receive(co), false
}

func (m *Machine) coroutineBody(co *Coroutine) iter.Seq[struct{}] {
	return func(yield func(struct{}) bool) {
		defer func() {
			if errors.Is(m.stopped, errRunEnded) {
				// The panic was only meant to end this goroutine.
				_ = recover()
			}
		}()
		co.yield = yield
		m.Push(co.function.Value())
		m.pushAll(co.passed)
		co.failure = m.protect(coroutineSite, 0)
		co.passed = m.stack[:m.top]
	}
}

func (c Call) receive(co *Coroutine) int {
	c.PassValues(len(co.passed))
	return c.Return(co.passed...)
}

// Yield suspends the running coroutine, and passes the arguments to the one that
// resumed it. It pushes the values with which it is resumed in turn.
func (c Call) Yield() (results int) {
	c.Spend(switchSteps + len(c.frames))
	// Lua 5.1 cannot yield through a builtin, a metamethod or an iterator. The main program is
	// called as if by a builtin, so this also refuses a yield outside any coroutine.
	for _, frame := range c.frames {
		if !frame.from.isCall() {
			return Throw(String("attempt to yield across metamethod/C-call boundary"))
		}
	}
	co := c.running
	co.passed = c.Args()
	if !co.yield(struct{}{}) {
		c.Abort(errRunEnded)
	}
	return c.receive(co)
}

// endCoroutines ends the goroutines of the coroutines that are still suspended.
func (m *Machine) endCoroutines() {
	for _, co := range m.coroutines {
		co.stop()
	}
	m.coroutines, m.running = nil, nil
}
