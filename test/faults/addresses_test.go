package faults

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

// The first release made the folder and the backup in addressSample at this time, from the calls in make.txt.
var addressSampleTime = time.Unix(1798876998, 0)

func addressSample(t *testing.T, name string) string {
	path, err := filepath.Abs(filepath.Join(samples, "addresses", name))
	require.NoError(t, err)
	return path
}

const movedAddresses = `
	RL.POLICY PEEK ip:2001:db8::1 p EACH -> [[1 10 4 0 -1] ["1s" [1 10 4 0 -1] "1m" [1 100 94 0 -1]]]
	RL.POLICY PEEK ip:2001:db8::7 g -> [1 100 95 0
	RL.POLICY PEEK ip:192.0.2.1 p -> [1 10 6 0
	RL.CHECK ip:2001:db8:bad::1 p -> [0 10 0 -1 -1]
	RL.CHECK ip:2001:db8:bad::2 p -> [0 10 0 -1 -1]`

func TestALoneNodeMovesSingleAddressesToTheirNetworksBeforeItServes(t *testing.T) {
	t.Parallel()
	c := cluster{harness.PlanCluster(t, 1, harness.Options{}), newNetwork(t)}
	n := c.Nodes[0]
	require.NoError(t, os.CopyFS(dataOf(n), os.DirFS(addressSample(t, "data"))))
	n.Options.Args = []string{"serve", "--listen=127.0.0.1:0", "--policies", addressSample(t, "policies.yaml")}
	for range 2 {
		n.Start()
		c.expect(n, movedAddresses+"\nSELECT 3 -> +OK\nRL.POLICY PEEK ip:2001:db8::1 p -> [1 10 1 0")
		n.Kill()
	}
}

func TestSingleAddressesMoveAcrossGroupsOnce(t *testing.T) {
	t.Parallel()
	c := planCluster(t, harness.SteadyLeaders, "--groups=3", "--policies="+addressSample(t, "policies.yaml"))
	c.goBackTo(addressSampleTime.Add(time.Second))
	c.Start()
	c.SpreadLeaders()
	n := c.Nodes[0]
	c.run(n, "restore", addressSample(t, "backup"))
	client := n.Dial(t)
	harness.Eventually(t, "the keys of single addresses are gone", func() bool {
		return client.Do("KEYS", "policy:*:*:{ip:*[12]}").String() == "[]"
	})
	c.expect(n, movedAddresses)
	usage := client.Do("RL.POLICY", "USAGE", "ip:2001:db8::1", "w").String()
	require.Equal(t, 3, strings.Count(usage, `"used" 5 `), usage)
}
