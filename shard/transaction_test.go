package shard

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/access"
)

func TestATransactionInALaneEqualsOneThatIsQueued(t *testing.T) {
	t.Parallel()
	whole, piecemeal, w := newLab(t, 4, labStart), newLab(t, 4, labStart), newWorkload(2)
	log := whole.startLog()
	commands := []string{
		"INCR @", "INCR @", "PEXPIRE @ $n", "PTTL @", "APPEND @ $n", "DEL @", "ZADD @ $score#", "ZCARD @", "RL.TAKE @ 5/s", "INCRBY @ x",
		"INCR @", "GET @", "GET other", "INCR", "NOSUCH @", "DEL @ other", "MULTI", "WATCH @", "DISCARD", "EXEC", "SELECT 1", "PING",
	}
	inLanes := 0
	for range 3000 {
		calls, key := []string{"MULTI"}, w.expand("$key")
		for range w.IntN(4) {
			calls = append(calls, w.expand(strings.ReplaceAll(commands[w.IntN(1+w.IntN(len(commands)))], "@", key)))
		}
		if calls = append(calls, "EXEC", "TYPE "+key); w.IntN(10) == 0 {
			calls = slices.Concat([]string{"WATCH " + key, "INCR " + key}, calls)
		}
		whole.now += w.wait()
		piecemeal.now = whole.now
		var want strings.Builder
		for _, call := range calls {
			want.WriteString(piecemeal.run(call))
		}
		whole.add(calls...)
		whole.batch.Run()
		require.Equal(t, want.String(), string(whole.batch.Replies(0, len(calls))), calls)
		if slices.ContainsFunc(whole.batch.calls, func(c call) bool { return c.queued > 0 }) {
			inLanes++
		}
		whole.batch.Reset()
	}
	assert.Greater(t, inLanes, 1000)
	replica := newLab(t, 1, whole.now)
	require.NoError(t, replica.Replay(log.records, 0))
	requireSameState(t, piecemeal.state(), replica.state(), "the replayed log")
}

// forgetfulLog takes changes, and then cannot keep them.
type forgetfulLog struct{ memoryLog }

func (*forgetfulLog) Err() error { return nil }

func TestOnlyTheExecOfATransactionInALaneIsInDoubt(t *testing.T) {
	l := newLab(t, 1, labStart)
	l.Serve(&forgetfulLog{memoryLog{failure: errors.New("broken")}})
	assert.Regexp(t, `^\+OK\r\n\+QUEUED\r\n-UNKNOWN .*broken\r\n$`, l.run("MULTI", "INCR n", "EXEC"))
}

func TestATransactionOnOneKeyNeedsPermission(t *testing.T) {
	l := newLab(t, 1, labStart)
	l.caller.Start(&access.User{Name: "tenant", Scope: access.NewScope([]string{"own:*"}, nil)})
	assert.Regexp(t, `^\+OK\r\n-NOPERM .*\r\n-EXECABORT `, l.run("MULTI", "INCR other", "EXEC"))
}
