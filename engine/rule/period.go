package rule

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strings"
	"time"
)

// A unit is a length of time in milliseconds, or else a number of months.
type unit struct {
	length, months int64
	calendar       calendarUnit
}

func findUnit(name string) (u unit, found bool) {
	switch name {
	case "ms", "msec", "millisecond", "milliseconds":
		return unit{length: 1}, true
	case "s", "sec", "secs", "second", "seconds":
		return unit{length: Second}, true
	case "m", "min", "mins", "minute", "minutes":
		return unit{length: Minute}, true
	case "h", "hr", "hrs", "hour", "hours":
		return unit{length: Hour}, true
	case "d", "day", "days":
		return unit{length: Day, calendar: calendarDay}, true
	case "w", "wk", "wks", "week", "weeks":
		return unit{length: Week, calendar: calendarWeek}, true
	case "mo", "month", "months":
		return unit{months: 1}, true
	case "quarter", "quarters":
		return unit{months: 3}, true
	case "y", "yr", "yrs", "year", "years":
		return unit{months: 12}, true
	}
	return unit{}, false
}

// parsePeriod reads a period in lower case.
func (r *Rule) parsePeriod(text string) error {
	count, name := leadingNumber(text)
	if len(name) == len(text) {
		count = 1
	}
	u, found := findUnit(trim(name))
	switch {
	case !found:
		return r.parseDuration(text)
	case u.months == 0:
		r.Period = saturatingProduct(count, u.length)
		if r.Algorithm == Fixed && count == 1 && u.calendar != noCalendar {
			r.calendar, r.zone = u.calendar, time.UTC
		}
	case r.Algorithm != Fixed:
		return errors.New("months and years have no fixed length, so only the fixed algorithm takes them; write 30d or 365d")
	default:
		r.calendar, r.months, r.zone = calendarMonth, int(min(count*u.months, math.MaxInt32)), time.UTC
	}
	return nil
}

var durationPart = regexp.MustCompile(`^(\d*\.\d+|\d+)\s*([a-z]+)\s*`)

// parseDuration reads a period that has a fraction or several units, such as 1.5s or 1h30m.
func (r *Rule) parseDuration(text string) error {
	total, previous := new(big.Rat), int64(math.MaxInt64)
	for rest := text; rest != "" || text == ""; {
		var u unit
		part := durationPart.FindStringSubmatch(rest)
		if part != nil {
			u, _ = findUnit(part[2])
		}
		// Each unit must be smaller than the one before, so that a slip such as 1m30m is noticed.
		if u.length == 0 || u.length >= previous {
			return fmt.Errorf("the period %q is not a time such as m, 15m, 1.5s or 1h30m (the units are ms, s, m, h, d and w, or whole months and years)", text)
		}
		total.Add(total, product(part[1], u.length))
		rest, previous = rest[len(part[0]):], u.length
	}
	if !total.IsInt() {
		return fmt.Errorf("the period %q is not a whole number of milliseconds", text)
	}
	r.Period = math.MaxInt64
	if total.Num().IsInt64() {
		r.Period = total.Num().Int64()
	}
	return nil
}

// hasLoneCapitalM reports whether the period of a rate, as it was typed, is M or a number and M.
func hasLoneCapitalM(rate, period string) bool {
	return strings.HasSuffix(trim(rate), "M") && strings.TrimLeft(period, "0123456789. \t") == "m"
}

// saturatingProduct returns count × length. If that would overflow, it returns a number that is
// large enough for checkBounds to refuse.
func saturatingProduct(count, length int64) int64 { return min(count, math.MaxInt64/length) * length }
