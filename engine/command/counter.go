package command

import (
	"errors"
	"math"
	"math/big"

	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/protocol"
)

var counterCommands = []*Spec{
	{Name: "incr", Syntax: "key", Arity: 2, Keys: oneKey, Flags: Writes, run: increment, Summary: "Adds 1 to a counter."},
	{Name: "decr", Syntax: "key", Arity: 2, Keys: oneKey, Flags: Writes, run: decrement, Summary: "Takes 1 from a counter."},
	{Name: "incrby", Syntax: "key increment", Arity: 3, Keys: oneKey, Flags: Writes, run: incrementBy, Summary: "Adds to a counter."},
	{Name: "decrby", Syntax: "key decrement", Arity: 3, Keys: oneKey, Flags: Writes, run: decrementBy, Summary: "Takes from a counter."},
	{Name: "incrbyfloat", Syntax: "key increment", Arity: 3, Keys: oneKey, Flags: Writes, run: incrementByFloat, Summary: "Adds a fraction to a counter."},
}

var errOverflow = errors.New("ERR increment or decrement would overflow")

const maxIntegerSize = len("-9223372036854775808")

// formatInt returns digits that are valid until it is next called.
func (c *Context) formatInt(value int64) []byte { return protocol.AppendInt(c.digits[:0], value) }

func addInts(a, b int64) (sum int64, ok bool) { return a + b, (a+b > a) == (b > 0) }

func increment(c *Context) error { return c.addToCounter(1) }

func decrement(c *Context) error { return c.addToCounter(-1) }

func incrementBy(c *Context) error {
	amount, err := parseInt(c.args[2])
	if err != nil {
		return err
	}
	return c.addToCounter(amount)
}

func decrementBy(c *Context) error {
	amount, err := parseInt(c.args[2])
	if err != nil {
		return err
	}
	if amount == math.MinInt64 {
		return errors.New("ERR decrement would overflow")
	}
	return c.addToCounter(-amount)
}

func (c *Context) addToCounter(amount int64) error {
	key, count, err := c.openCounter()
	if err != nil {
		return err
	}
	count, ok := addInts(count, amount)
	if !ok {
		return errOverflow
	}
	if err := c.storeCounter(key, c.formatInt(count), key.ExpiresAt()); err != nil {
		return err
	}
	c.Reply.Int(count)
	return nil
}

func incrementByFloat(c *Context) error {
	key, count, err := c.openFloatCounter()
	if err != nil {
		return err
	}
	amount, ok := parseLong(c.args[2])
	if !ok {
		return errNotFloat
	}
	sum, err := formatSum(count, amount)
	if err != nil {
		return err
	}
	if err := c.storeCounter(key, sum, key.ExpiresAt()); err != nil {
		return err
	}
	c.Reply.Bulk(sum)
	return nil
}

func (c *Context) openCounter() (key *keyspace.Key, count int64, err error) {
	if key, err = c.openAs(c.args[1], keyspace.String); err == nil && key.Exists() {
		count, err = parseInt(key.Value())
	}
	return key, count, err
}

func (c *Context) openFloatCounter() (*keyspace.Key, *big.Float, error) {
	key, err := c.openAs(c.args[1], keyspace.String)
	if err != nil || !key.Exists() {
		return key, newLong(), err
	}
	count, ok := parseLong(key.Value())
	if !ok {
		return nil, nil, errNotFloat
	}
	return key, count, nil
}

func (c *Context) storeCounter(key *keyspace.Key, digits []byte, expiresAt int64) error {
	// Limiters peek by adding 0, and a saturated counter denies by adding it.
	if string(digits) == string(key.Value()) && expiresAt == key.ExpiresAt() {
		return nil
	}
	err := checkRoomForString(key, len(digits))
	if err == nil {
		c.storeString(key, digits, expiresAt)
	}
	return err
}
