package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

// steadyCluster returns three nodes whose leaders have no reason to move. A move would break
// watches and backups.
func steadyCluster(t *testing.T, flags ...string) *harness.Cluster {
	t.Helper()
	return harness.NewCluster(t, 3, flags...)
}

type clusterTest struct {
	name string
	run  func(*testing.T, *harness.Cluster)
}

// shareCluster runs tests one after another on one cluster, and deletes all keys before each.
func shareCluster(t *testing.T, c *harness.Cluster, tests []clusterTest) {
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			converse(t, c.Running()[0].Dial(t), "FLUSHALL -> +OK")
			test.run(t, c)
		})
	}
}

// defaultShards is the number of shards of a cluster.
const defaultShards = 12

var severalGroups = []string{"--groups=6"}

// keyOn returns a key in one of the six groups that severalGroups makes.
func keyOn(group int, prefix string) string { return harness.KeyOn(group, 6, prefix) }

// acrossShards puts keys of the groups 0, 1 and 2 in the place of $a, $b and $c.
var acrossShards = strings.NewReplacer("$a", keyOn(0, "a"), "$b", keyOn(1, "b"), "$c", keyOn(2, "c")).Replace

func TestAClusterOfSeveralGroups(t *testing.T) {
	t.Parallel()
	shareCluster(t, steadyCluster(t, severalGroups...), []clusterTest{
		{"keeps a pipeline in order", pipelinesKeepTheirOrder},
		{"answers like Redis on any node", anyNodeAnswersLikeRedis},
		{"scans and counts all shards", allShardsAreScannedAndCounted},
		{"watches across nodes", aWatchSeesOtherNodesClients},
		{"refuses to mix slots, with advice", crossSlotHasAdvice},
		{"carries large values", largeValuesAreForwarded},
		{"takes from all shards or none", takeAllSpansShards},
		{"takes exactly across shards", takeAllIsExactAcrossShards},
		{"ranks the keys of all shards", topSpansShards},
		{"shares scripts", scriptsRunOnAllNodes},
		{"has a true slot map", theSlotMapIsTrue},
		{"serves Redis's tools", clusterToolsWork},
		{"backs up and restores", backupsMoveBetweenShardCounts},
		{"imports", importFillsACluster},
		{"shows its status", statusShowsNodesAndShards},
	})
}

func TestADefaultCluster(t *testing.T) {
	t.Parallel()
	shareCluster(t, steadyCluster(t), []clusterTest{
		{"agrees with Redis and a lone node", everyNodeAgreesWithRedis},
		{"is exact through a follower", func(t *testing.T, c *harness.Cluster) { harness.ProveExactness(t, c.Follower(0).Address) }},
	})
}

func pipelinesKeepTheirOrder(t *testing.T, c *harness.Cluster) {
	// The pipeline mixes calls that use one shard, several shards and no shard, and one that takes several steps.
	const rounds = 40
	for i, node := range c.Nodes {
		var want []string
		for round := i*rounds + 1; round <= (i+1)*rounds; round++ {
			want = append(want, fmt.Sprintf(`%d "echo" %[1]d ["%[1]d" "%[1]d"] [1 0 [[1 9 9 0 0] [1 9 9 0 0]]] %[1]d`, round))
		}
		round := acrossShards("INCR $a; ECHO echo; INCR $b; MGET $b $a; RL.TAKEALL {$a} 9/d 0 {$b} 9/d 0; INCR $c\n")
		assert.Equal(t, fmt.Sprint(want), fmt.Sprint(pipeline(node.Dial(t), strings.Repeat(round, rounds))))
	}
}

