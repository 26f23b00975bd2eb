package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluicedb/sluice/test/harness"
)

func TestClientsThroughAFailoverAndAnOutage(t *testing.T) {
	t.Parallel()
	c := steadyCluster(t)
	leader, survivor := c.Leader(0), c.Follower(0)
	name := leader.Dial(t).Do("SCRIPT", "LOAD", countingScript).Text
	client := survivor.Dial(t)
	converse(t, client, "EVALSHA "+name+" 1 n -> 1\nWATCH n -> +OK")

	leader.Kill()
	c.AwaitLeaders()
	converse(t, client, `
		MULTI -> +OK
		INCR n -> +QUEUED
		EXEC -> *nil
		EVALSHA `+name+` 1 n -> 2`)

	for _, node := range c.Running() {
		if node != survivor {
			node.Kill()
		}
	}
	harness.Eventually(t, "the survivor knows", func() bool { return c.Status(survivor).Shards[0].Leader == "" })
	converse(t, client, `
		INCR n -> -TRYAGAIN
		GET n -> -TRYAGAIN
		PING -> +PONG
		CLUSTER INFO -> "cluster_state:fail`)
	assert.Equal(t, survivor.PID(), client.Info("process_id"))
	// These transactions run one after another. If each waited for a leader, the client's deadline would pass.
	replies := pipeline(client, strings.Repeat("MULTI; INCR n; SELECT 1; EXEC\n", 100))
	assert.Contains(t, replies[len(replies)-1].String(), "-TRYAGAIN")

	c.Start()
	converse(t, client, "EVALSHA "+name+" 1 n -> 3")
}

func TestTakeAllNeverRefundsAnAdmissionWhileAShardIsDown(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t, 2, "--replicas=1", "--groups=6")
	leaders := c.AwaitLeaders()
	lost := 1
	for leaders[lost] == leaders[0] {
		lost++
	}
	keys := strings.NewReplacer("$kept", keyOn(0, "k"), "$lost", keyOn(lost, "k")).Replace
	client := leaders[0].Dial(t)
	converse(t, client, keys("RL.TAKEALL $kept 9/366d 1 $lost 9/366d 1 ID once -> [1"))

	leaders[lost].Kill()
	converse(t, client, keys(`
		RL.TAKEALL $kept 9/366d 1 $lost 9/366d 1 -> -TRYAGAIN
		RL.TAKEALL $kept 9/366d 1 $lost 9/366d 1 ID once -> -UNKNOWN
		RL.PEEK $kept 9/366d -> [1 9 8
		MGET $kept $lost -> -TRYAGAIN
		DEL $kept $lost -> -UNKNOWN
		EXISTS $kept -> 0`))
}

func TestTakeAllAcrossShardsKeepsEarlierChargesAndWorksAtTheMemoryCap(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t, 1, "--max-memory=8MiB", "--groups=6")
	keys := strings.NewReplacer("$a", keyOn(0, "k"), "$b", keyOn(1, "k"), "$new", keyOn(1, "new")).Replace
	client := c.Nodes[0].Dial(t)
	converse(t, client, keys(`
		RL.TAKE $a 9/366d ID x -> [1 9 8
		RL.TAKE $b 9/366d -> [1 9 8
		RL.TAKEALL $a 9/366d 1 $b 9/366d 9 ID x -> [0
		RL.PEEK $a 9/366d -> [1 9 8`))

	for i, full := 0, false; !full; i++ {
		full = client.Do("SET", fmt.Sprint(i), strings.Repeat("x", 4000)).Text != "OK"
	}
	converse(t, client, keys(`
		RL.TAKEALL $a 9/366d 1 $new 9/366d 1 -> -OOM
		RL.TAKEALL $a 9/366d 1 $b 9/366d 1 -> [1 0 [[1 9 7`))
}
