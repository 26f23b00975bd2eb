package subject

import (
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/sluicedb/sluice/engine/keyspace"
)

// When memory is full, a subject that has no record uses one that it shares with
// the other such subjects of its slot and limits. Only what can make its limits
// stricter happens there: no refund, ID, penalty or report to other regions.

// AppendLimitsID appends a text that subjects have in common if they have the same limits.
func (r *Record) AppendLimitsID(text []byte) []byte {
	var hash xxhash.Digest
	hash.Reset()
	for i := range r.Limits() {
		_, _ = hash.WriteString(r.terms[i].Name)
		_, _ = hash.Write(r.terms[i].Text)
	}
	return strconv.AppendUint(append(append(text, r.Policy.Name...), ':'), hash.Sum64(), 36)
}

// Share makes an empty record stand for the shared one under key, which is in the same shard.
func (r *Record) Share(key []byte) error {
	r.key, r.shared, r.entries = append(r.key[:0], key...), true, r.entries[:0]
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
	shared.terms = r.terms
	if err := shared.Share(key); err != nil {
		return err
	}
	// A subject that is denied at once needs no record of its own yet.
	changed := r.changed
	r.inherit(shared)
	r.changed = changed
	return nil
}
