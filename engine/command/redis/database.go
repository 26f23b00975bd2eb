package redis

import (
	"math"
	"strings"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/event"
	"github.com/sluicedb/sluice/engine/keyspace"
)

const flushSyntax = "[ASYNC|SYNC]"

var databaseCommands = []*command.Spec{
	{Name: "dbsize", Arity: 1, Flags: command.Reads | command.Everywhere, OpenTo: command.Monitors | command.Tenants, Run: dbSize, Spread: command.OnAllGroups(command.SumReplies), Summary: "Counts the keys of the database."},
	{Name: "flushdb", Syntax: flushSyntax, Arity: -1, Flags: command.Writes | command.Everywhere | command.Admin, Run: flushDB, Spread: command.OnAllGroups(command.SameReply), Summary: "Deletes all keys of the database."},
	{Name: "flushall", Syntax: flushSyntax, Arity: -1, Flags: command.Writes | command.Everywhere | command.Admin, Run: flushAll, Spread: command.OnAllGroups(command.SameReply), Summary: "Deletes all keys of all databases."},
}

func dbSize(c *command.Context) error {
	if c.Scope() != nil {
		// No count is kept for each user, so this takes as long as KEYS.
		own, _ := c.WalkKeys(command.ScanCursor{}, math.MaxInt64, command.KeyFilter{})
		c.Reply.Int(int64(len(own)))
		return nil
	}
	keys, _ := c.CountKeys(c.Session.DB)
	c.Reply.Int(int64(keys))
	return nil
}

func flushDB(c *command.Context) error {
	return flush(c, func(shard *keyspace.Keyspace) { shard.DB(c.Session.DB).Clear() })
}

func flushAll(c *command.Context) error { return flush(c, (*keyspace.Keyspace).Clear) }

func flush(c *command.Context, empty func(shard *keyspace.Keyspace)) error {
	if len(c.Args) > 2 || len(c.Args) == 2 && !command.IsWord(c.Args[1], "async") && !command.IsWord(c.Args[1], "sync") {
		return command.ErrSyntax
	}
	for _, shard := range c.Shards.Own() {
		empty(shard)
	}
	noteFlush(c)
	c.Reply.OK()
	return nil
}

// noteFlush logs a flush as a reset of all keys. Every group runs the command, so only the group of
// the first shard logs it.
func noteFlush(c *command.Context) {
	if c.Shards.First == 0 {
		c.LogEvent(event.Event{Kind: event.Reset, Key: []byte("*"), Details: c.EncodeDetails(event.Details{Command: strings.ToLower(string(c.Args[0]))})})
	}
}
