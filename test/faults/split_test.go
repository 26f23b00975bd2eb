package faults

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

const (
	defaultShards = 12
	// A busy machine starves no leader for this long, so leaders change only when they are told to.
	steadyLeaders = "--election-timeout=2s"
)

// fillShards gives each shard a charge with an ID and a block, and loads a script. It returns the checks that all is still there.
func (c cluster) fillShards(n *harness.Node, prefix string) (checks string) {
	script := c.insist(n, "SCRIPT", "LOAD", "return '"+prefix+"'").Text
	for shard := range defaultShards {
		charged, blocked := harness.KeyOn(shard, defaultShards, prefix+"charged"), harness.KeyOn(shard, defaultShards, prefix+"blocked")
		c.insist(n, "RL.TAKE", charged, "10/366d", "COST", "4", "ID", "first")
		c.insist(n, "RL.BLOCK", blocked, "-1")
		checks += fmt.Sprintf(`
			RL.PEEK %s 10/366d -> [1 10 6
			RL.TAKE %s 10/366d -> [0 10 0 -1
			EVALSHA %s 1 %[1]s -> %[4]q`, charged, blocked, script, prefix)
	}
	return checks
}

// repeatsOf returns the checks that the charges of fillShards are still known by their IDs.
func repeatsOf(prefix string) (checks string) {
	for shard := range defaultShards {
		checks += "RL.TAKE " + harness.KeyOn(shard, defaultShards, prefix+"charged") + " 10/366d COST 4 ID first -> [1 10 6\n"
	}
	return checks
}

// watchShards watches two keys of each shard. The function that it returns changes one key of each
// pair, and checks that only the transactions which watch those keys fail.
func (c cluster) watchShards() (check func()) {
	var clients []*harness.Client
	keyOf := func(i int) string { return harness.KeyOn(i/2, defaultShards, fmt.Sprint("watched", i)) }
	for i := range 2 * defaultShards {
		clients = append(clients, c.Nodes[i%len(c.Nodes)].Dial(c.t))
		require.Equal(c.t, "OK", clients[i].Do("WATCH", keyOf(i)).Text)
	}
	return func() {
		for i, client := range clients {
			want := "[1]"
			if i%2 == 1 {
				want = "*nil"
				c.insist(c.Nodes[0], "SET", keyOf(i), "0")
			}
			assert.Equal(c.t, want, client.Pipeline([]string{"MULTI"}, []string{"INCR", keyOf(i)}, []string{"EXEC"})[2].String(), "watch %d", i)
		}
	}
}

// startPipelines has a client of each node repeat a pipeline whose commands span
// the shards, and each depend on the earlier ones. It returns a function that stops the clients.
func (c cluster) startPipelines() (stop func()) {
	const increment = "return(redis.call('incr',KEYS[1]))"
	name := c.insist(c.Nodes[0], "SCRIPT", "LOAD", increment).Text
	ctx, cancel := context.WithCancel(c.t.Context())
	var clients sync.WaitGroup
	c.t.Cleanup(clients.Wait)
	for _, n := range c.Nodes {
		keyOn := func(shard int) string { return harness.KeyOn(shard, defaultShards, "piped-"+n.Name) }
		var requests string
		var count int
		for command := range strings.SplitSeq(strings.NewReplacer("$a", keyOn(0), "$b", keyOn(5), "$c", keyOn(11)).Replace(
			"INCR $a; EVALSHA "+name+" 1 $b; MULTI; INCR $c; EXEC; MGET $c $a $b; SET {$c}x 1; SET {$a}x 1; DEL {$a}x {$c}x; "+
				"RL.TAKEALL {$a}l 0/s,burst=1000000 1 {$c}l 0/s,burst=1000000 1; SCRIPT EXISTS "+name+"; KEYS $b"), ";") {
			requests, count = requests+harness.Encode(strings.Fields(command)...), count+1
		}
		client := n.Dial(c.t)
		clients.Go(func() {
			for round := 1; ctx.Err() == nil; round++ {
				replies, err := make([]harness.Reply, count), client.TryWrite(requests)
				for i := 0; i < count && err == nil; i++ {
					replies[i], err = client.TryReceive()
				}
				want := fmt.Sprintf(`[%d %[1]d +OK +QUEUED [%[1]d] ["%[1]d" "%[1]d" "%[1]d"] +OK +OK 2 [1 0 [[1 1000000 %d 0 -1] [1 1000000 %[2]d 0 -1]]] [1] [%q]]`,
					round, 1_000_000-round, keyOn(5))
				if !assert.NoError(c.t, err) || !assert.Equal(c.t, want, fmt.Sprint(replies), "through %s", n.Name) {
					return
				}
			}
		})
	}
	return func() {
		cancel()
		clients.Wait()
	}
}

