package ratelimit

import (
	"errors"

	"github.com/sluicedb/sluice/engine/collection"
	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/rule"
)

var concurrencyCommands = []*command.Spec{
	{
		Name: "rl.acquire", Syntax: "key max ttl_ms holder", Arity: 5, Keys: command.OneKey, Flags: command.Writes, OpenTo: command.Deciders, Run: handler(acquire),
		Summary: "Takes or renews one of max slots for a time. Replies allowed, limit, remaining, wait_ms, reset_ms.",
	},
	{
		Name: "rl.release", Syntax: "key holder", Arity: 3, Keys: command.OneKey, Flags: command.Writes, OpenTo: command.Deciders, Run: handler(release),
		Summary: "Frees a holder's slot. Replies 1 if it had one.",
	},
}

// A concurrencyLimit is the holders of a key of RL.ACQUIRE, as a sorted set. Each holder's score is
// the time at which its slot frees itself. The key expires with the last of them.
type concurrencyLimit struct {
	collection.SortedSet
	key *keyspace.Key
	now int64
	// lapsed counts the holders whose slots have freed themselves. They are the first members of the set.
	lapsed int
}

func (c *Context) openConcurrencyLimit() (concurrencyLimit, error) {
	key, err := c.OpenAs(c.Args[1], keyspace.Concurrency)
	if err != nil {
		return concurrencyLimit{}, err
	}
	set := collection.OpenSortedSet(key, keyspace.Concurrency)
	return concurrencyLimit{set, key, c.Now, set.CountBelow(float64(c.Now), true)}, nil
}

func (h *concurrencyLimit) count() int64 { return int64(h.Len() - h.lapsed) }

func (h *concurrencyLimit) has(holder []byte) bool {
	until, found := h.Score(holder)
	return found && int64(until) > h.now
}

// timeUntil returns how long it takes until no more than count slots are held.
func (h *concurrencyLimit) timeUntil(count int64) int64 {
	switch {
	case count < 0:
		return limiter.Never
	case count >= h.count():
		return 0
	}
	return int64(h.ScoreAt(h.Len()-1-int(count))) - h.now
}

// dropLapsedAndStore must be called after a change. It sets the key's expiry time, and drops a few
// lapsed holders: more than one call can add, but not so many that one call pays for all.
func (h *concurrencyLimit) dropLapsedAndStore() {
	const mostPerCall = 16
	h.lapsed = h.CountBelow(float64(h.now), true)
	dropped := min(h.lapsed, mostPerCall)
	h.RemoveRange(0, dropped)
	h.lapsed -= dropped
	if h.key.Exists() {
		h.key.Expire(h.now + h.timeUntil(0))
	}
}

func acquire(c *Context) error {
	limit, err := command.ParseBounded("max", c.Args[2], 0, rule.MaxAmount)
	if err != nil {
		return err
	}
	lifetime, err := command.ParseBounded("ttl_ms", c.Args[3], 1, maxDuration)
	if err != nil {
		return err
	}
	holder := c.Args[4]
	// An empty holder is a caller's unset variable, and would make all its calls renewals.
	if len(holder) == 0 {
		return errors.New("ERR a holder must not be empty")
	}
	h, err := c.openConcurrencyLimit()
	if err != nil {
		return err
	}
	renews := h.has(holder)
	decision := limiter.Decision{Allowed: renews || h.count() < limit}
	if decision.Allowed {
		if err := c.CheckRoom(h.key); err != nil && !renews {
			return err
		}
		h.Set(holder, float64(c.Now+lifetime))
		h.dropLapsedAndStore()
	} else {
		decision.Wait = h.timeUntil(limit - 1)
		c.noteDeniedHolder(limit)
	}
	h.key.NoteDecision(decision.Allowed)
	c.Decisions.Count(decision.Allowed)
	decision.Remaining, decision.Reset = max(0, limit-h.count()), h.timeUntil(0)
	c.replyDecision(limit, decision)
	return nil
}

func release(c *Context) error {
	h, err := c.openConcurrencyLimit()
	if err != nil {
		return err
	}
	held := h.has(c.Args[2])
	if held {
		h.Remove(c.Args[2])
		h.dropLapsedAndStore()
	}
	c.replyOutcome(held)
	return nil
}

// inspectHolders describes a concurrency limit, and lists the holders whose slots end first.
func inspectHolders(c *Context) error {
	const mostListed = 100
	h, err := c.openConcurrencyLimit()
	if err != nil {
		return err
	}
	c.Reply.Map(4)
	c.ReplyStrings("algorithm", keyspace.Concurrency.String())
	c.replyNumberField("held", h.count())
	c.replyNumberField("reset_ms", h.timeUntil(0))
	listed := int(min(h.count(), mostListed))
	c.Reply.String("holders")
	c.Reply.Array(listed)
	h.Range(h.lapsed, h.lapsed+listed, func(holder []byte, until float64) {
		c.Reply.Array(2)
		c.Reply.Bulk(holder)
		c.Reply.Int(int64(until) - c.Now)
	})
	return nil
}
