package keyspace

// The first release kept a subject's state in several keys, one for each part of it, such as a
// limit or the block. A database notes the parts for which it has loaded such legacy keys, so that
// a call looks for them only while some may exist.

// A LegacyPart names one such part of a policy, and says when the last of its keys and the last of
// their receipts expire.
type LegacyPart struct {
	Name                     string
	KeysUntil, ReceiptsUntil int64
}

// NoteLegacyPart finds or adds a part, and returns it for the caller to update. It returns nil if
// the policy already has too many.
func (db *DB) NoteLegacyPart(policy, name []byte) *LegacyPart {
	// A backup may hold any keys, and each part costs a lookup for each new subject.
	const mostParts = 256
	parts := db.legacyParts[string(policy)]
	for i := range parts {
		if parts[i].Name == string(name) {
			return &parts[i]
		}
	}
	if len(parts) == mostParts {
		return nil
	}
	if db.legacyParts == nil {
		db.legacyParts = make(map[string][]LegacyPart)
	}
	parts = append(parts, LegacyPart{Name: string(name)})
	db.legacyParts[string(policy)] = parts
	return &parts[len(parts)-1]
}

// LegacyParts returns the parts that NoteLegacyPart has noted for a policy.
func (db *DB) LegacyParts(policy string) []LegacyPart { return db.legacyParts[policy] }
