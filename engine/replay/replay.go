// Package replay applies records to keyspaces.
//
// A record may meet a state that is later than itself, as when a journal is
// replayed over a snapshot that was scanned while it was written. So nothing
// expires here, nothing is refused for lack of memory, and a record that does
// not fit its key is skipped: a later record replaces that key.
package replay

import (
	"errors"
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
	// Records of keys in another group's shards are skipped. A log has them from before a split.
	Shards  keyspace.Shards
	Scripts Scripts
	// Recorder is that of the shards, if they have one.
	Recorder *keyspace.Recorder
	// OnStep, if set, is called once the shards have moved with a step of the clock.
	OnStep func(limiter.Step)
}

// A pending record is decoded, and its key is being prefetched.
type pending struct {
	record.Record
	db    *keyspace.DB
	probe keyspace.Probe
}

// Apply applies records in order. After an error, some may have been applied.
func (t Target) Apply(records []byte) error {
	var queue [32]pending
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
				next.db.Expect(next.probe)
			}
			count++
		}
		for i := range count {
			if next := &queue[i]; next.HasKey() {
				next.probe = next.db.Guess(next.probe)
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

// decode also checks what applying the record relies on.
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
		// A patch grows a value by no more than its tail. One that would grow it
		// further has met a later, smaller value.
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

// Vet checks records that come from a client, which Apply would trust. They
// must be as a dump of a state at rest writes them, so that commands can run
// between any two runs of them.
func Vet(records []byte, now int64) error {
	var r record.Record
	var awaited *record.Record
	for len(records) > 0 {
		var err error
		if records, err = decode(&r, records); err != nil {
			return err
		}
		if awaited != nil && (r.Op != record.PutMember || r.DB != awaited.DB || r.Kind != awaited.Kind || string(r.Key) != string(awaited.Key)) {
			return errEmptyObject
		}
		awaited = nil
		switch r.Op {
		case record.Put:
			if !isValidValue(&r, now) {
				return fmt.Errorf("the value of the key %.64q is not valid, or was charged later than this node's time", r.Key)
			}
		case record.NewObject:
			awaited = new(r)
		case record.PutMember, record.Receipt, record.Script:
		default:
			return fmt.Errorf("a record of operation %d cannot be loaded", r.Op)
		}
	}
	if awaited != nil {
		return errEmptyObject
	}
	return nil
}

var errEmptyObject = errors.New("a collection has no members")

func isValidValue(r *record.Record, now int64) bool {
	switch kind := keyspace.Kind(r.Kind); kind {
	case keyspace.String:
		return true
	case keyspace.Limiter:
		return limiter.Valid(r.Value, r.ExpiresAt, now)
	case keyspace.Subject:
		return subject.Valid(r.Value, now)
	default:
		return collection.ValidPacked(kind, r.Value)
	}
}
