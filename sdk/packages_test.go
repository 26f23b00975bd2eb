//go:build sdk

package sdk

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

// start runs Python or Node in the folder where scripts/test-sdk has installed its package.
func start(t *testing.T, language string, env []string, args ...string) *harness.Process {
	folder := os.Getenv("SDK_FOLDER")
	require.NotEmpty(t, folder, "run these tests with scripts/test-sdk")
	return harness.Start(t, harness.Program(t, language), harness.Options{Dir: filepath.Join(folder, language), Args: args, Env: env})
}

func forEachFramework(t *testing.T, test func(t *testing.T, application string)) {
	for framework, command := range map[string][2]string{
		"fastapi": {"python", "tests/application.py"}, "flask": {"python", "tests/application.py"},
		"express": {"node", "build/application.js"}, "fastify": {"node", "build/application.js"},
	} {
		t.Run(framework, func(t *testing.T) {
			process := start(t, command[0], nil, command[1], framework)
			match := process.AwaitLog(`serving (\S+)\n`)
			require.NotNil(t, match, process.Log())
			test(t, match[1])
		})
	}
}

func TestTheClients(t *testing.T) {
	policies, err := filepath.Abs("testdata/policies.yaml")
	require.NoError(t, err)
	env := []string{"SDK_SERVER=" + harness.Binary(t), "SDK_POLICIES=" + policies}
	for language, args := range map[string][]string{"python": {"-m", "pytest", "-q"}, "node": {"--test", "build/client.test.js"}} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			process := start(t, language, env, args...)
			assert.Zero(t, process.Wait(), process.Log())
		})
	}
}

func TestTheCases(t *testing.T) { forEachFramework(t, runCases) }

func TestAgainstACluster(t *testing.T) {
	cluster := harness.NewCluster(t, 3)
	forEachFramework(t, func(t *testing.T, application string) {
		// The client gets one address. It fails closed, so a degraded call shows as a 503.
		siteWith := func(t *testing.T, rule string, timeout time.Duration) site {
			tiers := []tier{{Name: strings.ReplaceAll(t.Name(), "/", "."), Rule: rule}}
			s := site{application, setup{Addresses: []string{cluster.Leader(0).Address}, Tiers: tiers, OnFailure: "closed", TimeoutMs: timeout.Milliseconds()}}
			awaitService(t, s)
			return s
		}
		t.Run("burst", func(t *testing.T) {
			got, err := siteWith(t, "9/d", harness.Patience).send("GET /burst")
			require.NoError(t, err)
			assert.JSONEq(t, `{"allowed": 100, "degraded": 0}`, got.body)
		})
		t.Run("restarts", func(t *testing.T) {
			statuses := load(t, siteWith(t, "1000000/d", harness.Patience), func() {
				for _, node := range cluster.Nodes {
					node.Stop()
					node.Start()
					cluster.AwaitSettled()
				}
			})
			assert.Len(t, statuses, 1, "no call is degraded: %v", statuses)
			assert.Positive(t, statuses[http.StatusOK])
		})
		t.Run("crash", func(t *testing.T) {
			s := siteWith(t, "1000000/d", 0)
			statuses := load(t, s, func() {
				cluster.Leader(0).Kill()
				cluster.AwaitLeaders()
				awaitService(t, s)
			})
			delete(statuses, http.StatusOK)
			delete(statuses, http.StatusServiceUnavailable)
			assert.Empty(t, statuses)
			cluster.Start()
		})
	})
}

func awaitService(t *testing.T, s site) {
	harness.Eventually(t, "the server decides a request", func() bool {
		got, err := s.send("GET /")
		require.NoError(t, err)
		return got.status == http.StatusOK
	})
}

// load makes requests for as long as disturb runs, and counts their statuses.
func load(t *testing.T, s site, disturb func()) map[int]int {
	const callers = 8
	var mutex sync.Mutex
	var running sync.WaitGroup
	statuses, done := map[int]int{}, make(chan struct{})
	defer running.Wait()
	defer close(done)
	for range callers {
		running.Go(func() {
			for {
				got, err := s.send("GET /")
				assert.NoError(t, err)
				mutex.Lock()
				statuses[got.status]++
				mutex.Unlock()
				select {
				case <-done:
					return
				case <-time.After(5 * time.Millisecond):
				}
			}
		})
	}
	disturb()
	return statuses
}

var codeBlock = regexp.MustCompile("(?ms)^```(python|js)\n(.*?)^```$")

// TestTheManual runs each example as a program of its own, which must end without an error.
func TestTheManual(t *testing.T) {
	policies, err := filepath.Abs("testdata/policies.yaml")
	require.NoError(t, err)
	for _, page := range []string{"../docs/python.md", "../docs/node.md", "python/README.md", "node/README.md"} {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		blocks := codeBlock.FindAllStringSubmatch(string(text), -1)
		require.NotEmpty(t, blocks, page)
		for i, block := range blocks {
			t.Run(page+":"+strconv.Itoa(i), func(t *testing.T) {
				t.Parallel()
				server := harness.Sluice(t, "--ephemeral", "--policies", policies)
				code := strings.ReplaceAll(block[2], "127.0.0.1:6379", server.Address)
				command := map[string][]string{"python": {"python", "-c", code}, "js": {"node", "--input-type=module", "-e", code}}[block[1]]
				process := start(t, command[0], nil, command[1:]...)
				assert.Zero(t, process.Wait(), process.Log())
			})
		}
	}
}
