package keyspace

// The first release kept a subject's state in several keys, named by the parts of
// that state. A database notes which parts it has loaded, so that a call looks
// for such keys only while there may be some.

// A Part is one such name under a policy, and when the last of its keys and of their receipts expires.
type Part struct {
	Name                     string
	KeysUntil, ReceiptsUntil int64
}

// NotePart returns a part for the caller to bring up to date, or nil if the policy has too many.
func (db *DB) NotePart(policy, name []byte) *Part {
	// A backup may hold any keys, and each part costs a lookup for each new subject.
	const mostParts = 256
	parts := db.parts[string(policy)]
	for i := range parts {
		if parts[i].Name == string(name) {
			return &parts[i]
		}
	}
	if len(parts) == mostParts {
		return nil
	}
	if db.parts == nil {
		db.parts = make(map[string][]Part)
	}
	parts = append(parts, Part{Name: string(name)})
	db.parts[string(policy)] = parts
	return &parts[len(parts)-1]
}

// Parts returns what NotePart has noted of a policy.
func (db *DB) Parts(policy string) []Part { return db.parts[policy] }
