package shard

import "github.com/sluicedb/sluice/engine/keyspace"

// Scripts run one by one in their order, and not in lanes. Their keys miss the processor's cache like
// any others, so a batch looks ahead and prefetches the first key that each script declares.

// A lookahead has the probes for the keys that the coming scripts use in one shard.
type lookahead struct {
	calls  []int
	probes []keyspace.Probe
	next   int
}

// lookAhead finds the keys of the scripts from index on, unless that call is no script or has been
// covered already.
func (b *Batch) lookAhead(index int) {
	if index < b.lookedAhead || b.calls[index].spec.ScriptKey(b.calls[index].args) == nil {
		return
	}
	if b.lookaheads == nil {
		b.lookaheads = make([]lookahead, len(b.lanes))
	}
	for i := range b.lookaheads {
		ahead := &b.lookaheads[i]
		ahead.calls, ahead.probes, ahead.next = ahead.calls[:0], ahead.probes[:0], 0
	}
	const maxAhead = 1024
	script := &b.calls[index]
	b.lookedAhead = min(len(b.calls), index+maxAhead)
	for i := index; i < b.lookedAhead; i++ {
		args := b.calls[i].args
		if key := script.spec.ScriptKey(args); key != nil && string(args[0]) == string(script.args[0]) {
			number, probe := b.set.keyspaces.Locate(key)
			ahead := &b.lookaheads[number]
			ahead.calls, ahead.probes = append(ahead.calls, i), append(ahead.probes, probe)
		}
	}
}

// prefetch starts loading the keys that the scripts after index will need from a shard, which must be
// held.
func (b *Batch) prefetch(db *keyspace.DB, number, index int) {
	if index >= b.lookedAhead {
		return
	}
	for ahead := &b.lookaheads[number]; ahead.next < len(ahead.calls) && ahead.calls[ahead.next] <= index; ahead.next++ {
		db.Prefetch(ahead.probes, ahead.next)
	}
}
