package command

import (
	"errors"

	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/protocol"
)

var stringCommands = []*Spec{
	{Name: "get", Syntax: "key", Arity: 2, Keys: oneKey, Flags: Reads, run: get, Summary: "Returns a string."},
	{Name: "mget", Syntax: "key...", Arity: -2, Keys: allKeys, Flags: Reads, run: getMany, spread: spreadMGet, Summary: "Returns several strings."},
	{Name: "strlen", Syntax: "key", Arity: 2, Keys: oneKey, Flags: Reads, run: stringLength, Summary: "Returns the length of a string."},
	{Name: "getdel", Syntax: "key", Arity: 2, Keys: oneKey, Flags: Writes, run: getAndDelete, Summary: "Returns a string and deletes it."},
	{
		Name: "getex", Syntax: "key [" + timeSyntax + "|PERSIST]",
		Arity: -2, Keys: oneKey, Flags: Writes, run: getAndExpire, Summary: "Returns a string and sets its expiry time.",
	},
	{
		Name: "set", Syntax: "key value [NX|XX] [GET] [" + timeSyntax + "|KEEPTTL]",
		Arity: -3, Keys: oneKey, Flags: Writes, run: set, Summary: "Sets a key to a string, whatever it held.",
	},
	{Name: "setnx", Syntax: "key value", Arity: 3, Keys: oneKey, Flags: Writes, run: setManyIfAbsent, Summary: "Sets a key that does not exist."},
	{Name: "setex", Syntax: "key seconds value", Arity: 4, Keys: oneKey, Flags: Writes, run: setExpiring(inSeconds), Summary: "Sets a string that expires after some seconds."},
	{Name: "psetex", Syntax: "key milliseconds value", Arity: 4, Keys: oneKey, Flags: Writes, run: setExpiring(inMilliseconds), Summary: "Sets a string that expires after some milliseconds."},
	{Name: "getset", Syntax: "key value", Arity: 3, Keys: oneKey, Flags: Writes, run: getAndSet, Summary: "Sets a string and returns the old one."},
	{Name: "mset", Syntax: "(key value)...", Arity: -3, Keys: pairedKeys, Flags: Writes, run: setMany, Summary: "Sets several strings."},
	{Name: "msetnx", Syntax: "(key value)...", Arity: -3, Keys: pairedKeys, Flags: Writes, run: setManyIfAbsent, Summary: "Sets several strings if none of the keys exists."},
	{Name: "append", Syntax: "key value", Arity: 3, Keys: oneKey, Flags: Writes, run: appendString, Summary: "Adds to the end of a string."},
}

var pairedKeys = KeyRange{First: 1, Last: -1, Step: 2}

func get(c *Context) error {
	key, err := c.openAs(c.args[1], keyspace.String)
	if err != nil {
		return err
	}
	c.replyString(key)
	return nil
}

func (c *Context) replyString(key *keyspace.Key) {
	c.replyIfFound(key.Value(), key.Kind() == keyspace.String)
}

func (c *Context) replyIfFound(value []byte, found bool) {
	if found {
		c.Reply.Bulk(value)
	} else {
		c.Reply.Null()
	}
}

func getMany(c *Context) error {
	c.Reply.Array(len(c.args) - 1)
	for _, name := range c.args[1:] {
		c.replyString(c.open(name))
	}
	return nil
}

func stringLength(c *Context) error {
	key, err := c.openAs(c.args[1], keyspace.String)
	if err != nil {
		return err
	}
	c.Reply.Int(int64(len(key.Value())))
	return nil
}

func getAndDelete(c *Context) error {
	key, err := c.openAs(c.args[1], keyspace.String)
	if err != nil {
		return err
	}
	if c.replyString(key); key.Exists() {
		key.Delete()
	}
	return nil
}

func getAndExpire(c *Context) error {
	var expiry expiryOption
	var persist bool
	for args := c.args[2:]; len(args) > 0; args = args[1:] {
		switch {
		case is(args[0], "persist") && !expiry.given():
			persist = true
		case !persist && expiry.accept(args):
			args = args[1:]
		default:
			return errSyntax
		}
	}
	key, err := c.openAs(c.args[1], keyspace.String)
	if err != nil {
		return err
	}
	expiresAt := key.ExpiresAt()
	if key.Exists() && (persist || expiry.given()) {
		if expiresAt, err = c.resolveExpiry(expiry); err != nil {
			return err
		}
	}
	if c.replyString(key); expiresAt != key.ExpiresAt() {
		key.Expire(expiresAt)
	}
	return nil
}

