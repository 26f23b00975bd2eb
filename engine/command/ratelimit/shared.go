package ratelimit

import (
	"bytes"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/rule"
	"github.com/sluicedb/sluice/protocol"
)

// Policies, and rules with on_full=share, go on limiting when memory is full.
// A key that has no limiter then uses one that it shares with the other such keys
// of its slot and rule. Shared limiters are ordinary keys, so they are journalled
// and replicated, and a rule has at most one for each slot. Under a policy, what is
// shared is a subject's whole record.

const (
	// Under a flood, memory goes back and forth between full and not full. So for this long after a shard
	// last used a shared limiter, a new limiter starts with the shared one's usage. The time is bounded,
	// or one flood would use up the monthly quota of every later caller.
	inheritanceTime = rule.Hour

	// For a key that is longer than this, memory counts as full once it is half full, so that a few calls
	// with huge keys cannot fill it.
	maxModestKeySize = 2 << 10
)

// A placement says which limiter decides a claim whose key has none. It is
// chosen once, because memory may fill between a call's check and its charge.
type placement uint8

const (
	unplaced placement = iota
	ownLimiter
	// An inheritedLimiter is the key's own, and starts as a copy of the shared one.
	inheritedLimiter
	sharedLimiter
)

// place chooses the limiter for a claim whose rule has on_full=share, and whose key is open and does
// not exist.
func (c *Context) place(claim *claim) placement {
	if db := c.Key.DB(); claim.placement == unplaced {
		claim.placement = placementIn(db, db.Full() || len(claim.key) > maxModestKeySize && db.HalfFull(), c.Now)
	}
	return claim.placement
}

func placementIn(db *keyspace.DB, full bool, now int64) placement {
	switch {
	case full:
		db.NoteSharing(now)
		return sharedLimiter
	case db.SharedSince(now - inheritanceTime):
		return inheritedLimiter
	}
	return ownLimiter
}

// loadShared loads the claim's shared limiter, and leaves open the key that a charge should go to.
func (c *Context) loadShared(claim *claim, r *limiter.Rule) error {
	c.nameShared(claim)
	var shared keyspace.Key
	shared.Open(c.Key.DB(), claim.sharedKey, keyspace.ProbeFor(claim.sharedKey), c.Now)
	if shared.Exists() && shared.Kind() != keyspace.Limiter {
		return command.ErrWrongType
	}
	c.limiter.Load(shared.Value(), shared.ExpiresAt(), r)
	if claim.placement == sharedLimiter {
		c.Key = shared
	} else {
		c.limiter.Detach()
	}
	c.limiter.Apply(r, c.Now)
	return nil
}

// nameShared gives the claim a name such as sluice:shared:100/d:{4711}.
func (c *Context) nameShared(claim *claim) {
	name := claim.sharedKey[:0]
	name = append(name, command.SharedPrefix...)
	name = append(append(name, claim.rule...), ":{"...)
	claim.sharedKey = append(append(name, c.sharedTag(claim.key)...), '}')
}

// sharedTag returns a hash tag in the shard of key, which is all that the call
// holds. In a cluster that is the tag of the key's slot. A lone node's shards do
// not follow slots, so there it is the tag of the next slot that fits.
func (c *Context) sharedTag(key []byte) []byte {
	slot, shard := protocol.Slot(key), c.ShardOf(key)
	// An odd stride visits all slots, and one that depends on the slot spreads the keys evenly.
	stride := 2*slot + 1
	for range protocol.Slots {
		if tag := protocol.TagOfSlot(slot); c.ShardOf(tag) == shard {
			return tag
		}
		slot = (slot + stride) % protocol.Slots
	}
	return protocol.Tag(key)
}

// costBefore returns what the earlier claims of a call will take from the last one's shared limiter.
func costBefore(claims []claim) (cost int64) {
	last := &claims[len(claims)-1]
	if last.placement != sharedLimiter {
		return 0
	}
	for i := range claims[:len(claims)-1] {
		if earlier := &claims[i]; earlier.placement == sharedLimiter && bytes.Equal(earlier.sharedKey, last.sharedKey) {
			cost += earlier.cost
		}
	}
	return cost
}
