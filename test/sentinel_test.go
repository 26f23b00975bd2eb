package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluicedb/sluice/test/harness"
)

// portsIn returns the ports of the nodes that a reply of SENTINEL describes, each with its flags.
func portsIn(reply harness.Reply) (nodes []string) {
	for _, node := range reply.Items {
		nodes = append(nodes, node.Field("port").Text+" "+node.Field("flags").Text)
	}
	return nodes
}

func portsBeside(cluster *harness.Cluster, except *harness.Node, flags string) (nodes []string) {
	for _, node := range cluster.Nodes {
		if node != except {
			nodes = append(nodes, node.Port()+" "+flags)
		}
	}
	return nodes
}

func TestEveryNodeIsASentinel(t *testing.T) {
	t.Parallel()
	for _, groups := range []string{"1", "3"} {
		t.Run(groups+" groups", func(t *testing.T) {
			t.Parallel()
			cluster := harness.NewCluster(t, 3, "--groups", groups, "--sentinel-name", "limits")
			for _, node := range cluster.Nodes {
				c := node.Dial(t)
				// An overloaded machine may have an election at any time.
				harness.Eventually(t, "a node names the leader", func() bool { return namesLeader(cluster, node, c) })
				converse(t, c, `
					SENTINEL get-master-addr-by-name mymaster -> *nil
					SENTINEL MASTER mymaster -> -ERR No such master with that name; this node's --sentinel-name is 'limits'
					PUBLISH +switch-master elsewhere -> -ERR only Sluice itself publishes on '+switch-master'
					EVAL return(redis.call('publish','+slave','x')) 0 -> -ERR only Sluice itself publishes on '+slave'`)
				assert.Contains(t, c.Do("INFO", "replication").Text, "role:master")
			}
		})
	}
}

func namesLeader(cluster *harness.Cluster, node *harness.Node, c *harness.Client) bool {
	leader := cluster.Leader(0)
	role := fmt.Sprintf(`["slave" "127.0.0.1" %s "connected" 0]`, leader.Port())
	if node == leader {
		role = `["master" 0 [["127.0.0.1" `
	}
	sameNodes := func(want []string, command string) bool {
		return assert.ElementsMatch(new(assert.CollectT), want, portsIn(c.Do(strings.Fields(command)...)))
	}
	return say(c, "SENTINEL get-master-addr-by-name limits") == fmt.Sprintf(`["127.0.0.1" %q]`, leader.Port()) &&
		strings.HasPrefix(say(c, "ROLE"), role) &&
		c.Do("SENTINEL", "MASTER", "limits").Field("port").Text == leader.Port() &&
		sameNodes([]string{leader.Port() + " master"}, "SENTINEL MASTERS") &&
		sameNodes(portsBeside(cluster, leader, "slave"), "SENTINEL REPLICAS limits") &&
		sameNodes(portsBeside(cluster, leader, "slave"), "SENTINEL SLAVES limits") &&
		sameNodes(portsBeside(cluster, node, "sentinel"), "SENTINEL SENTINELS limits")
}

func TestAFailoverIsAnnounced(t *testing.T) {
	t.Parallel()
	cluster := harness.NewCluster(t, 3)
	former, witness := cluster.Leader(0), cluster.Follower(0)
	c, subscriber := witness.Dial(t), witness.Dial(t)
	subscriber.Do("SUBSCRIBE", "+switch-master")
	former.Kill()
	leader := cluster.Leader(0)
	var announcement string
	for !strings.HasSuffix(announcement, leader.Port()) {
		announcement = subscriber.Receive().Items[2].Text
	}
	// A leader that is killed so soon may never have been announced.
	assert.Regexp(t, fmt.Sprintf(`^mymaster 127.0.0.1 (%s|%s) 127.0.0.1 %[2]s$`, former.Port(), leader.Port()), announcement)
	harness.Eventually(t, "the dead node is listed as down", func() bool {
		return strings.Contains(fmt.Sprint(portsIn(c.Do("SENTINEL", "REPLICAS", "mymaster"))), former.Port()+" s_down,slave,disconnected")
	})

	for _, node := range cluster.Running() {
		if node != witness {
			node.Kill()
		}
	}
	harness.Eventually(t, "a node that is alone names no master", func() bool { return say(c, "SENTINEL get-master-addr-by-name mymaster") == "*nil" })
	assert.Equal(t, "s_down,master,disconnected", c.Do("SENTINEL", "MASTER", "mymaster").Field("flags").Text)
}

func TestALoneNodeIsAMasterAndNoSentinel(t *testing.T) {
	t.Parallel()
	converse(t, harness.Sluice(t).Dial(t), `
		ROLE -> ["master" 0 []]
		SENTINEL MASTERS -> -ERR SENTINEL needs a cluster`)
}

// stackExchangeHandshake is what StackExchange.Redis sends on connecting, by its ServerEndPoint.cs.
const stackExchangeHandshake = `
	CLIENT SETNAME web(SE.Redis)
	CONFIG GET replica-read-only
	CONFIG GET databases
	SENTINEL MASTERS
	INFO replication
	INFO server
	CLUSTER NODES
	GET __Booksleeve_TieBreak
	ECHO tracer`

// stackExchangeVerdict returns the kind of server that the library's ResultProcessor.cs makes of
// the replies, in the versions that let CLUSTER NODES decide even where there are several databases.
// disabled is a command that the user has turned off.
func stackExchangeVerdict(c *harness.Client, disabled string) string {
	var commands [][]string
	for line := range strings.Lines(strings.TrimSpace(stackExchangeHandshake)) {
		if args := strings.Fields(line); args[0] != disabled {
			commands = append(commands, args)
		}
	}
	verdict := "standalone"
	for i, reply := range c.Pipeline(commands...) {
		switch name := commands[i][0]; {
		case reply.Kind == harness.Error:
		case strings.Contains(reply.Text, "role:slave"):
			return "replica"
		case name == "SENTINEL" || name == "CLUSTER":
			verdict = strings.ToLower(name)
		case strings.Contains(reply.Text, "redis_mode:"):
			_, mode, _ := strings.Cut(reply.Text, "redis_mode:")
			verdict = strings.Fields(mode)[0]
		}
	}
	return verdict
}

func TestStackExchangeRedisUsesClusterRulesOnlyWithSeveralGroups(t *testing.T) {
	t.Parallel()
	for groups, want := range map[string]string{"1": "standalone", "2": "cluster"} {
		for _, node := range harness.NewCluster(t, 2, "--groups", groups).Nodes {
			for _, disabled := range []string{"", "CONFIG", "SENTINEL", "INFO", "CLUSTER"} {
				assert.Equal(t, want, stackExchangeVerdict(node.Dial(t), disabled), "%s groups, without %q", groups, disabled)
			}
			assert.Contains(t, node.Dial(t).Do("CLUSTER", "NODES").Text, "myself", "other clients can still read the map")
		}
	}
}
