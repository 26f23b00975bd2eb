package protocol

import (
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"
)

// ParseInt reads an integer argument as Redis does: decimal digits with an
// optional minus sign, and no plus sign, spaces or leading zeros.
func ParseInt(text []byte) (value int64, ok bool) {
	const maxDigits = 19 // fits a uint64, so that overflow shows in the result

	digits, negative := text, len(text) > 0 && text[0] == '-'
	if negative {
		digits = text[1:]
	}
	if len(digits) == 0 || len(digits) > maxDigits || digits[0] == '0' && len(text) > 1 {
		return 0, false
	}
	var magnitude uint64
	for _, digit := range digits {
		if digit-'0' > 9 {
			return 0, false
		}
		magnitude = magnitude*10 + uint64(digit-'0')
	}
	if negative {
		return -int64(magnitude), magnitude <= -math.MinInt64
	}
	return int64(magnitude), magnitude <= math.MaxInt64
}

// AppendInt gives the same result as strconv.AppendInt in base 10. It works out eight digits at a
// time, which is three times as fast for the times and counts that limiters keep.
func AppendInt(buffer []byte, value int64) []byte {
	const zeros = '0' * 0x0101010101010101
	number := uint64(value)
	if number == 0 || number >= 1e16 {
		return strconv.AppendInt(buffer, value, 10)
	}
	first := number
	if number >= 1e8 {
		first = number / 1e8
	}
	digits := eightDigits(first)
	leadingZeros := bits.TrailingZeros64(digits) / 8
	buffer = binary.LittleEndian.AppendUint64(buffer, (digits|zeros)>>(8*leadingZeros%64))
	buffer = buffer[:len(buffer)-leadingZeros]
	if number >= 1e8 {
		buffer = binary.LittleEndian.AppendUint64(buffer, eightDigits(number%1e8)|zeros)
	}
	return buffer
}

// eightDigits returns the decimal digits of a number below 1e8, one in each byte, with the first
// digit in the lowest. It splits the number into two groups of four digits, then four of two, then
// eight of one. Each step divides all groups at once, by multiplying and shifting.
func eightDigits(number uint64) uint64 {
	fours := number/1e4 | number%1e4<<32
	hundreds := fours * 10486 >> 20 & 0x7f_0000007f
	twos := hundreds | (fours-100*hundreds)<<16
	tens := twos * 103 >> 10 & 0x000f_000f_000f_000f
	return tens | (twos-10*tens)<<8
}
