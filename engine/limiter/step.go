package limiter

import (
	"slices"
	"time"

	"github.com/sluicedb/sluice/engine/rule"
)

// A Step is a jump of the clock: the instant that read From reads To from now on. No time passes in
// a step, so every stored time has to move with it.
type Step struct{ From, To int64 }

// Distance returns how far the step goes, in either direction.
func (s Step) Distance() int64 { return max(s.To-s.From, s.From-s.To) }

// Move converts a time from the old clock to the new one. It does not change 0, which means no
// time, or a time that never comes.
func (s Step) Move(at int64) int64 {
	if at <= 0 || at >= horizon {
		return at
	}
	return max(1, at+s.To-s.From)
}

// LatestEnd returns the latest time, by the new clock, at which a limiter may expire that was to
// expire at end. It allows for the limiter being a window, which may last longer after a step.
func (s Step) LatestEnd(end int64) int64 {
	if end <= s.From || end >= horizon {
		return s.Move(end)
	}
	return s.Move(end) + longestWindow(end, false)
}

// MoveReceipt returns a receipt as it is after the step.
func (s Step) MoveReceipt(r Receipt) Receipt {
	r.ChargedAt, r.ActAt = s.Move(r.ChargedAt), s.Move(r.ActAt)
	return r
}

// Move appends a stored limiter to out as it is after a step, and returns its new expiry time too.
// If anchored is set, its windows may be months that start on any day and at any hour.
func (l *Limiter) Move(out, value []byte, expiresAt int64, s Step, anchored bool) ([]byte, int64) {
	start := len(out)
	out = append(out, value...)
	value = out[start:]
	l.Load(value, expiresAt, nil)
	if l.restoredAt > s.From && l.algorithm == rule.Sliding {
		l.moveSliding(s)
	} else {
		l.move(s, anchored)
	}
	if IsCompact(value) {
		l.moveCompact(value)
		return out, l.restoredAt
	}

	for i := range l.earlier {
		e := &l.earlier[i]
		e.move(s, anchored)
		e.chargedAt = min(e.chargedAt, l.chargedAt)
	}
	l.blockedUntil, l.receipts.until = s.Move(l.blockedUntil), s.Move(l.receipts.until)
	h := &l.hits
	for i := range h.count {
		h.write(i, s.Move(h.time(i)), h.totalThrough(i))
	}
	if h.count > 0 && h.time(h.count-1) > l.chargedAt {
		// The usage has stayed in a window that has ended, so the ledger's hits would be later than
		// the last charge.
		h.drop(h.count)
		l.withoutID = 0
	}
	size := l.Pack()
	out = slices.Grow(out, max(0, size-len(value)))[:start+size]
	l.CopyTo(out[start:])
	return out, l.ExpiresAt()
}

// moveCompact writes the moved state over the compact form that it was loaded from.
func (l *Limiter) moveCompact(value []byte) {
	word, bits := value[len(value)-8:], uint(lifetimeBits)
	switch {
	case l.algorithm == rule.Bucket:
		return // it holds no time but its expiry time
	case len(value) == 8:
		bits = fixedLifetimeBits
	default:
		le.PutUint64(value, countsAmount(l.previous, l.current))
	}
	l.restoredAt = min(l.restoredAt, l.chargedAt+1<<bits-1)
	le.PutUint64(word, le.Uint64(word)>>bits<<bits|uint64(l.restoredAt-l.chargedAt))
}

const quarterHour = 15 * rule.Minute

// move shifts the times of a usage, so that it keeps its age. A fixed window's count belongs from
// now on to the window in which its last charge falls by the new clock. Only a rule can tell when
// that window ends, so the count is kept for as long as the window might last.
func (o *origin) move(s Step, anchored bool) {
	chargedAt, end := o.chargedAt, o.restoredAt
	o.chargedAt, o.restoredAt = s.Move(chargedAt), s.Move(end)
	switch {
	case o.algorithm != rule.Fixed || end <= s.From:
	case chargedAt <= s.To && s.To < end:
		// The clock is still in the same window.
		o.chargedAt, o.restoredAt = max(o.chargedAt, chargedAt), end
	case s.To < s.From:
		o.restoredAt = min(end, o.restoredAt+longestWindow(end, anchored))
	case s.Distance() <= rule.Minute && end%quarterHour == 0:
		// A small correction at midnight must not carry a whole day's usage into the next.
		o.chargedAt, o.restoredAt = min(o.chargedAt, end-1), end
	default:
		o.restoredAt += longestWindow(end, anchored)
	}
}

// longestWindow returns the greatest length that a fixed window with this end may have. Calendar
// windows end at a local midnight, which in any zone falls on a quarter hour and within 14 hours of
// midnight in UTC.
func longestWindow(end int64, anchored bool) int64 {
	const widestZone, clockChange = 14 * rule.Hour, 2 * rule.Hour
	east, west := time.UnixMilli(end+widestZone).UTC(), time.UnixMilli(end-widestZone).UTC()
	switch {
	case !anchored && end%quarterHour != 0:
		return quarterHour
	case anchored || east.Month() != west.Add(-time.Millisecond).Month():
		return 31*rule.Day + clockChange
	case end%rule.Week == 0 || east.Weekday() == time.Monday || west.Weekday() == time.Sunday:
		return rule.Week + clockChange
	}
	return rule.Day + clockChange
}

// moveSliding keeps a sliding window's two counts if the step leaves their weights about
// as they were. Otherwise all the usage counts in the window of the last charge.
func (l *Limiter) moveSliding(s Step) {
	const smallPart = 16
	window, chargedAt := rule.AlignedWindow(l.chargedAt, l.period), s.Move(l.chargedAt)
	switch {
	case s.Distance()%l.period == 0:
		l.chargedAt, l.restoredAt = chargedAt, s.Move(l.restoredAt)
	case s.Distance() <= l.period/smallPart && chargedAt >= window.Start:
		l.chargedAt = min(chargedAt, window.End-1)
	default:
		// Two counts that fit a compact form stay apart if their sum would not.
		usage := slidingWindow{}.exportUsage(l).roundUp()
		if countsAmount(0, usage) != noAmount || countsAmount(l.previous, l.current) == noAmount {
			l.previous, l.current = 0, usage
		}
		l.chargedAt, l.restoredAt = chargedAt, rule.AlignedWindow(chargedAt, l.period).End+l.period
	}
}
