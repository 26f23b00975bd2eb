package redis

import (
	"errors"

	"github.com/sluicedb/sluice/engine/collection"
	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/protocol"
)

var hashCommands = []*command.Spec{
	{Name: "hset", Syntax: "key (field value)...", Arity: -4, Keys: command.OneKey, Flags: command.Writes, Run: hashSet, Summary: "Sets fields of a hash, and counts the new ones."},
	{Name: "hmset", Syntax: "key (field value)...", Arity: -4, Keys: command.OneKey, Flags: command.Writes, Run: hashSetMany, Summary: "Sets fields of a hash."},
	{Name: "hsetnx", Syntax: "key field value", Arity: 4, Keys: command.OneKey, Flags: command.Writes, Run: on(openHash, hashSetIfAbsent), Summary: "Sets a field that does not exist."},
	{Name: "hdel", Syntax: "key field...", Arity: -3, Keys: command.OneKey, Flags: command.Writes, Run: on(openHash, removeMembers), Summary: "Removes fields from a hash."},
	{Name: "hincrby", Syntax: "key field increment", Arity: 4, Keys: command.OneKey, Flags: command.Writes, Run: hashIncrement, Summary: "Adds to a field."},
	{Name: "hincrbyfloat", Syntax: "key field increment", Arity: 4, Keys: command.OneKey, Flags: command.Writes, Run: hashIncrementByFloat, Summary: "Adds a fraction to a field."},
	{Name: "hget", Syntax: "key field", Arity: 3, Keys: command.OneKey, Flags: command.Reads, Run: on(openHash, hashGet), Summary: "Returns a field's value."},
	{Name: "hmget", Syntax: "key field...", Arity: -3, Keys: command.OneKey, Flags: command.Reads, Run: on(openHash, hashGetMany), Summary: "Returns several fields' values."},
	{Name: "hgetall", Syntax: "key", Arity: 2, Keys: command.OneKey, Flags: command.Reads, Run: on(openHash, hashGetAll), Summary: "Returns all fields and their values."},
	{Name: "hkeys", Syntax: "key", Arity: 2, Keys: command.OneKey, Flags: command.Reads, Run: on(openHash, hashFields), Summary: "Returns all fields."},
	{Name: "hvals", Syntax: "key", Arity: 2, Keys: command.OneKey, Flags: command.Reads, Run: on(openHash, hashValues), Summary: "Returns all values."},
	{Name: "hexists", Syntax: "key field", Arity: 3, Keys: command.OneKey, Flags: command.Reads, Run: on(openHash, hashHas), Summary: "Tells whether a field exists."},
	{Name: "hlen", Syntax: "key", Arity: 2, Keys: command.OneKey, Flags: command.Reads, Run: on(openHash, replyLength), Summary: "Counts the fields of a hash."},
	{Name: "hstrlen", Syntax: "key field", Arity: 3, Keys: command.OneKey, Flags: command.Reads, Run: on(openHash, hashValueLength), Summary: "Returns the length of a field's value."},
}

func openHash(c *command.Context) (collection.Hash, error) {
	return openCollection(c, keyspace.Hash, collection.OpenHash)
}

func hashSet(c *command.Context) error {
	added, err := setFieldArgs(c)
	if err == nil {
		c.Reply.Int(added)
	}
	return err
}

func hashSetMany(c *command.Context) error {
	_, err := setFieldArgs(c)
	if err == nil {
		c.Reply.OK()
	}
	return err
}

func setFieldArgs(c *command.Context) (added int64, err error) {
	if len(c.Args)%2 != 0 {
		return 0, command.WrongArity(c.CommandName())
	}
	hash, err := openHash(c)
	if err != nil {
		return 0, err
	}
	return setFields(c, hash, c.Args[2:]...)
}

// setFields sets all the pairs of a field and a value, or none.
func setFields(c *command.Context, hash collection.Hash, pairs ...[]byte) (added int64, err error) {
	if err := c.CheckRoom(&c.Key); err != nil {
		for i := 0; i < len(pairs); i += 2 {
			if old, found := hash.Get(pairs[i]); !found || outgrows(old, len(pairs[i+1])) {
				return 0, err
			}
		}
	}
	for ; len(pairs) > 0; pairs = pairs[2:] {
		if hash.Set(pairs[0], pairs[1]) {
			added++
		}
	}
	return added, nil
}

func hashSetIfAbsent(c *command.Context, hash collection.Hash) error {
	_, found := hash.Get(c.Args[2])
	if !found {
		if _, err := setFields(c, hash, c.Args[2:]...); err != nil {
			return err
		}
	}
	c.Reply.Flag(!found)
	return nil
}

func hashIncrement(c *command.Context) error {
	amount, err := command.ParseInt(c.Args[3])
	if err != nil {
		return err
	}
	hash, err := openHash(c)
	if err != nil {
		return err
	}
	old, found := hash.Get(c.Args[2])
	count, ok := protocol.ParseInt(old)
	if found && !ok {
		return errors.New("ERR hash value is not an integer")
	}
	count, ok = addInts(count, amount)
	if !ok {
		return errOverflow
	}
	if amount != 0 || !found {
		if _, err := setFields(c, hash, c.Args[2], c.FormatInt(count)); err != nil {
			return err
		}
	}
	c.Reply.Int(count)
	return nil
}

func hashIncrementByFloat(c *command.Context) error {
	amount, ok := parseLong(c.Args[3])
	if !ok {
		return errNotFloat
	}
	if amount.IsInf() {
		return errors.New("ERR value is NaN or Infinity")
	}
	hash, err := openHash(c)
	if err != nil {
		return err
	}
	count := newLong()
	if old, found := hash.Get(c.Args[2]); found {
		count, ok = parseLong(old)
		if !ok {
			return errors.New("ERR hash value is not a float")
		}
	}
	sum, err := formatSum(count, amount)
	if err != nil {
		return err
	}
	if _, err := setFields(c, hash, c.Args[2], sum); err != nil {
		return err
	}
	c.Reply.Bulk(sum)
	return nil
}

func hashGet(c *command.Context, hash collection.Hash) error {
	value, found := hash.Get(c.Args[2])
	replyIfFound(c, value, found)
	return nil
}

func hashGetMany(c *command.Context, hash collection.Hash) error {
	c.Reply.Array(len(c.Args) - 2)
	for _, field := range c.Args[2:] {
		value, found := hash.Get(field)
		replyIfFound(c, value, found)
	}
	return nil
}

func hashGetAll(c *command.Context, hash collection.Hash) error {
	c.Reply.Map(hash.Len())
	hash.Each(func(field, value []byte) {
		c.Reply.Bulk(field)
		c.Reply.Bulk(value)
	})
	return nil
}

func hashFields(c *command.Context, hash collection.Hash) error {
	c.Reply.Array(hash.Len())
	hash.Each(func(field, _ []byte) { c.Reply.Bulk(field) })
	return nil
}

func hashValues(c *command.Context, hash collection.Hash) error {
	c.Reply.Array(hash.Len())
	hash.Each(func(_, value []byte) { c.Reply.Bulk(value) })
	return nil
}

func hashHas(c *command.Context, hash collection.Hash) error {
	_, found := hash.Get(c.Args[2])
	c.Reply.Flag(found)
	return nil
}

func hashValueLength(c *command.Context, hash collection.Hash) error {
	value, _ := hash.Get(c.Args[2])
	c.Reply.Int(int64(len(value)))
	return nil
}
