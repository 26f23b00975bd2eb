// Package libraries runs existing rate-limit libraries, unmodified, against
// Sluice. Each also runs against Redis, which shows that the test asks for no
// more than the library promises.
package libraries

import (
	"encoding/json"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

// In a trial, many connections at once make several times the limit of calls on one key.
const (
	limit       = 100
	window      = 24 * time.Hour
	connections = 8
	callsEach   = 40
)

// An outcome is what a library said during and after a trial.
type outcome struct {
	Admitted  int `json:"admitted"`
	Remaining int `json:"remaining"`
	// ResetSeconds is how long a denied caller is told to wait.
	ResetSeconds float64 `json:"resetSeconds"`
	// OtherKey and AfterReset say whether a call was then admitted on another
	// key, and on the same key once the library had reset it.
	OtherKey   bool `json:"otherKey"`
	AfterReset bool `json:"afterReset"`
}

func (o outcome) check(t *testing.T) {
	assert.Equal(t, limit, o.Admitted)
	assert.Zero(t, o.Remaining)
	assert.Positive(t, o.ResetSeconds)
	// Some libraries round up.
	assert.LessOrEqual(t, o.ResetSeconds, window.Seconds()+1)
	assert.True(t, o.OtherKey, "another key is admitted")
	assert.True(t, o.AfterReset, "a key that was reset is admitted")
}

func TestMain(m *testing.M) { harness.Main(m) }

// A server is where a library connects.
type server struct {
	*harness.Process
	// clustered has the library use its Redis Cluster client.
	clustered bool
}

func onEachServer(t *testing.T, test func(*testing.T, server)) {
	t.Run("redis", func(t *testing.T) { test(t, server{Process: harness.Redis(t)}) })
	t.Run("sluice", func(t *testing.T) { test(t, server{Process: harness.Sluice(t, "--shards", "8")}) })
	// These mostly wait for commits.
	t.Run("follower", func(t *testing.T) {
		t.Parallel()
		test(t, server{Process: harness.NewCluster(t, 3).Follower(0).Process})
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		test(t, server{harness.NewCluster(t, 3, "--groups", "6").Nodes[0].Process, true})
	})
}

func (s server) url() string {
	if s.clustered {
		return "redis+cluster://" + s.Address
	}
	return "redis://" + s.Address
}

// runTrials runs a script, whose last line is the outcomes of its trials by name.
func runTrials(t *testing.T, interpreter, script string, trials int) {
	script = scriptPath(t, script)
	onEachServer(t, func(t *testing.T, server server) {
		output, exitCode := harness.Run(t, interpreter, harness.Options{Args: []string{
			script, server.url(), strconv.Itoa(limit), fmt.Sprint(window.Seconds()), strconv.Itoa(connections), strconv.Itoa(callsEach),
		}})
		require.Zero(t, exitCode)
		var outcomes map[string]outcome
		require.NoError(t, json.Unmarshal(lastLine(output), &outcomes))
		assert.Len(t, outcomes, trials)
		for name, outcome := range outcomes {
			t.Run(name, outcome.check)
		}
	})
}

func pythonProgram(t *testing.T) string {
	python := harness.Program(t, "python3")
	if _, exitCode := harness.Run(t, python, harness.Options{Args: []string{"-c", "import limits, redis"}}); exitCode != 0 {
		harness.Missing(t, "python3 lacks the packages limits and redis")
	}
	return python
}

func TestPythonLimits(t *testing.T) {
	const strategies, protocols, interfaces = 3, 2, 2
	runTrials(t, pythonProgram(t), "python/trials.py", strategies*protocols*interfaces)
}

func nodeProgram(t *testing.T) string {
	node := harness.Program(t, "node")
	if _, exitCode := harness.Run(t, node, harness.Options{Dir: "node", Args: []string{"-e", "require.resolve('bottleneck')"}}); exitCode != 0 {
		harness.Missing(t, "the npm packages are not installed: run npm ci in test/libraries/node")
	}
	return node
}

func TestNodeLibraries(t *testing.T) {
	const libraries, clients = 3, 2
	runTrials(t, nodeProgram(t), "node/trials.js", libraries*clients)
}