func anyNodeAnswersLikeRedis(t *testing.T, c *harness.Cluster) {
	commands := acrossShards(`
		FLUSHALL; SET $a 1; SET $b 2; HSET $c f v; MGET $a $b $c none $a; MGET $a {$a}; HGETALL $c; DBSIZE
		EXISTS $a $b $a none; TOUCH $a $c; KEYS a*; KEYS none; SCAN x; SCAN 0 COUNT 0; FLUSHDB NOW
		SELECT 3; DBSIZE; SET $a 3; MGET $a $b; DEL $a $b; SET $b 4; FLUSHDB; DBSIZE; SELECT 0; GET $b
		MSET {t}1 1 {t}2 2; RENAME {t}1 {t}3; MULTI; INCR {t}2; HGETALL {t}2; GET {t}1; EXEC; MULTI; EXEC
		EXEC; DISCARD; MULTI; INCR $a; NOSUCH; EXEC; MULTI; INCR $a; DISCARD; MULTI; WATCH $a; INCR $a; EXEC
		MULTI; SELECT 1; SET $a other; EXEC; GET $a; SELECT 0
		WATCH $a; INCR $a; MULTI; SELECT 1; EXEC; GET $a
		WATCH $a; INCR $a; UNWATCH; MULTI; INCR $b; EXEC; WATCH $a; MULTI; INCR $a; EXEC
		SCRIPT FLUSH NOW; SCRIPT LOAD return(7); SCRIPT EXISTS $sha none; EVALSHA $sha 1 $a; EVALSHA_RO $sha 0
		MULTI; EVALSHA $sha 1 $b; EXEC; SCRIPT FLUSH; SCRIPT EXISTS $sha; EVALSHA $sha 1 $a
		EVAL return(7) 1 $a; EVALSHA $sha 1 $b; EVAL return(7) 2 $a; EVAL return(7) x
		UNLINK $a $b $c none; DBSIZE; WATCH $a; RESET; MULTI; GET $b; EXEC`)
	redis := harness.Redis(t).Dial(t)
	commands = strings.ReplaceAll(commands, "$sha", redis.Do("SCRIPT", "LOAD", "return(7)").Text)
	for _, node := range c.Nodes {
		for _, version := range []string{"2", "3"} {
			client := node.Dial(t)
			redis.Do("HELLO", version)
			client.Do("HELLO", version)
			assert.Equal(t, fmt.Sprint(pipeline(redis, commands)), fmt.Sprint(pipeline(client, commands)), "node %s, RESP%s", node.Name, version)
		}
	}
}

func allShardsAreScannedAndCounted(t *testing.T, c *harness.Cluster) {
	var names []string
	commands := [][]string{{"SET", "elsewhere", "1", "EX", "86400"}, {"SELECT", "7"}}
	for i := range 300 {
		names = append(names, fmt.Sprint("key", i))
		commands = append(commands, []string{"SET", names[i], ""})
	}
	c.Nodes[0].Dial(t).Pipeline(commands...)
	for i, node := range c.Nodes {
		client := node.Dial(t)
		client.Pipeline([]string{"HELLO", fmt.Sprint(2 + i%2)}, []string{"SELECT", "7"})
		var scanned []string
		for cursor := ""; cursor != "0"; {
			page := client.Do("SCAN", "0"+cursor, "COUNT", "20")
			cursor, scanned = page.Items[0].Text, append(scanned, texts(page.Items[1].Items)...)
		}
		assert.ElementsMatch(t, names, scanned)
		assert.ElementsMatch(t, names, texts(client.Do("KEYS", "*").Items))
		assert.Equal(t, `["" nil ""]`, strings.Replace(say(client, "MGET key1 none key2"), "_", "nil", 1))
		const keyspace = "# Keyspace\r\ndb0:keys=1,expires=1,avg_ttl=0\r\ndb7:keys=300,expires=0,avg_ttl=0\r\n"
		assert.Equal(t, keyspace, strings.TrimPrefix(client.Do("INFO", "keyspace").Text, "txt:"))
		assert.Contains(t, client.Do("INFO").Text, keyspace)
		assert.NotContains(t, client.Do("INFO", "server").Text, "db0")
		assert.Equal(t, node.PID(), client.Info("process_id"))
	}
}

