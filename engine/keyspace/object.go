package keyspace

import (
	"encoding/binary"
	"iter"

	"github.com/sluicedb/sluice/engine/record"
	"github.com/sluicedb/sluice/engine/table"
	"github.com/sluicedb/sluice/memory"
)

// An Object is a collection that has outgrown its record and lives on the Go
// heap. Whatever its kind, it can be seen as a map from members to values, and
// it is changed only in those terms, through its Key.
type Object interface {
	// Put adds a member or replaces its value. It copies both.
	Put(member, value []byte)
	// Remove reports whether the member was there.
	Remove(member []byte) bool
	// Member returns a member's value, which is valid until the object changes.
	Member(member []byte) (value []byte, found bool)
	// Members yields each member and its value, in bytes that are valid for that
	// step only. The object may change between steps; a member that is there
	// throughout is still yielded.
	Members() iter.Seq2[[]byte, []byte]
	// Len returns the number of members.
	Len() int
	// Size estimates the bytes that the object holds.
	Size() int
}

// objects gives each object of a database a number, which its table record holds in place of a
// pointer.
type objects struct {
	slots []objectSlot
	free  []uint32
	cost  int
}

type objectSlot struct {
	object Object
	cost   int
}

const objectNumberSize = 4

func (db *DB) objectSlot(value []byte) *objectSlot {
	return &db.objects.slots[binary.LittleEndian.Uint32(value)]
}

// Object returns the object that the key holds, or nil.
func (k *Key) Object() Object {
	if !isObject(k.entry.Kind) {
		return nil
	}
	return k.db.objectSlot(k.entry.Value).object
}

// StoreObject makes the key, which holds no object yet, hold this one.
func (k *Key) StoreObject(kind Kind, expiresAt int64, object Object) {
	k.db.keys.Store(&k.entry, table.Kind(kind)|objectBit, expiresAt, objectNumberSize)
	o := &k.db.objects
	if len(o.free) == 0 {
		o.free = append(o.free, uint32(len(o.slots)))
		o.slots = append(o.slots, objectSlot{})
	}
	number := o.free[len(o.free)-1]
	o.free = o.free[:len(o.free)-1]
	o.slots[number].object = object
	binary.LittleEndian.PutUint32(k.entry.Value, number)
	k.objectChanged()
	if k.db.keyspace.recorder != nil {
		k.recordMember(record.NewObject, nil, nil)
		for member, value := range object.Members() {
			k.recordMember(record.PutMember, member, value)
		}
	}
}

// PutMember adds a member to the key's object, or replaces its value.
func (k *Key) PutMember(member, value []byte) {
	k.saveMember(member)
	k.recordMember(record.PutMember, member, value)
	k.Object().Put(member, value)
	k.objectChanged()
}

// RemoveMember reports whether the key's object had the member. The key is
// deleted with its last member.
func (k *Key) RemoveMember(member []byte) bool {
	found := k.DropMember(member)
	if found && k.Object().Len() == 0 {
		k.Delete()
	}
	return found
}

// DropMember is like RemoveMember, but keeps the key when its last member goes. Replay and Undo
// need that, because later changes may fill the object again.
func (k *Key) DropMember(member []byte) bool {
	k.saveMember(member)
	if !k.Object().Remove(member) {
		return false
	}
	k.recordMember(record.RemoveMember, member, nil)
	k.objectChanged()
	return true
}

func (k *Key) saveMember(member []byte) {
	if undo := k.db.keyspace.undo; undo != nil {
		undo.saveMember(k, member)
	}
}

func (k *Key) objectChanged() {
	k.BreakWatches()
	slot := k.db.objectSlot(k.entry.Value)
	k.db.setCost(slot, memory.HeapCost(slot.object.Size()))
}

func (db *DB) dropObject(kind table.Kind, value []byte) {
	if isObject(kind) {
		slot := db.objectSlot(value)
		db.setCost(slot, 0)
		slot.object = nil
		db.objects.free = append(db.objects.free, binary.LittleEndian.Uint32(value))
	}
}

func (db *DB) setCost(slot *objectSlot, cost int) {
	db.budget.Charge(cost - slot.cost)
	db.objects.cost += cost - slot.cost
	slot.cost = cost
}
