package ratelimit_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/rule"
	"github.com/sluicedb/sluice/protocol"
	"github.com/sluicedb/sluice/test/commandtest"
)

const testPolicies = `{bucket: {limits: [3/d]}, log: {limits: [log:3/d]}, two: {limits: [100/s, fixed:3/d]},
	global: {limits: [sliding:3/d], scope: global}, wide: {limits: [1000000/d]}}`

func forEachScantNode(t *testing.T, test func(t *testing.T, n commandtest.PolicyNode)) {
	for _, shards := range []int{1, 8} {
		t.Run(fmt.Sprint(shards, " shards"), func(t *testing.T) {
			n := commandtest.WithPolicies(commandtest.NewNode(t, shards, scantMemory))
			n.Load(testPolicies)
			test(t, n)
		})
	}
}

// fill uses up the memory until the test ends, or until it calls free.
func fill(n *commandtest.Node) (free func()) {
	n.Budget.Charge(scantMemory)
	charged := scantMemory
	free = func() { n.Budget.Charge(-charged); charged = 0 }
	n.T.Cleanup(free)
	return free
}

// admitted makes ten calls, a second apart. Each # stands for the call's number.
func admitted(n *commandtest.Node, call string) (count int) {
	for i := range 10 {
		n.Now += rule.Second
		reply := n.Do("%s", strings.ReplaceAll(call, "#", fmt.Sprint(i)))
		require.Regexp(n.T, `^\[[01] `, reply, call)
		count += int(reply[1] - '0')
	}
	return count
}

func TestNewSubjectsAreLimitedWhenMemoryIsFull(t *testing.T) {
	forEachScantNode(t, func(t *testing.T, n commandtest.PolicyNode) {
		fill(n.Node)
		for _, call := range []string{
			"RL.CHECK u bucket", "RL.CHECK u log", "RL.CHECK u two ID #", "RL.CHECK u global",
			"RL.CHECKSECRET s3cret bucket", "RL.CHECK v log MAXWAIT 5",
			"RL.TAKE k 3/d,on_full=share", "RL.TAKE k fixed:3/d,on_full=share ID #",
			"RL.TAKEALL a 9/d,on_full=share 1 b log:3/d,on_full=share 1",
			"RL.TAKEALL {t}a 7/d,on_full=share 1 {t}b 7/d,on_full=share 1",
		} {
			n.Do("FLUSHALL") // or two of the subjects might happen to share
			assert.Equal(t, 3, admitted(n.Node, call), call)
		}
		assert.Equal(t, 3, admitted(n.Node, "RL.CHECK u bucket"))
		assert.Zero(t, decide(n.Node, "RL.POLICY PEEK u bucket").remaining)
		assert.Zero(t, decide(n.Node, "RL.POLICY ADJUST u bucket -3").remaining, "a refund came off shared usage")
		assert.EqualValues(t, 5, decide(n.Node, "RL.ADJUST k fixed:9/h,on_full=share 4").remaining)
		assert.Equal(t, outOfMemory, n.Do("RL.TAKE k 3/d"))
		assert.Equal(t, "[]", n.Do("KEYS policy:*"))

		// Each shared limiter must lie where a restart or a replica would put it.
		for name := range strings.SplitSeq(strings.Trim(n.Do("KEYS *"), "[]"), " ") {
			assert.Equal(t, "1", n.Do("EXISTS %s", name), name)
		}
	})
}

func TestKnownSubjectsKeepTheirOwnLimitersWhenMemoryIsFull(t *testing.T) {
	forEachScantNode(t, func(t *testing.T, n commandtest.PolicyNode) {
		policies := []string{"bucket", "log", "two", "global"}
		for _, name := range policies {
			decide(n.Node, "RL.CHECK {t}known %s ID first", name)
		}
		fill(n.Node)
		for _, name := range policies {
			assert.Equal(t, 3, admitted(n.Node, "RL.CHECK {t}stranger "+name), name)
			assert.EqualValues(t, 2, decide(n.Node, "RL.POLICY PEEK {t}known %s", name).remaining, name)
			assert.Equal(t, 2, admitted(n.Node, "RL.CHECK {t}known "+name+" ID #"), name)
		}
		assert.Equal(t, outOfMemory, n.Do("RL.POLICY ADJUST {t}known bucket -1 ID a"), "a refund that a retry would repeat")
	})
}

func TestRoomThatComesBackIsNoFreshQuota(t *testing.T) {
	forEachScantNode(t, func(t *testing.T, n commandtest.PolicyNode) {
		free := fill(n.Node)
		policies := []string{"bucket", "log", "two", "global"}
		for _, name := range policies {
			decide(n.Node, "RL.CHECK {t}a %s COST 2", name)
		}
		free()
		for _, name := range policies {
			assert.Equal(t, 1, admitted(n.Node, "RL.CHECK {t}a "+name), name)
			assert.Equal(t, 1, admitted(n.Node, "RL.CHECK {t}b "+name), "%s: the shared limiter was charged", name)
		}
		n.Now += rule.Hour
		assert.Equal(t, 3, admitted(n.Node, "RL.CHECK {t}late bucket"))
	})
}

