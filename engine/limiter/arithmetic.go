package limiter

import "math/bits"

// horizon is about 146 million years. A longer wait counts as Never, so that
// adding one to a time cannot overflow.
const horizon = 1 << 62

// uint128 holds a product of tokens and milliseconds, which needs up to 96 bits.
type uint128 struct{ high, low uint64 }

func multiply(a, b int64) uint128 {
	high, low := bits.Mul64(uint64(a), uint64(b))
	return uint128{high, low}
}

func (a uint128) plus(b uint128) uint128 {
	low, carry := bits.Add64(a.low, b.low, 0)
	high, _ := bits.Add64(a.high, b.high, carry)
	return uint128{high, low}
}

// minus returns a - b, or 0 if b is greater.
func (a uint128) minus(b uint128) uint128 {
	low, borrow := bits.Sub64(a.low, b.low, 0)
	high, borrow := bits.Sub64(a.high, b.high, borrow)
	if borrow != 0 {
		return uint128{}
	}
	return uint128{high, low}
}

// divide returns the quotient and the remainder. The quotient is Never if it would reach the
// horizon, or if the divisor is 0.
func (a uint128) divide(divisor int64) (quotient, remainder int64) {
	if a.high >= uint64(divisor) {
		return Never, 0
	}
	q, r := bits.Div64(a.high, a.low, uint64(divisor))
	if q >= horizon {
		return Never, 0
	}
	return int64(q), int64(r)
}

func (a uint128) divideUp(divisor int64) int64 {
	quotient, remainder := a.divide(divisor)
	return quotient + min(remainder, 1)
}

// A fraction is an exact number of tokens.
type fraction struct {
	numerator   uint128
	denominator int64
}

func whole(tokens int64) fraction { return fraction{uint128{low: uint64(tokens)}, 1} }

func (f fraction) roundUp() int64 { return f.numerator.divideUp(f.denominator) }

// times returns the product, rounded up.
func (f fraction) times(factor int64) uint128 {
	tokens, remainder := f.numerator.divide(f.denominator)
	part := multiply(remainder, factor).divideUp(f.denominator)
	return multiply(tokens, factor).plus(uint128{low: uint64(part)})
}
