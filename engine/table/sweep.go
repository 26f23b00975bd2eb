package table

import "slices"

// Sweep removes expired records, continuing from where it last stopped. It examines about as many
// records as effort says, rounded up to a whole page, and no page twice. It returns how many it
// examined and how many of those it removed.
func (t *Table) Sweep(now int64, effort int) (examined, removed int) {
	// Passing over this many pages costs about as much as looking at a record.
	const pagesPerEffort = 4

	before := t.count
	for passed := 0; passed < len(t.slabs.pages) && examined+passed/pagesPerEffort < effort; passed++ {
		// Newer pages go first: a record at the end is removed without a move.
		if t.sweepCursor == 0 || t.sweepCursor > len(t.slabs.pages) {
			t.sweepCursor = len(t.slabs.pages)
		}
		t.sweepCursor--
		if page := &t.slabs.pages[t.sweepCursor]; page.earliest <= now {
			examined += t.sweepPage(page, t.sweepCursor, now)
		}
	}
	return examined, before - t.count
}

func (t *Table) sweepPage(page *page, id int, now int64) (examined int) {
	page.earliest = Never
	for slot := int(page.used) - 1; slot >= 0; slot-- {
		examined++
		ref := makeRef(id, slot)
		if expiresAt := t.slabs.record(ref).expiresAt(); expiresAt <= now {
			// Another record moves into this slot. If it has expired too, it makes the page due
			// again.
			t.remove(t.hashAt(ref), ref)
		} else {
			page.earliest = min(page.earliest, expiresAt)
		}
	}
	return examined
}

// Due reports whether a Sweep at this time may find a record to remove.
func (t *Table) Due(now int64) bool {
	return slices.ContainsFunc(t.slabs.pages, func(p page) bool { return p.earliest <= now })
}

// Expired counts the records that wait for Sweep. It looks at about effort records at most.
func (t *Table) Expired(now int64, effort int) (count int) {
	for id := 0; id < len(t.slabs.pages) && effort > 0; id++ {
		if page := &t.slabs.pages[id]; page.earliest <= now {
			effort -= int(page.used)
			for slot := range int(page.used) {
				if t.slabs.record(makeRef(id, slot)).expiresAt() <= now {
					count++
				}
			}
		}
	}
	return count
}
