package keyspace

import (
	"slices"

	"github.com/sluicedb/sluice/engine/record"
)

// Append adds to the end of a string, and records only what it added.
func (k *Key) Append(suffix []byte) {
	start, recorder := len(k.entry.Value), k.db.keyspace.recorder
	// Replay lets one patch grow a value by at most TailSize, and each patch repeats the key. If
	// the patches would be larger than the old value, the whole value is recorded instead.
	patches := len(suffix)/TailSize + 1
	if recorder == nil || patches*(len(k.entry.Key)+TailSize) >= start {
		copy(k.Store(String, k.ExpiresAt(), start+len(suffix))[start:], suffix)
		return
	}
	k.db.keys.Store(&k.entry, k.entry.Kind, k.ExpiresAt(), start+len(suffix))
	copy(k.entry.Value[start:], suffix)
	k.BreakWatches()
	var change record.Record
	k.describe(&change, record.Patch)
	for part := range slices.Chunk(suffix, TailSize) {
		change.Offset, change.Size, change.Value = start, start+len(part), part
		recorder.Add(&change)
		start = change.Size
	}
}
