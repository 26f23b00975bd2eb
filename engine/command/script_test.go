package command_test

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/commandtest"
)

func limiterScript(t testing.TB, name string) []byte {
	source, err := os.ReadFile("../../bench/scripts/" + name + ".lua")
	require.NoError(t, err)
	return source
}

func evalArgs(source []byte, rest string) [][]byte {
	return append([][]byte{[]byte("EVAL"), source}, bytes.Fields([]byte(rest))...)
}

func TestClassicLimiterScripts(t *testing.T) {
	for _, name := range []string{"bucket", "log"} {
		n, args := commandtest.NewNode(t, 4, commandtest.AmpleMemory), evalArgs(limiterScript(t, name), "1 k 2 1000")
		assert.Regexp(t, `^\[1 2 1 0 `, n.Call(args...), name)
		assert.Regexp(t, `^\[1 2 0 0 `, n.Call(args...), name)
		n.Now += 999
		assert.Regexp(t, `^\[0 2 0 (1|2) `, n.Call(args...), name)
		n.Now++
		assert.Regexp(t, `^\[1 2 `, n.Call(args...), name)
	}
}

func TestScriptsPayForExpensiveCommands(t *testing.T) {
	n := commandtest.NewNode(t, 4, commandtest.AmpleMemory)
	repeat := func(call string) string {
		return n.Call(evalArgs([]byte("for i = 1, 20000 do redis.call("+call+") end"), "0")...)
	}
	repeat("'set', i, 1")
	require.Equal(t, "20000", n.Do("DBSIZE"))
	n.Call(evalArgs([]byte("redis.call('set', 'large', ('x'):rep(2^19))"), "0")...)
	for _, call := range []string{
		"'keys', 'x*'", "'scan', 0, 'match', 'x*', 'count', 1e9", "'incrbyfloat', 'f', 0.1", "'increx', 'f', 'byfloat', 0.1",
		"'zadd', 'z', '2.2250738585072011e-308', 'a'", "'append', 'large', 'x'", "'flushall'",
	} {
		t.Run(call, func(t *testing.T) {
			assert.Contains(t, repeat(call), "used up its budget")
		})
	}
	assert.Equal(t, "nil", repeat("'incr', 'n'"))
}

func TestTheScriptsOfATransactionShareABudget(t *testing.T) {
	const (
		count = `EVAL "return redis.call('incr', KEYS[1])" 1 n`
		// os.clock counts steps, and a whole budget is 0.3, so this takes two thirds of one.
		heavy   = `EVAL "while os.clock() < 0.2 do end return 7" 0`
		runaway = `EVAL "while true do end" 0`
		stopped = `-ERR script stopped: it used up its budget[^-]*`
		notRun  = `-ERR script not run: the earlier scripts of this transaction used up their budget of 30000000 steps`
	)
	n := commandtest.NewNode(t, 4, commandtest.AmpleMemory)
	transaction := func(calls ...string) string {
		require.Equal(t, "+OK", n.Do("MULTI"))
		for _, call := range calls {
			require.Equal(t, "+QUEUED", n.Do("%s", call))
		}
		return n.Do("EXEC")
	}
	assert.Regexp(t, `^\[1 `+stopped+notRun+" "+notRun+` 2\]$`, transaction(count, runaway, runaway, count, "INCR n"))
	assert.Equal(t, "3", n.Do(count), "a script outside a transaction has a budget of its own")
	assert.Equal(t, "[4 5]", transaction(count, count), "so has the next transaction")
	assert.Equal(t, "[7 7 "+notRun+"]", transaction(heavy, heavy, heavy), "a script that has started runs to its end")
}
