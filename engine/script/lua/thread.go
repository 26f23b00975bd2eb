package lua

import (
	"cmp"
	"slices"
)

const (
	// MaxCallDepth bounds the nesting of calls.
	MaxCallDepth = 1000
	// MaxValues bounds what one builtin may return, as in Lua.
	MaxValues = 8000

	firstStackSlots = 1 << 5
	maxStackSlots   = 1 << 15
)

// A thread is the state of the calls in progress. Each coroutine has its own.
type thread struct {
	// stack holds each call's function, its locals, and then the arguments that it
	// is gathering for another call. It moves when it grows, so code must not hold
	// a slot's address while it evaluates an expression.
	stack []Value
	// top is the first free slot.
	top int
	activation
	frames []frame
	// open holds the upvalues whose locals are still on the stack, in order of slot.
	open []*upvalue
	// levels is how deep the closures of all calls are nested on Go's stack, and
	// paidLevels is the most that it has been.
	levels, paidLevels int
}

// An activation is what the code of a running Lua function needs to find its variables.
type activation struct {
	function *Function
	// base is the slot of the first local.
	base int
	// varargs is the number of values in "...", which lie just below base.
	varargs int
}

// A frame records a call, so that errors can tell positions.
type frame struct {
	from *site
	// tailCalls is how often the function has been replaced by another.
	tailCalls int
}

// An upvalue is a local that a function has captured.
type upvalue struct {
	// at points into the stack until the local's block ends, and then to closed.
	at     *Value
	slot   int
	closed Value
}

func (t *thread) reset() {
	*t = thread{stack: emptied(t.stack), frames: emptied(t.frames), open: emptied(t.open)}
}

func (t *thread) local(slot int) Value { return t.stack[t.base+slot] }

func (t *thread) setLocal(slot int, value Value) { t.stack[t.base+slot] = value }

// reserve makes room for so many values above the top.
func (m *Machine) reserve(count int) {
	if m.top+count > len(m.stack) {
		m.grow(count)
	}
}

func (m *Machine) grow(count int) {
	if m.top+count > maxStackSlots {
		m.fail(m.innermostSite(), "stack overflow")
	}
	size := min(max(m.top+count, 2*len(m.stack), firstStackSlots), maxStackSlots)
	m.stack = slices.Grow(m.stack, size-len(m.stack))[:size]
	for _, captured := range m.open {
		captured.at = &m.stack[captured.slot]
	}
}

// pushReserved is like Push, for a value that has room already.
func (t *thread) pushReserved(value Value) {
	t.stack[t.top] = value
	t.top++
}

// Push puts a value on the stack.
func (m *Machine) Push(value Value) {
	m.reserve(1)
	m.pushReserved(value)
}

func (m *Machine) pushAll(values []Value) {
	m.reserve(len(values))
	for _, value := range values {
		m.pushReserved(value)
	}
}

// setTop drops values, or adds nils.
func (m *Machine) setTop(top int) {
	for m.top < top {
		m.Push(Nil)
	}
	m.top = top
}

// insert moves the values from a slot on up by one, to make room for another.
func (m *Machine) insert(slot int, value Value) {
	m.Spend(m.top - slot)
	m.Push(Nil)
	copy(m.stack[slot+1:m.top], m.stack[slot:])
	m.stack[slot] = value
}

// moveDown moves the topmost values to a slot, and drops all that lay between.
func (m *Machine) moveDown(slot, count int) {
	m.Spend(count)
	m.top = slot + copy(m.stack[slot:], m.stack[m.top-count:m.top])
}

// capture returns the upvalue of a slot, which all functions that capture it share.
func (t *thread) capture(slot int) *upvalue {
	place, found := slices.BinarySearchFunc(t.open, slot, func(u *upvalue, slot int) int { return cmp.Compare(u.slot, slot) })
	if !found {
		t.open = slices.Insert(t.open, place, &upvalue{at: &t.stack[slot], slot: slot})
	}
	return t.open[place]
}

// closeUpvalues moves the captured locals in the slots from the given one on off the stack, into
// their upvalues.
func (t *thread) closeUpvalues(from int) {
	for last := len(t.open) - 1; last >= 0 && t.open[last].slot >= from; last-- {
		captured := t.open[last]
		captured.closed, captured.at = *captured.at, &captured.closed
		t.open[last], t.open = nil, t.open[:last]
	}
}
