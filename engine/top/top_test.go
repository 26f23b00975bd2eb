package top

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const start = 1_800_000_000_000

func totalsAt(s *Sketch, now int64) map[string]int64 {
	totals := make(map[string]int64)
	s.AddTo(totals, now)
	return totals
}

// countQuietly makes 1,000 calls a second for 50 s, and returns their counts.
func countQuietly(s *Sketch, from int64) map[string]int64 {
	random, counts := rand.New(rand.NewPCG(1, 0)), make(map[string]int64)
	for now := from; now < from+50_000; now++ {
		key := strconv.Itoa(random.IntN(2 * keysKept))
		s.Count([]byte(key), now)
		counts[key]++
	}
	return counts
}

func TestAFloodIsCountedCloselyInBoundedMemoryAndQuietExactly(t *testing.T) {
	const callsPerMillisecond, length = 100, 30_000
	var s Sketch
	assert.Equal(t, countQuietly(&s, start-100_000), totalsAt(&s, start-50_000), "before the flood")

	zipf, counts := rand.NewZipf(rand.New(rand.NewPCG(2, 0)), 1.1, 1, 1e7), make(map[string]int64)
	var key []byte
	for call := range int64(callsPerMillisecond * length) {
		rank := zipf.Uint64()
		key = strconv.AppendUint(key[:0], rank, 10)
		if s.Count(key, start+call/callsPerMillisecond); rank < 100 {
			counts[string(key)]++
		}
	}
	totals := totalsAt(&s, start+length)
	assert.LessOrEqual(t, len(totals), intervalCount*2*keysKept)
	largest := Largest(totals, 3)
	assert.Equal(t, []string{"0", "1", "2"}, []string{largest[0].Key, largest[1].Key, largest[2].Key})
	for key, count := range counts {
		require.InDelta(t, count, totals[key], callsPerMillisecond*length/100, "the key %s", key)
	}

	countQuietly(&s, start+length)
	assert.Equal(t, countQuietly(&s, start+100_000), totalsAt(&s, start+150_000), "after the flood")
}

func TestALongKeyIsCutShort(t *testing.T) {
	var s Sketch
	s.Count([]byte(strings.Repeat("k", 1<<16)), start)
	assert.Equal(t, map[string]int64{strings.Repeat("k", MaxKeySize): 1}, totalsAt(&s, start))
}
