package subject

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"hash"
	"math/rand/v2"

	"github.com/sluicedb/sluice/engine/field"
	"github.com/sluicedb/sluice/engine/rule"
)

// The bounds of a reservation.
const (
	MaxSubjects = 16
	MaxUnits    = 16
)

// A Ticket holds all that a settlement needs, so that any node can route it. Its subjects keep only
// its hash, which a forged or altered ticket does not match.
type Ticket struct {
	Nonce     uint64
	Subjects  []Ref
	Estimates Costs

	decoded []byte
	hasher  hash.Hash
	sum     [sha256.Size]byte
}

// A Ref names a subject and the policy that it is under.
type Ref struct{ Name, Policy []byte }

// NewNonce returns a random number that makes a ticket unique. It is never 0, and fits an int64.
func NewNonce() uint64 { return rand.Uint64()>>1 | 1 }

const ticketVersion = 1

// With this encoding a ticket needs no escaping in JSON, a URL or a shell. Its version byte makes
// it start with a letter.
var ticketEncoding = base64.RawURLEncoding.Strict()

// AppendTo appends the ticket's text.
func (t *Ticket) AppendTo(text []byte) []byte {
	fields := field.AppendNumbers(le.AppendUint64(append(reuse(t.decoded), ticketVersion), t.Nonce), int64(len(t.Subjects)))
	for _, ref := range t.Subjects {
		fields = field.AppendBytes(field.AppendBytes(fields, ref.Name), ref.Policy)
	}
	for _, cost := range t.Estimates {
		fields = field.AppendNumbers(field.AppendBytes(fields, cost.Unit), cost.Amount)
	}
	t.decoded = fields
	return ticketEncoding.AppendEncode(text, fields)
}

// ErrNoTicket is returned for a text that no reservation can have returned.
var ErrNoTicket = errors.New("ticket: the text is not a ticket; give it exactly as the reservation returned it")

// Parse is the reverse of AppendTo. The fields are valid until the next call of either.
func (t *Ticket) Parse(text []byte) (err error) {
	t.Subjects, t.Estimates = t.Subjects[:0], t.Estimates[:0]
	if t.decoded, err = ticketEncoding.AppendDecode(reuse(t.decoded), text); err != nil {
		return ErrNoTicket
	}
	in := field.Reader{Rest: t.decoded}
	version := in.Number()
	t.Nonce = in.Word64()
	for range in.Amount(MaxSubjects) {
		t.Subjects = append(t.Subjects, Ref{in.Bytes(), in.Bytes()})
	}
	for len(in.Rest) > 0 && len(t.Estimates) < MaxUnits {
		t.Estimates = append(t.Estimates, Cost{in.Bytes(), in.Amount(rule.MaxAmount)})
	}
	if in.Failed || version != ticketVersion || len(t.Subjects) == 0 || len(in.Rest) > 0 {
		t.Subjects = t.Subjects[:0]
		return ErrNoTicket
	}
	return nil
}

// Hash returns what a subject keeps of the ticket that AppendTo wrote or Parse read last.
func (t *Ticket) Hash() uint64 {
	// sha256.Sum256 can allocate when the compiler inlines parts of it by the profile.
	if t.hasher == nil {
		t.hasher = sha256.New()
	}
	t.hasher.Reset()
	t.hasher.Write(t.decoded)
	return le.Uint64(t.hasher.Sum(t.sum[:0]))
}