func TestASplitUnderLoadShowsNoErrorAndLosesNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t, steadyLeaders)
	checks, checkWatches := c.fillShards(c.Nodes[0], ""), c.watchShards()
	load, stopPipelines := c.startWorkload(1, c.Nodes...), c.startPipelines()
	load.awaitProgress(callsPerKeySet)
	output := c.run(c.Follower(0), "cluster", "split")
	assert.Regexp(t, `(?s)hash tag.*CROSSSLOT: EVAL.*MSET.*\n0 +0-5 .*\n1 +6-11 `, output)
	assert.NotEqual(t, c.Leader(0), c.Leader(1))
	load.awaitProgress(callsPerKeySet)

	c.expect(c.Nodes[1], repeatsOf("")+checks)
	stopPipelines()
	checkWatches()
	assert.Empty(t, load.finish())
	assert.Empty(t, load.failures)
}

// loneGroups returns three nodes that have one group each, and a key of each group.
func loneGroups(t *testing.T) (c cluster, keys [3]string) {
	c = newCluster(t, "--groups=3", "--replicas=1", harness.SteadyLeaders)
	for group := range keys {
		keys[group] = harness.KeyOn(group, len(keys), "key")
		c.insist(c.Nodes[0], "SET", keys[group], "v")
	}
	return c, keys
}

func TestWhileAGroupIsDownNoCommandGivesPartOfAnAnswer(t *testing.T) {
	t.Parallel()
	c, keys := loneGroups(t)
	n := c.Leader(0)
	c.Leader(1).Kill()
	client, all := n.Dial(t), strings.Join(keys[:], " ")
	for command := range strings.SplitSeq(strings.ReplaceAll(
		"KEYS *; DBSIZE; MGET $all; EXISTS $all; TOUCH $all; RL.TOP; INFO keyspace; SCRIPT EXISTS none; SCRIPT LOAD return(1); SCRIPT FLUSH; "+
			"EVAL return(redis.call('dbsize')) 0; EVAL return(redis.call('scan',0)) 0; EVAL return(redis.call('mget',unpack(ARGV))) 0 $all; "+
			"DEL $all; UNLINK $all; FLUSHDB; FLUSHALL", "$all", all), ";") {
		reply := client.Do(strings.Fields(command)...)
		assert.Regexp(t, "^-(TRYAGAIN|UNKNOWN|CROSSSLOT) ", reply.String(), command)
	}
	assert.NotContains(t, client.Do("INFO").Text, "# Keyspace")
	page := client.Do("SCAN", "0")
	for page.Kind != harness.Error {
		require.NotEqual(t, "0", page.Items[0].Text, "the scan has ended without a group")
		page = client.Do("SCAN", page.Items[0].Text)
	}
	output, code := harness.Run(t, harness.Binary(t), harness.Options{Args: []string{"backup", "--address", n.Address, "backup"}})
	assert.NotZero(t, code, output)
}

func TestAConnectionWaitsOnlyForItsOwnCalls(t *testing.T) {
	t.Parallel()
	c, keys := loneGroups(t)
	leaders := c.AwaitLeaders()
	n, silent := leaders[0], leaders[2]
	var clients [len(keys)]*harness.Client
	for group := range clients {
		clients[group] = n.Dial(t)
		require.Equal(t, "v", clients[group].Do("GET", keys[group]).Text)
	}
	// The calls arrive together, and so share batches.
	silent.Freeze()
	n.Freeze()
	for group, client := range slices.Backward(clients[:]) {
		client.Send("APPEND", keys[group], "v")
	}
	n.Signal(syscall.SIGCONT)
	assert.Equal(t, "2 2", fmt.Sprint(clients[0].Receive(), clients[1].Receive()))
	// Had the others waited for this call, it would have been given up by now.
	silent.Signal(syscall.SIGCONT)
	assert.Equal(t, "2", clients[2].Receive().String())
}

// When the nodes start again, no replica of the new group is there to tell them which shards the
// parent group has kept.
func TestAGroupServesWhileOneThatWasSplitOffItIsDown(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "--groups=1", "--replicas=1", harness.SteadyLeaders)
	c.run(c.Nodes[0], "cluster", "split")
	kept, lost := harness.KeyOn(0, 2, "key"), harness.KeyOn(1, 2, "key")
	c.expect(c.Nodes[0], "SET "+kept+" v -> +OK")
	harness.Eventually(t, "only one node has each group", func() bool {
		return slices.ContainsFunc(c.Nodes, func(n *harness.Node) bool { return strings.Contains(n.Log(), "dropping a replica") })
	})
	down := c.Leader(1)
	others := c.others(down)
	for _, n := range c.Nodes {
		n.Kill()
	}
	for _, n := range others {
		n.Start()
	}
	for _, n := range others {
		c.expect(n, "GET "+kept+" -> \"v\"\nGET "+lost+" -> -TRYAGAIN")
	}
}
