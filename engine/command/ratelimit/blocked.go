package ratelimit

import (
	"strconv"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/subject"
)

// A blockedKey is a limiter, or with a policy one of its subjects.
type blockedKey struct {
	name, policy []byte
	// left is as replies give it, and 0 if there is no block.
	left int64
}

// listBlocked finds blocks by walking through the keys, because an index of them would slow down every
// write and every replay.
func listBlocked(c *Context) error {
	const usualCount, mostCount = 1000, 10_000
	cursor, count, err := c.parsePage(1, usualCount, mostCount)
	if err != nil {
		return err
	}
	keys, cursor := c.WalkKeys(cursor, count, command.KeyFilter{})
	var found []blockedKey
	for _, key := range keys {
		if blocked := c.blockOn(key); blocked.left != 0 {
			found = append(found, blocked)
		}
	}
	c.Reply.Array(2)
	c.Reply.String(strconv.FormatUint(cursor.Number(), 10))
	c.Reply.Array(len(found))
	for _, blocked := range found {
		c.Reply.Array(3)
		c.Reply.Bulk(blocked.name)
		if blocked.policy == nil {
			c.Reply.Null()
		} else {
			c.Reply.Bulk(blocked.policy)
		}
		c.Reply.Int(blocked.left)
	}
	return nil
}

func (c *Context) blockOn(key []byte) (blocked blockedKey) {
	if policyName, _, name, ok := policy.ParseKey(key); ok && c.findPolicy(policyName) != nil && c.Shards.Has(c.ShardOf(name)) {
		if r, err := c.openSubject(name, policyName); err == nil {
			blocked = blockedKey{name, policyName, subject.Millis(r.BlockedFor())}
		}
	} else if stored := c.Open(key); stored.Kind() == keyspace.Limiter {
		c.limiter.Load(stored.Value(), stored.ExpiresAt(), nil)
		blocked.name, blocked.left = key, max(0, c.limiter.BlockedUntil()-c.Now)
		if c.limiter.BlockedUntil() == limiter.Never {
			blocked.left = untilLifted
		}
	}
	return blocked
}

// parsePage reads the arguments "cursor [COUNT n]", which start at an index and must end the call.
func (c *Context) parsePage(index int, usualCount, mostCount int64) (cursor command.ScanCursor, count int64, err error) {
	count = usualCount
	cursor, err = command.ParseCursor(c.Args[index])
	if text, found := c.CutOption("count", index+1); found && err == nil {
		count, err = command.ParseBounded("count", text, 1, mostCount)
	}
	if err == nil && len(c.Args) > index+1 {
		err = badOption(c.Args[index+1])
	}
	return cursor, count, err
}
