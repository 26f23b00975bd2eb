package faults

import (
	"archive/zip"
	"crypto/sha1"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/raft"
	"github.com/sluicedb/sluice/shard/frame"
	"github.com/sluicedb/sluice/test/harness"
)

var keepFormat = flag.Bool("keep-format", false, "add a node's folder of the present format to testdata")

const keptScript = "return 'kept'"

func TestFoldersOfEveryFormatOpen(t *testing.T) {
	t.Parallel()
	for version := 1; version <= frame.Version; version++ {
		path := fmt.Sprintf("testdata/node-format-%d.zip", version)
		if *keepFormat && version == frame.Version {
			keepFolder(t, path)
		}
		archive, err := zip.OpenReader(path)
		require.NoError(t, err, "a new format needs a run with -keep-format")
		folder := t.TempDir()
		require.NoError(t, errors.Join(os.CopyFS(folder, archive), archive.Close()))
		var identity raft.Member
		content, err := os.ReadFile(filepath.Join(folder, raft.IdentityName))
		require.NoError(t, errors.Join(err, json.Unmarshal(content, &identity)))

		client := harness.Sluice(t, "--dir", folder, "--node=a", "--peers=a="+identity.Address, "--peer-listen=127.0.0.1:0").Dial(t)
		harness.Eventually(t, "the shard and the scripts are loaded", func() bool {
			return client.Do("DBSIZE").Kind != harness.Error && client.Do("SCRIPT", "EXISTS", fmt.Sprintf("%x", sha1.Sum([]byte(keptScript)))).Items[0].Int == 1
		})
		assert.Equal(t, `["in the snapshot" "in the log"]`, client.Do("MGET", "early", "late").String())
		assert.EqualValues(t, 13, client.Do("RL.PEEK", "limiter", keptRule, "COST", "0").Items[2].Int)
	}
}

const keptRule = "0/s,burst=20"

func keepFolder(t *testing.T, path string) {
	c := harness.PlanCluster(t, 1, harness.Options{Args: []string{"--shards=1"}, Env: []string{oftenSnapshots}})
	c.Start()
	n := c.Nodes[0]
	client := n.Dial(t)
	client.Do("SET", "early", "in the snapshot")
	client.Do("RL.TAKE", "limiter", keptRule, "COST", "7")
	client.Do("SCRIPT", "LOAD", keptScript)
	client.Do("SET", "filler", strings.Repeat("f", 128<<10))
	harness.Eventually(t, "there is a snapshot", func() bool { return folderSize(dataOf(n), "snapshots") > 128<<10 })
	client.Do("SET", "late", "in the log")
	n.Stop()

	file, err := os.Create(path)
	require.NoError(t, err)
	archive := zip.NewWriter(file)
	require.NoError(t, errors.Join(archive.AddFS(os.DirFS(dataOf(n))), archive.Close(), file.Close()))
}
