package faults

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

const secret = "SLUICE_CLUSTER_SECRET=the secret of this cluster"

// Each stranger takes the name and address of a member. The only other node that is up has missed a
// write, and needs just the stranger's vote to be elected.
func TestStrangersCannotVote(t *testing.T) {
	t.Parallel()
	for name, makeStranger := range map[string]func(*testing.T, *harness.Node){
		"a wiped disk": func(t *testing.T, n *harness.Node) { n.Options.Dir = t.TempDir() },
		"the wrong secret": func(_ *testing.T, n *harness.Node) {
			n.Options.Env = []string{secret + ", or nearly"}
		},
		"no secret": func(_ *testing.T, n *harness.Node) { n.Options.Env = nil },
		"another cluster": func(t *testing.T, n *harness.Node) {
			n.Options.Dir, n.Options.Args = t.TempDir(), slices.Clone(n.Options.Args)
			peers := &n.Options.Args[slices.Index(n.Options.Args, "--peers")+1]
			*peers = regexp.MustCompile(n.Name + `=[^,]+`).FindString(*peers)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, secret)
			stale, absent, replaced := c.Nodes[0], c.Nodes[1], c.Nodes[2]
			stale.Kill()
			require.Equal(t, "OK", c.insist(absent, "SET", "key", "known to two").Text)
			absent.Kill()
			replaced.Kill()

			makeStranger(t, replaced)
			replaced.Launch()
			require.NotNil(t, replaced.AwaitLog("listening for peers"))
			stale.Start()
			reply := stale.Dial(t).Do("GET", "key")
			assert.True(t, isError(reply, "TRYAGAIN"), "got %v", reply)

			absent.Start()
			assert.Equal(t, "known to two", c.insist(stale, "GET", "key").Text)
		})
	}
}

func TestANodeThatLostItsLogRefusesToStart(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t, 1, "--shards=1")
	n := c.Nodes[0]
	n.Stop()
	require.NoError(t, os.RemoveAll(filepath.Join(dataOf(n), "log")))
	n.Launch()
	assert.NotZero(t, n.Wait())
	assert.Contains(t, n.Log(), "has lost its log")
}

// A node that was down while a replica moved still believes that the dropped replica is a voter. The
// two of them would be a majority of the old group.
func TestADroppedReplicaCannotElectAStaleOne(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "--shards=2", "--groups=2")
	// The newcomer takes group 1 from c, and a stays in that group.
	stale, dropper := c.Nodes[0], c.Nodes[2]
	key := harness.KeyOn(1, 2, "key")
	c.insist(stale, "SET", key, "old")
	stale.Kill()
	c.join()
	require.NotNil(t, dropper.AwaitLog(`msg="dropping a replica that has moved" group=1`))
	require.Equal(t, "OK", c.insist(dropper, "SET", key, "new").Text)

	for _, n := range c.others(dropper) {
		n.Kill()
	}
	stale.Start()
	reply := stale.Dial(t).Do("GET", key)
	assert.True(t, isError(reply, "TRYAGAIN"), "got %v", reply)

	c.Start()
	assert.Equal(t, "new", c.insist(stale, "GET", key).Text)
}
