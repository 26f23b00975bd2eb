package ratelimit

import (
	"github.com/tidwall/redcon"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/top"
)

var inspectCommands = []*command.Spec{
	{
		Name: "rl.top", Syntax: "[DENIED] [WITHDB] [COUNT n]", Arity: -1, Flags: command.Reads | command.Everywhere, OpenTo: command.Monitors | command.Tenants, Run: handler(topKeys), Spread: command.OnAllGroups(mergeTop),
		Summary: "Returns the busiest or most denied keys of the last minute, each with its approximate count.",
	},
	{
		Name: "rl.inspect", Syntax: "key", Arity: 2, Keys: command.OneKey, Flags: command.Reads, Run: handler(inspect),
		Summary: "Describes a limiter without its rule: its usage at its last charge, and when it is restored or unblocked. For a key of RL.ACQUIRE, lists its holders.",
	},
	{
		Name: "rl.blocked", Syntax: "cursor [COUNT n]", Arity: -2, Flags: command.Reads | command.Everywhere, OpenTo: command.Tenants, Run: handler(listBlocked), ShardOf: command.ShardOfCursor,
		Summary: "Looks through some keys, and returns the next cursor and those keys and subjects that are blocked.",
	},
}

type topOptions struct {
	denied, withDB bool
	count          int64
}

func parseTop(args [][]byte) (o topOptions, err error) {
	const usual, most = 10, 256
	o.count = usual
	for args = args[1:]; len(args) > 0 && err == nil; args = args[1:] {
		switch {
		case command.IsWord(args[0], "denied"):
			o.denied = true
		case command.IsWord(args[0], "withdb"):
			o.withDB = true
		case command.IsWord(args[0], "count") && len(args) > 1:
			args = args[1:]
			o.count, err = command.ParseBounded("COUNT", args[0], 1, most)
		default:
			err = command.ErrSyntax
		}
	}
	return o, err
}

// name returns what a key is counted under: a byte for its database, if that is asked for, and then the key.
func (o topOptions) name(key string, db int) string {
	if !o.withDB {
		db = 0
	}
	return string(rune(db)) + key
}

func topKeys(c *Context) error {
	o, err := parseTop(c.Args)
	if err != nil {
		return err
	}
	totals, inDB := make(map[string]int64), make(map[string]int64)
	for db := range keyspace.Databases {
		for _, shard := range c.Shards.Own() {
			shard.DB(db).Top(o.denied).AddTo(inDB, c.Now)
		}
		for key, count := range inDB {
			if command.OwnsKey(c.Session.User, []byte(key)) {
				totals[o.name(key, db)] += count
			}
		}
		clear(inDB)
	}
	replyTop(c.Context, totals, o)
	return nil
}

func mergeTop(c *command.Context, replies []redcon.RESP) {
	o, _ := parseTop(c.Args) // the groups have accepted the options
	totals := make(map[string]int64)
	for _, reply := range replies {
		for entry := range reply.ForEach {
			key, count, db := command.NextItem(&entry).String(), command.NextItem(&entry).Int(), command.NextItem(&entry).Int()
			totals[o.name(key, int(db))] = count
		}
	}
	replyTop(c, totals, o)
}

func replyTop(c *command.Context, totals map[string]int64, o topOptions) {
	entries, fields := top.Largest(totals, int(o.count)), 2
	if o.withDB {
		fields++
	}
	c.Reply.Array(len(entries))
	for _, entry := range entries {
		c.Reply.Array(fields)
		c.Reply.String(entry.Key[1:])
		c.Reply.Int(entry.Count)
		if o.withDB {
			c.Reply.Int(int64(entry.Key[0]))
		}
	}
}

func inspect(c *Context) error {
	if c.Open(c.Args[1]).Kind() == keyspace.Concurrency {
		return inspectHolders(c)
	}
	key, err := c.OpenAs(c.Args[1], keyspace.Limiter)
	if err != nil {
		return err
	}
	if !key.Exists() {
		c.Reply.Null()
		return nil
	}
	c.limiter.Load(key.Value(), key.ExpiresAt(), nil)
	d := c.limiter.Describe(c.Now)
	until := func(at int64) int64 {
		if at == limiter.Never {
			return -1
		}
		return at - c.Now
	}
	c.Reply.Map(5)
	c.ReplyStrings("algorithm", d.Algorithm.String(), "used_at_last_charge")
	c.Reply.Int(d.Used)
	c.Reply.String("last_charge_ms_ago")
	c.Reply.Int(min(d.Used, 1) * (c.Now - d.ChargedAt))
	c.Reply.String("reset_ms")
	c.Reply.Int(until(d.RestoredAt))
	c.Reply.String("blocked_ms")
	c.Reply.Int(until(d.BlockedUntil))
	return nil
}
