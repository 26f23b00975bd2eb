package script

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/protocol"
)

// echoHost answers each command with its last argument.
type echoHost struct{ reply protocol.Writer }

func (h *echoHost) Call(args [][]byte, _, _ bool) ([]byte, int, error) {
	h.reply = protocol.Writer{Buffer: h.reply.Buffer[:0], Typed: true}
	h.reply.Bulk(args[len(args)-1])
	return h.reply.Buffer, 0, nil
}

func (*echoHost) Permits([][]byte) (permitted, known bool) { return true, true }

func newQuietEngine() *Engine { return NewEngine(func(int, string) {}) }

// eval returns a script's reply, or its error.
func eval(t testing.TB, e *Engine, source string) string {
	var reply protocol.Writer
	script, err := e.Add([]byte(source))
	if err == nil {
		err = e.Run(script, Invocation{Host: new(echoHost), Reply: &reply})
	}
	if err != nil {
		require.Empty(t, reply.Buffer, "a failed script leaves no part of a reply")
		return err.Error()
	}
	return string(reply.Buffer)
}

func TestRunawayScriptsAreStopped(t *testing.T) {
	const (
		steps  = "budget of 30000000 steps"
		memory = "budget of 134217728 bytes"
		either = "budget of"
		long   = `local a, b = ("x"):rep(2^22), ("x"):rep(2^22) `
		many   = `local t = {} for i = 1, 7000 do t[i] = i end `
	)
	e := newQuietEngine()
	for _, c := range []struct{ name, source, want string }{
		{"while", `while true do end`, steps},
		{"repeat", `repeat until false`, steps},
		{"for", `for i = 1, math.huge do end`, steps},
		{"iterator", `for _ in os.clock do end`, steps},
		{"tail calls", `local function f() return f() end f()`, steps},
		{"recursion", `local function f() return 1 + f() end f()`, "stack overflow"},
		{"wide recursion", many + `local function f(...) return 1 + f(...) end f(unpack(t))`, "overflow"},
		{"builtin recursion", `local t = setmetatable({}, {__tostring = tostring}) tostring(t)`, "stack overflow"},
		{"deep expressions", `local function f() return ` + strings.Repeat("-(", 400) + "f()" + strings.Repeat(")", 400) + ` end
			coroutine.resume(coroutine.create(f)) f()`, memory},
		{"long condition", `local a while true do while ` + strings.Repeat("a or ", 400) + `a do end end`, steps},
		{"caught loop", `pcall(function() while true do end end) return 1`, steps},
		{"caught errors", `while true do pcall(function() return nil + 1 end) end`, steps},
		{"caught overflows", `local function f() f() end while true do pcall(f) end`, steps},
		{"looping handler", `xpcall(error, function() while true do end end) return 1`, steps},
		{"loop in a coroutine", `coroutine.resume(coroutine.create(function() while true do end end)) return 1`, steps},
		{"nested coroutines", `local function f() coroutine.wrap(f)() end f()`, memory},
		{"yields", `for _ in coroutine.wrap(function() while true do coroutine.yield(1) end end) do end`, steps},
		{"rep", `return ("x"):rep(2^40)`, memory},
		{"doubling", `local s = "x" while true do s = s .. s end`, memory},
		{"comparing", long + `while a <= b do end`, steps},
		{"hashing", long + `local t = {} for i = 1, 20 do t["k" .. i] = i end while not t[a] do end`, steps},
		{"late long string", long + `local x, y = 1, 1 while x <= y do x, y = a, b end`, steps},
		{"long sum", long + `local t = setmetatable({}, {__add = function() return a end}) while t + 1 <= b do end`, steps},
		{"converting", `local s = ("1"):rep(2^20) while true do local _ = s + 1 end`, steps},
		{"hard numbers", `while true do tonumber("2.2250738585072011e-308") end`, steps},
		{"remainders", `while true do math.fmod(1e308, 1e-308) end`, steps},
		{"formatting", `while true do string.format("%.99f", 1e308) end`, steps},
		{"backtracking", `return ("a"):rep(50):find(("a*"):rep(20) .. "b")`, steps},
		{"deep pattern", `return ("a"):rep(5000):find(("a?"):rep(5000))`, "pattern too complex"},
		{"searching", long + `while true do a:find("xxy", 1, true) end`, steps},
		{"gsub", long + `return a:gsub(".", b)`, memory},
		{"array", `local t = {} while true do t[#t + 1] = 1 end`, either},
		{"hash", `local t, i = {}, 0 while true do i = i - 1 t[i] = 1 end`, either},
		{"gaps", `local t while true do t = {t, [65000] = 1} end`, memory},
		{"records", `local t while true do t = {next = t} end`, memory},
		{"closures", `local f while true do local g = f f = function() return g end end`, memory},
		{"varargs", many + `local function f(...) while true do select("#", ...) end end f(unpack(t))`, either},
		{"unpack", many + `while true do unpack(t) end`, steps},
		{"deleted keys", `local t = {} for i = 1, 5e4 do t[-i] = 1 t[-i] = nil end while true do next(t) end`, steps},
		{"index chain", `local t = {} for i = 1, 14 do t = setmetatable({}, {__index = t}) end while not (t.a or t.b or t.c) do end`, steps},
		{"insert", `table.insert({}, -2^31, 1)`, steps},
		{"sort", many + `while true do table.sort(t, function(a, b) return a % 7 < b % 7 end) end`, steps},
		{"table.concat", long + many + `return table.concat(t, a)`, memory},
		{"encode", `local t = {} for i = 1, 60 do t = {t, t} end return cjson.encode(t)`, either},
		{"decode", `local s = "[" .. ("1.5,"):rep(1000) .. "1]" while true do cjson.decode(s) end`, steps},
		{"cmsgpack", `local t = {} for i = 1, 8 do t[i] = t end return cmsgpack.pack(t)`, steps},
		{"deep cmsgpack", `return cmsgpack.unpack(("\145"):rep(1e6))`, "nested at most 1000 deep"},
		{"struct", `local f = ("x"):rep(2^20) while true do struct.pack(f) end`, steps},
		{"sha1hex", long + `while true do redis.sha1hex(a) end`, steps},
		{"loadstring", `while true do loadstring("return 1") end`, memory},
		{"load", `load(function() return "--" end)`, either},
		{"calls", `while true do redis.call("ping") end`, steps},
		{"large calls", long + `while true do redis.call("echo", a) end`, either},
		{"wide result", `local t = {} for i = 1, 60 do t = {t, t} end return t`, memory},
		{"large result", long + `local t = {} for i = 1, 1000 do t[i] = a end return t`, memory},
		{"cyclic result", `local t = {} t[1] = t return t`, "nested at most 1000 deep"},
		{"cyclic map", `local t = {} t.map = t return t`, "nested at most 1000 deep"},
	} {
		t.Run(c.name, func(t *testing.T) {
			assert.Contains(t, eval(t, e, c.source), c.want)
			assert.Equal(t, ":3\r\n", eval(t, e, `return select(2, pcall(function() return #(1 .. "ab") end))`))
		})
	}
}

