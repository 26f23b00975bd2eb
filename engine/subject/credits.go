package subject

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/rule"
)

const (
	// MaxGrants bounds how many grants with credits left a subject may have. Grants for the same
	// limit with the same expiry time count as one.
	MaxGrants = 64
	// GrantIDLifetime is how long a grant's ID is remembered. Billing systems retry for days.
	GrantIDLifetime = 30 * rule.Day
)

// A grant is an amount of credits for one limit. A record keeps its grants in the order of their
// expiry.
type grant struct {
	code              uint32
	amount, expiresAt int64
}

// EarlierGrant returns the amount that the named limit was granted under this ID, or 0 if there was
// no such grant. The ID may be nil.
func (r *Record) EarlierGrant(name string, id []byte) int64 {
	if receipt, found := r.stored.Receipt(r.callID(grantPurpose, policy.Code(name), id)); found {
		return receipt.Granted
	}
	return 0
}

// Grant gives the subject credits for the named limit, and remembers the ID unless that is nil.
func (r *Record) Grant(name string, amount, expiresAt int64, id []byte) error {
	limit, code := r.findLimit(name), policy.Code(name)
	switch {
	case r.Policy.Global:
		return errors.New("each region would spend the same credits, so a global policy takes no grants; grant them under a local policy")
	case limit == nil:
		return fmt.Errorf("name: %w", r.Policy.UnknownLimit(name))
	case limit.Concurrent:
		return fmt.Errorf("name: the limit '%s' counts open reservations, and takes no credits; assign it a higher number", name)
	}
	switch _, joins := r.findGrant(code, expiresAt); {
	case !joins && len(r.grants) >= MaxGrants:
		return fmt.Errorf("a subject may have at most %d grants with credits left", MaxGrants)
	case r.credits(code)+amount > limiter.MaxUsage:
		return fmt.Errorf("amount: a limit may have at most %d credits", limiter.MaxUsage)
	case r.db.Full():
		return ErrNoRoom
	}
	r.addCredits(grant{code, amount, expiresAt})
	if id != nil {
		// This receipt must outlive the record and any reset, so it has an epoch of its own.
		receipt := limiter.Receipt{Epoch: rand.Uint64(), ChargedAt: r.now + GrantIDLifetime - limiter.ReceiptLifetime, Granted: amount}
		r.stored.StoreReceipt(r.callID(grantPurpose, code, id), receipt)
	}
	return nil
}

// findLimit returns the subject's limit of this name, or else the policy's, or nil.
func (r *Record) findLimit(name string) *policy.Limit {
	for i := range r.limits {
		if r.limits[i].Name == name {
			return r.limits[i].Limit
		}
	}
	if i := policy.IndexOf(r.Policy.Limits, name); i >= 0 {
		return &r.Policy.Limits[i]
	}
	return nil
}

// findGrant returns the place of a grant, or the place where it belongs.
func (r *Record) findGrant(code uint32, expiresAt int64) (i int, found bool) {
	for ; i < len(r.grants) && r.grants[i].expiresAt <= expiresAt; i++ {
		if r.grants[i].code == code && r.grants[i].expiresAt == expiresAt {
			return i, true
		}
	}
	return i, false
}

func (r *Record) addCredits(g grant) {
	if g.amount == 0 || g.expiresAt <= r.now {
		return
	}
	i, found := r.findGrant(g.code, g.expiresAt)
	if !found {
		r.grants = slices.Insert(r.grants, i, grant{code: g.code, expiresAt: g.expiresAt})
	}
	r.grants[i].amount = min(r.grants[i].amount+g.amount, limiter.MaxUsage)
	r.changed = true
}

// credits returns what is left of a limit's grants.
func (r *Record) credits(code uint32) (sum int64) {
	if r.cleartext != nil {
		sum = r.cleartext.credits(code)
	}
	for _, g := range r.grants {
		if g.code == code {
			sum = min(sum+g.amount, limiter.MaxUsage)
		}
	}
	return sum
}

// drawCredits spends up to most credits, from the grants that expire first, and returns how many it
// spent. It adds a debit to r.debits for each grant that it draws on.
func (r *Record) drawCredits(code uint32, most int64) (drawn int64) {
	for drawn < most {
		holder, i := r.earliestGrant(code)
		if i < 0 {
			break
		}
		g := &holder.grants[i]
		amount := min(g.amount, most-drawn)
		r.debits = append(r.debits, debit{code | creditBit, amount, g.expiresAt})
		g.amount -= amount
		drawn += amount
		holder.changed = true
		if g.amount == 0 {
			holder.grants = slices.Delete(holder.grants, i, i+1)
		}
	}
	return drawn
}

// earliestGrant returns the place of a limit's grant that expires first, or -1, and the record that has it.
func (r *Record) earliestGrant(code uint32) (holder *Record, i int) {
	i = slices.IndexFunc(r.grants, func(g grant) bool { return g.code == code })
	if r.cleartext != nil {
		if other, j := r.cleartext.earliestGrant(code); j >= 0 && (i < 0 || other.grants[j].expiresAt < r.grants[i].expiresAt) {
			return other, j
		}
	}
	return r, i
}