func TestAFloodOfSubjectsStaysWithinTheReserve(t *testing.T) {
	forEachScantNode(t, func(t *testing.T, n commandtest.PolicyNode) {
		fill(n.Node)
		for i := range 4 * protocol.Slots {
			require.EqualValues(t, '[', n.Call([]byte("RL.CHECK"), fmt.Append(nil, "made-up-", i), []byte("global"))[0])
		}
		var keys int
		_, err := fmt.Sscan(n.Do("DBSIZE"), &keys)
		require.NoError(t, err)
		assert.LessOrEqual(t, keys, protocol.Slots)
		assert.Greater(t, keys, protocol.Slots*3/4, "the subjects are spread unevenly")
		assert.Less(t, n.Budget.Used()-scantMemory, int64(4<<20))
	})
}

func TestAKeysTextCannotAddToTheReserve(t *testing.T) {
	n := commandtest.NewNode(t, 1, scantMemory)
	fill(n)
	assert.Equal(t, 3, admitted(n, "RL.TAKE policy:p#:1d:{t} 3/d,on_full=share"))
}

func TestTheReserveHasACeiling(t *testing.T) {
	n := commandtest.NewNode(t, 1, scantMemory)
	fill(n)
	decide(n, "RL.TAKE k 3/d,on_full=share")
	n.Budget.Charge(64 << 20)
	defer n.Budget.Charge(-64 << 20)
	assert.Equal(t, 2, admitted(n, "RL.TAKE k 3/d,on_full=share"))
	assert.Equal(t, outOfMemory, n.Do("RL.TAKE k 4/d,on_full=share"))
}

func TestLongSubjectsTakeLittleMemory(t *testing.T) {
	forEachScantNode(t, func(t *testing.T, n commandtest.PolicyNode) {
		long := strings.Repeat("s", 30_000)
		for i := range 300 {
			require.EqualValues(t, 2, decide(n.Node, "RL.CHECK %s%d global", long, i).remaining)
		}
		assert.False(t, n.Budget.Exhausted())
		for _, subject := range []string{long, "{t}" + long, "a{" + long + "}", "a{b" + long, "}" + long} {
			n.Do("FLUSHALL")
			assert.Equal(t, 3, admitted(n.Node, "RL.CHECK "+subject+" bucket"))
			name := strings.Trim(n.Do("KEYS *"), `["]`)
			assert.Less(t, len(name), 300)
			assert.Equal(t, protocol.Slot([]byte(subject)), protocol.Slot([]byte(name)))
			assert.Equal(t, "1", n.Do("EXISTS %s", name))
		}

		for i := range 300 {
			decide(n.Node, "RL.TAKE %s%d 3/d,on_full=share", long, i)
		}
		assert.False(t, n.Budget.Exhausted())
	})
}

func TestIDsLeaveRoomForOtherKeys(t *testing.T) {
	forEachScantNode(t, func(t *testing.T, n commandtest.PolicyNode) {
		longID := strings.Repeat("i", 240)
		exhaust := func(key string) (count int) {
			for ; ; count++ {
				if reply := n.Do("RL.TAKE %s 1000000/d ID %s%d", key, longID, count); reply[0] == '-' {
					require.Contains(t, reply, "-OOM this key's IDs")
					return count
				}
			}
		}
		first := exhaust("hot")
		assert.Greater(t, first, 4000)
		assert.EqualValues(t, 1_000_000-first, decide(n.Node, "RL.TAKE hot 1000000/d ID %s0", longID).remaining, "a repeat")
		exhaust(strings.Repeat("k", 5000))
		for i := range 10_000 {
			require.EqualValues(t, 999_999-i, decide(n.Node, "RL.CHECK u wide ID %d", i).remaining)
		}
		assert.Equal(t, "[1 1 0 0 1000]", n.Do("RL.TAKE other 1/s ID a"))
	})
}

func TestARefundUnderAnIDThatMemoryHadNoRoomToKeepGivesBackNothing(t *testing.T) {
	forEachScantNode(t, func(t *testing.T, n commandtest.PolicyNode) {
		n.Do("RL.TAKE noted fixed:10/m ID first")
		n.Budget.Charge(scantMemory / 2)
		defer n.Budget.Charge(-scantMemory / 2)
		for _, key := range []string{"noted", "new"} {
			n.Do("RL.TAKE %s fixed:10/m COST 9 ID a", key)
			n.Now += 2 * rule.Minute
			n.Do("RL.TAKE %s fixed:10/m COST 10", key)
			assert.Zero(t, decide(n.Node, "RL.ADJUST %s fixed:10/m -9 ID a", key).remaining, key)
		}
	})
}

func TestAScriptThatHasWrittenMayFinishWhenMemoryIsFull(t *testing.T) {
	forEachScantNode(t, func(t *testing.T, n commandtest.PolicyNode) {
		n.Do("SET {t}count 0")
		filling := scantMemory - int(n.Budget.Used())
		n.Budget.Charge(filling)
		defer n.Budget.Charge(-filling)
		assert.Contains(t, n.Do(`EVAL "redis.call('SET', '{t}a', 1)" 0`), "OOM")
		assert.Equal(t, "+OK", n.Do(`EVAL "redis.call('INCR', '{t}count') return redis.call('SET', '{t}after', 1)" 0`))
		assert.Equal(t, outOfMemory, n.Do("SET {t}b 1"))

		assert.Contains(t, n.Do(`EVAL "redis.call('INCR', '{t}count') for i = 1, 1e5 do redis.call('SET', '{t}' .. i, 1) end" 0`), "OOM")
		assert.Less(t, n.Budget.Used(), int64(scantMemory+scantMemory/8))
	})
}
