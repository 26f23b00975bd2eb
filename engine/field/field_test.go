package field

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestFieldsAreReadAsTheyWereWrittenAndNoCutGoesUnnoticed(t *testing.T) {
	long := strings.Repeat("x", 200)
	written := AppendBytes(AppendBytes(AppendNumbers(nil, 7, math.MaxInt64), "short"), long)
	for size := range len(written) + 1 {
		in := Reader{Rest: written[:size]}
		small, large, first, second := in.Below(8), in.Amount(math.MaxInt64), in.Bytes(), in.Bytes()
		assert.Equal(t, size < len(written), in.Failed, size)
		if !in.Failed {
			assert.Equal(t, 7, small)
			assert.EqualValues(t, math.MaxInt64, large)
			assert.Equal(t, []string{"short", long}, []string{string(first), string(second)})
		}
	}
}

func TestAFieldOutOfRangeFailsTheReader(t *testing.T) {
	for name, read := range map[string]func(*Reader) int{
		"at the bound":    func(in *Reader) int { return in.Below(7) },
		"too many things": (*Reader).Count,
		"a negative size": func(in *Reader) int { return len(in.Take(-1)) },
	} {
		in := Reader{Rest: AppendNumbers(nil, 7)}
		assert.Zero(t, read(&in), name)
		assert.True(t, in.Failed, name)
	}
}
