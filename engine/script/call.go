package script

import (
	"math"

	"github.com/sluicedb/sluice/engine/script/lua"
	"github.com/sluicedb/sluice/protocol"
)

// The price of a command, beyond the bytes of its arguments and reply.
const (
	commandSteps  = 100
	argumentSteps = 20
)

// A command holds the arguments of a script's call. It is reused.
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

// read takes the arguments of a call, or returns the error reply that refuses them.
func (c *command) read(call lua.Call) (refusal string) {
	count := call.Count()
	if count == 0 {
		return "-ERR Please specify at least one argument for this redis lib call\r\n"
	}
	call.Spend(commandSteps + count*argumentSteps)
	c.args, c.text = c.args[:0], c.text[:0]
	for n := 1; n <= count; n++ {
		start := len(c.text)
		arg := call.Arg(n)
		if text, ok := arg.AsString(); ok {
			call.Allocate(len(text))
			c.text = append(c.text, text...)
		} else if number, ok := arg.AsNumber(); ok {
			c.text = appendArgument(c.text, number)
		} else {
			return "-ERR Lua redis lib command arguments must be strings or integers\r\n"
		}
		c.args = append(c.args, c.text[start:len(c.text):len(c.text)])
		call.Spend(parseSteps(c.text[start:]))
	}
	return ""
}

// parseSteps prices an argument that a command may read as a number. Long
// numbers and far exponents need arbitrary precision.
func parseSteps(arg []byte) int {
	const stepsPerDigit, farExponentSteps, nearExponentSize = 2, 5000, len("e-99")
	steps := stepsPerDigit * len(arg)
	for i, char := range arg {
		switch {
		case char-'0' <= 9, char == '.', char == '-', char == '+', char == '(':
		case char != 'e' && char != 'E' || i == 0:
			return 0
		case len(arg)-i > nearExponentSize:
			steps = stepsPerDigit*len(arg) + farExponentSteps
		}
	}
	return steps
}

// appendArgument keeps all of a number's digits, where tostring keeps 14.
func appendArgument(text []byte, number float64) []byte {
	switch {
	case number == 0:
		return append(text, '0')
	case math.IsNaN(number):
		return append(text, lua.NonFinite(number)...)
	}
	return protocol.AppendDouble(text, number)
}

func (in *Interpreter) execute(c lua.Call) (reply []byte) {
	if refusal := in.command.read(c); refusal != "" {
		return []byte(refusal)
	}
	reply, steps, err := in.run.Host.Call(in.command.args, in.resp3, in.run.ReadOnly)
	if err != nil {
		c.Abort(err)
	}
	c.Spend(steps + len(reply)/4)
	return reply
}

func (in *Interpreter) call(c lua.Call) int {
	reply := in.execute(c)
	failed := reply[0] == '-'
	if !failed && !c.WantsResults() {
		return 0
	}
	value, _ := in.readValue(reply)
	if failed {
		return lua.Throw(value)
	}
	return c.Return(value)
}

func (in *Interpreter) protectedCall(c lua.Call) int {
	value, _ := in.readValue(in.execute(c))
	return c.Return(value)
}

func (in *Interpreter) checkPermission(c lua.Call) int {
	if refusal := in.command.read(c); refusal != "" {
		problem, _ := in.readValue([]byte(refusal))
		return lua.Throw(problem)
	}
	permitted, known := in.run.Host.Permits(in.command.args)
	if !known {
		return throw(c, "ERR Invalid command passed to redis.acl_check_cmd()")
	}
	return c.Return(lua.Bool(permitted))
}
