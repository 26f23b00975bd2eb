package limiter

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/rule"
)

const testStart = 1_800_000_000_000

func TestCommonLimitersAreStoredCompactly(t *testing.T) {
	var rules Rules
	for text, size := range map[string]int{
		"100/m": 8, "leaky:10/s,burst=50": 8, "1000/d": 8, "100000/d": 16, "fixed:5000/month": 8,
		"sliding:1000/h": 16, "123457/1234ms": 16, "1/31622399999ms,burst=30": 16, "700/12345677ms,burst=1000000": 16,
	} {
		r, err := rules.Parse([]byte(text))
		require.NoError(t, err)
		var l Limiter
		l.Apply(r, testStart)
		l.Charge(r.Capacity)
		require.Equal(t, size, l.Pack(), text)

		value := make([]byte, size)
		l.CopyTo(value)
		var loaded Limiter
		loaded.Load(value, l.ExpiresAt(), r)
		assert.Equal(t, l.origin, loaded.origin, text)
		assert.Equal(t, l.level, loaded.level, text)
	}
}

// A limiter that was wrongly found invalid, or whose change went unreported,
// would be lost on the way to a log or a replica.
func TestWhatIsStoredIsValidAndItsChangesAreReported(t *testing.T) {
	var rules Rules
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		number := func(most int64) int64 { return 1 + random.Int64N(most)>>random.IntN(50) }
		var (
			l              Limiter
			r              *Rule
			value          []byte
			receipts       []Receipt
			now, expiresAt int64 = testStart, 0
		)
		for range 300 {
			if r == nil || random.IntN(40) == 0 {
				var err error
				r, err = rules.Parse(fmt.Appendf(nil, "%s:%d/%dms", rule.Algorithm(random.IntN(5)), number(rule.MaxAmount)-1, number(rule.MaxPeriod)))
				require.NoError(t, err)
			}
			if now += number(rule.Minute) - 1; expiresAt <= now {
				value = nil
			}
			before := bytes.Clone(value)
			l.Load(value, expiresAt, r)
			switch action, tokens := random.IntN(20), number(rule.MaxAmount); {
			case action == 0:
				l.Block(now + random.Int64N(5))
			case action < 4:
				l.Apply(r, now)
				l.Refund(tokens)
			case action < 7 && len(receipts) > 0:
				l.Apply(r, now)
				l.Return(receipts[max(0, len(receipts)-1-random.IntN(8))], tokens)
			case action < 14 && seed%2 == 0:
				l.Apply(r, now)
				receipts = append(receipts, l.ChargeWithReceipt(tokens, 0))
			default:
				l.Apply(r, now)
				l.Charge(tokens)
			}
			if !l.Changed() {
				require.Equal(t, before, value, "seed %d", seed)
				continue
			}
			stored := make([]byte, l.Pack())
			copy(stored, value)
			l.CopyTo(stored)
			value, expiresAt = stored, l.ExpiresAt()
			require.True(t, Valid(value, expiresAt, now), "seed %d", seed)

			from, to := l.Written()
			for i := range len(value) - l.packedSize {
				if (i < from || i >= to) && before[i] != value[i] {
					require.Failf(t, "a change is not reported", "seed %d, byte %d", seed, i)
				}
			}
		}
	}
}

func TestTheRuleCacheNeverMixesRulesUp(t *testing.T) {
	var rules Rules
	random := rand.New(rand.NewPCG(1, 0))
	for range 20_000 {
		limit := random.Int64N(4 * int64(len(rules.byText)))
		for range 2 {
			r, err := rules.Parse(fmt.Appendf(nil, "%d/s", limit))
			require.NoError(t, err)
			require.Equal(t, limit, r.Limit)
			_, err = rules.Parse(fmt.Appendf(nil, "%d/x", limit))
			require.Error(t, err)
		}
	}
}
