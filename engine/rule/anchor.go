package rule

import "time"

// An Anchor is an instant at which one of a subject's months starts. The others
// start on the same day and at the same time, or on the last day of a shorter month.
type Anchor struct {
	At int64
	// Offset is the time zone in which days are counted, in seconds east of UTC. It is ignored if
	// the rule has a zone of its own.
	Offset int32
	Set    bool
}

// NewAnchor returns the anchor at t, with the offset of t's zone.
func NewAnchor(t time.Time) Anchor {
	_, offset := t.Zone()
	return Anchor{t.UnixMilli(), int32(offset), true}
}

// Time is the reverse of NewAnchor.
func (a Anchor) Time() time.Time { return time.UnixMilli(a.At).In(time.FixedZone("", int(a.Offset))) }

// InMonths reports whether the rule's period is a number of months, which an anchor can move.
func (r Rule) InMonths() bool { return r.months > 0 }

// Anchored returns the rule with windows that are counted from the anchor. It must be InMonths.
func (r Rule) Anchored(a Anchor) Rule {
	r.anchor = a
	return r
}

func (r Rule) anchoredWindow(at int64) Window {
	// Shifting the times by the offset avoids allocating a time zone for it.
	var shift int64
	if r.zone == time.UTC {
		shift = int64(r.anchor.Offset) * Second
	}
	anchor, now := time.UnixMilli(r.anchor.At+shift).In(r.zone), time.UnixMilli(at+shift).In(r.zone)
	year, month, day := anchor.Date()
	hour, minute, second := anchor.Clock()
	startAfter := func(months int) int64 {
		target := month + time.Month(months)
		lastDay := time.Date(year, target+1, 0, 0, 0, 0, 0, time.UTC).Day()
		return time.Date(year, target, min(day, lastDay), hour, minute, second, anchor.Nanosecond(), r.zone).UnixMilli() - shift
	}
	months := ((now.Year()-year)*12 + int(now.Month()-month)) / r.months * r.months
	window := Window{startAfter(months), startAfter(months + r.months)}
	for ; at < window.Start; months -= r.months {
		window = Window{startAfter(months - r.months), window.Start}
	}
	for ; at >= window.End; months += r.months {
		window = Window{window.End, startAfter(months + 2*r.months)}
	}
	return window
}