func aWatchSeesOtherNodesClients(t *testing.T, c *harness.Cluster) {
	const each = 10
	crowd := harness.Crowd{c.Nodes[0].Dial(t), c.Nodes[1].Dial(t), c.Nodes[2].Dial(t)}
	converse(t, crowd[0], "SET n 0 -> +OK")
	for round := range each * len(crowd) {
		for _, client := range crowd {
			converse(t, client, "WATCH n -> +OK")
		}
		for turn := range crowd {
			exec := pipeline(crowd[(round+turn)%len(crowd)], "MULTI; INCR n; EXEC")[2]
			assert.Equal(t, turn > 0, exec.Nil, "only the first EXEC runs")
		}
	}
	converse(t, crowd[1], `GET n -> "30"`)
}

func crossSlotHasAdvice(t *testing.T, c *harness.Cluster) {
	client := c.Nodes[1].Dial(t)
	for _, commands := range []string{
		"MSET $a 1 $b 2", "RENAME $a $b", "WATCH $a $b", "EVAL return(1) 2 $a $b",
		"MULTI; SET $a 1; SET $b 1; EXEC", "WATCH $a; MULTI; SET $b 1; EXEC", "WATCH $a; WATCH $b",
		"UNWATCH; EVAL redis.call('set','$b',1) 1 $a",
		// Two slots of one shard are refused too, so that the rule does not depend on the number of shards.
		"MSET $a 1 " + keyOn(0, "other") + " 2",
	} {
		replies := pipeline(client, acrossShards(commands))
		assert.Regexp(t, `^-CROSSSLOT .*hash tag.*one group`, replies[len(replies)-1].String(), commands)
	}
	assert.Regexp(t, `^-CROSSSLOT 'dbsize'.*one group`, pipeline(client, "MULTI; DBSIZE; EXEC")[2].String())
	assert.Regexp(t, `^-CROSSSLOT 'keys'.*one group`, say(client, "EVAL return(redis.call('keys','*')) 0"))
	converse(t, client, "DBSIZE -> 0")
}

func largeValuesAreForwarded(t *testing.T, c *harness.Cluster) {
	value, key := strings.Repeat("0123456\n", 1<<17), keyOn(0, "large")
	require.Equal(t, "OK", c.Follower(0).Dial(t).Do("SET", key, value).Text)
	for _, node := range c.Nodes {
		replies := node.Dial(t).Pipeline([]string{"GET", key}, []string{"MGET", keyOn(1, "none"), key})
		assert.True(t, replies[0].Text == value && replies[1].Items[1].Text == value, "node %s", node.Name)
	}
}

func takeAllSpansShards(t *testing.T, c *harness.Cluster) {
	commands := strings.NewReplacer("FIVE", "log:5/366d", "THREE", "log:3/366d").Replace(acrossShards(`
		RL.TAKEALL $a FIVE 2 $b THREE 2 $c FIVE 1; RL.TAKEALL $a FIVE 2 $b THREE 2 $c FIVE 1; RL.PEEK $a FIVE; RL.PEEK $c FIVE
		RL.TAKEALL $a FIVE 2 $b THREE 2 ID denied; RL.PEEK $a FIVE
		RL.TAKEALL $a FIVE 1 $b THREE 1 ID once; RL.TAKEALL $a FIVE 1 $b THREE 1 ID once; RL.RETURN $b THREE once 1
		DEL $b; RL.TAKEALL $a FIVE 2 $b THREE 2 ID denied; RL.TAKEALL $c FIVE 1 $b THREE 4
		SET text x; RL.TAKEALL $c FIVE 1 text FIVE 1; RL.TAKEALL $c FIVE 1 text FIVE 1 ID typed; RL.PEEK $c FIVE
		RL.TAKEALL $a FIVE 1 $b bad 1; RL.TAKEALL $a FIVE 1 $b THREE 1 $a FIVE 1; RL.TAKEALL $a FIVE 1 $b THREE 1 ID`))
	want, got := pipeline(harness.Sluice(t, "--ephemeral").Dial(t), commands), pipeline(c.Nodes[2].Dial(t), commands)
	assert.Equal(t, "[1 0 [[1 5 3 0 365] [1 3 1 0 365] [1 5 4 0 365]]]", inDays(got[0]).String())
	for i := range want {
		assert.Equal(t, inDays(want[i]).String(), inDays(got[i]).String(), "reply %d", i)
	}
}

