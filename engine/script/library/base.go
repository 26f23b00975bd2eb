package library

import (
	"math"
	"strconv"
	"strings"

	"github.com/sluicedb/sluice/engine/script/lua"
)

func openBase(m *lua.Machine) {
	m.DefineBuiltins(lua.Builtins{
		"assert":         assert,
		"collectgarbage": collectGarbage,
		"error":          raise,
		"gcinfo":         func(c call) int { return c.ReturnFloat(math.Floor(kibibytesUsed(c))) },
		"getmetatable":   getMetatable,
		"ipairs":         func(c call) int { return c.Return(lua.NextItem, c.TableArg(1).Value(), lua.Int(0)) },
		"load":           load,
		"loadstring":     func(c call) int { return loadText(c, c.Text(1), c.TextOr(2, c.Text(1))) },
		"pairs":          func(c call) int { return c.Return(lua.NextEntry, c.TableArg(1).Value(), lua.Nil) },
		"pcall":          pcall,
		"rawequal":       func(c call) int { return c.Return(lua.Bool(c.RawEqual(c.Given(1), c.Given(2)))) },
		"rawget":         func(c call) int { return c.Return(c.Get(c.TableArg(1), c.Given(2))) },
		"rawset":         rawSet,
		"select":         selectArgs,
		"setmetatable":   setMetatable,
		"tonumber":       toNumber,
		"tostring":       toString,
		"type":           func(c call) int { return c.ReturnText(c.Given(1).Kind().String()) },
		"unpack":         unpack,
		"xpcall":         xpcall,
	})
	m.Define("next", lua.NextEntry)
	m.Define("_VERSION", lua.String("Lua 5.1"))
	m.Library("os", lua.Builtins{"clock": clock})
}

// clock implements os.clock. It derives the time from the steps used, so that a script gives the
// same result on every run.
func clock(c call) int {
	const secondsPerStep = 1e-8
	steps, _ := c.Used()
	return c.ReturnFloat(float64(steps) * secondsPerStep)
}

func kibibytesUsed(c call) float64 {
	_, bytes := c.Used()
	return float64(bytes) / 1024
}

// collectGarbage implements collectgarbage. It collects nothing, and can only report the memory
// used.
func collectGarbage(c call) int {
	if c.TextOr(1, "collect") == "count" {
		return c.ReturnFloat(kibibytesUsed(c))
	}
	return c.ReturnInt(0)
}

func assert(c call) int {
	if !c.Given(1).IsTrue() {
		return c.FailAt(1, c.TextOr(2, "assertion failed!"))
	}
	c.PassValues(c.Count())
	return c.Count()
}

func raise(c call) int {
	if message, ok := c.ToText(c.Arg(1)); ok && c.IntOr(2, 1) > 0 {
		return c.FailAt(c.IntOr(2, 1), message)
	}
	return lua.Throw(c.Arg(1))
}

func pcall(c call) int {
	c.Given(1)
	problem, failed := c.Try()
	if !failed {
		return succeeded(c)
	}
	// Redis's pcall gives the text of an error reply, which older scripts expect.
	if table := problem.AsTable(); table != nil && table.Field("err").IsText() {
		problem = table.Field("err")
	}
	return c.Return(lua.False, problem)
}

// xpcall calls its handler after the failed call has unwound, whereas Lua calls it before. Without
// the debug library, a script cannot tell the difference.
func xpcall(c call) int {
	// As in Lua, an error in the handler goes to the handler again, but not for ever.
	const maxHandlings = 200
	handler := c.Given(2)
	c.SetCount(1)
	problem, failed := c.Try()
	if !failed {
		return succeeded(c)
	}
	for tries := 0; tries < maxHandlings && handler.Kind() == lua.KindFunction; tries++ {
		c.Return(handler, problem)
		problem, failed = c.Try()
		if !failed {
			return c.Return(lua.False, c.Arg(1))
		}
	}
	return c.Return(lua.False, lua.String("error in error handling"))
}

// succeeded puts true before the results of Try.
func succeeded(c call) int {
	c.Insert(1, lua.True)
	return c.Count()
}

