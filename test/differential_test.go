package test

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

var differentialSeeds = flag.Uint64("seeds", 1, "runs of the differential test for each configuration")

func TestDifferential(t *testing.T) {
	redis := harness.Redis(t)
	if redis.Dial(t).Do("COMMAND", "INFO", "INCREX").Items[0].Nil {
		harness.Missing(t, "redis-server is older than 8.8")
	}
	var seed uint64
	for _, shards := range []string{"1", "8"} {
		sluice := harness.Sluice(t, "--ephemeral", "--shards", shards)
		for _, protocol := range []string{"2", "3"} {
			for _, large := range []bool{false, true} {
				for range *differentialSeeds {
					seed++
					t.Run(fmt.Sprintf("shards=%s resp=%s large=%t seed=%d", shards, protocol, large, seed), func(t *testing.T) {
						compareRun(t, redis.Dial(t), sluice.Dial(t), protocol, newGenerator(seed, large))
					})
				}
			}
		}
	}
}

func compareRun(t *testing.T, redis, sluice *harness.Client, protocol string, g *generator) {
	const pipelines, stepsPerPipeline = 200, 100
	for _, client := range []*harness.Client{redis, sluice} {
		require.Equal(t, protocol, client.Do("HELLO", protocol).Field("proto").Text)
		require.Equal(t, "OK", client.Do("FLUSHALL").Text)
	}
	replies := comparer{largeHashes: g.large}
	for range pipelines {
		var commands [][]string
		for range stepsPerPipeline {
			commands = append(commands, g.step()...)
		}
		want, got := redis.Pipeline(commands...), sluice.Pipeline(commands...)
		for i, command := range commands {
			if !replies.agree(command, want[i], got[i]) {
				const shown = 12
				t.Fatalf("%.200q\nRedis:  %.600s\nSluice: %.600s\nafter:\n%s", command, want[i], got[i], describe(commands[max(0, i-shown):i]))
			}
		}
	}
}

func describe(commands [][]string) string {
	var text strings.Builder
	for _, command := range commands {
		fmt.Fprintf(&text, "\t%.200s\n", fmt.Sprintf("%q", command))
	}
	return text.String()
}

// A comparer compares one connection's replies, in the order of their commands.
type comparer struct {
	largeHashes bool
	queued      [][]string
}

func (j *comparer) agree(command []string, want, got harness.Reply) bool {
	name := strings.ToUpper(command[0])
	switch {
	case want.Kind != got.Kind || want.Nil != got.Nil || len(want.Items) != len(got.Items):
		return false
	case name == "MULTI":
		j.queued = nil
	case want.Kind == harness.Status && want.Text == "QUEUED":
		j.queued = append(j.queued, command)
	case name == "EXEC":
		for i := range want.Items {
			if !j.agree(j.queued[i], want.Items[i], got.Items[i]) {
				return false
			}
		}
		return want.Text == got.Text
	case want.Kind == harness.Integer && want.Int > 0 && (strings.HasSuffix(name, "TTL") || strings.HasSuffix(name, "TIME")):
		return timesAgree(name, want.Int, got.Int)
	case name == "SCAN" && want.Kind == harness.Array:
		// One call is sure to return all keys only if it has the grammar's large COUNT.
		whole := slices.ContainsFunc(command, func(arg string) bool { return strings.EqualFold(arg, "count") })
		return !whole || want.Items[0].Text == got.Items[0].Text && sameInAnyOrder(want.Items[1], got.Items[1], 1)
	case want.Kind == harness.Error:
	case name == "KEYS", name == "SMEMBERS", j.largeHashes && (name == "HKEYS" || name == "HVALS"):
		return sameInAnyOrder(want, got, 1)
	case j.largeHashes && name == "HGETALL":
		return sameInAnyOrder(want, got, 2)
	}
	return want.String() == got.String()
}

// timesAgree allows for the two servers' clocks, except in an absolute time that a command gave.
func timesAgree(name string, want, got int64) bool {
	unit := time.Second
	if name[0] == 'P' {
		unit = time.Millisecond
	}
	if strings.HasSuffix(name, "TIME") && want >= earliestAbsoluteSecond*int64(time.Second/unit) {
		return want == got
	}
	return max(want-got, got-want) < int64(timeStep/2/unit)
}

func sameInAnyOrder(want, got harness.Reply, itemsPerEntry int) bool {
	entries := func(reply harness.Reply) [][]harness.Reply {
		return slices.SortedFunc(slices.Chunk(reply.Items, itemsPerEntry), func(a, b []harness.Reply) int {
			return cmp.Compare(a[0].Text, b[0].Text)
		})
	}
	return fmt.Sprint(entries(want)) == fmt.Sprint(entries(got))
}
