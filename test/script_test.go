package test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

// Each script declares the account that it takes from, but not the one that it pays.
func TestScriptsOnUndeclaredKeysAreAtomicInACluster(t *testing.T) {
	t.Parallel()
	const clients, calls = 4, 150
	const pay = `
		redis.call("DECRBY", KEYS[1], 7)
		for i = 1, 2000 do end
		redis.call("INCRBY", ARGV[1], 7)
		return redis.call("INCR", "payments")`
	cluster := harness.NewCluster(t, 3)
	leader := cluster.Leader(0)
	crowd := append(harness.NewCrowd(t, leader.Address, clients/2), harness.NewCrowd(t, cluster.Follower(0).Address, clients/2)...)
	stop := keepBusy(harness.NewCrowd(t, leader.Address, 1), func(c *harness.Client, _ int) { assert.Zero(t, balance(c)) })
	defer stop()
	numbers := map[int64]bool{}
	for _, reply := range crowd.Do(calls, func(client, call int) []string {
		return []string{"EVAL", pay, "1", account(call + client%2), account(call + 1 - client%2)}
	}) {
		require.Equal(t, harness.Integer, reply.Kind, reply.Text)
		numbers[reply.Int] = true
	}
	stop()
	assert.Len(t, numbers, clients*calls)

	leader.Kill()
	cluster.AwaitLeaders()
	c := cluster.Leader(0).Dial(t)
	assert.Zero(t, balance(c))
	assert.EqualValues(t, clients*calls, c.Do("INCRBY", "payments", "0").Int)
}
