package subject

import (
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/limiter"
)

// A secret is a subject that must not be stored or shown, such as an API key. Its state is kept
// under its digest.
//
// There may also be state under the secret's cleartext name, if its policy is not secret or has not
// always been. The digest's record then has at least as much usage and as long a block as that one,
// spends its credits, and follows its assignment unless it has one of its own.
//
// Under a policy that is not secret, the cleartext state is never moved, because a caller could then
// take over any subject's state by giving its name as a secret. Under a secret policy, every call
// reaches the digest. So the parts that may never expire are moved there, and the cleartext name
// goes when its usage has been restored.

// OpenSecret returns the record of a secret's digest, which lies in db. cleartext is the open
// record of the secret's own name.
func (w *Workspace) OpenSecret(db *keyspace.DB, cleartext *Record, secret, digest []byte) (*Record, error) {
	p := cleartext.Policy
	r := w.Expect(db, p, digest)
	if err := r.readState(); err != nil {
		return nil, err
	}
	r.listedAs = p.ListedAs(secret, digest)
	if cleartext.Exists() {
		r.cleartext = cleartext
		if cleartext.IsHidden() {
			r.takeOver(cleartext)
		}
	}
	r.resolve()
	if r.cleartext != nil {
		r.inherit(cleartext)
	}
	return r, nil
}

// IsHidden reports whether the record is under the cleartext name of a subject that its policy keeps
// secret. Nothing new may be stored there.
func (r *Record) IsHidden() bool { return r.Policy.Hides(r.listedAs) }

// takeOver moves another record's block, assignment and credits to this one. It changes no key before Save.
func (r *Record) takeOver(from *Record) {
	if from.blockedUntil == 0 && from.assignment.keptUntil == 0 && len(from.grants) == 0 {
		return
	}
	r.Block(from.blockedUntil)
	if from.assignment.keptUntil != 0 && from.assignment.compare(&r.assignment) > 0 {
		r.assignment, r.unsent = from.assignment, r.Policy.Global
	}
	for _, g := range from.grants {
		r.addCredits(g)
	}
	from.blockedUntil, from.assignment, from.grants, from.changed = 0, assignment{}, from.grants[:0], true
}

// inherit makes each limit at least as used as it is in another record. It changes no key before Save.
func (r *Record) inherit(from *Record) {
	for i := range r.limits {
		limit, heir := &r.limits[i], &r.entries[i]
		source := from.findEntry(limit.code)
		if source == nil || source.expiresAt <= r.now || limit.Concurrent {
			continue
		}
		if heir.expiresAt <= r.now {
			r.copyLimiter(heir, from, source)
			r.changed = true
			continue
		}
		l := from.loadEntry(source, &limit.rule)
		l.Apply(&limit.rule, r.now)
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