// inDays rounds the long times in a reply to days, so that two servers' replies can be compared.
func inDays(reply harness.Reply) harness.Reply {
	const day = 86_400_000
	if reply.Int > day {
		reply.Text = fmt.Sprint((reply.Int - day/2) / day)
	}
	reply.Items = slices.Clone(reply.Items)
	for i, item := range reply.Items {
		reply.Items[i] = inDays(item)
	}
	return reply
}

func takeAllIsExactAcrossShards(t *testing.T, c *harness.Cluster) {
	const tight, roomy = 100, 1000
	var crowd harness.Crowd
	for _, node := range c.Nodes {
		crowd = append(crowd, harness.NewCrowd(t, node.Address, 10)...)
	}
	admitted := 0
	for _, reply := range crowd.Do(8, func(client, call int) []string {
		command := fmt.Sprintf("RL.TAKEALL $a %d/366d 1 $b %d/366d 1 $c log:%[1]d/366d 1", roomy, tight)
		if client%2 == 0 {
			command += fmt.Sprintf(" ID %d.%d", client, call)
		}
		return strings.Fields(acrossShards(command))
	}) {
		admitted += int(reply.Items[0].Int)
	}
	assert.Equal(t, tight, admitted)
	converse(t, crowd[0], acrossShards(`
		RL.PEEK $a 1000/366d -> [1 1000 900
		RL.PEEK $c log:1000/366d -> [1 1000 900`))
}

func topSpansShards(t *testing.T, c *harness.Cluster) {
	// The counts are only estimates, so these two are far apart, and far above those of the other tests.
	client := c.Nodes[1].Dial(t)
	for shard, calls := range []int{5000, 20_000} {
		pipeline(client, strings.Repeat("RL.TAKE "+keyOn(shard, "top")+" 0/s\n", calls))
	}
	top := client.Do("RL.TOP", "DENIED", "COUNT", "2").Items
	require.Len(t, top, 2)
	assert.Equal(t, []string{keyOn(1, "top"), keyOn(0, "top")}, []string{top[0].Items[0].Text, top[1].Items[0].Text})
}

const countingScript = "return redis.call('incr', KEYS[1])"

func scriptsRunOnAllNodes(t *testing.T, c *harness.Cluster) {
	name := c.Nodes[0].Dial(t).Do("SCRIPT", "LOAD", countingScript).Text
	for i, node := range c.Nodes {
		client := node.Dial(t)
		for shard := range 6 {
			assert.EqualValues(t, i+1, client.Do("EVALSHA", strings.ToUpper(name), "1", keyOn(shard, "n")).Int)
		}
	}
	converse(t, c.Nodes[1].Dial(t), "SCRIPT FLUSH -> +OK\nSCRIPT LOAD return+ -> -ERR Error compiling script")
	for _, node := range c.Nodes {
		converse(t, node.Dial(t), "EVALSHA "+name+" 1 n -> -NOSCRIPT")
	}
}

func TestRolesHoldOnEveryNode(t *testing.T) {
	t.Parallel()
	c := harness.PlanCluster(t, 3, harness.Options{Args: []string{"--users-file", fileWith(t, usersFile)}})
	c.Login = []string{"AUTH", "ops", "ops-s3cr3t"}
	c.Start()
	for _, node := range c.Nodes {
		converse(t, node.Dial(t), `
			GET k -> -NOAUTH
			CLUSTER SLOTS -> -NOAUTH
			AUTH web web-s3cr3t -> +OK
			SET k v -> +OK
			FLUSHALL -> -NOPERM
			EVAL return(redis.call('flushall')) 1 k -> -NOPERM
			SLUICE.UNDO k 1/s id -> -NOPERM
			SLUICE.DUMP -> -NOPERM
			SCRIPT FLUSH -> -NOPERM
			CLUSTER REMOVE a -> -NOPERM
			GET k -> "v"
			AUTH ops ops-s3cr3t -> +OK
			EVAL return(redis.call('flushall')) 1 k -> +OK
			GET k -> nil`)
	}
}
