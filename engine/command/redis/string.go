package redis

import (
	"errors"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/protocol"
)

var stringCommands = []*command.Spec{
	{Name: "get", Syntax: "key", Arity: 2, Keys: command.OneKey, Flags: command.Reads, Run: get, Summary: "Returns a string."},
	{Name: "mget", Syntax: "key...", Arity: -2, Keys: command.AllKeys, Flags: command.Reads, Run: getMany, Spread: spreadMGet, Summary: "Returns several strings."},
	{Name: "strlen", Syntax: "key", Arity: 2, Keys: command.OneKey, Flags: command.Reads, Run: stringLength, Summary: "Returns the length of a string."},
	{Name: "getdel", Syntax: "key", Arity: 2, Keys: command.OneKey, Flags: command.Writes, Run: getAndDelete, Summary: "Returns a string and deletes it."},
	{
		Name: "getex", Syntax: "key [" + timeSyntax + "|PERSIST]",
		Arity: -2, Keys: command.OneKey, Flags: command.Writes, Run: getAndExpire, Summary: "Returns a string and sets its expiry time.",
	},
	{
		Name: "set", Syntax: "key value [NX|XX] [GET] [" + timeSyntax + "|KEEPTTL]",
		Arity: -3, Keys: command.OneKey, Flags: command.Writes, Run: set, Summary: "Sets a key to a string, whatever it held.",
	},
	{Name: "setnx", Syntax: "key value", Arity: 3, Keys: command.OneKey, Flags: command.Writes, Run: setManyIfAbsent, Summary: "Sets a key that does not exist."},
	{Name: "setex", Syntax: "key seconds value", Arity: 4, Keys: command.OneKey, Flags: command.Writes, Run: setExpiring(inSeconds), Summary: "Sets a string that expires after some seconds."},
	{Name: "psetex", Syntax: "key milliseconds value", Arity: 4, Keys: command.OneKey, Flags: command.Writes, Run: setExpiring(inMilliseconds), Summary: "Sets a string that expires after some milliseconds."},
	{Name: "getset", Syntax: "key value", Arity: 3, Keys: command.OneKey, Flags: command.Writes, Run: getAndSet, Summary: "Sets a string and returns the old one."},
	{Name: "mset", Syntax: "(key value)...", Arity: -3, Keys: pairedKeys, Flags: command.Writes, Run: setMany, Summary: "Sets several strings."},
	{Name: "msetnx", Syntax: "(key value)...", Arity: -3, Keys: pairedKeys, Flags: command.Writes, Run: setManyIfAbsent, Summary: "Sets several strings if none of the keys exists."},
	{Name: "append", Syntax: "key value", Arity: 3, Keys: command.OneKey, Flags: command.Writes, Run: appendString, Summary: "Adds to the end of a string."},
}

var pairedKeys = command.KeyRange{First: 1, Last: -1, Step: 2}

func get(c *command.Context) error {
	key, err := c.OpenAs(c.Args[1], keyspace.String)
	if err != nil {
		return err
	}
	replyString(c, key)
	return nil
}

func replyString(c *command.Context, key *keyspace.Key) {
	replyIfFound(c, key.Value(), key.Kind() == keyspace.String)
}

func replyIfFound(c *command.Context, value []byte, found bool) {
	if found {
		c.Reply.Bulk(value)
	} else {
		c.Reply.Null()
	}
}

func getMany(c *command.Context) error {
	c.Reply.Array(len(c.Args) - 1)
	for _, name := range c.Args[1:] {
		replyString(c, c.Open(name))
	}
	return nil
}

func stringLength(c *command.Context) error {
	key, err := c.OpenAs(c.Args[1], keyspace.String)
	if err != nil {
		return err
	}
	c.Reply.Int(int64(len(key.Value())))
	return nil
}

func getAndDelete(c *command.Context) error {
	key, err := c.OpenAs(c.Args[1], keyspace.String)
	if err != nil {
		return err
	}
	replyString(c, key)
	if key.Exists() {
		key.Delete()
	}
	return nil
}

func getAndExpire(c *command.Context) error {
	var expiry expiryOption
	var persist bool
	for args := c.Args[2:]; len(args) > 0; args = args[1:] {
		switch {
		case command.IsWord(args[0], "persist") && !expiry.given():
			persist = true
		case !persist && expiry.accept(args):
			args = args[1:]
		default:
			return command.ErrSyntax
		}
	}
	key, err := c.OpenAs(c.Args[1], keyspace.String)
	if err != nil {
		return err
	}
	expiresAt := key.ExpiresAt()
	if key.Exists() && (persist || expiry.given()) {
		if expiresAt, err = resolveExpiry(c, expiry); err != nil {
			return err
		}
	}
	replyString(c, key)
	if expiresAt != key.ExpiresAt() {
		key.Expire(expiresAt)
	}
	return nil
}

