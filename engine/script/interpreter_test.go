package script

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/protocol"
)

func TestInterpretersShareAScript(t *testing.T) {
	script, err := newQuietEngine().Add([]byte(`
		local total, parts = 0, {}
		local add = coroutine.wrap(function(n) while true do total = total + n n = coroutine.yield() end end)
		for i = 1, 20 do add(math.floor(redis.call("echo", ARGV[1]))) parts["k" .. i] = i end
		return cjson.encode({total, parts.k20})`))
	require.NoError(t, err)
	var runs sync.WaitGroup
	for n := range 4 {
		runs.Go(func() {
			interpreter := NewInterpreter(nil)
			for range 50 {
				var got, want protocol.Writer
				want.String(fmt.Sprintf("[%d,20]", 20*n))
				assert.NoError(t, interpreter.Run(script, Invocation{Host: new(echoHost), Args: [][]byte{fmt.Append(nil, n)}, Reply: &got}))
				assert.Equal(t, want, got)
			}
		})
	}
	runs.Wait()
}

var errAborted = errors.New("aborted")

// abortingHost ends a run at its first command.
type abortingHost struct {
	echoHost
	calls int
}

func (h *abortingHost) Call([][]byte, bool, bool) ([]byte, int, error) {
	h.calls++
	return nil, 0, errAborted
}

func TestNoScriptCatchesAnAbort(t *testing.T) {
	e := newQuietEngine()
	for _, source := range []string{
		`ping()`,
		`redis.pcall("ping")`,
		`pcall(pcall, ping)`,
		`xpcall(ping, ping)`,
		`xpcall(error, ping)`,
		`coroutine.resume(coroutine.create(function() pcall(coroutine.wrap(ping)) ping() end))`,
		`pcall(table.sort, {1, 2}, ping)`,
	} {
		script, err := e.Add([]byte(`local function ping() redis.call("ping") end ` + source + ` ping()`))
		require.NoError(t, err)
		host, reply := new(abortingHost), new(protocol.Writer)
		assert.Same(t, errAborted, e.Run(script, Invocation{Host: host, Reply: reply}), source)
		assert.Equal(t, 1, host.calls, source)
		assert.Empty(t, reply.Buffer, source)
		assert.Equal(t, ":1\r\n", eval(t, e, `pcall(error) return 1`))
	}
}

func TestCoroutinesEndWithTheirRun(t *testing.T) {
	const suspend = `for i = 1, 50 do coroutine.wrap(function() coroutine.yield() end)() end `
	e, before := newQuietEngine(), runtime.NumGoroutine()
	for _, ending := range []string{`return 1`, `error("x")`, `coroutine.wrap(function() while true do end end)()`} {
		eval(t, e, suspend+ending)
		assert.LessOrEqual(t, runtime.NumGoroutine(), before, ending)
	}
}

// FuzzScripts looks for a source that makes the compiler or its code panic, or
// that leaves something behind for the next run.
func FuzzScripts(f *testing.F) {
	f.Add(`local t = {a = 1, ...} for k, v in pairs(t) do t[k] = cjson.decode('[1, "\\u00e9"]') end return t`)
	f.Add(`return {("a(b)"):gsub("%f[%w](.-)%b()", "%1"), struct.unpack(">Bc0s", "\1ab\0"), ("%5.1f"):format(2)}`)
	f.Add(`return cmsgpack.unpack(cmsgpack.pack({1, {a = -300}}, "text", 0.1))`)
	f.Add(`return coroutine.wrap(function() return coroutine.yield(pcall(redis.call, "echo", 1)) end)()`)
	f.Add(`local o, n = {}, 0 function o:f(a, ...) n, self[a] = n + 1, {[2] = a, ...} return self end repeat local x = o:f(n, 1) until #x > 2`)
	f.Add(`local t = setmetatable({}, {__call = select, __index = type}) for i = 3, 1, -1 do if not t.a or i % 2 == 0 then break end end return xpcall(t, error)`)
	f.Add(`local function f(a, b) while a < 3 and b do a = -a ^ 2 .. "" end return f end return loadstring("return ...")(f(4, 1), unpack({1, nil}))`)
	e := newQuietEngine()
	f.Fuzz(func(t *testing.T, source string) {
		reply := eval(t, e, source)
		for _, symptom := range []string{"runtime error", "cannot be compiled"} {
			if !strings.Contains(source, symptom) {
				require.NotContains(t, reply, symptom)
			}
		}
		require.Equal(t, ":1\r\n", eval(t, e, "return 1"))
	})
}
