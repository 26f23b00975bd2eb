package redis

import (
	"errors"

	"github.com/sluicedb/sluice/engine/collection"
	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/keyspace"
)

var listCommands = []*command.Spec{
	{Name: "lpush", Syntax: "key element...", Arity: -3, Keys: command.OneKey, Flags: command.Writes, Run: on(openList, listPush(collection.Head)), Summary: "Adds items at the head of a list."},
	{Name: "rpush", Syntax: "key element...", Arity: -3, Keys: command.OneKey, Flags: command.Writes, Run: on(openList, listPush(collection.Tail)), Summary: "Adds items at the tail of a list."},
	{Name: "lpop", Syntax: "key [count]", Arity: -2, Keys: command.OneKey, Flags: command.Writes, Run: listPop(collection.Head), Summary: "Removes and returns the first items of a list."},
	{Name: "rpop", Syntax: "key [count]", Arity: -2, Keys: command.OneKey, Flags: command.Writes, Run: listPop(collection.Tail), Summary: "Removes and returns the last items of a list."},
	{Name: "lset", Syntax: "key index element", Arity: 4, Keys: command.OneKey, Flags: command.Writes, Run: on(openList, listSet), Summary: "Replaces the item at an index."},
	{Name: "ltrim", Syntax: "key start stop", Arity: 4, Keys: command.OneKey, Flags: command.Writes, Run: listTrim, Summary: "Keeps only a range of a list."},
	{Name: "lindex", Syntax: "key index", Arity: 3, Keys: command.OneKey, Flags: command.Reads, Run: on(openList, listItem), Summary: "Returns the item at an index."},
	{Name: "llen", Syntax: "key", Arity: 2, Keys: command.OneKey, Flags: command.Reads, Run: on(openList, replyLength), Summary: "Counts the items of a list."},
	{Name: "lrange", Syntax: "key start stop", Arity: 4, Keys: command.OneKey, Flags: command.Reads, Run: listRange, Summary: "Returns a range of a list."},
}

func openList(c *command.Context) (collection.List, error) {
	return openCollection(c, keyspace.List, collection.OpenList)
}

func listPush(end collection.End) func(*command.Context, collection.List) error {
	return func(c *command.Context, list collection.List) error {
		if err := c.CheckRoom(&c.Key); err != nil {
			return err
		}
		for _, item := range c.Args[2:] {
			list.Push(end, item)
		}
		return replyLength(c, list)
	}
}

func listPop(end collection.End) func(*command.Context) error {
	return func(c *command.Context) error {
		if len(c.Args) > 3 {
			return command.WrongArity(c.CommandName())
		}
		wanted, many, err := parsePopCount(c)
		if err != nil {
			return err
		}
		list, err := openList(c)
		if err != nil {
			return err
		}
		length := list.Len()
		count := int(min(wanted, int64(length)))
		if err := checkRemoval(c, count, length); err != nil {
			return err
		}
		switch {
		case length == 0 && many:
			c.Reply.NullArray()
		case length == 0:
			c.Reply.Null()
		case many:
			c.Reply.Array(count)
		}
		if end == collection.Head {
			list.Range(0, count, c.Reply.Bulk)
		} else {
			for i := range count {
				c.Reply.Bulk(list.At(length - 1 - i))
			}
		}
		list.Drop(end, count)
		return nil
	}
}

func parseListIndex(arg []byte, list collection.List) (index int, exists bool, err error) {
	given, err := command.ParseInt(arg)
	given = fromStart(given, list.Len())
	return int(given), 0 <= given && given < int64(list.Len()), err
}

func listItem(c *command.Context, list collection.List) error {
	switch index, exists, err := parseListIndex(c.Args[2], list); {
	case err != nil && list.Len() > 0:
		return err
	case exists:
		c.Reply.Bulk(list.At(index))
	default:
		c.Reply.Null()
	}
	return nil
}

func listSet(c *command.Context, list collection.List) error {
	index, exists, err := parseListIndex(c.Args[2], list)
	switch {
	case list.Len() == 0:
		return errNoSuchKey
	case err != nil:
		return err
	case !exists:
		return errors.New("ERR index out of range")
	}
	if err := c.CheckRoom(&c.Key); err != nil && outgrows(list.At(index), len(c.Args[3])) {
		return err
	}
	list.Set(index, c.Args[3])
	c.Reply.OK()
	return nil
}

func openListRange(c *command.Context) (list collection.List, start, end int, err error) {
	indexes, err := parseIndexRange(c.Args[2], c.Args[3])
	if err != nil {
		return list, 0, 0, err
	}
	if list, err = openList(c); err == nil {
		start, end = indexes.within(list.Len())
	}
	return list, start, end, err
}

func listRange(c *command.Context) error {
	list, start, end, err := openListRange(c)
	if err != nil {
		return err
	}
	c.Reply.Array(end - start)
	list.Range(start, end, c.Reply.Bulk)
	return nil
}

func listTrim(c *command.Context) error {
	list, start, end, err := openListRange(c)
	if err == nil {
		err = checkRemoval(c, list.Len()-(end-start), list.Len())
	}
	if err != nil {
		return err
	}
	list.Drop(collection.Tail, list.Len()-end)
	list.Drop(collection.Head, start)
	c.Reply.OK()
	return nil
}
