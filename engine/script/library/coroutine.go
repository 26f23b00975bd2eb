package library

import "github.com/sluicedb/sluice/engine/script/lua"

func openCoroutine(m *lua.Machine) {
	m.Library("coroutine", lua.Builtins{
		"create":  func(c call) int { return c.Return(newCoroutine(c).Value()) },
		"resume":  resume,
		"running": running,
		"status":  func(c call) int { return c.ReturnText(string(coroutineArg(c).Status())) },
		"wrap":    wrap,
		"yield":   call.Yield,
	})
}

func newCoroutine(c call) *lua.Coroutine {
	function := c.Arg(1).AsFunction()
	if function == nil || function.IsBuiltin() {
		c.BadArg(1, "Lua function expected")
	}
	return c.NewCoroutine(function)
}

func coroutineArg(c call) *lua.Coroutine {
	co := c.Arg(1).AsCoroutine()
	if co == nil {
		c.BadArg(1, "coroutine expected")
	}
	return co
}

func running(c call) int {
	if co := c.RunningCoroutine(); co != nil {
		return c.Return(co.Value())
	}
	return c.Return(lua.Nil)
}

func resume(c call) int {
	results, failed := c.Resume(coroutineArg(c), 2)
	c.Insert(c.Count()-results+1, lua.Bool(!failed))
	return results + 1
}

func wrap(c call) int {
	co := newCoroutine(c)
	return c.Return(lua.Builtin(func(c call) int {
		results, failed := c.Resume(co, 1)
		if !failed {
			return results
		}
		if message, ok := c.ToText(c.Last()); ok {
			return c.FailAt(1, message)
		}
		return lua.Throw(c.Last())
	}))
}
