package test

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/memory"
	"github.com/sluicedb/sluice/shard"
	"github.com/sluicedb/sluice/test/harness"
)

func TestTransactionsAnswerLikeRedis(t *testing.T) {
	answersLikeRedis(t, harness.Redis(t).Dial(t), harness.Sluice(t, "--shards=8").Dial(t), `
		EXEC; DISCARD; UNWATCH; WATCH; MULTI; EXEC
		MULTI; MULTI; SET a 1; EXEC
		MULTI; WATCH a; INCR a; EXEC
		MULTI; INCR a; GET; EXEC; MULTI; INCR a; NOSUCH x; EXEC; GET a
		MULTI; INCR a; LPUSH a x; INCR b; EXEC
		MULTI; INCR a; DISCARD; GET a; MULTI; INCR a; RESET; EXEC; GET a
		MULTI; SELECT 1; SET a other; EXEC; GET a; SELECT 0
		WATCH a; INCR a; MULTI; PING; EXEC; MULTI; PING; EXEC
		WATCH a; INCR a; UNWATCH; MULTI; PING; EXEC
		WATCH a; INCR a; MULTI; UNWATCH; EXEC
		WATCH a; INCR a; MULTI; DISCARD; MULTI; PING; EXEC
		WATCH a; SELECT 1; DEL a; MULTI; PING; EXEC; SELECT 0
		WATCH new; SET new 1; DEL new; MULTI; PING; EXEC
		WATCH new; DEL new; FLUSHDB; MULTI; SET a 1; EXEC
		WATCH a; FLUSHALL; MULTI; PING; EXEC`)
}

// keepBusy repeats a step on each client until the returned function is called.
func keepBusy(crowd harness.Crowd, step func(c *harness.Client, round int)) (stop func()) {
	var running sync.WaitGroup
	done := make(chan struct{})
	for i, c := range crowd {
		running.Go(func() {
			for round := i; ; round += len(crowd) {
				step(c, round)
				select {
				case <-done:
					return
				default:
				}
			}
		})
	}
	return sync.OnceFunc(func() {
		close(done)
		running.Wait()
	})
}

const accounts = 64

func account(number int) string { return fmt.Sprint("account:", number%accounts) }

// moveMoney leaves the sum of the accounts at 0.
func moveMoney(c *harness.Client, round int) {
	c.Pipeline([]string{"MULTI"}, []string{"DECRBY", account(round), "7"}, []string{"INCRBY", account(round / 3), "7"}, []string{"INCR", "moves"}, []string{"EXEC"})
}

func balance(c *harness.Client) (sum int64) {
	commands := [][]string{{"MULTI"}}
	for number := range accounts {
		commands = append(commands, []string{"INCRBY", account(number), "0"})
	}
	for _, amount := range c.Pipeline(append(commands, []string{"EXEC"})...)[accounts+1].Items {
		sum += amount.Int
	}
	return sum
}

// severalLoops lets transactions run at the same time on any machine.
var severalLoops = harness.Options{Args: []string{"--shards=8"}, Env: []string{"GOMAXPROCS=4"}}

func TestNoOneSeesHalfATransaction(t *testing.T) {
	node := harness.SluiceWith(t, severalLoops)
	c := node.Dial(t)
	defer keepBusy(harness.NewCrowd(t, node.Address, 8), moveMoney)()
	harness.Eventually(t, "many transactions have run", func() bool {
		for range 50 {
			require.Zero(t, balance(c))
		}
		return c.Do("INCRBY", "moves", "0").Int > 10_000
	})
}

func TestWatchLosesNoUpdate(t *testing.T) {
	node := harness.SluiceWith(t, severalLoops)
	const clients, updates = 8, 100
	var running sync.WaitGroup
	for _, c := range harness.NewCrowd(t, node.Address, clients) {
		running.Go(func() {
			for done := 0; done < updates; {
				seen := c.Pipeline([]string{"WATCH", "text"}, []string{"GET", "text"})[1].Text
				if !c.Pipeline([]string{"MULTI"}, []string{"SET", "text", seen + "x"}, []string{"INCR", "count"}, []string{"EXEC"})[3].Nil {
					done++
				}
			}
		})
	}
	running.Wait()
	converse(t, node.Dial(t), fmt.Sprintf("STRLEN text -> %d\nGET count -> \"%[1]d\"", clients*updates))
}

func TestAWatchSeesLimitersAndExpiry(t *testing.T) {
	node := harness.Sluice(t, "--shards=8")
	c, other := node.Dial(t), node.Dial(t)
	for _, step := range []struct{ command, outcome string }{
		{"RL.PEEK k 1/d", "[]"}, {"RL.TAKE k 1/d", "*nil"}, {"RL.TAKE k 1/d", "[]"}, {"DEL k", "*nil"},
	} {
		say(c, "WATCH k")
		say(other, step.command)
		say(c, "MULTI")
		assert.Equal(t, step.outcome, say(c, "EXEC"), step.command)
	}
	converse(t, c, "MULTI -> +OK\nSET k v PX 200 -> +QUEUED")
	watching := c.Pipeline([]string{"EXEC"}, []string{"WATCH", "k"}, []string{"EXISTS", "k"})[2].Int == 1
	harness.Eventually(t, "the key expires", func() bool { return say(other, "EXISTS k") == "0" })
	say(c, "MULTI")
	if outcome := say(c, "EXEC"); watching {
		assert.Equal(t, "*nil", outcome)
	}
}

func TestATransactionIsBounded(t *testing.T) {
	c := harness.Sluice(t, "--ephemeral", "--max-client-memory=1GiB").Dial(t)
	set := []string{"SET", "k", strings.Repeat("v", 1<<20)}
	say(c, "MULTI")
	assert.Contains(t, c.Pipeline(slices.Repeat([][]string{set}, 64)...)[63].Text, "at most 64 MiB")
	converse(t, c, "EXEC -> -EXECABORT\nDBSIZE -> 0")
}

func manyKeys(command string, count int) []string {
	args := []string{command}
	for i := range count {
		args = append(args, fmt.Sprint("key:", i))
	}
	return args
}

func TestLeavingDropsTheQueueAndItsMemory(t *testing.T) {
	node := harness.Sluice(t, "--shards=8")
	c, other := node.Dial(t), node.Dial(t)
	c.Pipeline(manyKeys("WATCH", 10_000), []string{"MULTI"}, []string{"SET", "k", "v"})
	harness.Eventually(t, "the watches are charged", func() bool { return other.Info("mem_clients_normal") > 1<<20 })
	c.Close()
	harness.Eventually(t, "they are freed", func() bool { return other.Info("mem_clients_normal") == 0 })
	assert.Equal(t, "0", say(other, "DBSIZE"))
}

// No command shows a shard's watches, so this test measures the heap that they take.
func TestLeavingEndsTheWatchesInEveryShard(t *testing.T) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	shards := shard.NewSet(8, memory.NewBudget(math.MaxInt64), shard.NewSteadyClock(nil).Now)
	defer shards.Close()
	before, caller := heap(), &shard.Caller{Room: 1 << 10}
	caller.Start(&access.User{})
	var args [][]byte
	for _, arg := range manyKeys("WATCH", 200_000) {
		args = append(args, []byte(arg))
	}
	batch := shards.NewBatch(nil, nil)
	batch.Add(caller, args)
	batch.Run()
	held := heap() - before
	require.Greater(t, held, 10e6)
	shards.End(caller)
	assert.Less(t, heap()-before, held/20)
}
