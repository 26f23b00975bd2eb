package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

func (c cluster) recover(dir string) (output string, exitCode int) {
	c.t.Helper()
	return harness.Run(c.t, harness.Binary(c.t), harness.Options{Args: []string{"cluster", "recover", "--dir", dir}})
}

func TestTheLastSurvivorBecomesAClusterAndShutsTheOthersOut(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "--groups=2", oftenSnapshots)
	survivor := c.Nodes[0]
	lost := c.others(survivor)
	// With one node down, whatever is acknowledged is on the survivor's disk.
	lost[0].Kill()
	for i := range 200 {
		c.insist(survivor, "SET", fmt.Sprint("key:", i), fmt.Sprint(i))
	}
	script := c.insist(survivor, "SCRIPT", "LOAD", "return 7").Text
	c.expect(survivor, `
		RL.TAKE spent 1/day -> [1
		RL.TAKE retried 9/day ID first -> [1 9 8
		RL.BLOCK banned 3600000 -> +OK`)
	lost[1].Kill()
	client := survivor.Dial(t)
	harness.Eventually(t, "the errors point to recover", func() bool {
		reply := client.Do("GET", "key:0")
		return isError(reply, "TRYAGAIN") && strings.Contains(reply.Text, "sluice cluster recover")
	})

	output, code := c.recover(dataOf(survivor))
	require.NotZero(t, code, output)
	assert.Contains(t, output, "in use by another Sluice process")
	survivor.Kill()
	output, code = c.recover(dataOf(survivor))
	require.Zero(t, code, output)
	assert.Regexp(t, `(?s)Shards 0-5 keep \d+ keys. Changes that the others acknowledged after 2\S+ may be lost.*Shards 6-11.*members \(b, c\) are shut out`, output)

	const kept = `
		DBSIZE -> 203
		MGET key:0 key:199 -> ["0" "199"]
		RL.TAKE spent 1/day -> [0
		RL.TAKE retried 9/day ID first -> [1 9 8
		RL.TAKE banned 9/day -> [0`
	survivor.Start()
	c.expect(survivor, kept+"\nEVALSHA "+script+" 0 -> 7")

	// Together the others are a majority of the old cluster.
	for range 2 {
		for _, n := range lost {
			n.Launch()
		}
		for _, n := range lost {
			assert.Zero(t, n.Wait())
			assert.Contains(t, n.Log(), "has been removed from the cluster")
		}
		survivor.Kill()
	}

	survivor.Start()
	for _, n := range lost {
		require.NoError(t, os.RemoveAll(dataOf(n)))
		n.Start()
	}
	c.awaitWhole()
	survivor.Kill()
	c.expect(lost[0], kept)
}

func TestASurvivorOfFormat1IsRecovered(t *testing.T) {
	t.Parallel()
	c := planSampleCluster(t)
	survivor := c.Nodes[0]
	output, code := c.recover(dataOf(survivor))
	require.Zero(t, code, output)
	c.goBackTo(sampleTime)
	survivor.Start()
	c.holdsTheSample(survivor)
}

func TestRecoverSaysWhichShardsTheSurvivorLacked(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "--shards=3", "--groups=3", "--replicas=1")
	c.awaitService(c.Nodes[0])
	for _, n := range c.Nodes {
		n.Kill()
	}
	output, code := c.recover(dataOf(c.Nodes[0]))
	require.Zero(t, code, output)
	assert.Regexp(t, `Of the 3 shards, \[\d \d\] had no replica here`, output)
	c.Nodes[0].Start()
	c.expect(c.Nodes[0], "DBSIZE -> 1")

	output, code = c.recover(filepath.Join(t.TempDir(), "missing"))
	assert.NotZero(t, code)
	assert.Contains(t, output, "is not the folder of a cluster's node")
}

// recoverElsewhere recovers a copy of the folder of the node a, for an address that no old member knows.
func (c cluster) recoverElsewhere(n *harness.Node) *harness.Node {
	moved := harness.PlanCluster(c.t, 1, harness.Options{}).Nodes[0]
	require.NoError(c.t, os.CopyFS(dataOf(moved), os.DirFS(dataOf(n))))
	output, code := harness.Run(c.t, harness.Binary(c.t), harness.Options{
		Args: []string{"cluster", "recover", "--dir", dataOf(moved), "--peer-address", moved.PeerAddress},
	})
	require.Zero(c.t, code, output)
	return moved
}

func TestARecoveredNodeThatHasMovedStillShutsTheOthersOut(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	for _, n := range c.Nodes {
		n.Kill()
	}
	c.recoverElsewhere(c.Nodes[0]).Start()
	lost := c.Nodes[1:]
	for _, n := range lost {
		n.Launch()
	}
	for _, n := range lost {
		assert.Zero(t, n.Wait())
		assert.Contains(t, n.Log(), "has been removed from the cluster")
	}
}

func TestARecoveredCopyDoesNotStopAClusterThatIsWhole(t *testing.T) {
	t.Parallel()
	c := newCluster(t, faultyDisk)
	original, running, starting := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	original.Kill()
	copied := c.recoverElsewhere(original)
	original.Start()
	c.awaitWhole()
	// This node is called while it opens its log, when it has yet to hear from any member.
	starting.Kill()
	writeFaultFile(t, starting, diskFile, syncsHang)
	starting.Launch()
	require.NotNil(t, starting.AwaitLog("listening for peers"))

	const warning = "has been recovered as another cluster"
	copied.Start()
	require.NotNil(t, running.AwaitLog(warning))
	writeFaultFile(t, starting, diskFile, "")
	require.NotNil(t, starting.AwaitLog(warning))
	starting.AwaitServing()
	for _, n := range c.Nodes {
		assert.Equal(t, "OK", c.insist(n, "SET", "key", "value").Text)
	}
}
