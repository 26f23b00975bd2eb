package command

import (
	"maps"

	"github.com/tidwall/redcon"

	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/top"
)

var inspectCommands = []*Spec{
	{
		Name: "rl.top", Syntax: "[DENIED] [COUNT n]", Arity: -1, Flags: Reads | Everywhere, openTo: monitors | tenants, run: topKeys, spread: onAllGroups(mergeTop),
		Summary: "Returns the busiest or most denied keys of the last minute, each with its approximate count.",
	},
	{
		Name: "rl.inspect", Syntax: "key", Arity: 2, Keys: oneKey, Flags: Reads, run: inspect,
		Summary: "Describes a limiter without its rule: its usage at its last charge, and when it is restored or unblocked.",
	},
}

// parseTop reads the options of RL.TOP.
func parseTop(args [][]byte) (denied bool, count int, err error) {
	const usual, most = 10, 256
	number := int64(usual)
	for args = args[1:]; len(args) > 0 && err == nil; args = args[1:] {
		switch {
		case is(args[0], "denied"):
			denied = true
		case is(args[0], "count") && len(args) > 1:
			args = args[1:]
			number, err = parseBounded("COUNT", args[0], 1, most)
		default:
			err = errSyntax
		}
	}
	return denied, int(number), err
}

func topKeys(c *Context) error {
	denied, count, err := parseTop(c.args)
	if err != nil {
		return err
	}
	totals := make(map[string]int64)
	for _, shard := range c.Shards.Own() {
		shard.Top(denied).AddTo(totals, c.Now)
	}
	maps.DeleteFunc(totals, func(key string, _ int64) bool { return !ownsKey(c.Session.User, []byte(key)) })
	c.replyTop(totals, count)
	return nil
}

func mergeTop(c *Context, replies []redcon.RESP) {
	totals := make(map[string]int64)
	for _, reply := range replies {
		for pair := range reply.ForEach {
			key := nextItem(&pair).String()
			totals[key] = nextItem(&pair).Int()
		}
	}
	_, count, _ := parseTop(c.args) // the groups have accepted the options
	c.replyTop(totals, count)
}

func (c *Context) replyTop(totals map[string]int64, count int) {
	entries := top.Largest(totals, count)
	c.Reply.Array(len(entries))
	for _, entry := range entries {
		c.Reply.Array(2)
		c.Reply.String(entry.Key)
		c.Reply.Int(entry.Count)
	}
}

func inspect(c *Context) error {
	key, err := c.openAs(c.args[1], keyspace.Limiter)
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
	c.replyStrings("algorithm", d.Algorithm.String(), "used_at_last_charge")
	c.Reply.Int(d.Used)
	c.Reply.String("last_charge_ms_ago")
	c.Reply.Int(min(d.Used, 1) * (c.Now - d.ChargedAt))
	c.Reply.String("reset_ms")
	c.Reply.Int(until(d.RestoredAt))
	c.Reply.String("blocked_ms")
	c.Reply.Int(until(d.BlockedUntil))
	return nil
}
