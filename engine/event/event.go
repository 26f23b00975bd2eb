// Package event describes what the decision log records, and packs it into bytes.
//
// A call only copies a few short texts into its batch's Buffer. Summing the events
// and writing them as JSON are left to a goroutine that no call waits for.
package event

import "github.com/sluicedb/sluice/engine/rule"

// A Kind says what has happened.
type Kind uint8

// The kinds up to Threshold can come in floods, and are summed.
const (
	Denied Kind = iota
	// ShadowDenied is a denial by a limit that is not enforced.
	ShadowDenied
	Threshold
	// Penalized is a block that a denial has brought.
	Penalized
	Blocked
	Unblocked
	Reset
	Assigned
	Granted

	// Kinds is the number of kinds.
	Kinds = iota
)

var kindNames = [Kinds]string{
	Denied: "denied", ShadowDenied: "shadow_denied", Threshold: "threshold", Penalized: "blocked", Blocked: "blocked",
	Unblocked: "unblocked", Reset: "reset", Assigned: "assigned", Granted: "granted",
}

// String returns the name that the log gives the kind.
func (k Kind) String() string { return kindNames[k] }

// IsDenial reports whether the kind is a denial, enforced or not.
func (k Kind) IsDenial() bool { return k <= ShadowDenied }

// IsSummed reports whether equal events of this kind become one, with a count.
func (k Kind) IsSummed() bool { return k <= Threshold }

// An Event is something that has happened to a key, or to a subject of a policy.
type Event struct {
	Kind Kind
	// Time is in milliseconds since the Unix epoch.
	Time int64
	DB   int
	Key  []byte
	// Name and Rule are those of the limit.
	Policy, Name, User string
	Rule               []byte
	// Value is a threshold's percentage, a block's milliseconds or a grant's amount.
	Value int64
	// UnderBlock is set for a denial that has met a block.
	UnderBlock bool
	// Details is empty, or is Details in JSON.
	Details []byte
}

// Details are the fields that only a few rare events have.
type Details struct {
	Plan    string            `json:"plan,omitempty"`
	Limits  map[string]string `json:"limits,omitempty"`
	Anchor  string            `json:"anchor,omitempty"`
	TTL     int64             `json:"ttl_ms,omitempty"`
	Removed bool              `json:"removed,omitempty"`
	ID      string            `json:"id,omitempty"`
	// Command is set for a reset of many keys at once.
	Command string `json:"command,omitempty"`
}

// Thresholds are the percentages of a long quota whose crossing is an event.
var Thresholds = [...]int64{80, 100}

// IsLong reports whether a rule's thresholds are recorded. A shorter one crosses them all the time.
func IsLong(r *rule.Rule) bool { return r.Period >= rule.Hour || r.InMonths() }

// Crosses reports whether a rise in usage has reached a percentage of the capacity.
func Crosses(percent, capacity, before, after int64) bool {
	mark := (capacity*percent + 99) / 100
	return before < mark && mark <= after
}
