package replica

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/shard"
)

const (
	day   = 24 * time.Hour
	truth = 20_000 * day
)

func wrongBy(errors ...time.Duration) (readings []shard.Span) {
	for _, by := range errors {
		readings = append(readings, shard.Span{Earliest: truth + by, Latest: truth + by})
	}
	return readings
}

func TestAMinorityOfWrongClocksNeverMovesARightTime(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 2000 {
		members := 1 + random.IntN(7)
		errors := make([]time.Duration, members)
		for i := range (members - 1) / 2 {
			errors[i] = time.Duration(random.Int64N(int64(2000*day))) - 1000*day
		}
		random.Shuffle(members, func(i, j int) { errors[i], errors[j] = errors[j], errors[i] })
		heard := errors[:1+random.IntN(members)]
		agreed, found := Agree(wrongBy(heard...), members)
		require.Equal(t, len(heard) > members/2, found)
		if found {
			require.Zero(t, agreed.Offset(truth), "%v of %d", heard, members)
		}
		if slices.Equal(heard, errors) {
			require.Equal(t, -day, agreed.Offset(truth+day), heard)
			require.Equal(t, day, agreed.Offset(truth-day), heard)
		}
	}
}

func TestNoOneClockChoosesTheDowntime(t *testing.T) {
	const recorded = truth - time.Hour
	for name, c := range map[string]struct {
		errors  []time.Duration
		members int
		atOnce  bool
		want    time.Duration
	}{
		"one is ahead":                    {[]time.Duration{day, 0, 0}, 3, true, truth},
		"one is behind":                   {[]time.Duration{-day, 0, 0}, 3, true, truth},
		"one is down":                     {[]time.Duration{0, 0}, 3, true, truth},
		"one is ahead and one is down":    {[]time.Duration{day, 0}, 3, false, truth},
		"one is behind and one is down":   {[]time.Duration{-day, 0}, 3, false, truth},
		"only two of five run":            {[]time.Duration{day, 0}, 5, false, truth},
		"no other clock has been heard":   {[]time.Duration{day}, 3, false, recorded},
		"all are behind what is recorded": {[]time.Duration{-day, -day, -day}, 3, true, recorded},
		"there is one member":             {[]time.Duration{0}, 1, true, truth},
	} {
		_, atOnce := resumeAt(recorded, wrongBy(c.errors...), c.members, true)
		assert.Equal(t, c.atOnce, atOnce, name)
		at, _ := resumeAt(recorded, wrongBy(c.errors...), c.members, false)
		assert.Equal(t, c.want, at, name)
	}
}
