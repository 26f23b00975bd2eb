package shard

import "github.com/sluicedb/sluice/engine/keyspace"

// Scripts run one by one in their order, and not in lanes. But their keys miss the
// cache like any others, so a batch looks ahead at the first key that each declares.

// A foresight has the probes of the coming scripts' keys in one shard.
type foresight struct {
	calls  []int
	probes []keyspace.Probe
	next   int
}

// foresee is for a call that is about to run alone.
func (b *Batch) foresee(index int) {
	if index < b.foreseen || b.calls[index].spec.ScriptKey(b.calls[index].args) == nil {
		return
	}
	if b.foresights == nil {
		b.foresights = make([]foresight, len(b.lanes))
	}
	for i := range b.foresights {
		f := &b.foresights[i]
		f.calls, f.probes, f.next = f.calls[:0], f.probes[:0], 0
	}
	const mostAhead = 1024
	model := &b.calls[index]
	b.foreseen = min(len(b.calls), index+mostAhead)
	for i := index; i < b.foreseen; i++ {
		args := b.calls[i].args
		if key := model.spec.ScriptKey(args); key != nil && string(args[0]) == string(model.args[0]) {
			number, probe := b.set.keyspaces.Locate(key)
			f := &b.foresights[number]
			f.calls, f.probes = append(f.calls, i), append(f.probes, probe)
		}
	}
}

// prefetch prepares the lookups that will follow a call's in a shard that it holds.
func (b *Batch) prefetch(db *keyspace.DB, number, index int) {
	if index >= b.foreseen {
		return
	}
	for f := &b.foresights[number]; f.next < len(f.calls) && f.calls[f.next] <= index; f.next++ {
		db.Prefetch(f.probes, f.next)
	}
}
