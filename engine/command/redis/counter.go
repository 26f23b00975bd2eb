package redis

import (
	"errors"
	"math"
	"math/big"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/keyspace"
)

var counterCommands = []*command.Spec{
	{Name: "incr", Syntax: "key", Arity: 2, Keys: command.OneKey, Flags: command.Writes, Run: increment, Summary: "Adds 1 to a counter."},
	{Name: "decr", Syntax: "key", Arity: 2, Keys: command.OneKey, Flags: command.Writes, Run: decrement, Summary: "Takes 1 from a counter."},
	{Name: "incrby", Syntax: "key increment", Arity: 3, Keys: command.OneKey, Flags: command.Writes, Run: incrementBy, Summary: "Adds to a counter."},
	{Name: "decrby", Syntax: "key decrement", Arity: 3, Keys: command.OneKey, Flags: command.Writes, Run: decrementBy, Summary: "Takes from a counter."},
	{Name: "incrbyfloat", Syntax: "key increment", Arity: 3, Keys: command.OneKey, Flags: command.Writes, Run: incrementByFloat, Summary: "Adds a fraction to a counter."},
}

var errOverflow = errors.New("ERR increment or decrement would overflow")

func addInts(a, b int64) (sum int64, ok bool) { return a + b, (a+b > a) == (b > 0) }

func increment(c *command.Context) error { return addToCounter(c, 1) }

func decrement(c *command.Context) error { return addToCounter(c, -1) }

func incrementBy(c *command.Context) error {
	amount, err := command.ParseInt(c.Args[2])
	if err != nil {
		return err
	}
	return addToCounter(c, amount)
}

func decrementBy(c *command.Context) error {
	amount, err := command.ParseInt(c.Args[2])
	if err != nil {
		return err
	}
	if amount == math.MinInt64 {
		return errors.New("ERR decrement would overflow")
	}
	return addToCounter(c, -amount)
}

func addToCounter(c *command.Context, amount int64) error {
	key, count, err := openCounter(c)
	if err != nil {
		return err
	}
	count, ok := addInts(count, amount)
	if !ok {
		return errOverflow
	}
	if err := storeCounter(c, key, c.FormatInt(count), key.ExpiresAt()); err != nil {
		return err
	}
	c.Reply.Int(count)
	return nil
}

func incrementByFloat(c *command.Context) error {
	key, count, err := openFloatCounter(c)
	if err != nil {
		return err
	}
	amount, ok := parseLong(c.Args[2])
	if !ok {
		return errNotFloat
	}
	sum, err := formatSum(count, amount)
	if err != nil {
		return err
	}
	if err := storeCounter(c, key, sum, key.ExpiresAt()); err != nil {
		return err
	}
	c.Reply.Bulk(sum)
	return nil
}

func openCounter(c *command.Context) (key *keyspace.Key, count int64, err error) {
	if key, err = c.OpenAs(c.Args[1], keyspace.String); err == nil && key.Exists() {
		count, err = command.ParseInt(key.Value())
	}
	return key, count, err
}

func openFloatCounter(c *command.Context) (*keyspace.Key, *big.Float, error) {
	key, err := c.OpenAs(c.Args[1], keyspace.String)
	if err != nil || !key.Exists() {
		return key, newLong(), err
	}
	count, ok := parseLong(key.Value())
	if !ok {
		return nil, nil, errNotFloat
	}
	return key, count, nil
}

func storeCounter(c *command.Context, key *keyspace.Key, digits []byte, expiresAt int64) error {
	// Nothing is written if nothing changes. That is common: limiter libraries read a counter by adding 0,
	// and a counter that has reached its bound stays as it is.
	if string(digits) == string(key.Value()) && expiresAt == key.ExpiresAt() {
		return nil
	}
	err := checkRoomForString(c, key, len(digits))
	if err == nil {
		storeString(c, key, digits, expiresAt)
	}
	return err
}
