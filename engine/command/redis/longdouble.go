package redis

import (
	"bytes"
	"errors"
	"math"
	"math/big"
	"math/bits"
	"strconv"
)

var errNotFinite = errors.New("ERR increment would produce NaN or Infinity")

// Redis computes with the 80-bit long doubles of x86. Sluice uses the same precision, so that it replies with the same digits.
const (
	longPrecision   = 64
	longMaxExponent = 16384
	longMinExponent = -16444
	longDecimals    = 17
	maxLongSize     = 5<<10 - 1
)

func newLong() *big.Float { return new(big.Float).SetPrec(longPrecision) }

// maxLong is the largest finite long double.
var maxLong = newLong().SetMantExp(newLong().SetUint64(math.MaxUint64), longMaxExponent-longPrecision)

// parseLong reads a long double, which may be infinite.
func parseLong(text []byte) (value *big.Float, ok bool) {
	if len(text) > maxLongSize {
		return nil, false
	}
	rough, ok := scanFloat(text)
	if !ok {
		return nil, false
	}
	if !isFiniteNonzero(text) {
		return newLong().SetFloat64(rough), true
	}
	value, _, err := newLong().Parse(string(text), 0)
	if err != nil || value.IsInf() || value.Sign() == 0 {
		return nil, false
	}
	exponent := value.MantExp(nil)
	return value, longMinExponent <= exponent && exponent <= longMaxExponent
}

// addLongs returns a sum, which is infinite if it overflows. b must be finite.
func addLongs(a, b *big.Float) *big.Float {
	sum := newLong().Add(a, b)
	if sum.MantExp(nil) > longMaxExponent {
		sum.SetInf(sum.Signbit())
	}
	return sum
}

// formatSum returns the text of a + b, if that is finite.
func formatSum(a, b *big.Float) ([]byte, error) {
	if a.IsInf() || b.IsInf() {
		return nil, errNotFinite
	}
	sum := addLongs(a, b)
	if sum.IsInf() {
		return nil, errNotFinite
	}
	return formatLong(sum), nil
}

// formatLong returns a finite number with no exponent and no trailing zeros.
func formatLong(value *big.Float) []byte {
	var text []byte
	switch exponent := value.MantExp(nil); {
	case exponent <= -longPrecision:
		return []byte("0") // it shows no digit, and is slow to convert
	case exponent > 0 && exponent < longPrecision:
		text = fixedPoint(value, exponent)
	default:
		text = value.Append(nil, 'f', longDecimals)
	}
	text = bytes.TrimSuffix(bytes.TrimRight(text, "0"), []byte("."))
	if string(text) == "-0" {
		return text[1:]
	}
	return text
}

// fixedPoint is value.Append(nil, 'f', longDecimals), in a tenth of the time, for
// a number whose bits lie on both sides of the point.
func fixedPoint(value *big.Float, exponent int) []byte {
	const one, half = 1e17, 1 << 63
	scaled := new(big.Float).SetMantExp(value, longPrecision-exponent)
	mantissa, _ := scaled.Abs(scaled).Uint64()
	whole := mantissa >> (longPrecision - exponent)
	decimals, rest := bits.Mul64(mantissa<<exponent, one)
	if rest > half || rest == half && decimals%2 == 1 {
		decimals++
	}
	text := make([]byte, 0, maxCounterSize)
	if value.Signbit() {
		text = append(text, '-')
	}
	text = strconv.AppendUint(text, whole+decimals/one, 10)
	point := len(text)
	text = strconv.AppendUint(text, one+decimals%one, 10) // the 1 keeps the leading zeros
	text[point] = '.'
	return text
}
