package libraries

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluicedb/sluice/test/harness"
)

func TestAScanOfSeveralGroupsGivesEachKeyOnce(t *testing.T) {
	t.Parallel()
	python := pythonProgram(t)
	// With two groups, one node is no primary.
	for _, groups := range []string{"2", "6"} {
		t.Run(groups, func(t *testing.T) {
			t.Parallel()
			cluster := harness.NewCluster(t, 3, "--groups", groups)
			args := []string{scriptPath(t, "python/scan.py")}
			for _, node := range cluster.Nodes {
				args = append(args, node.Port())
			}
			_, exitCode := harness.Run(t, python, harness.Options{Args: args})
			assert.Zero(t, exitCode)
		})
	}
}
