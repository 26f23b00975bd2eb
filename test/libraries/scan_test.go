package libraries

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
			scanWithGoRedis(t, cluster)
		})
	}
}

// scanWithGoRedis looks for the keys that scan.py has made.
func scanWithGoRedis(t *testing.T, cluster *harness.Cluster) {
	var keys []string
	for number := range 30 {
		keys = append(keys, fmt.Sprint("user:", number))
	}
	scan := func(client redis.Cmdable) []string {
		iterator := client.Scan(t.Context(), 0, "", 0).Iterator()
		found := slices.Collect(iterator.Vals(t.Context()))
		assert.NoError(t, iterator.Err())
		return found
	}
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: cluster.Addresses()})
	defer func() { _ = client.Close() }()
	assert.Subset(t, scan(client), keys, "the iterator scans one primary after the other")
	one, err := client.MasterForKey(t.Context(), "")
	require.NoError(t, err)
	assert.ElementsMatch(t, keys, scan(one))
	// These are plain clients, which scan all primaries at once from a host that has read the slot map.
	assert.NoError(t, client.ForEachMaster(t.Context(), func(_ context.Context, plain *redis.Client) error {
		assert.ElementsMatch(t, keys, scan(plain))
		return nil
	}))
}

// With one primary, any scan has begun on all primaries, and so looks like the start of a Cluster client's.
func TestAScanOfTheOnlyPrimaryIsNeverRefused(t *testing.T) {
	t.Parallel()
	node := harness.NewCluster(t, 1, "--groups", "2").Nodes[0]
	program := fmt.Sprintf(`import redis
client = redis.Redis("127.0.0.1", %s)
client.set("key", 1)
assert list(client.scan_iter()) == [b"key"]`, node.Port())
	output, exitCode := harness.Run(t, pythonProgram(t), harness.Options{Args: []string{"-c", program}})
	assert.Zero(t, exitCode, output)
}
