package libraries

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

// In a failover trial, a client increments a key with its own name, and goes on
// after any error. It stops once the key "leader" has the new leader's port, and
// a Sentinel client only when it is also connected there.
//
// A plain client is given a follower, and the others the first leader. Those that
// can find the other nodes by themselves are given no more.

var modes = []string{"plain", "cluster", "sentinel"}

// A failoverOutcome is what one client saw of its counter.
type failoverOutcome struct {
	// Acknowledged counts the increments that succeeded, and Last is what the last one replied.
	Acknowledged int64 `json:"acknowledged"`
	Last         int64 `json:"last"`
}

func goRedisFailover(ctx context.Context, name string, client redis.UniversalClient) (outcome failoverOutcome) {
	defer func() { _ = client.Close() }()
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		port := client.Get(ctx, "leader").Val()
		count, err := client.Incr(ctx, name).Result()
		if err != nil {
			continue
		}
		outcome = failoverOutcome{outcome.Acknowledged + 1, count}
		if port != "" && (!strings.HasSuffix(name, "sentinel") || strings.Contains(client.Info(ctx, "server").Val(), "tcp_port:"+port)) {
			return outcome
		}
	}
	return failoverOutcome{}
}

func TestClientsFollowAFailover(t *testing.T) {
	t.Parallel()
	node, python := nodeProgram(t), pythonProgram(t)
	cluster := harness.NewCluster(t, 3)
	leader, follower := cluster.Leader(0), cluster.Follower(0)
	args := []string{leader.Port(), follower.Port()}
	scripts := []*harness.Process{
		harness.Start(t, node, harness.Options{Args: append([]string{scriptPath(t, "node/failover.js")}, args...)}),
		harness.Start(t, python, harness.Options{Args: append([]string{scriptPath(t, "python/failover.py")}, args...)}),
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*harness.Patience)
	defer cancel()
	var running sync.WaitGroup
	var mutex sync.Mutex
	outcomes := make(map[string]failoverOutcome)
	for name, client := range map[string]redis.UniversalClient{
		"go-redis,plain":    redis.NewClient(&redis.Options{Addr: follower.Address}),
		"go-redis,cluster":  redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{leader.Address}}),
		"go-redis,sentinel": redis.NewFailoverClient(&redis.FailoverOptions{MasterName: "mymaster", SentinelAddrs: []string{leader.Address}}),
	} {
		running.Go(func() {
			outcome := goRedisFailover(ctx, name, client)
			mutex.Lock()
			defer mutex.Unlock()
			outcomes[name] = outcome
		})
	}

	var names []string
	c := follower.Dial(t)
	for _, library := range []string{"ioredis", "node-redis", "go-redis", "redis-py"} {
		for _, mode := range modes {
			name := library + "," + mode
			harness.Eventually(t, name+" is counting", func() bool { return c.Do("EXISTS", name).Int == 1 })
			names = append(names, name)
		}
	}
	leader.Kill()
	heir := cluster.Leader(0).Port()
	harness.Eventually(t, "the new leader takes writes", func() bool { return c.Do("SET", "leader", heir).Text == "OK" })

	running.Wait()
	for _, script := range scripts {
		require.Zero(t, script.Wait())
		require.NoError(t, json.Unmarshal(lastLine(script.Log()), &outcomes))
	}
	for _, name := range names {
		outcome := outcomes[name]
		assert.Greater(t, outcome.Acknowledged, int64(1), name)
		assert.GreaterOrEqual(t, outcome.Last, outcome.Acknowledged, "%s has lost increments", name)
		assert.Equal(t, fmt.Sprint(outcome.Last), c.Do("GET", name).Text, name)
	}
}

func scriptPath(t *testing.T, script string) string {
	path, err := filepath.Abs(script)
	require.NoError(t, err)
	require.FileExists(t, path) // which also has go test notice a change to it
	return path
}

func lastLine(output string) []byte {
	lines := strings.Split(strings.TrimSpace(output), "\n")
	return []byte(lines[len(lines)-1])
}
