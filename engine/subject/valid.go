package subject

import "github.com/sluicedb/sluice/engine/limiter"

// Valid reports whether the value of a keyspace.Subject from an untrusted source is safe to use at
// now.
func Valid(value []byte, now int64) bool {
	if list := holdList(value); list.wellFormed() {
		return list.valid(now)
	}
	r := Record{now: now}
	if !r.decode(value) || len(r.entries) > maxEntries || !r.inlineHolds.valid(now) || r.parsed.Load(r.tally, now) != nil {
		return false
	}
	for i := range r.entries {
		if !r.entries[i].valid(now) {
			return false
		}
	}
	return true
}

func (e *entry) valid(now int64) bool {
	switch {
	case e.value == nil:
		return e.expiresAt == 0 || e.spill != 0
	case e.expiresAt != 0:
		return limiter.Valid(e.value, e.expiresAt, now)
	case len(e.value) == 0 || !limiter.IsCompact(e.value) || e.chargedAt == 0:
		return false
	}
	return limiter.Valid(e.value, e.chargedAt+limiter.Lifetime(e.value, nil), now)
}

func (list holdList) valid(now int64) bool {
	for i := range list.count() {
		h := list.hold(i)
		if h.chargedAt() < 0 || h.chargedAt() > now {
			return false
		}
		for j := range list.width() {
			if c := h.debit(j); c.tokens < 0 || c.tokens > limiter.MaxUsage {
				return false
			}
		}
	}
	return true
}
