package limiter

import (
	"math"

	"github.com/sluicedb/sluice/engine/rule"
)

// The compact forms hold a bucket or window that has no block, receipts or earlier
// usage, and that therefore expires when it is restored. They are
// little-endian words, shown here from the top bit down:
//
//	bucket  1 0 | level | rate code (16 to 32 bits)
//	fixed   1 1 | count (27) | lifetime (35)
//	any     level, or previous (32) | current (32)
//	        1 | algorithm (3) | period code (20) | lifetime (40)
//	bucket  high bits of the period (16) | level (48)
//	        1 | irregularBucket (3) | low bits of the period (20) | lifetime (40)
//
// The lifetime runs from the last charge to the expiry time. In the first form
// it follows from the level and the rate. The last form is for a period that is
// too irregular to have a short code, as when each key has a rate of its own.
const (
	compactBit = 1 << 63
	fixedBit   = 1 << 62

	fixedCountBits    = 27
	fixedLifetimeBits = 35

	periodCodeBits = 20
	lifetimeBits   = 40
	countBits      = 32

	// irregularBucket is the number of no algorithm.
	irregularBucket    = 7
	irregularLevelBits = 48
)

// A compact holds the fields of a compact form.
type compact struct {
	algorithm rule.Algorithm
	period    int64
	// amount is a bucket's level, or a window's two counts.
	amount   uint64
	lifetime int64
}

// noAmount stands for a usage that is too large for any compact form.
const noAmount = math.MaxUint64

func levelAmount(level uint128) uint64 {
	if level.high != 0 {
		return noAmount
	}
	return level.low
}

func countsAmount(previous, current int64) uint64 {
	if (previous|current)>>countBits != 0 {
		return noAmount
	}
	return uint64(previous<<countBits | current)
}

func (c compact) counts() (previous, current int64) {
	return int64(c.amount >> countBits), lowBits(c.amount, countBits)
}

// packUsage packs the limiter into a compact form, and reports false if none can hold it.
func (l *Limiter) packUsage() bool {
	amount := levelAmount(l.level)
	if l.algorithm != rule.Bucket {
		amount = countsAmount(l.previous, l.current)
	}
	return l.packCompact(l.rule, amount, uint64(l.restoredAt-l.chargedAt))
}

// packCompact writes the smallest compact form that holds the amount and the lifetime to l.packed.
// It reports false if there is none.
func (l *Limiter) packCompact(r *Rule, amount, lifetime uint64) bool {
	var word uint64
	switch {
	case amount < r.rateCode.levelBound:
		word = amount<<(r.rateCode.size%64) | r.rateCode.bits
	case r.stored == rule.Fixed && amount>>fixedCountBits == 0:
		word = fixedBit | amount<<fixedLifetimeBits | lifetime
	case amount == noAmount || lifetime>>lifetimeBits != 0:
		return false
	case r.periodCode>>periodCodeBits == 0:
		l.packTwoWords(amount, uint64(r.stored), r.periodCode, lifetime)
		return true
	case r.stored == rule.Bucket && amount>>irregularLevelBits == 0:
		high, low := uint64(r.Period)>>periodCodeBits, uint64(r.Period)%(1<<periodCodeBits)
		l.packTwoWords(high<<irregularLevelBits|amount, irregularBucket, low, lifetime)
		return true
	default:
		return false
	}
	le.PutUint64(l.packed[:], compactBit|word)
	l.packedSize = 8
	return true
}

func (l *Limiter) packTwoWords(first, algorithm, period, lifetime uint64) {
	le.PutUint64(l.packed[:], first)
	le.PutUint64(l.packed[8:], compactBit|(algorithm<<periodCodeBits|period)<<lifetimeBits|lifetime)
	l.packedSize = 16
}

