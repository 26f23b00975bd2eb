package shard

import (
	"bytes"
	"fmt"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/memory"
)

// keyIn returns a key that the set keeps in this shard.
func (s *Set) keyIn(shard int) string {
	for i := 0; ; i++ {
		key := fmt.Sprint("key", i)
		if number, _ := s.keyspaces.Locate([]byte(key)); number == shard {
			return key
		}
	}
}

// oneWord makes a script fit for lab.run.
func oneWord(script string) string { return strings.Join(strings.Fields(script), "--[[]]") }

func TestAScriptHoldsOnlyTheShardsThatItUses(t *testing.T) {
	l := newLab(t, 4, labStart)
	declared, undeclared := l.keyIn(2), l.keyIn(1)
	for _, busy := range []int{0, 3} {
		l.shards[busy].writer.Lock()
		defer l.shards[busy].writer.Unlock()
	}
	script := oneWord(`redis.call("TIME") redis.call("RL.TAKE", "{" .. KEYS[1] .. "}", "5/s") return redis.call("INCR", KEYS[1]) + redis.call("INCR", ARGV[1])`)
	call := fmt.Sprint("EVAL ", script, " 1 ", declared, " ", undeclared)
	assert.Equal(t, ":2\r\n", l.run(call))
	assert.Equal(t, "+OK\r\n+QUEUED\r\n+QUEUED\r\n*2\r\n:2\r\n:5\r\n", l.run("MULTI", "INCR "+declared, call, "EXEC"))
}

// Each script here finds a shard that it cannot have, sooner or later, and has to
// start again. It must end as it does where there is only one shard.
func TestAScriptThatStartsAgainLeavesNoTrace(t *testing.T) {
	t.Parallel()
	const shards = 16
	many, one, w := newLab(t, shards, labStart), newLab(t, 1, labStart), newWorkload(1)
	log := many.startLog()
	script := oneWord(`
		local call, replies = {}, {}
		for _, arg in ipairs(ARGV) do
			if arg ~= ";" then
				call[#call + 1] = arg
			else
				local reply = redis.pcall(unpack(call))
				replies[#replies + 1], call = type(reply) == "table" and #reply or reply, {}
			end
		end
		return replies`)
	for round := range 1500 {
		late := w.IntN(shards)
		call := "EVAL " + script + " 1 " + many.keyIn((late+1)%shards)
		commands := make([]string, 1+w.IntN(8))
		for i := range commands {
			commands[i] = w.expand([]string{"$collection", "$collection", "$plain", "$upheaval", "RL.TAKE $limiter 500/s"}[w.IntN(5)])
		}
		calls := []string{call + " " + strings.Join(commands, " ; ") + " ; INCR " + many.keyIn(late) + " ;"}
		if round%4 == 0 {
			calls = []string{"MULTI", w.expand("ZADD $zset $score#"), "INCR n", calls[0], "EXEC"}
		}
		many.now += 1 + w.wait()
		one.now = many.now
		many.shards[late].now = time.Duration(many.now)*time.Millisecond + 1
		require.Equal(t, one.run(calls...), many.run(calls...), "round %d", round)
		if round%50 == 0 {
			requireSameState(t, one.state(), many.state(), "the node with many shards")
		}
	}
	replica := newLab(t, 3, many.now)
	require.NoError(t, replica.Replay(log.records, 0))
	requireSameState(t, one.state(), replica.state(), "the replayed log")
}

func TestAScriptThatCannotBeTakenBackRunsOnce(t *testing.T) {
	for name, command := range map[string]string{
		"large value": `redis.call("APPEND", "{" .. KEYS[1] .. "}large", "x")`,
		"receipt":     `redis.call("RL.TAKE", "{" .. KEYS[1] .. "}limit", "1/d", "ID", "a")[1]`,
		"all keys":    `redis.call("DBSIZE")`,
	} {
		var replies []string
		for _, shards := range []int{1, 4} {
			l := newLab(t, shards, labStart)
			key := l.keyIn(0)
			l.run("SET {" + key + "}large " + strings.Repeat("x", 1<<20))
			l.shards[shards-1].now = time.Duration(l.now)*time.Millisecond + 1
			replies = append(replies, l.run("EVAL "+oneWord(`return {redis.call("INCR", KEYS[1]), `+command+`}`)+" 1 "+key))
		}
		assert.Equal(t, replies[0], replies[1], name)
	}
}

func TestAScriptThatStartsAgainBreaksOnlyTheWatchesOfWhatItWrites(t *testing.T) {
	l := newLab(t, 4, labStart)
	read, late := l.keyIn(0), l.keyIn(1)
	l.shards[1].now = time.Duration(l.now)*time.Millisecond + 1
	script := "EVAL " + oneWord(`redis.call("GET", KEYS[1]) return redis.call("INCR", ARGV[1])`) + " 1 " + read + " " + late
	l.run("SET "+read+" 1", "WATCH "+read, script)
	assert.Equal(t, "+OK\r\n+QUEUED\r\n*1\r\n:2\r\n", l.run("MULTI", script, "EXEC"))
}

func TestAScriptThatStartsAgainPublishesOnce(t *testing.T) {
	l, broker := newLab(t, 4, labStart), new(recordingBroker)
	l.batch = l.NewBatch(brokerHost{broker: broker}, nil)
	l.shards[1].now = time.Duration(l.now)*time.Millisecond + 1
	script := oneWord(`redis.call("PUBLISH", "news", "once") return redis.call("INCR", ARGV[1])`)
	assert.Equal(t, ":1\r\n", l.run("EVAL "+script+" 1 "+l.keyIn(0)+" "+l.keyIn(1)))
	assert.Equal(t, []string{"once"}, broker.payloads)
}

