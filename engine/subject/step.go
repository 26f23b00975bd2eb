package subject

import (
	"slices"

	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/rule"
	"github.com/sluicedb/sluice/engine/tally"
)

// Move appends the value of a keyspace.Subject to out as it is after a step of the clock, and
// returns its new expiry time too. An anchor does not move, because it is a date that someone
// chose.
func (w *Workspace) Move(out, value []byte, expiresAt int64, s limiter.Step) ([]byte, int64) {
	if holdList(value).wellFormed() {
		out = append(out, value...)
		holdList(out[len(out)-len(value):]).move(s)
		return out, s.Move(expiresAt)
	}
	// Decoding as of the time of writing keeps every field, since none had expired then.
	w.Begin(writtenAt(value))
	r := w.newRecord(nil, nil)
	if !r.decode(r.keep(value)) {
		return append(out, value...), s.Move(expiresAt)
	}
	r.now = s.Move(r.now)
	for i := range r.entries {
		r.moveEntry(&r.entries[i], s)
	}
	if r.inlineHolds != nil {
		r.inlineHolds.move(s)
	}
	r.moveExtras(s)
	out, expiresAt = r.encode(out)
	return out, max(expiresAt, 1)
}

func (r *Record) moveEntry(e *entry, s limiter.Step) {
	if e.value == nil {
		e.expiresAt = s.LatestEnd(e.expiresAt)
		return
	}
	if e.chargedAt != 0 {
		e.expiresAt = e.chargedAt + limiter.Lifetime(e.value, nil)
	}
	start := len(r.arena)
	r.arena, e.expiresAt = r.work.limiter.Move(r.arena, e.value, e.expiresAt, s, r.assignment.anchor.Set)
	e.value, e.chargedAt = r.arena[start:], 0
	if limiter.IsCompact(e.value) {
		e.chargedAt = e.expiresAt - limiter.Lifetime(e.value, nil)
	}
}

func (r *Record) moveExtras(s limiter.Step) {
	a := &r.assignment
	for _, at := range [...]*int64{&r.blockedUntil, &r.strikesUntil, &r.receiptsUntil, &r.holdsUntil, &r.tallyUntil, &a.until, &a.keptUntil} {
		*at = s.Move(*at)
	}
	// Other regions compare their assignments with this time. If it lay in the future, this
	// assignment would win over every new one.
	a.madeAt = min(a.madeAt, s.To)
	for i := range r.grants {
		r.grants[i].expiresAt = s.Move(r.grants[i].expiresAt)
	}
	if len(r.tally) > 0 && r.parsed.Load(r.tally, 0) == nil {
		r.moveTally(s)
	}
}

// moveTally leaves the totals in their windows, because other regions identify them by those. It
// drops the totals of windows that now lie well in the future, since other regions would refuse a
// report that has any.
func (r *Record) moveTally(s limiter.Step) {
	t := &r.parsed
	t.Entries = slices.DeleteFunc(t.Entries, func(e tally.Entry) bool { return e.Start > s.To+rule.Minute })
	r.tally, r.tallyUntil = make(tally.Stored, t.Size()), max(r.tallyUntil, t.ExpiresAt())
	t.CopyTo(r.tally)
}

func (list holdList) move(s limiter.Step) {
	open, earliest := list.open(s.From)
	list.setCounts(list.count(), open, s.Move(earliest))
	for i := range list.count() {
		h := list.hold(i)
		le.PutUint64(h[8:], uint64(s.Move(h.chargedAt())))
		le.PutUint64(h[16:], uint64(s.Move(h.expiresAt())))
		for j := range h.width() {
			if c := h.debit(j); c.code&creditBit != 0 {
				c.mark = s.Move(c.mark)
				h.setDebit(j, c)
			}
		}
	}
}
