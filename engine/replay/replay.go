// Package replay applies records to keyspaces.
//
// The state may be newer than the record that is applied to it, as when a journal is replayed over
// a snapshot that was taken while the journal was written. So nothing expires here, and nothing is
// refused for lack of memory. A record that does not suit what its key holds is skipped, because a
// later record replaces that key.
package replay

import (
	"fmt"

	"github.com/sluicedb/sluice/engine/collection"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/record"
	"github.com/sluicedb/sluice/engine/subject"
)

// Scripts are a group's loaded scripts.
type Scripts interface {
	Load(source []byte) (sha string, err error)
	Flush()
}

// A Target is the state that records apply to.
type Target struct {
	// Shards are the group's shards. Records of keys in other shards are skipped: a log still has
	// such records from before its group was split.
	Shards  keyspace.Shards
	Scripts Scripts
	// Recorder is the shards' recorder, or nil.
	Recorder *keyspace.Recorder
	// OnStep, if set, is called once the shards have moved with a step of the clock.
	OnStep func(limiter.Step)
}

// A pendingRecord has been decoded, and waits while its key is prefetched.
type pendingRecord struct {
	record.Record
	db    *keyspace.DB
	probe keyspace.Probe
}

// Apply applies records in order. After an error, some may have been applied.
func (t Target) Apply(records []byte) error {
	var queue [32]pendingRecord
	var key keyspace.Key
	for len(records) > 0 {
		count := 0
		for count < len(queue) && len(records) > 0 {
			next := &queue[count]
			var err error
			if records, err = decode(&next.Record, records); err != nil {
				return err
			}
			if next.HasKey() {
				number, probe := t.Shards.Locate(next.Key)
				if !t.Shards.Has(number) {
					continue
				}
				next.db, next.probe = t.Shards.All[number].DB(int(next.DB)), probe
				next.db.PrefetchGroup(next.probe)
			}
			count++
		}
		for i := range count {
			if next := &queue[i]; next.HasKey() {
				next.probe = next.db.PrefetchRecord(next.probe)
			}
		}
		for i := range count {
			if next := &queue[i]; next.HasKey() {
				key.Open(next.db, next.Key, next.probe, 0)
				applyToKey(&key, &next.Record)
			} else if err := t.applyToNode(&next.Record); err != nil {
				return err
			}
		}
	}
	return nil
}

// decode reads the first record into r, and checks the fields that applying it relies on.
func decode(r *record.Record, records []byte) (rest []byte, err error) {
	if rest, err = r.Decode(records); err != nil {
		return nil, err
	}
	valid := true
	switch kind := keyspace.Kind(r.Kind); r.Op {
	case record.Put, record.Patch:
		valid = kind.Valid()
	case record.NewObject:
		valid = kind.Valid() && kind != keyspace.String && kind != keyspace.Limiter && kind != keyspace.Subject
	case record.PutMember:
		valid = collection.ValidMember(kind, r.Member, r.Value)
	case record.RemoveMember:
		valid = collection.ValidName(kind, r.Member)
	case record.Receipt:
		valid = len(r.Member) > 0 && len(r.Value) == limiter.ReceiptSize && limiter.LoadReceipt(r.Value).Valid()
	case record.Step:
		valid = len(r.Value) == stepSize
	case record.Watch:
		valid = len(r.Value) == keyspace.WatchSize
	}
	if !valid {
		return nil, fmt.Errorf("the record of the key %.64q is not valid", r.Key)
	}
	return rest, nil
}

func (t Target) applyToNode(r *record.Record) error {
	switch r.Op {
	case record.Clear:
		for _, shard := range t.Shards.Own() {
			shard.DB(int(r.DB)).Clear()
		}
	case record.Step:
		t.step(loadStep(r.Value))
	case record.FlushScripts:
		t.Scripts.Flush()
		t.Recorder.Add(r)
	case record.Script:
		if _, err := t.Scripts.Load(r.Value); err != nil {
			return err
		}
		t.Recorder.Add(r)
	}
	return nil
}

func applyToKey(key *keyspace.Key, r *record.Record) {
	kind := keyspace.Kind(r.Kind)
	if kind == keyspace.Limiter || kind == keyspace.String || r.Op == record.Receipt {
		subject.NoteLoaded(key.DB(), r.Key, r.ExpiresAt, r.Op == record.Receipt)
	}
	isObject := key.Object() != nil
	switch fits := key.Kind() == kind && key.Exists(); {
	case r.Op == record.Put:
		key.Put(kind, r.ExpiresAt, r.Value)
	case r.Op == record.Delete:
		// A key that came and went within one lane leaves only this record.
		key.BreakWatches()
		key.Delete()
	case r.Op == record.Watch:
		key.RestoreWatch(r)
	case r.Op == record.Receipt:
		receipt := limiter.LoadReceipt(r.Value)
		key.StoreReceiptUntil(keyspace.ParseCallID(r.Member), receipt, min(r.ExpiresAt, receipt.ChargedAt+limiter.RefundLifetime))
	case r.Op == record.NewObject:
		key.Delete()
		key.StoreObject(kind, r.ExpiresAt, collection.NewObject(kind))
	case !fits:
	case r.Op == record.Patch && !isObject:
		// A patch never grows a value by more than TailSize. If this one would, the key already
		// holds a newer and smaller value.
		if r.Size <= len(key.Value())+keyspace.TailSize {
			copy(key.Store(kind, r.ExpiresAt, r.Size)[r.Offset:], r.Value)
		}
	case !isObject:
	case r.Op == record.Expire:
		key.Expire(r.ExpiresAt)
	case r.Op == record.PutMember:
		key.PutMember(r.Member, r.Value)
	case r.Op == record.RemoveMember:
		key.DropMember(r.Member)
	}
}