func getMetatable(c call) int {
	if shown := c.Metafield(c.Given(1), "__metatable"); !shown.IsNil() {
		return c.Return(shown)
	}
	if metatable := c.Metatable(c.Arg(1)); metatable != nil {
		return c.Return(metatable.Value())
	}
	return c.Return(lua.Nil)
}

func setMetatable(c call) int {
	table, metatable := c.TableArg(1), c.Arg(2)
	if c.Count() < 2 || !metatable.IsNil() && metatable.Kind() != lua.KindTable {
		return c.BadArg(2, "nil or table expected")
	}
	if !c.Metafield(table.Value(), "__metatable").IsNil() {
		return c.Fail("cannot change a protected metatable")
	}
	table.SetMetatable(metatable.AsTable())
	return c.Return(table.Value())
}

func rawSet(c call) int {
	table, key, value := c.TableArg(1), c.Given(2), c.Given(3)
	table.CheckWritable()
	c.CheckKey(key)
	c.Put(table, key, value)
	return c.Return(table.Value())
}

func selectArgs(c call) int {
	count := c.Count() - 1
	if text, ok := c.Arg(1).AsString(); ok && byteAt(text, 0) == '#' {
		return c.ReturnInt(count)
	}
	first := c.Int(1)
	if first < 0 {
		first += count + 1
	}
	if first < 1 {
		return c.BadArg(1, "index out of range")
	}
	c.PassValues(count)
	return max(count-first+1, 0)
}

func unpack(c call) int {
	table := c.TableArg(1)
	first, last := c.IntOr(2, 1), c.IntOr(3, c.Length(table))
	count := max(last-first+1, 0)
	if !checkResults(c, count) {
		return c.Fail("too many results to unpack")
	}
	for index := first; index <= last; index++ {
		c.Push(c.Item(table, index))
	}
	return count
}

func toNumber(c call) int {
	if base := c.IntOr(2, 10); base != 10 {
		return toNumberInBase(c, c.Text(1), base)
	}
	if number, ok := c.ToNumber(c.Given(1)); ok {
		return c.ReturnFloat(number)
	}
	return c.Return(lua.Nil)
}

// toNumberInBase implements tonumber with a base. It accepts what C's strtoul does.
func toNumberInBase(c call, text string, base int) int {
	if base < 2 || base > 36 {
		return c.BadArg(2, "base out of range")
	}
	c.Spend(formatSteps + len(text))
	digits, negative := strings.CutPrefix(strings.Trim(text, lua.Spaces), "-")
	if !negative {
		digits = strings.TrimPrefix(digits, "+")
	}
	if base == 16 && len(digits) > 2 && strings.EqualFold(digits[:2], "0x") {
		digits = digits[2:]
	}
	number, err := strconv.ParseUint(digits, base, 64)
	if err != nil && number != math.MaxUint64 {
		return c.Return(lua.Nil)
	}
	if negative && err == nil {
		number = -number
	}
	return c.ReturnFloat(float64(number))
}

func toString(c call) int {
	value := c.Given(1)
	if text, ok := c.ToText(value); ok {
		return c.ReturnText(text)
	}
	if method := c.Metafield(value, "__tostring"); !method.IsNil() {
		return c.Return(c.Invoke(method, value))
	}
	c.Spend(formatSteps)
	return c.ReturnText(value.String())
}

func load(c call) int {
	reader, source := c.FunctionArg(1), c.Builder()
	for {
		piece, _ := c.ToText(c.Invoke(reader))
		if piece == "" {
			return loadText(c, source.Value().String(), c.TextOr(2, "=(load)"))
		}
		source.Add(piece)
	}
}

func loadText(c call, source, name string) int {
	const maxNameSize = 43
	shown := name[:min(len(name), maxNameSize)]
	if first := byteAt(name, 0); first == '=' || first == '@' {
		shown = shown[1:]
	} else if shown, _, _ = strings.Cut(shown, "\n"); shown == name {
		shown = `[string "` + shown + `"]`
	} else {
		shown = `[string "` + shown + `..."]`
	}
	function, err := c.Load(source, shown)
	if err != nil {
		return c.Return(lua.Nil, lua.String(err.Error()))
	}
	return c.Return(function)
}
