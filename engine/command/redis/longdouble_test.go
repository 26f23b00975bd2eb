package redis

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFixedPointAgreesWithMathBig(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for exponent := 1; exponent < longPrecision; exponent++ {
		// Trailing zeros make ties, and all ones carry into the whole part.
		for zeros := range longPrecision {
			for _, mantissa := range []uint64{random.Uint64() | 1<<63, math.MaxUint64} {
				value := newLong().SetUint64(mantissa >> zeros << zeros)
				if value.SetMantExp(value, exponent-longPrecision); zeros%3 == 0 {
					value.Neg(value)
				}
				require.Equal(t, value.Text('f', longDecimals), string(fixedPoint(value, exponent)))
			}
		}
	}
}
