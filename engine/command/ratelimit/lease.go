package ratelimit

import (
	"errors"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/limiter"
)

// A lease that is taken FOR a time is a promise to spend or return its tokens
// within that time. A key sums up such leases in one receipt of its own: Granted
// is the tokens that are out, and ActAt is when the last lease ends.
var openLeasesID = keyspace.CallID{Settlement: true, Text: []byte("\x00leases")}

func lease(c *Context) error {
	var term int64
	if text, found := c.CutOption("for", 4); found {
		var err error
		if term, err = command.ParseBounded("FOR", text, 1, limiter.ReceiptLifetime); err != nil {
			return err
		}
	}
	claim, err := c.openAmountClaim("n", 0, false)
	if err != nil {
		return err
	}
	if term > 0 && claim.id.Text == nil {
		return errLeaseNeedsID
	}
	claim.isLease = true
	granted := min(claim.cost, c.limiter.Remaining())
	if claim.repeated {
		granted = claim.receipt.Granted
	}
	var decision limiter.Decision
	claim.cost = granted
	if granted == 0 {
		decision = c.limiter.Decide(c.check(claim, 1))
		if decision.Allowed {
			decision.Wait = 0
		}
		c.noteDecision(claim, decision.Allowed)
	} else if decision, err = c.take(claim); err != nil {
		return err
	} else if term > 0 && !claim.repeated && claim.id.Text != nil { // which full memory may have dropped
		c.addOpenLease(claim, term)
	}
	c.Decisions.Count(decision.Allowed)
	c.replyGrant(granted, c.limiter.Capacity(), decision)
	return nil
}

var errLeaseNeedsID = errors.New("ERR a lease FOR a time needs an ID, by which it is returned")

// openLeases returns the sum of the open key's leases, if any may still be returned.
func (c *Context) openLeases() (sum limiter.Receipt, found bool) {
	if !c.limiter.HasReceipts() {
		return sum, false
	}
	sum, found = c.Key.Receipt(openLeasesID)
	return sum, found && c.limiter.Issued(sum) && sum.Granted > 0 && sum.ActAt > c.Now
}

// addOpenLease counts a claim that has just been charged.
func (c *Context) addOpenLease(claim *claim, term int64) {
	sum, _ := c.Key.Receipt(claim.id)
	sum.Returnable, sum.ActAt = 0, c.Now+term
	if earlier, found := c.openLeases(); found {
		sum.Granted, sum.ActAt = min(sum.Granted+earlier.Granted, limiter.MaxUsage), max(sum.ActAt, earlier.ActAt)
	}
	c.Key.StoreReceipt(openLeasesID, sum)
}

// closeLease takes a lease off the sum, and reports whether there was a sum.
func (c *Context) closeLease(lease limiter.Receipt) bool {
	sum, found := c.openLeases()
	if found {
		sum.Granted = max(0, sum.Granted-lease.Granted)
		c.Key.StoreReceipt(openLeasesID, sum)
	}
	return found
}

// checkCost is the open limiter's Check. But if the call would pass with the
// tokens that are out on lease, it is told to wait only until the leases end.
func (c *Context) checkCost(cost int64) (allowed bool, wait int64) {
	allowed, wait = c.limiter.Check(cost)
	if allowed || cost > c.limiter.Capacity() {
		return allowed, wait
	}
	if sum, found := c.openLeases(); found {
		if wouldPass, _ := c.limiter.Check(cost - sum.Granted); wouldPass {
			wait = min(wait, sum.ActAt-c.Now)
		}
	}
	return false, wait
}

// peek decides on cost without taking it.
func (c *Context) peek(cost int64) limiter.Decision { return c.limiter.Decide(c.checkCost(cost)) }
