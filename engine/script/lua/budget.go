package lua

import "fmt"

const (
	// MaxSteps bounds the work of a run. A step is about one operand or operator, and builtins are
	// charged in proportion to their time. In this package, to pay for something is to take its
	// cost off the run's budget of steps or bytes.
	MaxSteps = 30_000_000
	// MaxBytes bounds all that a run allocates, whether or not it keeps it.
	MaxBytes = 128 << 20

	// bytesPerStep is how much a step may copy, compare or hash.
	bytesPerStep = 16
	// callSteps is the price of a call, beyond its operands.
	callSteps = 6
	// lookupSteps is the price of a lookup in a table.
	lookupSteps = 3
	// hashSteps is the price of reaching a key outside a table's array.
	hashSteps = 10
)

// Estimates of what values take, with the spare room and the garbage that growth leaves.
const (
	slotBytes    = 48
	entryBytes   = 192
	tableBytes   = 128
	closureBytes = 128
	upvalueBytes = 48
	// coroutineBytes covers the largest stack of values that a coroutine can have.
	coroutineBytes = 1 << 20
	// levelBytes is the Go stack that one level of nested statements or expressions takes.
	levelBytes = 256
)

var (
	errSteps = fmt.Errorf("script stopped: it used up its budget of %d steps", MaxSteps)
	errBytes = fmt.Errorf("script stopped: it used up its budget of %d bytes of memory", MaxBytes)
)

// Spend pays for work, or ends the run.
func (m *Machine) Spend(steps int) {
	m.steps -= steps
	if m.steps < 0 {
		m.stopped = errSteps
		panic(errSteps)
	}
}

// Scan pays for reading bytes.
func (m *Machine) Scan(bytes int) { m.Spend(bytes / bytesPerStep) }

// Allocate pays for memory, or ends the run. Call it before allocating.
func (m *Machine) Allocate(bytes int) {
	m.bytes -= bytes
	if m.bytes < 0 {
		m.stopped = errBytes
		panic(errBytes)
	}
	m.Scan(bytes)
}

// PassValues pays for passing on a list of values.
func (m *Machine) PassValues(count int) { m.Spend(2 * count) }

// Used returns what the run has paid so far.
func (m *Machine) Used() (steps, bytes int) { return MaxSteps - m.steps, MaxBytes - m.bytes }

// Abort ends the run at once, as the end of the budget does. No pcall or
// coroutine can catch that, and the run's Fault has the cause.
func (m *Machine) Abort(cause error) {
	m.stopped = cause
	panic(cause)
}
