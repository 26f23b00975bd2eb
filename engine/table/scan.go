package table

import "math/bits"

// Scan visits the live records of one home group, about ten, and returns the
// cursor of the next. A scan starts at cursor 0 and ends when 0 is returned.
// It visits every key that lives throughout, however the table changes between
// calls, and repeats a key only if the table shrinks. visit must not change the
// table or keep the entry.
func (t *Table) Scan(cursor uint32, now int64, visit func(*Entry)) uint32 {
	if t.count == 0 {
		return 0
	}
	x, entry := &t.index, &t.scanned
	number := x.homeNumber(uint64(cursor))
	for g := x.homes.at(number); g != nil; g = x.next(g) {
		refs := g.refs[:g.used()]
		for _, ref := range refs {
			t.slabs.record(ref).prefetch()
		}
		for _, ref := range refs {
			t.open(entry, ref, now)
			if entry.Exists() {
				entry.Key, _ = entry.record.contents()
				visit(entry)
			}
		}
	}

	mask := x.mask
	if sibling := number | (mask ^ mask>>1); sibling >= x.homes.count {
		mask >>= 1
	}
	// Read with its bits reversed, a group's number stands for a range of hashes, and a split or a
	// merge only moves the borders between such ranges. So a cursor that counts up in reversed bits
	// passes every hash once, as in Redis's SCAN.
	return bits.Reverse32(bits.Reverse32(cursor|^mask) + 1)
}
