package keyspace

// Full reports whether a command that needs more memory must be refused.
func (db *DB) Full() bool { return db.budget.Exhausted() || db.keys.Full() || db.receipts.Full() }

// HalfFull reports whether half of the memory is used.
func (db *DB) HalfFull() bool { return db.budget.Used() >= db.budget.Limit()/2 }

// HasHeadroom reports whether memory is less than an eighth past its limit.
func (db *DB) HasHeadroom() bool {
	return db.budget.Used() < db.budget.Limit()+db.budget.Limit()/8 && !db.receipts.Full()
}

// HasRoomToFinish reports whether a script that has begun to write may go on although memory is full.
// It may go a sixteenth past the limit, which leaves half of the headroom to other calls.
func (db *DB) HasRoomToFinish() bool {
	return db.budget.Used() < db.budget.Limit()+db.budget.Limit()/16 && !db.keys.Full() && !db.receipts.Full()
}

// HasReserve reports whether there is room for another of the limiters that keys
// share while memory is full. They may go a quarter past the limit, or 64 MiB if that is more.
func (db *DB) HasReserve() bool {
	const leastReserve = 64 << 20
	return db.budget.Used() < db.budget.Limit()+max(db.budget.Limit()/4, leastReserve) && !db.keys.Full()
}

// NoteSharing notes that a key had to share a limiter, because memory was full.
func (db *DB) NoteSharing(now int64) {
	db.sharedAt = now
	db.budget.NoteShortage()
}

// SharedSince reports whether NoteSharing was called after that time.
func (db *DB) SharedSince(at int64) bool { return db.sharedAt > at }
