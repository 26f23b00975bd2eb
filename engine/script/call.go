package script

import (
	"math"

	"github.com/sluicedb/sluice/engine/script/lua"
	"github.com/sluicedb/sluice/protocol"
)

// A command costs these steps, in addition to those for the bytes of its arguments and its reply.
const (
	commandSteps  = 100
	argumentSteps = 20
)

// A command holds the arguments of a redis.call. Its buffers are reused from call to call.
type command struct {
	args [][]byte
	text []byte
}

// release lets go of what an unusually large call needed.
func (c *command) release() {
	const maxKeptArgs, maxKeptText = 256, 16 << 10
	if cap(c.args) > maxKeptArgs || cap(c.text) > maxKeptText {
		*c = command{}
	}
}

// read copies the arguments of a call, or returns the text of the error that refuses them. Commands
// take bytes, so numbers become text here.
func (c *command) read(call lua.Call) (refusal string) {
	values := call.Args()
	if len(values) == 0 {
		return "ERR Please specify at least one argument for this redis lib call"
	}
	steps := commandSteps + len(values)*argumentSteps
	args, text := c.args[:0], c.text[:0]
	for _, value := range values {
		start := len(text)
		if arg, ok := value.AsString(); ok {
			call.Allocate(len(arg))
			text = append(text, arg...)
			steps += parseSteps(arg)
		} else if number, ok := value.AsNumber(); !ok {
			call.Spend(steps)
			return "ERR Lua redis lib command arguments must be strings or integers"
		} else if whole := lua.Truncate(number); float64(whole) == number && -maxPlainWhole <= whole && whole <= maxPlainWhole {
			text = protocol.AppendInt(text, whole)
			steps += len(text) - start
		} else {
			text = appendFraction(text, number)
			steps += parseSteps(lua.Borrow(text[start:]))
		}
		args = append(args, text[start:len(text):len(text)])
	}
	c.args, c.text = args, text
	call.Spend(steps)
	return ""
}

// maxPlainWhole is the largest number that Redis passes on as an integer.
const maxPlainWhole = 1 << 62

// parseSteps returns the cost of an argument that a command may parse as a number. Long numbers and
// large exponents cost more, because they need arbitrary precision.
func parseSteps(arg string) int {
	const stepsPerDigit, farExponentSteps, nearExponentSize = 2, 5000, len("e-99")
	steps := stepsPerDigit * len(arg)
	for i := range len(arg) {
		switch char := arg[i]; {
		case char-'0' <= 9, char == '.', char == '-', char == '+', char == '(':
		case char != 'e' && char != 'E' || i == 0:
			return 0
		case len(arg)-i > nearExponentSize:
			steps = stepsPerDigit*len(arg) + farExponentSteps
		}
	}
	return steps
}

// appendFraction appends a number with all its digits, whereas tostring keeps only 14.
func appendFraction(text []byte, number float64) []byte {
	if math.IsNaN(number) {
		return append(text, lua.NonFinite(number)...)
	}
	return protocol.AppendDouble(text, number)
}

// execute runs a command. If the command fails, the result is its error.
func (in *Interpreter) execute(c lua.Call) (result lua.Value, failed bool) {
	const replyBytesPerStep = 6
	if refusal := in.command.read(c); refusal != "" {
		return errorTable(c, refusal), true
	}
	reply, steps, abort := in.run.Host.Call(in.command.args, in.resp3, in.run.ReadOnly)
	if abort != nil {
		c.Abort(abort)
	}
	c.Spend(steps + len(reply)/replyBytesPerStep)
	failed = reply[0] == '-'
	if failed || c.WantsResults() {
		result, _ = in.readValue(reply)
	}
	return result, failed
}

func (in *Interpreter) call(c lua.Call) int {
	result, failed := in.execute(c)
	if failed {
		return lua.Throw(result)
	}
	return c.Return(result)
}

func (in *Interpreter) protectedCall(c lua.Call) int {
	result, _ := in.execute(c)
	return c.Return(result)
}

func (in *Interpreter) checkPermission(c lua.Call) int {
	if refusal := in.command.read(c); refusal != "" {
		return throw(c, refusal)
	}
	permitted, known := in.run.Host.Permits(in.command.args)
	if !known {
		return throw(c, "ERR Invalid command passed to redis.acl_check_cmd()")
	}
	return c.Return(lua.Bool(permitted))
}
