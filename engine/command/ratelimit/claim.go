package ratelimit

import (
	"cmp"
	"fmt"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/rule"
)

// A claim asks one limiter for tokens. The commands that decide on limiters
// are all made of the steps in this file: open, check, make room, charge.
type claim struct {
	key, rule []byte
	// cost is negative for a refund.
	cost int64
	id   keyspace.CallID
	// isLease is set if tokens are given back by RL.RETURN, which never takes an unknown ID for a new one.
	isLease bool

	fullMemoryFallback
	// sharedKey names the shared limiter, if the placement needs one.
	sharedKey []byte

	// repeated is set if the key remembers a call with this ID.
	repeated bool
	receipt  limiter.Receipt

	// onTrial is set if the limit is not enforced, and underBlock if the claim has been denied during a block.
	onTrial, underBlock bool

	capacity int64
	decision limiter.Decision
}

// A fullMemoryFallback says how a claim is still decided when memory is full. See shared.go.
type fullMemoryFallback struct {
	// shares is set under a rule with on_full=share.
	shares    bool
	placement placement
	// inPlace keeps a log from growing.
	inPlace bool
}

// newClaim returns a claim for one token. It resets the claim in the Context, which is quicker than
// building a new one.
func (c *Context) newClaim(key, rule []byte) *claim {
	claim := &c.claim
	claim.key, claim.rule, claim.cost = key, rule, 1
	claim.id, claim.isLease, claim.repeated, claim.onTrial, claim.fullMemoryFallback = keyspace.CallID{}, false, false, false, fullMemoryFallback{}
	return claim
}

// A receipt holds both the ID and the key, so these bounds keep it small.
const (
	maxIDSize         = 256
	maxLimiterKeySize = 64 << 10
)

type claimOptions uint8

const (
	costOption claimOptions = 1 << iota
	idOption
)

