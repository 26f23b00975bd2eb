package redis

import (
	"slices"

	"github.com/sluicedb/sluice/engine/collection"
	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/keyspace"
)

var setCommands = []*command.Spec{
	{Name: "sadd", Syntax: "key member...", Arity: -3, Keys: command.OneKey, Flags: command.Writes, Run: on(openSet, addMembers), Summary: "Adds members to a set."},
	{Name: "srem", Syntax: "key member...", Arity: -3, Keys: command.OneKey, Flags: command.Writes, Run: on(openSet, removeMembers), Summary: "Removes members from a set."},
	{Name: "sismember", Syntax: "key member", Arity: 3, Keys: command.OneKey, Flags: command.Reads, Run: on(openSet, hasMember), Summary: "Tells whether a set has a member."},
	{Name: "smismember", Syntax: "key member...", Arity: -3, Keys: command.OneKey, Flags: command.Reads, Run: on(openSet, hasMembers), Summary: "Tells which of some members a set has."},
	{Name: "scard", Syntax: "key", Arity: 2, Keys: command.OneKey, Flags: command.Reads, Run: on(openSet, replyLength), Summary: "Counts the members of a set."},
	{Name: "smembers", Syntax: "key", Arity: 2, Keys: command.OneKey, Flags: command.Reads, Run: on(openSet, allMembers), Summary: "Returns the members of a set."},
}

func openSet(c *command.Context) (collection.Set, error) {
	return openCollection(c, keyspace.Set, collection.OpenSet)
}

func addMembers(c *command.Context, set collection.Set) error {
	isNew := func(member []byte) bool { return !set.Has(member) }
	if err := c.CheckRoom(&c.Key); err != nil && slices.ContainsFunc(c.Args[2:], isNew) {
		return err
	}
	replyChanged(c, set.Add)
	return nil
}

func hasMember(c *command.Context, set collection.Set) error {
	c.Reply.Flag(set.Has(c.Args[2]))
	return nil
}

func hasMembers(c *command.Context, set collection.Set) error {
	c.Reply.Array(len(c.Args) - 2)
	for _, member := range c.Args[2:] {
		c.Reply.Flag(set.Has(member))
	}
	return nil
}

func allMembers(c *command.Context, set collection.Set) error {
	c.Reply.Set(set.Len())
	set.Each(c.Reply.Bulk)
	return nil
}
