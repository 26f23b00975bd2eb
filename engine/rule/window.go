package rule

import "time"

type calendarUnit uint8

const (
	noCalendar calendarUnit = iota
	calendarDay
	calendarWeek
	calendarMonth
)

// A Window is the time from Start up to, but not including, End.
type Window struct{ Start, End int64 }

// Contains reports whether at lies in the window.
func (w Window) Contains(at int64) bool { return w.Start <= at && at < w.End }

// AlignedWindow returns the window around at, among those of the given length
// that are aligned to the Unix epoch.
func AlignedWindow(at, length int64) Window {
	start := at - at%length
	return Window{start, start + length}
}

// Window returns the rule's window around at.
func (r Rule) Window(at int64) Window {
	if r.calendar == noCalendar {
		return AlignedWindow(at, r.Period)
	}
	if r.anchor.Set {
		return r.anchoredWindow(at)
	}
	local := time.UnixMilli(at).In(r.zone)
	first := dateOf(local)
	var days, months int
	switch r.calendar {
	case calendarDay:
		days = 1
	case calendarWeek:
		sinceMonday := int(local.Weekday()+6) % 7
		first, days = first.AddDate(0, 0, -sinceMonday), 7
	default:
		sinceEpoch := (first.Year()-1970)*12 + int(first.Month()-time.January)
		first, months = first.AddDate(0, -(sinceEpoch%r.months), 1-first.Day()), r.months
	}
	next := first.AddDate(0, months, days)
	window := Window{startOfDay(first, r.zone), startOfDay(next, r.zone)}
	if at >= window.End {
		// The clocks went back across midnight, and a window does not reopen.
		return Window{window.End, startOfDay(next.AddDate(0, months, days), r.zone)}
	}
	return window
}

// dateOf returns the date that t's clock shows, as midnight UTC.
func dateOf(t time.Time) time.Time {
	year, month, day := t.Date()
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
}

// startOfDay returns the first instant at which the zone's clocks show date. Where clocks change at
// midnight, that midnight happens twice or never, and time.Date does not say which instant it
// picks. So this function walks through the zone's offsets itself.
func startOfDay(date time.Time, zone *time.Location) int64 {
	for from := date.AddDate(0, 0, -1).In(zone); ; {
		_, offset := from.Zone()
		_, until := from.ZoneBounds()
		midnight := date.Add(-time.Duration(offset) * time.Second)
		// ZoneBounds can report an end that has already passed on the last day
		// of a leap year, when no zone changes its clocks.
		if !until.After(from) || midnight.Before(until) {
			return max(midnight.UnixMilli(), from.UnixMilli())
		}
		from = until
	}
}
