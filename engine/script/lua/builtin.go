package lua

import "fmt"

// A Call is a builtin's view of its arguments, which count from 1, and of its results. A builtin
// returns how many results it has pushed. Methods that push results or raise errors return an int
// too, so that a builtin can end with "return c.Fail(...)".
type Call struct {
	*Machine
	// slot is where the builtin itself lies on the stack, just below its arguments.
	slot int
}

// Count returns the number of arguments, until a result is pushed.
func (c Call) Count() int { return c.top - c.slot - 1 }

// Arg returns an argument, or nil.
func (c Call) Arg(n int) Value {
	if n > c.Count() {
		return Nil
	}
	return c.stack[c.slot+n]
}

// Args returns the arguments, which are valid until something is pushed.
func (c Call) Args() []Value { return c.stack[c.slot+1 : c.top] }

// Last returns the last argument, or the result that was pushed last.
func (c Call) Last() Value { return c.stack[c.top-1] }

// SetCount drops arguments and results, or adds nils, to leave so many.
func (c Call) SetCount(count int) { c.setTop(c.slot + 1 + count) }

// Insert puts a value before the nth argument or result.
func (c Call) Insert(n int, value Value) { c.insert(c.slot+n, value) }

// WantsResults is false if the caller is known to drop the results.
func (c Call) WantsResults() bool { return c.caller().role != roleCallStatement }

func (c Call) caller() *site { return c.frames[len(c.frames)-1].from }

// Given returns an argument, and raises an error if it was left out. An explicit nil is accepted.
func (c Call) Given(n int) Value {
	if n > c.Count() {
		c.BadArg(n, "value expected")
	}
	return c.Arg(n)
}

// Float returns an argument that must convert to a number.
func (c Call) Float(n int) float64 {
	arg := c.Arg(n)
	if arg.isNumber() {
		return arg.number()
	}
	number, ok := c.ToNumber(arg)
	if !ok {
		c.BadType(n, "number")
	}
	return number
}

// Int is like Float, but without the fraction, and within the range of 32 bits.
func (c Call) Int(n int) int { return int(max(-1<<31, min(Truncate(c.Float(n)), 1<<31-1))) }

// IntOr is like Int, for an argument that may be absent.
func (c Call) IntOr(n, absent int) int {
	if c.Arg(n).IsNil() {
		return absent
	}
	return c.Int(n)
}

// Text returns an argument that must convert to a string.
func (c Call) Text(n int) string {
	text, ok := c.ToText(c.Arg(n))
	if !ok {
		c.BadType(n, "string")
	}
	return text
}

// TextOr is like Text, for an argument that may be absent.
func (c Call) TextOr(n int, absent string) string {
	if c.Arg(n).IsNil() {
		return absent
	}
	return c.Text(n)
}

// TableArg returns an argument that must be a table.
func (c Call) TableArg(n int) *Table {
	table := c.Arg(n).AsTable()
	if table == nil {
		c.BadType(n, "table")
	}
	return table
}

// FunctionArg returns an argument that must be a function.
func (c Call) FunctionArg(n int) Value {
	if c.Arg(n).Kind() != KindFunction {
		c.BadType(n, "function")
	}
	return c.Arg(n)
}

// Return pushes results.
func (c Call) Return(results ...Value) int {
	c.pushAll(results)
	return len(results)
}

// ReturnFloat pushes a number.
func (c Call) ReturnFloat(number float64) int {
	c.Push(Number(number))
	return 1
}

// ReturnInt pushes a whole number.
func (c Call) ReturnInt(number int) int { return c.ReturnFloat(float64(number)) }

// ReturnText pushes a string. The caller must already have paid for its bytes.
func (c Call) ReturnText(text string) int {
	c.Push(String(text))
	return 1
}

// Fail raises an error that starts with the caller's position.
func (c Call) Fail(format string, args ...any) int { return c.FailAt(1, fmt.Sprintf(format, args...)) }

// FailAt raises an error that starts with the position of the caller that is level calls up.
func (c Call) FailAt(level int, message string) int {
	return Throw(c.message(c.siteAt(level), message))
}

// BadArg raises an error about an argument. As in Lua, the builtin has the name
// by which it was called, and the receiver of a method does not count.
func (c Call) BadArg(n int, problem string) int {
	callee := c.caller().callee()
	if callee.kind == variableMethod {
		n--
		if n == 0 {
			return c.Fail("calling '%s' on bad self (%s)", callee.name, problem)
		}
	}
	return c.Fail("bad argument #%d to '%s' (%s)", n, callee.name, problem)
}

// BadType raises an error about an argument's type.
func (c Call) BadType(n int, wanted string) int {
	got := "no value"
	if n <= c.Count() {
		got = c.Arg(n).Kind().String()
	}
	return c.BadArg(n, wanted+" expected, got "+got)
}