type setOptions struct {
	ifAbsent, ifPresent, get, keepExpiry bool
	expiresAt                            int64
}

func (c *Context) parseSetOptions(args [][]byte) (options setOptions, err error) {
	var expiry expiryOption
	for ; len(args) > 0; args = args[1:] {
		switch {
		case is(args[0], "nx") && !options.ifPresent:
			options.ifAbsent = true
		case is(args[0], "xx") && !options.ifAbsent:
			options.ifPresent = true
		case is(args[0], "get"):
			options.get = true
		case is(args[0], "keepttl") && !expiry.given():
			options.keepExpiry = true
		case !options.keepExpiry && expiry.accept(args):
			args = args[1:]
		default:
			return options, errSyntax
		}
	}
	options.expiresAt, err = c.resolveExpiry(expiry)
	return options, err
}

func set(c *Context) error {
	options, err := c.parseSetOptions(c.args[3:])
	if err != nil {
		return err
	}
	return c.setString(c.args[2], options)
}

func setExpiring(form timeForm) func(*Context) error {
	return func(c *Context) error {
		expiresAt, err := c.parseExpiry(c.args[2], form, 1)
		if err != nil {
			return err
		}
		return c.setString(c.args[3], setOptions{expiresAt: expiresAt})
	}
}

func getAndSet(c *Context) error {
	return c.setString(c.args[2], setOptions{get: true, expiresAt: keyspace.Never})
}

func (c *Context) setString(value []byte, options setOptions) error {
	key := c.open(c.args[1])
	if options.get && key.Exists() && key.Kind() != keyspace.String {
		return errWrongType
	}
	applies := !options.ifAbsent && key.Exists() || !options.ifPresent && !key.Exists()
	if applies {
		if err := checkRoomForString(key, len(value)); err != nil {
			return err
		}
	}
	switch {
	case options.get:
		c.replyString(key)
	case applies:
		c.Reply.OK()
	default:
		c.Reply.Null()
	}
	if options.keepExpiry {
		options.expiresAt = key.ExpiresAt()
	}
	if applies {
		c.storeString(key, value, options.expiresAt)
	}
	return nil
}

func setMany(c *Context) error {
	if _, err := c.setPairs(false); err != nil {
		return err
	}
	c.Reply.OK()
	return nil
}

func setManyIfAbsent(c *Context) error {
	stored, err := c.setPairs(true)
	if err != nil {
		return err
	}
	c.Reply.Flag(stored)
	return nil
}

// setPairs sets all the call's keys or none.
func (c *Context) setPairs(ifAbsent bool) (stored bool, err error) {
	if len(c.args)%2 == 0 {
		return false, wrongArity(c.name())
	}
	for pairs := c.args[1:]; len(pairs) > 0; pairs = pairs[2:] {
		key := c.open(pairs[0])
		if ifAbsent && key.Exists() {
			return false, nil
		}
		if err == nil {
			err = checkRoomForString(key, len(pairs[1]))
		}
	}
	if err != nil {
		return false, err
	}
	for pairs := c.args[1:]; len(pairs) > 0; pairs = pairs[2:] {
		c.storeString(c.open(pairs[0]), pairs[1], keyspace.Never)
	}
	return true, nil
}

func appendString(c *Context) error {
	key, err := c.openAs(c.args[1], keyspace.String)
	if err != nil {
		return err
	}
	start, suffix := len(key.Value()), c.args[2]
	size := start + len(suffix)
	if size > protocol.DefaultLimits.RequestBytes {
		return errors.New("ERR string exceeds maximum allowed size (proto-max-bulk-len)")
	}
	if err := checkRoomForString(key, size); err != nil {
		return err
	}
	if size > start || !key.Exists() {
		key.Append(suffix)
	}
	c.Reply.Int(int64(size))
	return nil
}

// maxCounterSize is room for any integer, or a time with all its decimals. A
// value that exists may grow to it when memory is full, so that limiters which
// are built on counters go on limiting.
const maxCounterSize = 40

// outgrows reports whether replacing a value with one of this size needs room.
func outgrows(old []byte, size int) bool { return size > max(len(old), maxCounterSize) }

func checkRoomForString(key *keyspace.Key, size int) error {
	if key.Exists() && !outgrows(key.Value(), size) {
		return nil
	}
	return checkRoom(key)
}

func (c *Context) storeString(key *keyspace.Key, value []byte, expiresAt int64) {
	if expiresAt > c.Now {
		key.Put(keyspace.String, expiresAt, value)
	} else if key.Exists() {
		key.Delete()
	}
}
