package subject

import (
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/sluicedb/sluice/engine/keyspace"
)

// When memory is full, a subject that has no record shares one with the other such subjects that
// have the same slot and limits. Sharing may only make a subject's limits stricter, so a shared
// record has no refunds, IDs, penalties or reports to other regions.

// AppendLimitsID appends a text that is the same for all subjects with the same policy and limits.
func (r *Record) AppendLimitsID(text []byte) []byte {
	var hash xxhash.Digest
	hash.Reset()
	for i := range r.Limits() {
		_, _ = hash.WriteString(r.limits[i].Name)
		_, _ = hash.Write(r.limits[i].Text)
	}
	return strconv.AppendUint(append(append(text, r.Policy.Name...), ':'), hash.Sum64(), 36)
}

// Share turns an empty record into the shared record under key, which must be in the same shard.
func (r *Record) Share(key []byte) error {
	r.key = append(r.key[:0], key...)
	r.shared = true
	r.entries = r.entries[:0]
	r.probe = keyspace.ProbeFor(key)
	if err := r.readKey(); err != nil {
		return err
	}
	r.match()
	return nil
}

// InheritShared has an empty record start from the usage of the shared one under key.
func (r *Record) InheritShared(key []byte) error {
	shared := r.work.newRecord(r.db, r.Policy)
	shared.limits = r.limits
	if err := shared.Share(key); err != nil {
		return err
	}
	// A subject that is denied at once needs no record of its own yet.
	changed := r.changed
	r.inherit(shared)
	r.changed = changed
	return nil
}