// unpack reads a compact form. expected is the rule that probably stored it, or nil.
func unpack(value []byte, expected *Rule) compact {
	word := le.Uint64(value[len(value)-8:]) &^ compactBit
	switch {
	case len(value) == 16:
		first, algorithm := le.Uint64(value), rule.Algorithm(word>>(lifetimeBits+periodCodeBits))
		period, lifetime := lowBits(word>>lifetimeBits, periodCodeBits), lowBits(word, lifetimeBits)
		if algorithm == irregularBucket {
			period |= int64(first>>irregularLevelBits) << periodCodeBits
			return compact{rule.Bucket, period, first % (1 << irregularLevelBits), lifetime}
		}
		return compact{algorithm, decodeRound(uint64(period)), first, lifetime}
	case word&fixedBit != 0:
		var period int64
		if expected != nil {
			// A count means the same under any period, so this form has none.
			period = expected.Period
		}
		return compact{rule.Fixed, period, uint64(lowBits(word>>fixedLifetimeBits, fixedCountBits)), lowBits(word, fixedLifetimeBits)}
	}
	var limit, period int64
	var size uint
	if expected != nil && expected.rateCode.matches(word) {
		limit, period, size = expected.Limit, expected.Period, expected.rateCode.size
	} else {
		limit, period, size = readRateCode(value)
	}
	level := word >> (size % 64)
	return compact{rule.Bucket, period, level, uint128{low: level}.divideUp(limit)}
}

func (l *Limiter) loadCompact(stored compact, expiresAt int64) {
	l.algorithm, l.period = stored.algorithm, stored.period
	l.chargedAt, l.restoredAt = expiresAt-stored.lifetime, expiresAt
	if l.algorithm == rule.Bucket {
		l.level.low = stored.amount
	} else {
		l.previous, l.current = stored.counts()
	}
}

func lowBits(word uint64, count uint) int64 { return int64(word & (1<<count - 1)) }

// A rateCode is a bucket's rate in up to four bytes: the codes of its limit and its period, as
// uvarints. Its size is in bits, and is 0 if the rate needs more room than that.
type rateCode struct {
	bits uint64
	size uint
	// Any level below levelBound fits into one word together with the code.
	levelBound uint64
}

func makeRateCode(limit int64, periodCode uint64) rateCode {
	const maxBytes = 4
	if periodCode>>(7*(maxBytes-1)) != 0 {
		return rateCode{}
	}
	var buffer [20]byte
	size := len(appendUvarints(buffer[:0], encodeRound(limit), periodCode))
	if limit == 0 || size > maxBytes {
		return rateCode{}
	}
	return rateCode{le.Uint64(buffer[:]), 8 * uint(size), fixedBit >> (8 * size)}
}

// matches reports whether the low bits of a compact word are this code.
func (s *rateCode) matches(word uint64) bool { return s.size > 0 && (word^s.bits)<<(-s.size%64) == 0 }

func readRateCode(value []byte) (limit, period int64, size uint) {
	rest := uvarints{data: value}
	limit, period = decodeRound(rest.next()), decodeRound(rest.next())
	return limit, period, 8 * uint(rest.at)
}

// People choose round limits and periods, so a number's code is a small
// multiple of one of these scales, and then the scale's index in three bits.
var scales = [8]int64{1, 10, 100, rule.Second, rule.Minute, 1_000_000, rule.Hour, rule.Day}

func encodeRound(number int64) uint64 {
	if number%scales[1] != 0 {
		return uint64(number) << 3
	}
	i := len(scales) - 1
	for number%scales[i] != 0 {
		i--
	}
	return uint64(number/scales[i])<<3 | uint64(i)
}

func decodeRound(code uint64) int64 { return int64(code>>3) * scales[code&7] }

// IsCompact reports whether a stored limiter, which is not empty, has a compact form.
func IsCompact(value []byte) bool { return value[len(value)-1] > maxTrailerSize }

// Lifetime returns the time from a compact form's last charge to its expiry time.
// expected is the rule that probably stored it, or nil.
func Lifetime(value []byte, expected *Rule) int64 { return unpack(value, expected).lifetime }
