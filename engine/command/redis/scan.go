package redis

import (
	"math"
	"strconv"

	"github.com/sluicedb/sluice/engine/command"
)

var scanCommands = []*command.Spec{{
	Name: "scan", Syntax: "cursor [MATCH pattern] [COUNT count] [TYPE type]", Arity: -2, Flags: command.Reads | command.Everywhere, OpenTo: command.Tenants, Run: scan,
	ShardOf: shardOfScan, Spread: spreadScan, Summary: "Returns some keys, and the cursor for the next ones.",
}, {
	Name: "keys", Syntax: "pattern", Arity: 2, Flags: command.Reads | command.Everywhere, OpenTo: command.Tenants, Run: matchingKeys, Spread: command.OnAllGroups(command.JoinArrays),
	Summary: "Returns all keys that match. Every shard waits meanwhile.",
}}

// shardOfScan is ShardOfCursor, but leaves the start of a scan to spreadScan, which also reports an invalid cursor.
func shardOfScan(args [][]byte) int {
	if cursor, _ := command.ParseCursor(args[1]); cursor.Process == 0 {
		return command.Spread
	}
	return command.ShardOfCursor(args)
}

func parseScan(args [][]byte) (cursor command.ScanCursor, count int64, filter command.KeyFilter, err error) {
	cursor, err = command.ParseCursor(args[1])
	count = 10
	for args = args[2:]; len(args) > 0 && err == nil; args = args[2:] {
		switch {
		case len(args) == 1:
			return cursor, count, filter, command.ErrSyntax
		case command.IsWord(args[0], "match"):
			filter.Pattern, err = command.ParsePattern(args[1])
		case command.IsWord(args[0], "type"):
			filter.Kind = args[1]
		case command.IsWord(args[0], "count"):
			if count, err = command.ParseInt(args[1]); err == nil && count < 1 {
				err = command.ErrSyntax
			}
		default:
			err = command.ErrSyntax
		}
	}
	return cursor, count, filter, err
}

func scan(c *command.Context) error {
	cursor, count, filter, err := parseScan(c.Args)
	if err == nil {
		names, next := c.WalkKeys(cursor, count, filter)
		replyPage(c, next, names)
	}
	return err
}

func replyPage(c *command.Context, next command.ScanCursor, names [][]byte) {
	c.Reply.Array(2)
	c.Reply.String(strconv.FormatUint(next.Number(), 10))
	c.ReplyAll(names)
}

func matchingKeys(c *command.Context) error {
	pattern, err := command.ParsePattern(c.Args[1])
	if err != nil {
		return err
	}
	names, _ := c.WalkKeys(command.ScanCursor{}, math.MaxInt64, command.KeyFilter{Pattern: pattern})
	c.ReplyAll(names)
	return nil
}