func (claim *claim) parseOptions(args [][]byte, allowed claimOptions) error {
	for ; len(args) > 0; args = args[2:] {
		var err error
		switch {
		case allowed&costOption != 0 && command.IsWord(args[0], "cost") && len(args) > 1:
			allowed &^= costOption
			claim.cost, err = command.ParseBounded("cost", args[1], 0, rule.MaxAmount)
		case allowed&idOption != 0 && command.IsWord(args[0], "id") && len(args) > 1:
			allowed &^= idOption
			err = claim.setID(args[1])
		default:
			err = badOption(args[0])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func badOption(name []byte) error {
	return fmt.Errorf("%w: the option '%s' is unknown here, is given twice or has no value", command.ErrSyntax, command.Excerpt(name))
}

func (claim *claim) setID(text []byte) error {
	claim.id.Text = text
	return checkID(text)
}

func checkID(text []byte) error {
	// An empty ID is a caller's unset variable, and would make all its calls repeats.
	if len(text) == 0 || len(text) > maxIDSize {
		return fmt.Errorf("ERR an ID must have 1 to %d bytes", maxIDSize)
	}
	return nil
}

// openClaim opens the claim's key and limiter.
func (c *Context) openClaim(claim *claim) error {
	r, err := c.parseRule(claim.rule)
	if err == nil {
		err = c.openLimiterKey(claim.key)
	}
	if err == nil {
		err = c.loadLimiter(claim, r)
	}
	return err
}

func (c *Context) parseRule(text []byte) (*limiter.Rule, error) {
	r, err := c.rules.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("ERR %w", err)
	}
	return r, nil
}

var errLongLimiterKey = fmt.Errorf("ERR a limiter's key may have at most %d bytes", maxLimiterKeySize)

func (c *Context) openLimiterKey(name []byte) error {
	if len(name) > maxLimiterKeySize {
		return errLongLimiterKey
	}
	_, err := c.OpenAs(name, keyspace.Limiter)
	return err
}

func (c *Context) loadLimiter(claim *claim, r *limiter.Rule) error {
	claim.shares = r.SharesWhenFull
	if claim.shares && !c.Key.Exists() && c.place(claim) != ownLimiter {
		return c.loadShared(claim, r)
	}
	c.limiter.Load(c.Key.Value(), c.Key.ExpiresAt(), r)
	c.limiter.Apply(r, c.Now)
	if claim.id.Text != nil {
		c.findReceipt(claim)
	}
	return nil
}

func (c *Context) findReceipt(claim *claim) {
	receipt, found := c.Key.Receipt(claim.id)
	claim.receipt, claim.repeated = receipt, found && c.limiter.Issued(receipt)
}

// openAndTake opens, checks and charges a claim that is the only one of its call. It leaves the key
// open, but its fast path does not load c.limiter.
func (c *Context) openAndTake(claim *claim, r *limiter.Rule) (limiter.Decision, error) {
	if err := c.openLimiterKey(claim.key); err != nil {
		return limiter.Decision{}, err
	}
	if key := &c.Key; claim.id.Text == nil && (key.Exists() || c.startsAfresh(claim, r)) {
		decision, value := c.limiter.Admit(key.Value(), key.ExpiresAt(), r, c.Now, claim.cost)
		if value != nil {
			key.Put(keyspace.Limiter, c.Now+decision.Reset, value)
			key.NoteDecision(true)
			if c.Events != nil {
				c.noteUsage(claim, &r.Rule, r.Capacity-decision.Remaining)
			}
			return decision, nil
		}
	}
	if err := c.loadLimiter(claim, r); err != nil {
		return limiter.Decision{}, err
	}
	return c.take(claim)
}

// startsAfresh reports whether a claim's open key, which does not exist yet, gets a new limiter of its
// own with no usage.
func (c *Context) startsAfresh(claim *claim, r *limiter.Rule) bool {
	if r.SharesWhenFull {
		return c.place(claim) == ownLimiter
	}
	return !c.Key.DB().Full()
}

// take charges an open claim if it is allowed.
func (c *Context) take(claim *claim) (limiter.Decision, error) {
	allowed, wait := c.check(claim, claim.cost)
	if allowed {
		if err := c.checkRoomFor(claim); err != nil {
			return limiter.Decision{}, err
		}
		c.charge(claim, wait)
	}
	c.noteDecision(claim, allowed)
	return c.limiter.Decide(allowed, wait), nil
}

// takeTogether charges all the claims or none, and leaves each with its decision.
func (c *Context) takeTogether(claims []claim) (allowed bool, err error) {
	if len(claims) == 1 {
		only := &claims[0]
		r, err := c.parseRule(only.rule)
		if err != nil {
			return false, err
		}
		only.capacity = r.Capacity
		only.decision, err = c.openAndTake(only, r)
		return only.decision.Allowed, err
	}
	allowed, noRoom, err := c.checkAll(claims)
	if err != nil || allowed && noRoom != nil {
		return false, cmp.Or(err, noRoom)
	}
	for i := range claims {
		claim := &claims[i]
		if !allowed {
			c.Open(claim.key)
			c.noteDecision(claim, claim.decision.Allowed)
			continue
		}
		// This passed a moment ago, and nothing has touched the key since.
		_ = c.openClaim(claim)
		c.Key.NoteDecision(true)
		c.charge(claim, claim.decision.Wait)
		claim.decision = c.limiter.Decide(true, claim.decision.Wait)
	}
	return allowed, nil
}

// checkAll gives each claim its decision, and charges nothing. noRoom is set if there would be no
// memory for one of the charges.
func (c *Context) checkAll(claims []claim) (allowed bool, noRoom, err error) {
	allowed = true
	for i := range claims {
		claim := &claims[i]
		if err := c.openClaim(claim); err != nil {
			return false, nil, err
		}
		claim.capacity, claim.decision = c.limiter.Capacity(), c.limiter.Decide(c.check(claim, claim.cost+costBefore(claims[:i+1])))
		allowed = allowed && claim.decision.Allowed
		if noRoom == nil {
			noRoom = c.checkRoomFor(claim)
		}
	}
	return allowed, noRoom, nil
}

func (c *Context) check(claim *claim, cost int64) (allowed bool, wait int64) {
	if claim.repeated {
		return true, claim.receipt.Wait(c.Now)
	}
	claim.underBlock = c.limiter.BlockedUntil() > c.Now
	return c.checkCost(cost)
}

func (claim *claim) changesNothing() bool { return claim.repeated || claim.cost == 0 }

// charge takes or refunds an open claim's tokens and stores the limiter. wait is how long the caller
// is told to wait before acting, which a receipt keeps for retries.
func (c *Context) charge(claim *claim, wait int64) {
	if claim.changesNothing() {
		return
	}
	if claim.cost < 0 {
		c.refund(claim)
	} else if claim.inPlace {
		c.limiter.AvoidGrowth()
	}
	switch {
	case claim.id.Text == nil && claim.cost > 0:
		c.limiter.Charge(claim.cost)
	case claim.id.Text == nil:
	case claim.id.Settlement || claim.isLease || isRouterID(claim.id.Text):
		c.Key.StoreReceipt(claim.id, c.limiter.ChargeWithReceipt(max(0, claim.cost), wait))
	default:
		c.Key.KeepReceipt(claim.id, c.limiter.ChargeWithReceipt(max(0, claim.cost), wait))
	}
	if c.Events != nil {
		c.noteUsage(claim, &c.limiter.Rule().Rule, c.limiter.Used())
	}
	c.storeLimiter()
}

// refund gives back an open claim's tokens. If the claim has the ID of an earlier take, it gives back
// at most what is left of that take, because the rest of the usage belongs to other calls. For the
// same reason it gives back nothing if the ID could be that of a forgotten take.
func (c *Context) refund(claim *claim) {
	tokens, takeID := -claim.cost, keyspace.CallID{Text: claim.id.Text}
	var take limiter.Receipt
	var found bool
	if takeID.Text != nil {
		take, found = c.Key.KeptReceipt(takeID)
	}
	switch late := take.ExpiresAt() <= c.Now; {
	case !found:
		if takeID.Text == nil || !c.Key.MayHaveForgottenTake() {
			c.limiter.Refund(tokens)
		}
		return
	case late && !c.Key.WasResetSince(take):
		c.limiter.ReturnLate(take, tokens)
	case !late && c.limiter.Issued(take):
		c.limiter.Return(take, tokens)
	default:
		return
	}
	take.Returnable -= min(tokens, take.Returnable)
	c.Key.StoreReceipt(takeID, take)
}

func (c *Context) storeLimiter() {
	l := &c.limiter
	switch expiresAt := l.ExpiresAt(); {
	case !l.Changed():
	case expiresAt <= c.Now:
		c.Key.Delete()
	default:
		size := l.Pack()
		from, to := l.Written()
		l.CopyTo(c.Key.StorePart(keyspace.Limiter, expiresAt, size, keyspace.Span{From: from, To: to}))
	}
}
