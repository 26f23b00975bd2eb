package ratelimit_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/rule"
	"github.com/sluicedb/sluice/test/commandtest"
)

const (
	scantMemory = 4 << 20
	outOfMemory = "-OOM command not allowed when used memory > 'maxmemory'."
)

// flood drains new limiters for a minute until one is refused, and returns how many were not.
func flood(n *commandtest.Node, prefix string) (admitted int) {
	for ; admitted < scantMemory; admitted++ {
		if reply := n.Do("RL.TAKE %s:%0100d 1/m", prefix, admitted); reply != "[1 1 0 0 60000]" {
			require.Equal(n.T, outOfMemory, reply)
			return admitted
		}
	}
	require.Fail(n.T, "memory has no bound")
	return 0
}

func TestFullMemoryRefusesOnlyWhatNeedsMore(t *testing.T) {
	for _, shards := range []int{1, 8} {
		n := commandtest.NewNode(t, shards, scantMemory)
		for _, algorithm := range algorithmNames {
			decide(n, "RL.TAKE %[1]s %[1]s:10/h", algorithm)
		}
		decide(n, "RL.TAKE named fixed:10/h COST 4 ID a")
		decide(n, "RL.ACQUIRE slots 5 1000 a")
		admitted := flood(n, "flood")
		require.Positive(t, admitted)
		n.Now++

		for _, call := range []string{
			"RL.TAKE new 1/s", "RL.LEASE new 1/s 1", "RL.ADJUST new 1/s 1", "CL.THROTTLE new 1 1 1", "RL.BLOCK new 1",
			"RL.TAKEALL bucket 10/h 1 new 1/s 1", "RL.TAKE bucket 10/h ID a", "RL.TAKE log log:10/h",
			"RL.TAKE bucket log:10/h", "RL.ACQUIRE slots 5 1000 b", "RL.ACQUIRE new 5 1000 a",
		} {
			assert.Equal(t, outOfMemory, n.Do("%s", call), call)
		}
		for _, algorithm := range []string{"bucket", "leaky", "fixed", "sliding"} {
			assert.EqualValues(t, 8, decide(n, "RL.TAKE %[1]s %[1]s:10/h", algorithm).remaining, algorithm)
		}
		for _, step := range [][2]string{
			{"RL.PEEK new 1/s", "[1 1 1 0 0]"},
			{"RL.TAKE new 1/s COST 2", "[0 1 1 -1 0]"},
			{"RL.TAKE named fixed:10/h COST 4 ID a", "[1 10 6 0 3599999]"},
			{"RL.TAKE named fixed:10/h", "[1 10 5 0 3599999]"},
			{"RL.RETURN named fixed:10/h a 4", "4"},
			{"RL.BLOCK fixed 1000", "+OK"},
			{"RL.ACQUIRE slots 5 1000 a", "[1 5 4 0 1000]"},
			{"RL.RELEASE slots a", "1"},
			{"EXISTS new", "0"},
		} {
			assert.Equal(t, step[1], n.Do("%s", step[0]), step[0])
		}
		for i := range admitted {
			require.Equal(t, "[0 1 0 59999 59999]", n.Do("RL.TAKE flood:%0100d 1/m", i), "a limiter was evicted")
		}
	}
}

func TestExpiredLimitersAndIDsMakeRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := commandtest.NewNode(t, 8, scantMemory)
		for i := range 1000 {
			decide(n, "RL.TAKE hot log:1000/s ID %d", i)
		}
		first := flood(n, "first")
		n.Now += 8 * rule.Hour

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		n.Shards.Reclaim(ctx)
		assert.Zero(t, n.Budget.Used())
		assert.Greater(t, flood(n, "again"), first/2)
	})
}

func TestLimiterCommandsStopAtTheirBounds(t *testing.T) {
	n := commandtest.NewNode(t, 8, commandtest.AmpleMemory)
	do := func(line string) string { return n.Call(bytesOf(strings.Fields(line))...) }

	id, key := strings.Repeat("i", 256), strings.Repeat("k", 64<<10)
	assert.Equal(t, "[1 1 0 0 1000]", do("RL.TAKE "+key+" 1/s ID "+id))
	assert.Equal(t, "1", do("RL.RETURN "+key+" 1/s "+id+" 1"))
	assert.Contains(t, do("RL.TAKE k 1/s ID i"+id), "1 to 256 bytes")
	assert.Contains(t, do("RL.TAKE k"+key+" 1/s"), "at most 65536 bytes")
	assert.Contains(t, do("RL.BLOCK k"+key+" -1"), "at most 65536 bytes")

	var limits strings.Builder
	for i := range 1024 {
		fmt.Fprintf(&limits, " k%d 1/s 1", i)
	}
	assert.Contains(t, do("RL.TAKEALL k 1/s 1"+limits.String()), "at most 1024 limits")
	assert.Equal(t, 1024, strings.Count(do("RL.TAKEALL"+limits.String()), "[1 1 0 0 1000]"))

	for _, algorithm := range algorithmNames {
		adjust := fmt.Sprintf("RL.ADJUST %[1]s %[1]s:%[2]d/366d %[2]d", algorithm, rule.MaxAmount)
		for range 1000 {
			require.Zero(t, decide(n, "%s", adjust).remaining)
		}
		assert.Contains(t, do(adjust), "may not exceed 1000000000000000000")
	}
}

func bytesOf(words []string) (args [][]byte) {
	for _, word := range words {
		args = append(args, []byte(word))
	}
	return args
}

func TestManyHoldersLapseInTurn(t *testing.T) {
	const slots = 1000
	n := commandtest.NewNode(t, 1, commandtest.AmpleMemory)
	for i := range int64(slots) {
		require.Equal(t, decision{1, slots, slots - i - 1, 0, i + 1}, decide(n, "RL.ACQUIRE k %d %d old%d", slots, i+1, i))
	}
	n.Now += slots / 2
	assert.Equal(t, "0", n.Do("RL.RELEASE k old%d", slots/2-1))
	for i := range int64(slots / 2) {
		require.Equal(t, slots/2-i-1, decide(n, "RL.ACQUIRE k %d %d new%d", slots, slots, i).remaining)
	}
	assert.Equal(t, decision{0, slots, 0, 1, slots}, decide(n, "RL.ACQUIRE k %d 1 late", slots))
}