func TestHostileSourceIsRefused(t *testing.T) {
	wideScope := "do local " + strings.Repeat("v,", 190) + "v x = function() "
	e := newQuietEngine()
	for source, want := range map[string]string{
		strings.Repeat(" ", 256<<10+1):                                                                 "at most 262144 bytes",
		"return " + strings.Repeat("{", 1e5) + strings.Repeat("}", 1e5):                                "too many syntax levels",
		"return 1" + strings.Repeat("+1", 1e5):                                                         "too many syntax levels",
		"return 'a'" + strings.Repeat("..'a'", 5e4):                                                    "too many syntax levels",
		strings.Repeat("do ", 3e4) + strings.Repeat("end ", 3e4):                                       "too many syntax levels",
		"local x " + strings.Repeat("x=function()end ", 1e4):                                           "too many functions",
		strings.Repeat(wideScope, 100) + strings.Repeat("x=x ", 1e4) + strings.Repeat("end end ", 100): "too many names and constants",
		"return {" + strings.Repeat("1,", 1e5) + "}":                                                   "too many fields",
		strings.Repeat("local x ", 300):                                                                "too many local variables",
		"::again:: goto again":                                                                         "no goto",
		"break":                                                                                        "no loop to break",
		"return 1e":                                                                                    "malformed number",
	} {
		reply := eval(t, e, source)
		assert.Contains(t, reply[:min(len(reply), 200)], want, "%.40s", source)
	}
}

