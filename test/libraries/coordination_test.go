package libraries

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluicedb/sluice/test/harness"
)

// The scripts are given the ports of all nodes, and use plain clients.
func TestLibrariesThatNeedOneRedis(t *testing.T) {
	t.Parallel()
	scripts := map[string]string{"node/coordination.js": nodeProgram(t), "python/many_keys.py": pythonProgram(t)}
	for name, start := range map[string]func(*testing.T) []string{
		"redis":  func(t *testing.T) []string { return []string{harness.Redis(t).Port()} },
		"sluice": func(t *testing.T) []string { return []string{harness.Sluice(t, "--shards", "8").Port()} },
		"cluster": func(t *testing.T) (ports []string) {
			for _, node := range harness.NewCluster(t, 3).Nodes {
				ports = append(ports, node.Port())
			}
			return ports
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ports := start(t)
			for script, interpreter := range scripts {
				_, exitCode := harness.Run(t, interpreter, harness.Options{Args: append([]string{scriptPath(t, script)}, ports...)})
				assert.Zero(t, exitCode, script)
			}
		})
	}
}
