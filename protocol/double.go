package protocol

import (
	"bytes"
	"math"
	"strconv"
)

// maxDoubleSize bounds the text of a double.
const maxDoubleSize = 32

// AppendDouble appends a number as Redis writes a score: the fewest digits that
// read back the same, with an exponent only where it saves many zeros.
func AppendDouble(buffer []byte, value float64) []byte {
	switch {
	case math.IsNaN(value):
		return append(buffer, "nan"...)
	case math.IsInf(value, 1):
		return append(buffer, "inf"...)
	case math.IsInf(value, -1):
		return append(buffer, "-inf"...)
	case value == 0 && math.Signbit(value):
		return append(buffer, "-0"...)
	case value == math.Trunc(value) && math.Abs(value) <= math.MaxInt64/2:
		return AppendInt(buffer, int64(value))
	}
	var scratch [maxDoubleSize]byte
	mantissa, exponentText, _ := bytes.Cut(strconv.AppendFloat(scratch[:0], value, 'e', -1, 64), []byte("e"))
	exponent, _ := strconv.Atoi(string(exponentText))
	first, fraction, _ := bytes.Cut(mantissa, []byte("."))
	lastPlace := exponent - len(fraction) // the power of ten of the last digit
	isPlain := -7 < lastPlace && lastPlace <= 7 || lastPlace < 0 && -4 < exponent && exponent < 4
	switch {
	case isPlain && exponent >= 0 && lastPlace < 0:
		// Moving the point is much quicker than finding the digits again.
		buffer = append(append(buffer, first...), fraction[:exponent]...)
		return append(append(buffer, '.'), fraction[exponent:]...)
	case isPlain:
		return strconv.AppendFloat(buffer, value, 'f', -1, 64)
	}
	buffer = append(append(buffer, mantissa...), 'e', exponentText[0])
	return append(buffer, bytes.TrimLeft(exponentText[1:], "0")...)
}
