//go:build long

package test

import (
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

func TestOthersGetTheirTurnBetweenRunawayScripts(t *testing.T) {
	// With one core, all connections share one event loop.
	lone := harness.SluiceWith(t, harness.Options{Env: []string{"GOMAXPROCS=1"}}).Address
	cluster := harness.NewCluster(t, 3)
	leader, follower := cluster.Leader(0).Address, cluster.Follower(0).Address
	t.Run("lone node", func(t *testing.T) { takeTurnsWithRunaways(t, 1, lone, lone) })
	t.Run("leader", func(t *testing.T) { takeTurnsWithRunaways(t, 1, leader, leader, follower) })
	t.Run("follower", func(t *testing.T) { takeTurnsWithRunaways(t, 1, follower, leader, follower) })
	t.Run("follower and many connections", func(t *testing.T) { takeTurnsWithRunaways(t, 10, follower, leader, follower) })
}

// takeTurnsWithRunaways sends twenty scripts that count themselves and then never
// end. Meanwhile, a client of each address in others writes, and reads that count.
func takeTurnsWithRunaways(t *testing.T, senders int, address string, others ...string) {
	const runaways = 20
	counter := t.Name()
	var watchers harness.Crowd
	seen := map[*harness.Client]map[int64]bool{}
	for _, other := range others {
		watcher := harness.Dial(t, other)
		watchers, seen[watcher] = append(watchers, watcher), map[int64]bool{}
	}
	stop := keepBusy(watchers, func(c *harness.Client, _ int) {
		replies := c.Pipeline(
			[]string{"RL.TAKE", "unrelated", "1000000/s"},
			[]string{"EVAL", "return redis.call('INCR', KEYS[1])", "1", "unrelated counter"},
			[]string{"INCRBY", counter, "0"})
		for _, reply := range replies {
			assert.NotEqual(t, harness.Error, reply.Kind, reply.Text)
		}
		seen[c][replies[2].Int] = true
	})
	defer stop()

	runaway := []string{"EVAL", "redis.call('INCR', KEYS[1]) while true do local t = {tostring(os.clock()) .. 'x'} redis.call('GET', KEYS[1]) end", "1", counter}
	for _, reply := range slices.Concat(sendTogether(t, address, senders, slices.Repeat([][]string{runaway}, runaways/senders))...) {
		assert.Contains(t, reply.Text, "used up its budget")
	}
	stop()
	require.EqualValues(t, runaways, harness.Dial(t, address).Do("INCRBY", counter, "0").Int)
	for _, counts := range seen {
		assert.Greater(t, len(counts), runaways/senders/2, "the counts that another client saw")
	}
}

// sendTogether sends the same pipeline on several connections, and returns the replies of each.
func sendTogether(t *testing.T, address string, connections int, pipeline [][]string) [][]harness.Reply {
	var sending sync.WaitGroup
	replies := make([][]harness.Reply, connections)
	for i, c := range harness.NewCrowd(t, address, connections) {
		sending.Go(func() { replies[i] = c.Pipeline(pipeline...) })
	}
	sending.Wait()
	return replies
}
