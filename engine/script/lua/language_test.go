package lua

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var errAborted = errors.New("aborted")

// newTestMachine has the few builtins that reach into the machine itself.
func newTestMachine() *Machine {
	m := New()
	m.DefineBuiltins(Builtins{
		"abort": func(c Call) int { c.Abort(errAborted); return 0 },
		"count": func(c Call) int { return c.ReturnInt(c.Count()) },
		"yield": Call.Yield,
		"setmetatable": func(c Call) int {
			c.TableArg(1).SetMetatable(c.TableArg(2))
			return c.Return(c.Arg(1))
		},
		"try": func(c Call) int {
			if problem, failed := c.Try(); failed {
				return c.Return(problem)
			}
			return c.Count()
		},
		"create": func(c Call) int { return c.Return(c.NewCoroutine(c.FunctionArg(1).AsFunction()).Value()) },
		"resume": func(c Call) int {
			results, _ := c.Resume(c.Arg(1).AsCoroutine(), 2)
			return results
		},
	})
	return m
}

// checkOutcomes runs a table of cases. Each line has a source, " --> ", and the expected result
// of outcome.
func checkOutcomes(t *testing.T, table string) {
	m := newTestMachine()
	for line := range strings.Lines(strings.TrimSpace(table)) {
		source, want, _ := strings.Cut(strings.TrimSpace(line), " --> ")
		program, err := m.Compile(source, "test")
		assert.Equal(t, want, outcome(m, program, err), source)
	}
}

func TestExpressions(t *testing.T) {
	checkOutcomes(t, `
		return 1 + 2 * 3 ^ 2 --> number 19
		local a, b = -7, 3 return {a % b, -a % -b, a / 0} --> table table: , 1=2, 2=-2, 3=-inf
		return "10" + " 0x10 " --> number 26
		return 1 .. 2.5 .. "x" --> string 12.5x
		return 2 ^ 53 .. "" --> string 9.007199254741e+15
		local a, b = "a", "ab" return {a < b, a .. "b" == b, 1 == "1", #b} --> table table: , 1=true, 2=true, 3=false, 4=2
		local no = false return {no or 1, no and 1, not no, 0 and "zero"} --> table table: , 1=1, 2=false, 3=true, 4=zero
		local t = {1, 2, x = 3, [4.0] = 5} t[3] = t.x return #t --> number 4`)
}

func TestStatements(t *testing.T) {
	checkOutcomes(t, `
		local a, b = 1, 2 a, b = b, a return a .. b --> string 21
		local t, i = {}, 1 i, t[i] = 2, "first" return t --> table table: , 1=first
		local s = "" for i = 3, 1, -1 do s = s .. i i = 9 end return s --> string 321
		local n = 0 while true do n = n + 1 if n == 3 then break end end return n --> number 3
		local n = 0 repeat local done = n == 2 n = n + 1 until done return n --> number 3
		local s = 0 for i in function(most, i) if i < most then return i + 1 end end, 4, 0 do s = s + i end return s --> number 10
		local x = 1 do local x = 2 end if x == 2 then return "inner" elseif x == 1 then return "outer" end --> string outer`)
}

func TestFunctions(t *testing.T) {
	checkOutcomes(t, `
		local f = {} for i = 1, 2 do f[i] = function() i = i + 10 return i end end return {f[1](), f[1](), f[2]()} --> table table: , 1=11, 2=21, 3=12
		local function f(...) return ... end return {count(f(1, nil, nil)), count(f(1, 2), 3), count((f(1, 2))), count(f())} --> table table: , 1=3, 2=2, 3=1, 4=0
		local function down(n) if n == 0 then return "done" end return down(n - 1) end return down(100000) --> string done
		local o = {n = 1} function o:add(k) self.n = self.n + k return self end return o:add(2):add(3).n --> number 6
		local t = setmetatable({}, {__index = function(_, k) return k .. "!" end, __call = function(_, a) return a end}) return t.x .. t("y") --> string x!y
		local t = setmetatable({}, {__add = function() return 1 end, __concat = function() return 2 end}) return {1 + t, t .. ""} --> table table: , 1=1, 2=2`)
}

func TestCoroutines(t *testing.T) {
	checkOutcomes(t, `
		local co = create(function(a) local b = yield(a + 1) return b * 2 end) return {resume(co, 1), resume(co, 5)} --> table table: , 1=2, 2=10
		local co = create(function(a) return yield(a) end) return {resume(co, 1), resume(co, 2, 3)} --> table table: , 1=1, 2=2, 3=3
		local co = create(function() end) resume(co) return resume(co) --> string cannot resume dead coroutine`)
}

func TestErrorsNameVariables(t *testing.T) {
	checkOutcomes(t, `
		local t return t.x --> test:1: attempt to index local 't' (a nil value)
		local t = {} return t.a.b --> test:1: attempt to index field 'a' (a nil value)
		local t = {} t:missing() --> test:1: attempt to call method 'missing' (a nil value)
		local n = {} return (function() return n + 1 end)() --> test:1: attempt to perform arithmetic on upvalue 'n' (a table value)
		return "a" .. count --> test:1: attempt to concatenate global 'count' (a function value)
		return 1 < "2" --> test:1: attempt to compare number with string
		return missing --> test:1: Script attempted to access nonexistent global variable 'missing'
		local alias = setmetatable alias(1) --> test:1: bad argument #1 to 'alias' (table expected, got number)
		return try(function() local f f() end) --> string test:1: attempt to call local 'f' (a nil value)`)
}

func TestNothingCatchesTheEndOfARun(t *testing.T) {
	m := newTestMachine()
	run := func(source string) *Fault {
		program, err := m.Compile(source, "test")
		require.NoError(t, err)
		return m.Run(program, func(Value) {})
	}
	assert.Equal(t, errSteps.Error(), run(`try(function() while true do end end)`).Message)
	assert.Greater(t, m.LastSteps(), MaxSteps)
	assert.Equal(t, errBytes.Error(), run(`try(function() local s = "x" while true do s = s .. s end end)`).Message)
	assert.Same(t, errAborted, run(`resume(create(function() try(abort) end))`).Cause)

	require.Nil(t, run(`for i = 1, 100 do end`))
	assert.Less(t, m.LastSteps(), 1000, "the next run has a budget of its own")
}
