package test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/protocol"
	"github.com/sluicedb/sluice/test/harness"
)

func theSlotMapIsTrue(t *testing.T, c *harness.Cluster) {
	leaders, ids := c.AwaitLeaders(), make(map[*harness.Node]string)
	for _, node := range c.Nodes {
		ids[node] = node.Dial(t).Do("CLUSTER", "MYID").Text
		assert.Regexp(t, "^[0-9a-f]{40}$", ids[node])
	}
	var slots []string
	ranges := make(map[*harness.Node][]any)
	for shard, leader := range leaders {
		first, last := protocol.SlotsOf(shard, len(leaders))
		slots = append(slots, fmt.Sprintf(`[%d %d ["127.0.0.1" %s %q []]]`, first, last, leader.Port(), ids[leader]))
		ranges[leader] = append(ranges[leader], first, last)

		// Only the node that runs a call counts it.
		client := leader.Dial(t)
		before := client.Info("decisions_allowed")
		c.Follower(shard).Dial(t).Do("RL.TAKE", keyOn(shard, "k"), "9/d")
		assert.Equal(t, before+1, client.Info("decisions_allowed"))
	}
	for _, node := range c.Nodes {
		client := node.Dial(t)
		assert.Equal(t, fmt.Sprint(slots), say(client, "CLUSTER SLOTS"))
		shards, lines := say(client, "CLUSTER SHARDS"), client.Do("CLUSTER", "NODES").Text
		for _, leader := range c.Nodes {
			require.Len(t, ranges[leader], 4, "each node leads two shards")
			assert.Contains(t, shards, fmt.Sprintf(`["slots" %v "nodes" [["id" %q "port" %s "ip" "127.0.0.1"`, ranges[leader], ids[leader], leader.Port()))
			flags := map[bool]string{true: "myself,master", false: "master"}[leader == node]
			assert.Regexp(t, fmt.Sprintf(`(?m)^%s %s@\d+ %s - 0 0 0 connected `, ids[leader], leader.Address, flags)+fmt.Sprintf("%d-%d %d-%d$", ranges[leader]...), lines)
		}
		assert.Regexp(t, `(?s)^cluster_state:ok\r\n.*cluster_slots_ok:16384\r\n.*cluster_known_nodes:3\r\ncluster_size:3\r\n`, client.Do("CLUSTER", "INFO").Text)
		converse(t, client, "CLUSTER KEYSLOT foo -> 12182\nREADONLY -> +OK\nWAIT 1 0 -> 1")
	}
}

func clusterToolsWork(t *testing.T, c *harness.Cluster) {
	node := c.Nodes[0].Process
	for shard := range 6 {
		assert.Equal(t, "1,100,99,0,600", runTool(t, "redis-cli", node, "-c", "--csv", "RL.TAKE", keyOn(shard, "k"), "100/m"))
	}
	assert.Contains(t, runTool(t, "redis-cli", node, "--cluster", "check", node.Address), "All 16384 slots covered")

	output := runTool(t, "redis-benchmark", node, "--cluster", "-q", "-n", "600", "-c", "12", "-t", "set,get,incr,mset")
	assert.Contains(t, output, "Cluster has 3 master nodes")
	assert.Equal(t, 4, strings.Count(output, "requests per second"), output)
	assert.NotContains(t, output, "WARNING")
}

func backupsMoveBetweenShardCounts(t *testing.T, c *harness.Cluster) {
	lone, smaller := harness.Sluice(t, "--ephemeral"), harness.NewCluster(t, 1, "--groups=2", "--replicas=1").Nodes[0]
	fillWithEveryType(lone.Dial(t))
	name := lone.Dial(t).Do("SCRIPT", "LOAD", countingScript).Text
	first := backUp(t, lone)
	succeedsOn(t, c.Nodes[0].Process, "restore", first)
	failsOn(t, c.Nodes[1].Process, "--replace", "restore", first)
	converse(t, c.Nodes[1].Dial(t), "RL.TAKE limiter 10/366d COST 4 ID first -> [1 10 6")

	succeedsOn(t, smaller.Process, "restore", backUp(t, c.Nodes[2].Process))
	converse(t, smaller.Dial(t), `
		RL.TAKE limiter 10/366d COST 4 ID first -> [1 10 6
		RL.TAKE limiter 10/366d -> [1 10 5
		EVALSHA `+name+` 1 n -> 1
		DEL limiter n -> 2`)
	assertSameKeys(t, lone.Dial(t), smaller.Dial(t), 0)
}

