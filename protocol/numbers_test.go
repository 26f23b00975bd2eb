package protocol

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/redcon"
)

func TestFiveWritesWhatRedconWould(t *testing.T) {
	edges := []int64{-1, math.MinInt64, math.MaxInt64}
	for power := range 19 {
		round := int64(math.Pow10(power))
		edges = append(edges, round-1, round, round+1)
	}
	random := rand.New(rand.NewPCG(1, 0))
	for range 2000 {
		// Replies pile up, so that they meet the buffer's end at many offsets.
		var w Writer
		var want []byte
		for range 10 {
			var v [5]int64
			want = redcon.AppendArray(want, len(v))
			for i := range v {
				v[i] = []int64{edges[random.IntN(len(edges))], random.Int64() >> random.IntN(64)}[random.IntN(2)]
				want = redcon.AppendInt(want, v[i])
			}
			w.FiveInts(v[0], v[1], v[2], v[3], v[4])
		}
		require.Equal(t, string(want), string(w.Buffer))
	}
}

func TestAppendIntWritesWhatStrconvWould(t *testing.T) {
	values := []int64{-1, math.MinInt64, math.MaxInt64}
	for power := range 19 {
		values = append(values, int64(math.Pow10(power))-1, int64(math.Pow10(power)))
	}
	random := rand.New(rand.NewPCG(1, 0))
	for part := range int64(1e4) {
		values = append(values, part, part*1_0001_0001_0001, random.Int64()>>random.IntN(64))
	}
	for _, value := range values {
		require.Equal(t, "x"+strconv.FormatInt(value, 10), string(AppendInt([]byte("x"), value)))
	}
}

// Redis takes an integer only in the form in which it would write it.
func FuzzParseInt(f *testing.F) {
	for _, text := range []string{
		"", "-", "0", "-0", "01", "+1", " 1", "1.0", "1:", "-42", "9223372036854775807", "9223372036854775808",
		"-9223372036854775808", "-9223372036854775809", "18446744073709551617",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		want, _ := strconv.ParseInt(text, 10, 64)
		got, ok := ParseInt([]byte(text))
		require.Equal(t, strconv.FormatInt(want, 10) == text, ok)
		assert.True(t, !ok || got == want)
	})
}
