package server

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tidwall/redcon"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/memory"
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
		call         []string
	}{
		{"hot", 1, 1, []string{"RL.TAKE", "100/s,burst=100000000000"}},
		{"bucket", 1e6, 1, []string{"RL.TAKE", "1/10m,burst=1000000"}},
		{"sharded", 1e6, 4, []string{"RL.TAKE", "1/10m,burst=1000000"}},
		{"sliding", 1e6, 1, []string{"RL.TAKE", "sliding:1000000/1d"}},
		{"log", 1e6, 1, []string{"RL.TAKE", "log:10000/1h"}},
		{"journal", 1e6, 1, []string{"RL.TAKE", "1/10m,burst=1000000"}},
		{"rules", 1e6, 1, []string{"RL.TAKE", "1/1#ms,burst=1000"}},
		{"incr", 1e6, 1, []string{"INCR"}},
		{"increx", 1e6, 1, []string{"INCREX", "BYINT", "1", "UBOUND", "1000000000", "EX", "600", "ENX"}},
		{"throttle", 1e6, 1, []string{"CL.THROTTLE", "999999", "1", "600"}},
	} {
		b.Run(bench.name, func(b *testing.B) {
			shards := shard.NewSet(bench.shards, memory.NewBudget(1<<32), shard.NewSteadyClock(nil).Now)
			defer shards.Close()
			if bench.name == "journal" {
				shards.Lone().Serve(discardingLog{})
			}
			w := newWorker(newServer(nil, Config{Shards: shards, MaxClientMemory: 1 << 30, Log: slog.Default()}))
			c := new(conn)
			c.Start(new(access.Users).Guest())
			reads := make([][]byte, max(1, bench.keys/pipeline))
			order := rand.Perm(len(reads) * pipeline)
			for i, key := range order {
				read := redcon.AppendArray(reads[i/pipeline], 1+len(bench.call))
				read = redcon.AppendBulkString(read, bench.call[0])
				read = redcon.AppendBulkString(read, fmt.Sprintf("%036d", key%bench.keys))
				for _, arg := range bench.call[1:] {
					read = redcon.AppendBulkString(read, strings.Replace(arg, "#", fmt.Sprintf("%08d", key), 1))
				}
				reads[i/pipeline] = read
			}
			serve := func(read []byte) {
				w.receive(c, read)
				w.run()
				w.reset()
			}
			for _, read := range reads {
				serve(read)
			}
			b.ResetTimer()
			for i := 0; i < b.N; i += pipeline {
				serve(reads[rand.IntN(len(reads))])
			}
		})
	}
}
