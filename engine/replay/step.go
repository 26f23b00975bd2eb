package replay

import (
	"bytes"
	"encoding/binary"

	"github.com/sluicedb/sluice/engine/collection"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/record"
	"github.com/sluicedb/sluice/engine/subject"
)

const stepSize = 16

var le = binary.LittleEndian

// AppendStep appends the record of a step of the clock.
func AppendStep(records []byte, s limiter.Step) []byte {
	value := le.AppendUint64(le.AppendUint64(nil, uint64(s.From)), uint64(s.To))
	return (&record.Record{Op: record.Step, Value: value}).AppendTo(records)
}

func loadStep(value []byte) limiter.Step {
	return limiter.Step{From: int64(le.Uint64(value)), To: int64(le.Uint64(value[8:]))}
}

// step moves all times in the shards. The result depends only on the state and the step, so every
// replica and every replay arrives at the same state.
func (t Target) step(s limiter.Step) {
	m := mover{Step: s}
	for _, shard := range t.Shards.Own() {
		shard.Move(s, m.moveKey)
	}
	if t.OnStep != nil {
		t.OnStep(s)
	}
}

// A mover moves keys through a step of the clock, and reuses its buffers from key to key.
type mover struct {
	limiter.Step
	limiter  limiter.Limiter
	subjects subject.Workspace
	value    []byte
}

func (m *mover) moveKey(key *keyspace.Key) {
	expiresAt := m.Move(key.ExpiresAt())
	switch kind := key.Kind(); {
	case kind == keyspace.Limiter:
		m.value, expiresAt = m.limiter.Move(m.value[:0], key.Value(), key.ExpiresAt(), m.Step, false)
		key.Put(kind, expiresAt, m.value)
	case kind == keyspace.Subject:
		m.value, expiresAt = m.subjects.Move(m.value[:0], key.Value(), key.ExpiresAt(), m.Step)
		key.Put(kind, expiresAt, m.value)
	case kind == keyspace.Concurrency:
		m.moveHolders(collection.OpenSortedSet(key, kind))
		key.Expire(expiresAt)
	case expiresAt != key.ExpiresAt():
		key.Expire(expiresAt)
	}
}

// moveHolders moves a concurrency limit's scores, which are the times at which its slots free themselves.
func (m *mover) moveHolders(set collection.SortedSet) {
	type holder struct {
		name  []byte
		until int64
	}
	holders := make([]holder, 0, set.Len())
	set.Range(0, set.Len(), func(name []byte, until float64) { holders = append(holders, holder{bytes.Clone(name), int64(until)}) })
	for _, h := range holders {
		set.Set(h.name, float64(m.Move(h.until)))
	}
}