// newSharedLab is one more caller of a set, for another goroutine.
func newSharedLab(t *testing.T, set *Set) *lab {
	l := &lab{t: t, Set: set, batch: set.NewBatch(nil, nil)}
	l.caller.Start(&access.User{Name: "default"})
	return l
}

func TestScriptsOnUndeclaredKeysAreAtomicAndDoNotDeadlock(t *testing.T) {
	t.Parallel()
	const accounts, callers, rounds = 8, 6, 2000
	set := NewSet(accounts, memory.NewBudget(1<<30), NewSteadyClock(nil).Now)
	defer set.Close()
	move := oneWord(`
		local time = redis.call("TIME")
		local now = time[1] * 1e6 + time[2]
		for i, key in ipairs({KEYS[1], ARGV[1]}) do
			assert(now >= tonumber(redis.call("HGET", key, "at") or 0), "time ran backwards")
			redis.call("HSET", key, "at", now)
			redis.call("HINCRBY", key, "money", i == 1 and -7 or 7)
		end
		redis.call("INCR", "moves")
		return 0`)
	audit := oneWord(`
		local sum = 0
		for _, key in ipairs(ARGV) do sum = sum + (redis.call("HGET", key, "money") or 0) end
		return sum`)
	var keys []string
	for number := range accounts {
		keys = append(keys, set.keyIn(number))
	}
	var running sync.WaitGroup
	for seed := range uint64(callers) {
		running.Go(func() {
			l, w := newSharedLab(t, set), newWorkload(seed)
			for range rounds {
				from, to := keys[w.IntN(accounts)], keys[w.IntN(accounts)]
				call := "EVAL " + move + " 1 " + from + " " + to
				replies := l.run(call, "MULTI", "HINCRBY "+to+" money 1", call, "HINCRBY "+from+" money -1", "EXEC", "EVAL "+audit+" 1 "+to+" "+strings.Join(keys, " "))
				if !assert.Regexp(t, `^:0\r\n\+OK\r\n(\+QUEUED\r\n){3}\*3\r\n:\S+\r\n:0\r\n:\S+\r\n:0\r\n$`, replies) {
					return
				}
			}
		})
	}
	running.Wait()
	assert.Equal(t, fmt.Sprintf(":%d\r\n", 2*callers*rounds), newSharedLab(t, set).run("INCRBY moves 0"))
}

func TestSlowScriptsAreRunAfterOtherCallers(t *testing.T) {
	l := newLab(t, 1, labStart)
	other := newSharedLab(t, l.Set)
	l.caller.Room, other.caller.Room = math.MaxInt32, math.MaxInt32
	slow := oneWord(fmt.Sprintf(`for i = 1, %d do end return redis.call("INCR", "n")`, slowBudgetSteps))
	input := []byte(strings.Repeat("EVAL "+slow+" 0\n", 3) + "MULTI\nEVAL " + slow + " 0\nEXEC\nINCR n")
	for line := range bytes.Lines(input) {
		l.batch.Add(&l.caller, bytes.Fields(line))
	}
	first := l.batch.Len()
	l.batch.Add(&other.caller, bytes.Fields([]byte("GET n")))

	l.batch.Execute()
	clear(input) // as a loop's next read would
	require.False(t, l.batch.Commit())
	assert.False(t, l.batch.Ready(0, first))
	require.True(t, l.batch.Ready(first, first+1))
	assert.Equal(t, "$1\r\n1\r\n", string(l.batch.Replies(first, first+1)))

	l.batch.Wait()
	assert.Equal(t, ":1\r\n:2\r\n:3\r\n+OK\r\n+QUEUED\r\n*1\r\n:4\r\n:5\r\n", string(l.batch.Replies(0, first)))
	assert.EqualValues(t, first+1, l.Counts().Commands.Load())
	l.batch.Reset()
	assert.Equal(t, ":6\r\n", l.run("INCR n"))
}

type countingLog struct {
	memoryLog
	appends atomic.Int32
}

func (c *countingLog) Append([]byte, int64) { c.appends.Add(1) }

func TestAScriptOnABusyShardIsDeferredBehindOtherCallers(t *testing.T) {
	l := newLab(t, 4, labStart)
	other := newSharedLab(t, l.Set)
	other.batch = l.batch
	busy, free := l.keyIn(0), l.keyIn(1)
	script := "EVAL " + oneWord(`return redis.call("APPEND", KEYS[1], ARGV[1])`) + " 1 "
	l.add(script+free+" a", script+busy+" b", script+free+" c", "GET "+free)
	other.add(script+free+" x", "GET "+free)

	// The log shows how far the batch is. A read would make the free shard busy too.
	log := new(countingLog)
	l.Serve(log)
	l.shards[0].writer.Lock()
	var running sync.WaitGroup
	running.Go(l.batch.Run)
	assert.Eventually(t, func() bool { return log.appends.Load() == 2 }, time.Minute, time.Millisecond)
	l.shards[0].writer.Unlock()
	running.Wait()
	assert.Regexp(t, `^:[12]\r\n:1\r\n:3\r\n\$3\r\n(ax|xa)c\r\n$`, string(l.batch.Replies(0, 4)))
	assert.Regexp(t, `^:[12]\r\n\$`, string(l.batch.Replies(4, 6)))
}
