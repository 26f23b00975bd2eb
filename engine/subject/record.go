// Package subject holds all that is known of one subject under one policy: the usage of its limits
// by name, its block, its assignment, its credits, its open reservations and what other regions
// have reported. All of it is the value of one key, called the subject's record, so a call costs
// one lookup and one change in the log.
//
// The record does not depend on the policy's rules. They are matched with it by name on each call,
// so it outlasts any edit of the file and any change of plan.
//
// Two things can grow large: the list of open reservations, and a limiter with many hits. They then
// move to keys of their own, where a call changes only a few of their bytes.
//
// To serve a call, use Workspace.Begin, then Workspace.Open for each subject, then any methods of
// the records, and last Save. Save stores nothing unless a method has changed the record.
package subject

import (
	"errors"

	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/tally"
)

// Callers turn these errors into replies of their own wording.
var (
	ErrWrongType = errors.New("the subject's key holds another kind of value")
	ErrNoRoom    = errors.New("memory is full")
	ErrManyIDs   = errors.New("the subject's IDs have taken their share of memory")
)

// A Record is the working copy of a subject's state.
type Record struct {
	Policy *policy.Policy

	work *Workspace
	db   *keyspace.DB
	now  int64
	// name is the subject as it appears in its key, and listedAs is the name that overrides are
	// matched with. They differ for a secret and for a long subject.
	name, listedAs []byte
	key            []byte
	probe          keyspace.Probe
	stored         keyspace.Key
	// openedAt is the value of Workspace.writes when stored was opened. If that has changed since,
	// stored must be opened again.
	openedAt int

	extras
	// No open reservation expires after holdsUntil. Their list is inlineHolds, unless it has a key of its own.
	holdsUntil  int64
	inlineHolds holdList
	// entries starts with one entry for each of limits, in the same order, and so does decisions.
	// Any further entries belong to limits that the subject has had before, and may have again.
	entries   []entry
	limits    []compiledLimit
	decisions []limitDecision
	plan      string

	// flags are false when a record is opened.
	flags
	// cleartext is the record under a secret's own name, if there is one. See secret.go.
	cleartext *Record

	// arena holds the bytes that the fields above point to.
	arena      []byte
	parsed     tally.Tally
	anchored   []compiledLimit
	recent     recentLimits
	legacyKeys [][]byte
	debits     []debit
	receipt    limiter.Receipt
}

type flags struct {
	// changed is set if Save has something to store, and unsent if the other regions should be told
	// of it.
	changed, unsent bool
	// tallyParsed is set while Record.parsed holds the current tally, and extras.tally is out of
	// date.
	tallyParsed bool
	// repeated is set if the call's ID has the receipt in Record.receipt.
	repeated    bool
	shared      bool
	missingPlan bool
	// inShadow is set if a reservation was allowed only because its policy is a shadow policy.
	inShadow bool
}

// extras is the part of a record that most subjects lack.
type extras struct {
	blockedUntil int64
	// strikes counts the penalties in a row, and is forgotten at strikesUntil.
	strikes, strikesUntil int64
	// epoch is a random number that the record's receipts carry, and that a reset changes. The last
	// of those receipts expires at receiptsUntil.
	epoch         uint64
	receiptsUntil int64

	assignment assignment
	grants     []grant

	// overrideID is the policy.OverrideID of a secret or a long subject that has an override.
	overrideID []byte

	// The rest is for a global policy.
	tally      tally.Stored
	tallyUntil int64
}

// An entry is the usage of one limit.
type entry struct {
	// value is the stored limiter. It is nil if there is none, or if it is only in its own key.
	value     []byte
	expiresAt int64
	// chargedAt is known only for a limiter in a compact form.
	chargedAt int64
	// total is a running total of the charges, which is kept while reservations are open.
	total int64
	code  uint32
	kind  limitKind
	// spill is the number, from 1, in the name of the limiter's own key. It is 0 if the limiter
	// lies in the record.
	spill uint8
}

// A limitKind says whether an entry's usage may pass to a limit of another name. See rearrange.
type limitKind uint8

const (
	unnamedCalls limitKind = iota
	namedCalls
	otherKind
)

// Exists reports whether anything is stored of the subject.
func (r *Record) Exists() bool {
	return r.stored.Exists() || len(r.legacyKeys) > 0 || r.cleartext != nil
}

// Key returns the name of the record's key.
func (r *Record) Key() []byte { return r.key }

// DB returns the database that holds the record.
func (r *Record) DB() *keyspace.DB { return r.db }

// keep copies data into the record's arena. The copy lasts until the record is opened again.
func (r *Record) keep(data []byte) []byte {
	start := len(r.arena)
	r.arena = append(r.arena, data...)
	return r.arena[start:len(r.arena):len(r.arena)]
}

func (r *Record) timeUntil(at int64) int64 {
	if at == limiter.Never {
		return limiter.Never
	}
	return max(0, at-r.now)
}

// Millis returns a wait as replies give it, where -1 means never.
func Millis(wait int64) int64 {
	if wait == limiter.Never {
		return -1
	}
	return wait
}
