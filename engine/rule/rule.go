// Package rule defines the rule syntax that every interface of Sluice shares:
//
//	[ALGORITHM:]LIMIT/PERIOD[,burst=N][,tz=ZONE][,on_full=share]
//
// Times and periods are whole milliseconds; times count from the Unix epoch.
package rule

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"time"
)

// An Algorithm is a way to count usage against a limit.
type Algorithm uint8

// The algorithms. Their numbers are part of a limiter's stored form.
const (
	Bucket Algorithm = iota
	Leaky
	Fixed
	Sliding
	Log
)

var algorithmNames = [...]string{Bucket: "bucket", Leaky: "leaky", Fixed: "fixed", Sliding: "sliding", Log: "log"}

func (a Algorithm) String() string { return algorithmNames[a] }

// IsAlgorithm reports whether name, which is in lower case, names an algorithm.
func IsAlgorithm(name string) bool { return slices.Contains(algorithmNames[:], name) }

// IsBucket reports whether the algorithm has a burst and restores it at a steady rate.
func (a Algorithm) IsBucket() bool { return a <= Leaky }

// Lengths of time, in milliseconds.
const (
	Second = 1000
	Minute = 60 * Second
	Hour   = 60 * Minute
	Day    = 24 * Hour
	Week   = 7 * Day
)

// The bounds of a rule. Within them, all arithmetic fits 128 bits.
const (
	// MaxAmount bounds a limit, a burst and a cost.
	MaxAmount = 1_000_000_000_000_000
	// MaxPeriod bounds a period.
	MaxPeriod = 366 * Day

	maxMonths   = 12
	maxFillTime = 36525 * Day // 100 years
)

// A Rule says how much may be taken in how much time.
type Rule struct {
	Algorithm Algorithm
	// Limit is the number of tokens that one period allows.
	Limit int64
	// Period is the length of the period, or 0 where that is in months.
	Period int64
	// Capacity is the most that can be taken at once: a bucket's burst, else Limit.
	Capacity int64
	// SharesWhenFull says that when memory is full, a new key shares a limiter with others instead
	// of being refused.
	SharesWhenFull bool

	calendar calendarUnit
	months   int
	zone     *time.Location
	anchor   Anchor
}

// NewBucket returns the rule of a token bucket that holds burst tokens and
// regains limit of them in each period.
func NewBucket(limit, period, burst int64) (Rule, error) {
	r := Rule{Algorithm: Bucket, Limit: limit, Period: period, Capacity: burst}
	return r, r.checkBounds()
}

// Share returns the rule for one of parts equal shares. Amounts are rounded down, but not from a
// positive number to 0.
func (r Rule) Share(parts int64) Rule {
	share := func(amount int64) int64 { return max(min(amount, 1), amount/parts) }
	if r.Algorithm.IsBucket() && r.Limit%parts != 0 && r.Period*parts <= MaxPeriod {
		r.Period *= parts
	} else {
		r.Limit = share(r.Limit)
	}
	r.Capacity = share(r.Capacity)
	return r
}

func (r Rule) checkBounds() error {
	switch {
	case r.Limit < 0 || r.Limit > MaxAmount:
		return fmt.Errorf("the limit must be from 0 to %d", MaxAmount)
	case r.Capacity < 0 || r.Capacity > MaxAmount:
		return fmt.Errorf("the burst must be from 0 to %d", MaxAmount)
	case r.months > maxMonths || r.months == 0 && (r.Period < 1 || r.Period > MaxPeriod):
		return errors.New("the period must be from 1 ms to 366 days")
	case r.Algorithm.IsBucket() && r.Limit > 0 && productExceeds(r.Capacity, r.Period, r.Limit, maxFillTime):
		return errors.New("the burst would take over 100 years to fill")
	}
	return nil
}

// productExceeds reports whether a×b > c×d.
func productExceeds(a, b, c, d int64) bool {
	leftHigh, leftLow := bits.Mul64(uint64(a), uint64(b))
	rightHigh, rightLow := bits.Mul64(uint64(c), uint64(d))
	return leftHigh > rightHigh || leftHigh == rightHigh && leftLow > rightLow
}
