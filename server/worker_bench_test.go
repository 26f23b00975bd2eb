package server

import (
	"crypto/sha1"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/redcon"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/memory"
	"github.com/sluicedb/sluice/server/decisionlog"
	"github.com/sluicedb/sluice/shard"
	"github.com/sluicedb/sluice/shard/commit"
)

// discardingLog has records made, and keeps none.
type discardingLog struct{}

func (discardingLog) Append([]byte, int64)      {}
func (discardingLog) Commit(int) *commit.Ticket { return nil }
func (discardingLog) Err() error                { return nil }

// BenchmarkWorker times a call from its bytes to its reply, without the kernel.
func BenchmarkWorker(b *testing.B) {
	const pipeline = 64
	for _, bench := range []struct {
		name         string
		keys, shards int
		// calls are sent together. @ stands for the key, # for its number, and % for the script of the same name.
		calls string
	}{
		{"hot", 1, 1, "RL.TAKE @ 100/s,burst=100000000000"},
		{"bucket", 1e6, 1, "RL.TAKE @ 1/10m,burst=1000000"},
		{"sharded", 1e6, 4, "RL.TAKE @ 1/10m,burst=1000000"},
		{"sliding", 1e6, 1, "RL.TAKE @ sliding:1000000/1d"},
		{"log", 1e6, 1, "RL.TAKE @ log:10000/1h"},
		{"journal", 1e6, 1, "RL.TAKE @ 1/10m,burst=1000000"},
		{"denied", 1e6, 1, "RL.TAKE @ 0/d"},
		{"logged/hot", 1, 1, "RL.TAKE @ 100/s,burst=100000000000"},
		{"logged/bucket", 1e6, 1, "RL.TAKE @ 6/h,burst=1000000"},
		{"logged/denied", 1e6, 1, "RL.TAKE @ 0/d"},
		{"rules", 1e6, 1, "RL.TAKE @ 1/1#ms,burst=1000"},
		{"incr", 1e6, 1, "INCR @"},
		{"increx", 1e6, 1, "INCREX @ BYINT 1 UBOUND 1000000000 EX 600 ENX"},
		{"throttle", 1e6, 1, "CL.THROTTLE @ 999999 1 600"},
		{"transaction", 1e4, 1, "MULTI; INCR @; EXPIRE @ 600; EXEC"},
		{"script/bucket", 1e6, 1, "EVALSHA % 1 @ 1000000000 600000"},
		{"script/log", 1e6, 1, "EVALSHA % 1 @ 10000 3600000"},
		{"script/loop", 1e4, 1, "EVALSHA % 1 @ 1000000"},
		{"script/window", 1e4, 1, "EVALSHA % 1 @ 1000000"},
	} {
		b.Run(bench.name, func(b *testing.B) {
			shards := shard.NewSet(bench.shards, memory.NewBudget(1<<32), shard.NewSteadyClock(nil).Now)
			defer shards.Close()
			if bench.name == "journal" {
				shards.Lone().Serve(discardingLog{})
			}
			config := Config{Shards: shards, MaxClientMemory: 1 << 30, Log: slog.Default()}
			if strings.HasPrefix(bench.name, "logged/") {
				var err error
				config.DecisionLog, err = decisionlog.Open(filepath.Join(b.TempDir(), "log"), config.Log)
				require.NoError(b, err)
				defer config.DecisionLog.Close()
			}
			w := newWorker(newServer(nil, config))
			c := new(conn)
			c.Start(new(access.Users).Guest())
			serve := func(read []byte) {
				w.receive(c, read)
				w.run()
				w.reset()
			}
			calls := bench.calls
			if name, isScript := strings.CutPrefix(bench.name, "script/"); isScript {
				source, err := os.ReadFile("../bench/scripts/" + name + ".lua")
				require.NoError(b, err)
				serve(redcon.AppendAny(nil, []string{"SCRIPT", "LOAD", string(source)}))
				calls = strings.Replace(calls, "%", fmt.Sprintf("%x", sha1.Sum(source)), 1)
			}
			reads := make([][]byte, max(1, bench.keys/pipeline))
			for i, key := range rand.Perm(len(reads) * pipeline) {
				filled := strings.ReplaceAll(calls, "@", fmt.Sprintf("%036d", key%bench.keys))
				for call := range strings.SplitSeq(strings.Replace(filled, "#", fmt.Sprintf("%08d", key), 1), ";") {
					args := strings.Fields(call)
					reads[i/pipeline] = redcon.AppendArray(reads[i/pipeline], len(args))
					for _, arg := range args {
						reads[i/pipeline] = redcon.AppendBulkString(reads[i/pipeline], arg)
					}
				}
			}
			for _, read := range reads {
				serve(read)
			}
			for i := 0; b.Loop(); i++ {
				if i%pipeline == 0 {
					serve(reads[rand.IntN(len(reads))])
				}
			}
		})
	}
}
