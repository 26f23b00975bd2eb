package keyspace

import (
	"maps"
	"slices"
)

// A LegacyAddress is a subject for which the first release stored state, and which now counts as its network.
type LegacyAddress struct {
	DB              int
	Policy, Subject string
}

// NoteLegacyAddress lists such a subject until TakeLegacyAddresses.
func (db *DB) NoteLegacyAddress(policy, subject []byte) {
	k := db.keyspace
	if k.legacyAddresses == nil {
		k.legacyAddresses = make(map[LegacyAddress]struct{})
	}
	k.legacyAddresses[LegacyAddress{int(db.number), string(policy), string(subject)}] = struct{}{}
	k.hasLegacyAddresses.Store(true)
	if k.OnLegacyAddress != nil {
		k.OnLegacyAddress()
	}
}

// HasLegacyAddresses reports whether any are listed. Any goroutine may call it.
func (k *Keyspace) HasLegacyAddresses() bool { return k.hasLegacyAddresses.Load() }

// TakeLegacyAddresses empties the list, and returns what it had.
func (k *Keyspace) TakeLegacyAddresses() []LegacyAddress {
	addresses := slices.Collect(maps.Keys(k.legacyAddresses))
	k.legacyAddresses = nil
	k.hasLegacyAddresses.Store(false)
	return addresses
}
