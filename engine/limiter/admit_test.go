package limiter

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/rule"
)

func TestAdmitEqualsTheStepsThatItSkips(t *testing.T) {
	var rules Rules
	admitted := make(map[rule.Algorithm]int)
	irregular := 0
	for seed := range uint64(400) {
		random := rand.New(rand.NewPCG(seed, 0))
		// Half of the runs use small numbers, and half use numbers near the compact forms' bounds.
		number := func(most int64) int64 { return 1 + random.Int64N(most)>>(random.IntN(30)+int(seed%2)*30) }
		var (
			steps, short   Limiter
			r              *Rule
			value          []byte
			now, expiresAt int64 = testStart, 0
		)
		for range 200 {
			if r == nil || random.IntN(30) == 0 {
				period := scales[random.IntN(len(scales))] * (1 + random.Int64N(3))
				if random.IntN(4) == 0 {
					period += random.Int64N(1 << 24)
				}
				var err error
				r, err = rules.Parse(fmt.Appendf(nil, "%s:%d/%dms", rule.Algorithm(random.IntN(4)), number(1<<40)-1, period))
				require.NoError(t, err)
			}
			if now += random.Int64N(1+r.Period) >> random.IntN(8); expiresAt <= now {
				value, expiresAt = nil, Never
			}
			cost := random.Int64N(r.Capacity+2) >> random.IntN(8)
			decision, stored := short.Admit(value, expiresAt, r, now, cost)
			if stored != nil && r.Algorithm.IsBucket() && r.periodCode>>periodCodeBits != 0 {
				irregular++
			}

			steps.Load(value, expiresAt, r)
			steps.Apply(r, now)
			allowed, wait := steps.Check(cost)
			if allowed && cost > 0 {
				steps.Charge(cost)
				value, expiresAt = make([]byte, steps.Pack()), steps.ExpiresAt()
				steps.CopyTo(value)
			}
			if stored != nil {
				admitted[r.Algorithm]++
				require.Equal(t, steps.Decide(allowed, wait), decision, "seed %d", seed)
				require.Equal(t, value, stored, "seed %d", seed)
				require.Equal(t, expiresAt, now+decision.Reset, "seed %d", seed)
			}
		}
	}
	assert.Greater(t, irregular, 1000, "buckets with irregular periods seldom take the short cut")
	for algorithm := range rule.Log {
		assert.Greater(t, admitted[algorithm], 2000, "%s seldom takes the short cut", algorithm)
	}
}
