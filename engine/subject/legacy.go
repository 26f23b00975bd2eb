package subject

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/rule"
	"github.com/sluicedb/sluice/engine/tally"
)

// The first release kept a subject's state in several legacy keys: a limiter for each limit, named
// by its period, and a string for the tally. A subject that has no record is read from those keys,
// and the first call that saves the record deletes them.

// NoteLoaded must be called for each limiter, string and receipt that is loaded from a log or a
// backup, so that the database knows which legacy keys it has.
func NoteLoaded(db *keyspace.DB, key []byte, expiresAt int64, isReceipt bool) {
	if len(key) < len(policy.KeyPrefix) || string(key[:len(policy.KeyPrefix)]) != policy.KeyPrefix {
		return
	}
	name, part, subject, ok := policy.ParseKey(key)
	if !ok || len(part) == 0 || len(name) == 0 || name[0] == '#' {
		return
	}
	if !isReceipt && !policy.IsCanonical(subject) {
		db.NoteLegacyAddress(name, subject)
	}
	switch noted := db.NoteLegacyPart(name, part); {
	case noted == nil:
	case isReceipt:
		noted.ReceiptsUntil = max(noted.ReceiptsUntil, expiresAt)
	default:
		noted.KeysUntil = max(noted.KeysUntil, expiresAt)
	}
}

func (r *Record) openLegacyKey(part string, subject []byte) *keyspace.Key {
	w := r.work
	w.spillName = policy.AppendPartKey(w.spillName[:0], r.Policy.Name, part, subject)
	return r.open(&w.spilled, w.spillName)
}

func (r *Record) readLegacyKeys(subject []byte) {
	var periods map[uint32]int64
	for _, part := range r.db.LegacyParts(r.Policy.Name) {
		if part.KeysUntil <= r.now {
			continue
		}
		switch key := r.openLegacyKey(part.Name, subject); {
		case key.Kind() == keyspace.Limiter:
			r.readLegacyLimiter(part.Name, key)
			if periods == nil {
				periods = make(map[uint32]int64)
			}
			periods[policy.Code(part.Name)] = periodOf(part.Name)
		case key.Kind() == keyspace.String && part.Name == tally.Part && r.parsed.Load(key.Value(), r.now) == nil:
			r.tallyParsed = true
		default:
			continue
		}
		r.legacyKeys, r.changed = append(r.legacyKeys, r.keep(r.work.spillName)), true
	}
	// The keys do not tell the order of their limits, and lists usually start with the shortest period.
	if len(r.entries) > 1 {
		slices.SortFunc(r.entries, func(a, b entry) int { return cmp.Compare(periods[a.code], periods[b.code]) })
	}
}

func periodOf(part string) int64 {
	period, _, _ := strings.Cut(part, ".")
	parsed, _ := rule.Parse("fixed:1/" + period)
	return cmp.Or(parsed.Period, rule.MaxPeriod)
}

// readLegacyLimiter adds an entry for a legacy limiter, and moves the limiter's block to the
// record.
func (r *Record) readLegacyLimiter(part string, key *keyspace.Key) {
	e := entry{code: policy.Code(part), value: r.keep(key.Value()), expiresAt: key.ExpiresAt()}
	if name, isShare := strings.CutSuffix(part, ".share"); isShare {
		e.code, e.kind = policy.Code(name+shareSuffix), otherKind
	}
	if l := r.loadEntry(&e, nil); l.BlockedUntil() != 0 {
		r.blockedUntil = max(r.blockedUntil, l.BlockedUntil())
		l.Block(0)
		r.store(&e)
	}
	r.entries = append(r.entries, e)
}

func (r *Record) deleteLegacyKeys() {
	for _, name := range r.legacyKeys {
		r.open(&r.work.spilled, name).Delete()
		r.work.writes++
	}
	r.legacyKeys = r.legacyKeys[:0]
}

// findLegacyReceipt looks for a receipt under the legacy keys, so that a call is known as a repeat
// across an upgrade.
func (r *Record) findLegacyReceipt(id keyspace.CallID) (receipt limiter.Receipt, found bool) {
	for _, part := range r.db.LegacyParts(r.Policy.Name) {
		if !found && part.ReceiptsUntil > r.now {
			receipt, found = r.openLegacyKey(part.Name, r.listedAs).Receipt(id)
		}
	}
	return receipt, found
}
