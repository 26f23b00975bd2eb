package rule

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var plainRules = []string{"100/m", "0/s", "1/100000007ms,burst=1000", "sliding:7/1500ms", "leaky:5/2h,burst=0", "fixed:9/30s", "log:007/1day"}

func TestProgramsWritePlainRules(t *testing.T) {
	for _, text := range plainRules {
		_, ok := ParsePlain([]byte(text))
		assert.True(t, ok, text)
	}
}

func FuzzParsePlainEqualsParse(f *testing.F) {
	for _, text := range append(plainRules,
		"", ":", "/s", "1/", "1/0s", "1/s,", "1/s,burst=", "1/s,burst=1k", "1/s,burst=1,burst=2", "log:1/s,burst=1", "fixed:1/d", "1/mo",
		"1/367d", "1/30500568905w", "1000000000000001/s", "1/366d,burst=1000", "other:1/s", "log", "fixed:1/M", "1/5", "1/1h30m") {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if plain, ok := ParsePlain([]byte(text)); ok {
			parsed, err := Parse(text)
			require.NoError(t, err)
			require.Equal(t, parsed, plain)
		}
	})
}
