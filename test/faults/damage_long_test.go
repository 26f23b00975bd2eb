//go:build long

package faults

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/sluicedb/sluice/test/harness"
)

// Each node is damaged in turn, so in the end every copy has come from a refill.
func TestNoDamageToAnyFileAdmitsAnExhaustedKey(t *testing.T) {
	t.Parallel()
	// The first segment counts only until the first checkpoint.
	for setting, files := range map[string][]string{"--ack=majority": {firstSegment, "node.json"}, oftenSnapshots: {"log/snapshot", "snapshots/0"}} {
		t.Run(strings.Join(files, " and "), func(t *testing.T) {
			t.Parallel()
			c, random := newCluster(t, setting), rand.New(rand.NewPCG(1, 0))
			checks, round := "", 0
			for _, file := range files {
				for _, apply := range []harm{flipBit, zeroSector, cutShort, lose} {
					round++
					n := c.Nodes[round%len(c.Nodes)]
					checks += c.exhaust(n, strconv.Itoa(round)+":", 5)
					harness.Eventually(t, "the node has the file", func() bool {
						c.insist(n, "SET", "filler", strings.Repeat("f", 16<<10))
						return folderSize(dataOf(n), file) > 0
					})
					n.Kill()
					damage(t, n, file, apply, 0.9*random.Float64())
					n.Start()
					awaitDamage(t, n, file)
					c.awaitWhole()
					c.expect(n, checks)
				}
			}
		})
	}
}
