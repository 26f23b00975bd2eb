package collection

import (
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/protocol"
)

// A Set holds distinct members. Packed, they are in Redis's order: ascending
// while all are integers, and otherwise as they were added.
type Set struct {
	packed
}

// OpenSet returns the set of a key that holds one or does not exist.
func OpenSet(key *keyspace.Key) Set { return Set{packed{key, keyspace.Set}} }

// Len returns the number of members.
func (s Set) Len() int {
	if large := s.fieldMap(); large != nil {
		return large.Len()
	}
	return s.len()
}

// Has reports whether the member is there.
func (s Set) Has(member []byte) bool {
	if large := s.fieldMap(); large != nil {
		return large.fields[string(member)] != nil
	}
	_, found := s.find(member, 1)
	return found
}

// Add reports whether the member is new.
func (s Set) Add(member []byte) bool {
	if s.Has(member) {
		return false
	}
	if s.fieldMap() == nil {
		if offset, most := s.placeFor(member); s.len() < most && len(member) <= maxPackedMemberSize {
			s.splice(offset, 0, member)
			return true
		}
		large := newFieldMap()
		s.Each(func(member []byte) { large.Put(member, nil) })
		s.key.StoreObject(s.kind, s.key.ExpiresAt(), large)
	}
	s.key.PutMember(member, nil)
	return true
}

// placeFor returns where a new member goes, and the most members that a packed
// set with it may have.
func (s Set) placeFor(member []byte) (place, most int) {
	number, allIntegers := protocol.ParseInt(member)
	place = s.end()
	for offset := firstItem; allIntegers && offset < s.end(); {
		item, next := s.item(offset)
		var other int64
		other, allIntegers = protocol.ParseInt(item)
		if other > number {
			place = min(place, offset)
			if s.len() > maxPackedMembers {
				// A packed set this large holds only integers, so the rest need no check.
				break
			}
		}
		offset = next
	}
	if allIntegers {
		return place, maxPackedIntegers
	}
	return s.end(), maxPackedMembers
}

// Remove reports whether the member was there.
func (s Set) Remove(member []byte) bool { return s.removeNamed(member, 1) }

// Each visits the members.
func (s Set) Each(visit func(member []byte)) {
	if large := s.fieldMap(); large != nil {
		large.walk(func(member, _ []byte) { visit(member) })
		return
	}
	s.walk(0, s.len(), visit)
}