func importFillsACluster(t *testing.T, c *harness.Cluster) {
	redis := harness.Redis(t)
	fillWithEveryType(redis.Dial(t))
	succeedsOn(t, c.Nodes[0].Process, "import", "--from", "redis://"+redis.Address)
	assertSameKeys(t, redis.Dial(t), c.Nodes[1].Dial(t), time.Minute)
}

func statusShowsNodesAndShards(t *testing.T, c *harness.Cluster) {
	node := c.Nodes[0].Process
	output := succeedsOn(t, node, "cluster", "status")
	for _, member := range c.Nodes {
		assert.Regexp(t, fmt.Sprintf(`(?m)^%s +up +%s +%s +2 +6\b`, member.Name, member.Address, member.PeerAddress), output)
	}
	assert.Regexp(t, `(?m)^5 +10-11 +13654-16383 +`+c.Leader(5).Name+` +\d+ +\d+ +[abc] \d+, [abc] \d+, [abc] \d+$`, output)

	var topology command.Topology
	require.NoError(t, json.Unmarshal([]byte(succeedsOn(t, node, "cluster", "status", "--json")), &topology))
	assert.Len(t, topology.Shards, defaultShards)

	failsOn(t, node, `no member is named "z"`, "cluster", "remove", "z")
	failsOn(t, node, `no member is named " "`, "cluster", "remove", " ")
	failsOn(t, harness.Sluice(t, "--ephemeral"), "cluster support disabled", "cluster", "status")
}

func TestNodesJoinAndLeaveByCommand(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t, 3, "--groups=2")
	first := c.Nodes[0]
	name := first.Dial(t).Do("SCRIPT", "LOAD", countingScript).Text
	count := func(node *harness.Node, want string) {
		converse(t, node.Dial(t), fmt.Sprintf("EVALSHA %s 1 %s -> %s\nEVALSHA %[1]s 1 %[4]s -> %[3]s", name, keyOn(0, "n"), want, keyOn(5, "n")))
	}
	count(first, "1")

	added := c.Join()
	assert.Regexp(t, `(?m)^d +up `, succeedsOn(t, added.Process, "cluster", "rebalance"))
	// The node that is asked is the one that leaves.
	assert.NotRegexp(t, `(?m)^a `, succeedsOn(t, first.Process, "cluster", "remove", "a"))
	assert.Zero(t, first.Wait())
	count(added, "2")
}

func TestTheLocalClusterScript(t *testing.T) {
	t.Parallel()
	script, err := filepath.Abs("../scripts/local-cluster")
	require.NoError(t, err)
	require.FileExists(t, script) // which also has go test notice a change to it
	port := harness.LastingPorts(t, 0, 1, 2, 100, 101, 102)
	// The script builds Sluice. With the harness's own build flags, it finds every package compiled.
	env := []string{fmt.Sprint("PORT=", port), "GOFLAGS=" + os.Getenv("GOFLAGS") + " -pgo=off -buildvcs=false"}
	harness.Binary(t)
	run := harness.Start(t, harness.Program(t, "bash"), harness.Options{Args: []string{script, harness.SteadyLeaders}, Env: env})
	// Only the script can stop the nodes, so it must not be killed.
	defer func() {
		if !run.Exited() {
			run.Signal(syscall.SIGTERM)
			run.Wait()
		}
	}()
	advice := run.AwaitLog(`Try: +redis-cli -p (\d+) (.+)\nThen: kill -9 (\d+)\nAnd: +redis-cli -p (\d+) `)
	require.NotNil(t, advice)
	converse(t, harness.Dial(t, "127.0.0.1:"+advice[1]), advice[2]+" -> [1 5 4")
	pid, _ := strconv.Atoi(advice[3])
	require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
	survivor := harness.Dial(t, "127.0.0.1:"+advice[4])
	harness.Eventually(t, "another node decides", func() bool { return strings.HasPrefix(say(survivor, advice[2]), "[1 5") })
}