type setOptions struct {
	ifAbsent, ifPresent, get, keepExpiry bool
	expiresAt                            int64
}

func parseSetOptions(c *command.Context, args [][]byte) (options setOptions, err error) {
	var expiry expiryOption
	for ; len(args) > 0; args = args[1:] {
		switch {
		case command.IsWord(args[0], "nx") && !options.ifPresent:
			options.ifAbsent = true
		case command.IsWord(args[0], "xx") && !options.ifAbsent:
			options.ifPresent = true
		case command.IsWord(args[0], "get"):
			options.get = true
		case command.IsWord(args[0], "keepttl") && !expiry.given():
			options.keepExpiry = true
		case !options.keepExpiry && expiry.accept(args):
			args = args[1:]
		default:
			return options, command.ErrSyntax
		}
	}
	options.expiresAt, err = resolveExpiry(c, expiry)
	return options, err
}

func set(c *command.Context) error {
	options, err := parseSetOptions(c, c.Args[3:])
	if err != nil {
		return err
	}
	return setString(c, c.Args[2], options)
}

func setExpiring(form timeForm) func(*command.Context) error {
	return func(c *command.Context) error {
		expiresAt, err := parseExpiry(c, c.Args[2], form, 1)
		if err != nil {
			return err
		}
		return setString(c, c.Args[3], setOptions{expiresAt: expiresAt})
	}
}

func getAndSet(c *command.Context) error {
	return setString(c, c.Args[2], setOptions{get: true, expiresAt: keyspace.Never})
}

func setString(c *command.Context, value []byte, options setOptions) error {
	key := c.Open(c.Args[1])
	if options.get && key.Exists() && key.Kind() != keyspace.String {
		return command.ErrWrongType
	}
	applies := !options.ifAbsent && key.Exists() || !options.ifPresent && !key.Exists()
	if applies {
		if err := checkRoomForString(c, key, len(value)); err != nil {
			return err
		}
	}
	switch {
	case options.get:
		replyString(c, key)
	case applies:
		c.Reply.OK()
	default:
		c.Reply.Null()
	}
	if options.keepExpiry {
		options.expiresAt = key.ExpiresAt()
	}
	if applies {
		storeString(c, key, value, options.expiresAt)
	}
	return nil
}

func setMany(c *command.Context) error {
	if _, err := setPairs(c, false); err != nil {
		return err
	}
	c.Reply.OK()
	return nil
}

func setManyIfAbsent(c *command.Context) error {
	stored, err := setPairs(c, true)
	if err != nil {
		return err
	}
	c.Reply.Flag(stored)
	return nil
}

// setPairs sets all the call's keys or none.
func setPairs(c *command.Context, ifAbsent bool) (stored bool, err error) {
	if len(c.Args)%2 == 0 {
		return false, command.WrongArity(c.CommandName())
	}
	for pairs := c.Args[1:]; len(pairs) > 0; pairs = pairs[2:] {
		key := c.Open(pairs[0])
		if ifAbsent && key.Exists() {
			return false, nil
		}
		if err == nil {
			err = checkRoomForString(c, key, len(pairs[1]))
		}
	}
	if err != nil {
		return false, err
	}
	for pairs := c.Args[1:]; len(pairs) > 0; pairs = pairs[2:] {
		storeString(c, c.Open(pairs[0]), pairs[1], keyspace.Never)
	}
	return true, nil
}

func appendString(c *command.Context) error {
	key, err := c.OpenAs(c.Args[1], keyspace.String)
	if err != nil {
		return err
	}
	start, suffix := len(key.Value()), c.Args[2]
	size := start + len(suffix)
	if size > protocol.DefaultLimits.RequestBytes {
		return errors.New("ERR string exceeds maximum allowed size (proto-max-bulk-len)")
	}
	if err := checkRoomForString(c, key, size); err != nil {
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

func checkRoomForString(c *command.Context, key *keyspace.Key, size int) error {
	if key.Exists() && !outgrows(key.Value(), size) {
		return nil
	}
	return c.CheckRoom(key)
}

func storeString(c *command.Context, key *keyspace.Key, value []byte, expiresAt int64) {
	key.NoteRemoval()
	if expiresAt > c.Now {
		key.Put(keyspace.String, expiresAt, value)
	} else if key.Exists() {
		key.Delete()
	}
}

func spreadMGet(c *command.Context) error {
	parts, partOf := c.SplitByKey(c.Args[1:], 1)
	replies, err := c.Gather(parts)
	if err != nil {
		return err
	}
	c.Reply.Array(len(partOf))
	for _, part := range partOf {
		if value := command.NextItem(&replies[part]); value.Data == nil {
			c.Reply.Null()
		} else {
			c.Reply.Bulk(value.Data)
		}
	}
	return nil
}
