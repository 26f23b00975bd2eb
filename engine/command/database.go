package command

import (
	"math"

	"github.com/sluicedb/sluice/engine/keyspace"
)

const flushSyntax = "[ASYNC|SYNC]"

var databaseCommands = []*Spec{
	{Name: "dbsize", Arity: 1, Flags: Reads | Everywhere, openTo: monitors | tenants, run: dbSize, spread: onAllGroups(sum), Summary: "Counts the keys of the database."},
	{Name: "flushdb", Syntax: flushSyntax, Arity: -1, Flags: Writes | Everywhere | Admin, run: flushDB, spread: onAllGroups(sameReply), Summary: "Deletes all keys of the database."},
	{Name: "flushall", Syntax: flushSyntax, Arity: -1, Flags: Writes | Everywhere | Admin, run: flushAll, spread: onAllGroups(sameReply), Summary: "Deletes all keys of all databases."},
}

// countKeys leaves out some of the keys that have expired, which makes the count
// of a small database exact. It must not reclaim them: in a cluster, that goes by the logged time.
func (c *Context) countKeys(number int) (keys, expiring int) {
	const effort = 2048
	for _, shard := range c.Shards.Own() {
		db := shard.DB(number)
		expired := db.Expired(c.Now, effort/len(c.Shards.All))
		keys, expiring = keys+db.Len()-expired, expiring+db.Expiring()-expired
	}
	return keys, expiring
}

func dbSize(c *Context) error {
	if c.scope() != nil {
		// No count is kept for each user, so this takes as long as KEYS.
		own, _ := c.walk(scanCursor{}, math.MaxInt64, keyFilter{})
		c.Reply.Int(int64(len(own)))
		return nil
	}
	keys, _ := c.countKeys(c.Session.DB)
	c.Reply.Int(int64(keys))
	return nil
}

func flushDB(c *Context) error {
	return c.flush(func(shard *keyspace.Keyspace) { shard.DB(c.Session.DB).Clear() })
}

func flushAll(c *Context) error { return c.flush((*keyspace.Keyspace).Clear) }

func (c *Context) flush(empty func(shard *keyspace.Keyspace)) error {
	if len(c.args) > 2 || len(c.args) == 2 && !is(c.args[1], "async") && !is(c.args[1], "sync") {
		return errSyntax
	}
	for _, shard := range c.Shards.Own() {
		empty(shard)
	}
	c.noteFlush()
	c.Reply.OK()
	return nil
}
