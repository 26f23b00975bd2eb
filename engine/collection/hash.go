package collection

import "github.com/sluicedb/sluice/engine/keyspace"

// A Hash maps fields to values. Packed, each field is followed by its value, in
// the order in which the fields were added.
type Hash struct {
	packed
}

const itemsPerField = 2

// OpenHash returns the hash of a key that holds one or does not exist.
func OpenHash(key *keyspace.Key) Hash { return Hash{packed{key, keyspace.Hash}} }

func (p packed) fieldMap() *fieldMap {
	large, _ := p.key.Object().(*fieldMap)
	return large
}

// Len returns the number of fields.
func (h Hash) Len() int {
	if large := h.fieldMap(); large != nil {
		return large.Len()
	}
	return h.len() / itemsPerField
}

// Get returns a field's value.
func (h Hash) Get(name []byte) (value []byte, found bool) {
	if large := h.fieldMap(); large != nil {
		return large.Member(name)
	}
	offset, found := h.find(name, itemsPerField)
	if found {
		value, _ = h.item(h.skip(offset, 1))
	}
	return value, found
}

// Set gives a field a value, and reports whether the field is new.
func (h Hash) Set(name, value []byte) (added bool) {
	if h.fieldMap() == nil {
		offset, found := h.find(name, itemsPerField)
		fits := max(len(name), len(value)) <= maxPackedMemberSize
		switch {
		case fits && found:
			h.splice(h.skip(offset, 1), 1, value)
			return false
		case fits && h.Len() < maxPackedFields:
			h.splice(offset, 0, name, value)
			return true
		}
		large := newFieldMap()
		h.Each(large.Put)
		h.key.StoreObject(h.kind, h.key.ExpiresAt(), large)
	}
	before := h.Len()
	h.key.PutMember(name, value)
	return h.Len() > before
}

// Remove reports whether the field was there.
func (h Hash) Remove(name []byte) bool { return h.removeNamed(name, itemsPerField) }

// removeNamed removes a hash's field or a set's member. items is how many packed items that takes.
func (p packed) removeNamed(name []byte, items int) bool {
	if p.fieldMap() != nil {
		return p.key.RemoveMember(name)
	}
	offset, found := p.find(name, items)
	if found {
		p.splice(offset, items)
	}
	return found
}

// Each visits the fields, in the same order for as long as the hash is unchanged.
func (h Hash) Each(visit func(name, value []byte)) {
	if large := h.fieldMap(); large != nil {
		large.walk(visit)
		return
	}
	for offset := firstItem; offset < h.end(); {
		name, valueOffset := h.item(offset)
		value, next := h.item(valueOffset)
		visit(name, value)
		offset = next
	}
}
