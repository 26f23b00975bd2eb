package subject

import (
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/limiter"
)

// A secret is a subject that must not be stored or shown, such as an API key. Its
// state is kept under its digest.
//
// There may also be state under the secret's own name, from a command that could
// not know it for a secret. The digest is at least as used and as blocked as that,
// spends its credits, and follows its assignment unless it has one of its own. That
// state stays in place. Were it moved, a caller could clear any subject by giving
// its name as a secret.

// OpenSecret returns the record of a secret's digest. clearRecord is that of its own name, and db is that of the digest.
func (w *Workspace) OpenSecret(db *keyspace.DB, clearRecord *Record, secret, digest []byte) (*Record, error) {
	p := clearRecord.Policy
	r := w.Expect(db, p, digest)
	if err := r.readState(); err != nil {
		return nil, err
	}
	if r.listedAs = p.ListedAs(secret, digest); clearRecord.Exists() {
		r.clearRecord = clearRecord
	}
	if r.resolve(); r.clearRecord != nil {
		r.inherit(clearRecord)
	}
	return r, nil
}

// inherit makes each limit at least as used as it is in another record. It changes no key before Save.
func (r *Record) inherit(from *Record) {
	for i := range r.terms {
		t, heir := &r.terms[i], &r.entries[i]
		source := from.findEntry(t.code)
		if source == nil || source.expiresAt <= r.now || t.Concurrent {
			continue
		}
		if heir.expiresAt <= r.now {
			r.copyLimiter(heir, from, source)
			r.changed = true
			continue
		}
		l := from.loadEntry(source, &t.rule)
		l.Apply(&t.rule, r.now)
		used := l.Used()
		if missing := min(used, limiter.MaxUsage) - r.load(i).Used(); missing > 0 {
			r.copyLimiter(heir, r, heir)
			r.load(i).Charge(missing)
			r.store(heir)
			heir.total += missing
		}
	}
}

func (r *Record) findEntry(code uint32) *entry {
	for i := range r.entries {
		if r.entries[i].code == code {
			return &r.entries[i]
		}
	}
	return nil
}

func (r *Record) copyLimiter(to *entry, from *Record, source *entry) {
	if value, expiresAt := from.valueOf(source); value != nil {
		to.value, to.expiresAt, to.chargedAt = r.keep(value), expiresAt, 0
	}
}

// IsKnown reports whether a secret's digest has state of its own, or the file names it.
func (r *Record) IsKnown() bool {
	return r.stored.Exists() || r.Policy.Lists(r.name)
}
