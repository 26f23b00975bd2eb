package test

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

// policyOf returns a file whose policy p holds so many tokens, and never refills.
func policyOf(tokens int) string {
	return fmt.Sprintf("policies:\n  p:\n    limits:\n      - 0/s,burst=%d\n", tokens)
}

// decide checks a subject until a decision comes. The ID makes that safe across an election.
func decide(t *testing.T, c *harness.Client, subject, policy string, cost int) (reply harness.Reply) {
	t.Helper()
	id := rand.Text()
	harness.Eventually(t, "a decision comes", func() bool {
		reply = c.Do("RL.CHECK", subject, policy, "COST", fmt.Sprint(cost), "ID", id)
		return len(reply.Items) > 0
	})
	return reply
}

func TestPoliciesFollowTheirFile(t *testing.T) {
	t.Parallel()
	// Kubernetes mounts file -> ..data/file, and swaps the link ..data.
	folder := t.TempDir()
	path := filepath.Join(folder, "file")
	publish := func(content string) {
		require.NoError(t, os.Symlink(filepath.Dir(fileWith(t, content)), filepath.Join(folder, "..next")))
		require.NoError(t, os.Rename(filepath.Join(folder, "..next"), filepath.Join(folder, "..data")))
	}
	publish(policyOf(10))
	require.NoError(t, os.Symlink("..data/file", path))
	node := harness.Sluice(t, "--ephemeral", "--policies", path)
	c := node.Dial(t)
	converse(t, c, "RL.CHECK u p COST 4 -> [1 10 6")

	publish(policyOf(20))
	awaitReply(t, c, "RL.POLICY PEEK u p", "[1 20 16")

	publish(policyOf(30) + "    shadwo: true\n")
	require.NotNil(t, node.AwaitLog(`line 5: unknown field \\"shadwo`))
	assert.Equal(t, 1, c.Info("policies_file_refused"))
	converse(t, c, "RL.CHECK u p -> [1 20 15")

	require.NoError(t, os.Remove(path))
	require.NotNil(t, node.AwaitLog("no such file"))
	converse(t, c, "RL.CHECK u p -> [1 20 14")

	require.NoError(t, os.WriteFile(path, []byte(strings.Replace(policyOf(40), "0/s", "0/h", 1)), 0o600))
	awaitReply(t, c, "RL.POLICY PEEK u p", "[1 40 34")
	awaitReply(t, c, "INFO", "policies_file_refused:0")
}

func TestAPolicyFileIsCheckedAndABadOneStopsStartUp(t *testing.T) {
	t.Parallel()
	run := func(args ...string) (string, int) {
		return harness.Run(t, harness.Binary(t), harness.Options{Args: args})
	}
	output, code := run("policies", "check", fileWith(t, policyOf(5)+"    shadow: yes\n    overrides: {a*: unlimited}"))
	assert.Zero(t, code)
	assert.Regexp(t, `^p: bucket:0/1s,burst=5; shadow\n  "a\*": unlimited\nOK, digest \w+\n$`, output)

	output, _ = run("policies", "check", fileWith(t, policyOf(5)+"    secret: yes\n    overrides: {k1: unlimited}"))
	assert.Contains(t, output, `"key:6ab9f1eb8f7d3388f4f9d586f66e99fd{19644}": unlimited`)

	bad := fileWith(t, policyOf(-1))
	for _, args := range [][]string{{"policies", "check", bad}, {"serve", "--listen=127.0.0.1:0", "--policies", bad}} {
		output, code = run(args...)
		assert.NotZero(t, code)
		assert.Contains(t, output, bad+": line 4: ")
	}
}

func TestPoliciesInACluster(t *testing.T) {
	t.Parallel()
	content := policyOf(3) + "      - log:5/366d\n"
	c := harness.PlanCluster(t, 3, harness.Options{Args: []string{"--groups=3"}})
	var paths []string
	for i, node := range c.Nodes {
		paths = append(paths, fileWith(t, content))
		node.Options.Args = append(node.Options.Args, "--policies", paths[i])
	}
	c.Start()
	c.SpreadLeaders()

	crowd := harness.Crowd{c.Nodes[0].Dial(t), c.Nodes[1].Dial(t), c.Nodes[2].Dial(t)}
	subjects := []string{"plain", "", "{", "}", "{}", "}{", "{a}", "a", "x{a}y", "{}{a}", "\x00\xff\r\n", strings.Repeat("long", 8<<10)}
	for _, subject := range subjects {
		for i, client := range crowd {
			assert.Equal(t, fmt.Sprintf("[1 3 %d 0 -1]", 2-i), decide(t, client, subject, "p", 1).String(), "%.20q", subject)
		}
		assert.Equal(t, "[0 3 0 -1 -1]", decide(t, crowd[0], subject, "p", 1).String(), "%.20q", subject)
	}
	var keys []string
	harness.Eventually(t, "the keys are listed", func() bool {
		keys = texts(crowd[1].Do("KEYS", "*").Items)
		return keys != nil
	})
	assert.Len(t, keys, len(subjects))
	for _, key := range keys {
		harness.Eventually(t, "a key is in the shard that its name says", func() bool { return crowd[2].Do("TYPE", key).Text == "subject" })
	}
	harness.Eventually(t, "the most denied key is on top", func() bool {
		decide(t, crowd[0], "plain", "p", 1)
		return strings.HasPrefix(say(crowd[1], "RL.TOP DENIED COUNT 1"), `[["policy:p:{plain}" `)
	})

	differing := func() int { return strings.Count(succeedsOn(t, c.Nodes[0].Process, "cluster", "status"), "(differs)") }
	assert.Zero(t, differing())
	require.NoError(t, os.WriteFile(paths[2], []byte(policyOf(4)), 0o600))
	harness.Eventually(t, "the status shows one node with other policies", func() bool { return differing() == 1 })
}