func TestNothingOutlivesARun(t *testing.T) {
	const probe = `return cjson.encode({1/3, next(KEYS) or 0, getmetatable({}) or 0, next({}) or 0, false})`
	e := newQuietEngine()
	want := eval(t, e, probe)
	for _, source := range []string{
		`cjson.encode_number_precision(2) KEYS[1] = 1`,
		`for i = 1, 40 do setmetatable({1}, {}).x = 1 end error()`,
		`table.insert(cjson, 1)`,
	} {
		eval(t, e, source)
		assert.Equal(t, want, eval(t, e, probe), source)
	}
	assert.Contains(t, eval(t, e, `table.insert(cjson, 1)`), "readonly table")

	const seed, draw = `math.randomseed(1) `, `return math.random(2^30) .. math.random(2^30)`
	seeded := eval(t, e, seed+draw)
	assert.Equal(t, seeded, eval(t, e, seed+draw))
	eval(t, e, seed)
	assert.NotEqual(t, seeded, eval(t, e, draw))
}

func TestLogIsBounded(t *testing.T) {
	var lines []string
	e := NewEngine(func(level int, message string) { lines = append(lines, fmt.Sprint(level, " ", message)) })
	eval(t, e, `redis.log(redis.LOG_NOTICE, "a", 1.5) for i = 1, 500 do redis.log(3, ("x"):rep(5000)) end`)
	require.Len(t, lines, maxLogLines)
	assert.Equal(t, "2 a 1.5", lines[0])
	assert.Equal(t, "3 "+strings.Repeat("x", maxLogSize), lines[1])
}

func add(t *testing.T, e *Engine, source string, from origin) *Script {
	keep := e.Add
	if from == loaded {
		keep = func(source []byte) (*Script, error) { return e.Load(source, 0) }
	}
	script, err := keep([]byte(source))
	require.NoError(t, err)
	return script
}

func TestEvaluatedScriptsPushOutOnlyEachOther(t *testing.T) {
	e := newQuietEngine()
	add(t, e, "return 'loaded'", evaluated)
	kept, idle, busy := add(t, e, "return 'loaded'", loaded), add(t, e, "return 'idle'", evaluated), add(t, e, "return 'busy'", evaluated)
	for i := range 2 * maxEvaluated {
		add(t, e, fmt.Sprint("return ", i), evaluated)
		require.Same(t, busy, add(t, e, busy.Source, evaluated), "it is not compiled again")
	}
	assert.Same(t, kept, e.Find([]byte(kept.SHA)))
	assert.Nil(t, e.Find([]byte(idle.SHA)))
	assert.Len(t, e.cache.bySource, maxEvaluated+1)
	assert.Equal(t, []string{kept.Source}, slices.Collect(e.Loaded(0)))
}

func TestCacheIsBoundedInBytes(t *testing.T) {
	const size = 256 << 10
	e := newQuietEngine()
	for i := range (maxLoadedBytes+maxSourceOnlyBytes)/size + 5 {
		add(t, e, fmt.Sprintf("%-*s", size, fmt.Sprint("return ", i)), loaded)
	}
	assert.Len(t, e.cache.bySHA, (maxLoadedBytes+maxSourceOnlyBytes)/size)
	e.Flush(0)
	assert.Empty(t, slices.Collect(e.Loaded(0)))
}

// A cluster of format 1 could hold this much, and all of it is loaded when it is upgraded.
func TestThirtyTwoMiBOfLoadedScriptsAreKept(t *testing.T) {
	const scripts, size = 4096, 8 << 10
	e := newQuietEngine()
	var names []string
	for i := range scripts {
		names = append(names, add(t, e, fmt.Sprintf("%-*s", size, fmt.Sprint("return function() return ", i, " end")), loaded).SHA)
	}
	for _, name := range names {
		found := e.Find([]byte(name))
		require.True(t, found != nil && found.program != nil && found.KnownTo(0))
	}
	assert.Len(t, slices.Collect(e.Loaded(0)), scripts)
}

func TestOneGroupsFlushLeavesAnothersScripts(t *testing.T) {
	e := newQuietEngine()
	shared := add(t, e, "return 'shared'", loaded)
	_, err := e.Load([]byte(shared.Source), 200)
	require.NoError(t, err)
	own := add(t, e, "return 'own'", loaded)
	assert.False(t, own.KnownTo(200))

	e.Flush(0)
	assert.Nil(t, e.Find([]byte(own.SHA)))
	assert.False(t, shared.KnownTo(0))
	assert.Equal(t, []string{shared.Source}, slices.Collect(e.Loaded(200)))
}

func TestCacheCountsFunctions(t *testing.T) {
	const scripts = 16
	e := newQuietEngine()
	for i := range scripts {
		_, err := e.Add(fmt.Appendf(nil, "local a = %d %s", i, strings.Repeat("a = function() end ", 990)))
		require.NoError(t, err)
	}
	assert.Less(t, len(e.cache.bySHA), scripts)
}
