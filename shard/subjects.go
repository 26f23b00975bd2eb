package shard

import (
	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/keyspace"
)

// probeSubjects prepares the prefetching for a lane of calls under policies, whose keys are not among
// their arguments. That builds each key twice, which pays only if the table is too large for the
// processor's cache.
func (b *Batch) probeSubjects(db *keyspace.DB, lane *lane) {
	const fitsInCache = 1 << 15 // keys
	if db.Len() <= fitsInCache {
		return
	}
	for i, index := range lane.calls {
		if call := &b.calls[index]; call.spec.Flags&command.OnSubject != 0 {
			lane.probes[i] = b.context.Limiters.SubjectProbe(call.args)
		}
	}
	b.context.SubjectsProbed = true
}

// LegacyAddressesLoaded receives a value when TakeLegacyAddresses may have something to return.
func (s *Set) LegacyAddressesLoaded() <-chan struct{} { return s.legacyAddresses }

// TakeLegacyAddresses returns the single addresses whose state of the first release has been loaded since it was last called.
func (s *Set) TakeLegacyAddresses() (addresses []keyspace.LegacyAddress) {
	for i := range s.shards {
		if held := &s.shards[i]; held.keyspace.HasLegacyAddresses() {
			held.writer.Lock()
			addresses = append(addresses, held.keyspace.TakeLegacyAddresses()...)
			held.writer.Unlock()
		}
	}
	return addresses
}
