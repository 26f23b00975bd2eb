package collection

import (
	"bytes"
	"iter"
)

// fieldMap is a large hash, or a large set, whose values are empty.
//
// Its fields are also linked in a ring. A Go map is walked in a new order each
// time, and the replies of HKEYS and HVALS must line up.
type fieldMap struct {
	fields map[string]*field
	ring   field // comes before the oldest field and after the newest
	bytes  int
	// peak is the most fields that the map has had. Size needs it because a Go map never shrinks.
	peak int
}

type field struct {
	name           string
	value          []byte
	previous, next *field
}

func newFieldMap() *fieldMap {
	m := &fieldMap{fields: make(map[string]*field)}
	m.ring.previous, m.ring.next = &m.ring, &m.ring
	return m
}

func (m *fieldMap) Len() int { return len(m.fields) }

func (m *fieldMap) Size() int {
	const fixed, perField = 384, 80
	return fixed + mapSlotSize*m.peak + perField*len(m.fields) + m.bytes
}

func (m *fieldMap) Put(name, value []byte) {
	f := m.fields[string(name)]
	if f == nil {
		f = &field{name: string(name), previous: m.ring.previous, next: &m.ring}
		f.previous.next, f.next.previous = f, f
		m.fields[f.name] = f
		m.bytes += len(name)
		m.peak = max(m.peak, len(m.fields))
	}
	if len(value) == len(f.value) {
		copy(f.value, value)
		return
	}
	m.bytes += len(value) - len(f.value)
	f.value = bytes.Clone(value)
}

func (m *fieldMap) Remove(name []byte) bool {
	f := m.fields[string(name)]
	if f == nil {
		return false
	}
	f.previous.next, f.next.previous = f.next, f.previous
	delete(m.fields, f.name)
	m.bytes -= len(f.name) + len(f.value)
	return true
}

func (m *fieldMap) Member(name []byte) (value []byte, found bool) {
	if f := m.fields[string(name)]; f != nil {
		return f.value, true
	}
	return nil, false
}

// Members walks the map and not the ring, because only a map may be changed during a walk.
func (m *fieldMap) Members() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		var name []byte
		for _, f := range m.fields {
			name = append(name[:0], f.name...)
			if !yield(name, f.value) {
				return
			}
		}
	}
}

func (m *fieldMap) walk(visit func(name, value []byte)) {
	var name []byte
	for f := m.ring.next; f != &m.ring; f = f.next {
		name = append(name[:0], f.name...)
		visit(name, f.value)
	}
}
