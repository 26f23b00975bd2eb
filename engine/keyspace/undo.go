package keyspace

import (
	"bytes"
	"slices"
)

// An Undo keeps what it takes to put keys back as they were. A key is saved when
// it is opened, because its value may then be changed in place. Of an Object,
// only the members that change are saved.
type Undo struct {
	// OnLimit is called before a change that is too large to save, or is of a kind
	// that cannot be. It must take the Undo off its keyspaces, or not return.
	OnLimit func()

	saved []savedState
	bytes []byte
}

// A savedState is the earlier state of a key, or of one member of its object.
type savedState struct {
	db        *DB
	object    Object
	expiresAt int64
	kind      Kind
	// hadMember is false for a member that was added.
	isMember, hadMember bool
	// The key's name, the member and the value follow each other in the Undo's bytes.
	nameAt, memberAt, valueAt, end int32
}

// maxUndoSize keeps the copying to a few microseconds.
const maxUndoSize = 128 << 10

// SetUndo has the keyspace's keys saved in u, or not at all if that is nil.
func (k *Keyspace) SetUndo(u *Undo) { k.undo = u }

func (u *Undo) saveKey(k *Key) {
	// A script mostly uses one key several times in a row.
	if count := len(u.saved); count > 0 {
		if last := &u.saved[count-1]; last.db == k.db && string(u.bytes[last.nameAt:last.memberAt]) == string(k.entry.Key) {
			return
		}
	}
	u.add(k, nil, k.Value())
}

func (u *Undo) saveMember(k *Key, member []byte) {
	value, found := k.Object().Member(member)
	if s := u.add(k, member, value); s != nil {
		s.isMember, s.hadMember = true, found
	}
}

// add saves a key's state. If that would exceed maxUndoSize, it calls OnLimit and returns nil.
func (u *Undo) add(k *Key, member, value []byte) *savedState {
	const savedSize = 56
	if savedSize*len(u.saved)+len(u.bytes)+len(k.entry.Key)+len(member)+len(value) > maxUndoSize {
		u.OnLimit()
		return nil
	}
	u.saved = append(u.saved, savedState{})
	s := &u.saved[len(u.saved)-1]
	s.db, s.object, s.expiresAt, s.kind = k.db, k.Object(), k.ExpiresAt(), k.Kind()
	s.nameAt, u.bytes = int32(len(u.bytes)), append(u.bytes, k.entry.Key...)
	s.memberAt, u.bytes = int32(len(u.bytes)), append(u.bytes, member...)
	s.valueAt, u.bytes = int32(len(u.bytes)), append(u.bytes, value...)
	s.end = int32(len(u.bytes))
	return s
}

// Restore puts the keys back. It is recorded like any other change, and must
// come after the Undo has been taken off its keyspaces.
func (u *Undo) Restore() {
	var key Key
	for _, s := range slices.Backward(u.saved) {
		name, value := u.bytes[s.nameAt:s.memberAt], u.bytes[s.valueAt:s.end]
		key.Open(s.db, name, ProbeFor(name), 0)
		if s.isMember {
			s.restoreMember(&key, u.bytes[s.memberAt:s.valueAt], value)
		} else {
			s.restoreKey(&key, value)
		}
	}
}

func (s *savedState) restoreKey(key *Key, value []byte) {
	same := key.Kind() == s.kind && key.Object() == s.object && (s.object != nil || bytes.Equal(key.Value(), value))
	switch {
	case same && key.ExpiresAt() == s.expiresAt:
	case same:
		key.Expire(s.expiresAt)
	case s.kind == None:
		key.Delete()
	case s.object == nil:
		key.Put(s.kind, s.expiresAt, value)
	default:
		key.Delete()
		key.StoreObject(s.kind, s.expiresAt, s.object)
	}
}

// restoreMember puts a member back. If the key no longer holds the object, it changes the object
// directly. restoreKey later gives the object back to the key, which records all its members.
func (s *savedState) restoreMember(key *Key, member, value []byte) {
	switch attached := key.Object() == s.object; {
	case attached && s.hadMember:
		key.PutMember(member, value)
	case attached:
		key.DropMember(member)
	case s.hadMember:
		s.object.Put(member, value)
	default:
		s.object.Remove(member)
	}
}

// Reset forgets all that was saved.
func (u *Undo) Reset() {
	clear(u.saved)
	u.saved, u.bytes = u.saved[:0], u.bytes[:0]
}

// MayUndo reports whether the changes that are now being made could yet be undone.
func (db *DB) MayUndo() bool { return db.keyspace.undo != nil }
