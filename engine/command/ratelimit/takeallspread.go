package ratelimit

import (
	"crypto/rand"
	"errors"
	"slices"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/keyspace"
)

// spreadTakeAll is RL.TAKEALL over several groups. It takes from each under an
// ID, and undoes that if any denies. So a failure can leave a charge, but never
// admits a call that was not charged everywhere.
func spreadTakeAll(c *Context) error {
	claims, err := c.parseClaims(c.Args[1:])
	for i := 0; err == nil && i < len(claims); i++ {
		_, err = c.parseRule(claims[i].rule)
	}
	if err != nil {
		return err
	}
	t := spreadTake{c: c, limits: c.Args[1:][:len(claims)*claimArgs], id: claims[0].id.Text, decisions: make([]Decision, len(claims))}
	if err := t.run(); err != nil {
		return err
	}
	c.startTakeAllReply(allAllowed(t.decisions), LongestWait(t.decisions), len(t.decisions))
	for _, decision := range t.decisions {
		c.writeDecision(decision)
	}
	return nil
}

type spreadTake struct {
	c *Context
	// limits has a key, a rule and a cost for each of the decisions.
	limits    [][]byte
	id        []byte
	decisions []Decision
}

func allAllowed(decisions []Decision) bool {
	return !slices.ContainsFunc(decisions, func(d Decision) bool { return !d.Allowed() })
}

func (t *spreadTake) run() error {
	// The limits are checked before any is charged, so that a caller who will be denied does not briefly
	// take tokens that others could use. A call with an ID skips this, because the check cannot tell that
	// a call is a repeat.
	mayBeRepeat := t.id != nil
	if !mayBeRepeat {
		t.id = []byte(RouterIDPrefix + rand.Text())
		err := t.peek(slices.Repeat([]bool{true}, len(t.decisions)), false)
		if errors.Is(err, command.ErrUnknown) {
			return command.ErrNotRun
		}
		if err != nil || !allAllowed(t.decisions) {
			return err
		}
	}
	taken, err := t.take()
	if mayBeRepeat && (errors.Is(err, command.ErrUnknown) || errors.Is(err, command.ErrNotRun)) {
		// The call may have been admitted before, and then its charges must stay.
		// If not, a retry with the ID makes use of them.
		return err
	}
	if slices.Contains(taken, false) && t.peek(taken, true) != nil {
		return command.ErrUnknown
	}
	return err
}

// take runs RL.TAKEALL on each group, and reports which limits have been charged.
func (t *spreadTake) take() (taken []bool, err error) {
	parts, partOf := t.c.SplitByKey(t.limits, claimArgs)
	for i := range parts {
		parts[i].Args, parts[i].Profile.Typed = append(parts[i].Args, []byte("id"), t.id), true
	}
	err = t.c.RunParts(parts)
	byPart, next := make([][]Decision, len(parts)), make([]int, len(parts))
	for i := range parts {
		byPart[i] = AppendDecisions(nil, parts[i].Reply)
	}
	taken = make([]bool, len(partOf))
	for limit, part := range partOf {
		if parts[part].Err == nil {
			t.decisions[limit], taken[limit] = byPart[part][next[part]], allAllowed(byPart[part])
			next[part]++
		}
	}
	return taken, err
}

// peek renews the decisions of the chosen limits, after undoing the take there if told to.
func (t *spreadTake) peek(chosen []bool, undo bool) error {
	profile, commandName := &command.Profile{User: t.c.PrivilegedUser(), DB: t.c.Session.DB, Typed: true}, "sluice.look"
	if undo {
		commandName = "rl.peek" // the take has counted the denial
	}
	var parts []command.Request
	peeks := make(map[int]int)
	for i := range chosen {
		if !chosen[i] {
			continue
		}
		key, rule, cost := t.limits[i*claimArgs], t.limits[i*claimArgs+1], t.limits[i*claimArgs+2]
		if undo {
			parts = append(parts, command.Request{Profile: profile, Call: t.c.Table.NewCall("sluice.undo", key, rule, t.id)})
		}
		peeks[i] = len(parts)
		parts = append(parts, command.Request{Profile: profile, Call: t.c.Table.NewCall(commandName, key, rule, []byte("cost"), cost)})
	}
	if err := t.c.RunParts(parts); err != nil {
		return err
	}
	for limit, part := range peeks {
		t.decisions[limit] = AppendDecisions(nil, parts[part].Reply)[0]
	}
	return nil
}

func look(c *Context) error {
	if err := peek(c); err != nil {
		return err
	}
	if allowed, _ := c.check(&c.claim, c.claim.cost); !allowed {
		c.noteDecision(&c.claim, false)
		c.Decisions.Count(false)
	}
	return nil
}

// reliedOn returns the ID of a receipt that marks a charge as granted to more than one call with the
// same ID. One of those may have been admitted, so the denial of another must not undo the charge.
func reliedOn(id keyspace.CallID) keyspace.CallID {
	return keyspace.CallID{Settlement: true, Text: append([]byte(RouterIDPrefix), id.Text...)}
}

func undo(c *Context) error {
	claim := c.newClaim(c.Args[1], c.Args[2])
	if err := claim.setID(c.Args[3]); err != nil {
		return err
	}
	if err := c.openClaim(claim); err != nil {
		return err
	}
	if mark, marked := c.Key.Receipt(reliedOn(claim.id)); claim.repeated && (!marked || mark.Epoch != claim.receipt.Epoch) {
		c.limiter.Return(claim.receipt, claim.receipt.Returnable)
		// A receipt of another epoch is void, so a retry is decided afresh.
		claim.receipt.Epoch++
		c.Key.StoreReceipt(claim.id, claim.receipt)
		c.storeLimiter()
	}
	c.Reply.OK()
	return nil
}
