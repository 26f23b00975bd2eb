package redis

import (
	"errors"
	"fmt"
	"math"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/rule"
)

const (
	timeSyntax      = "EX seconds|PX milliseconds|EXAT unix-seconds|PXAT unix-milliseconds"
	conditionSyntax = " [NX|XX|GT|LT]"
)

var expiryCommands = []*command.Spec{
	{Name: "expire", Syntax: "key seconds" + conditionSyntax, Arity: -3, Keys: command.OneKey, Flags: command.Writes, Run: expire(inSeconds), Summary: "Makes a key expire after some seconds."},
	{Name: "pexpire", Syntax: "key milliseconds" + conditionSyntax, Arity: -3, Keys: command.OneKey, Flags: command.Writes, Run: expire(inMilliseconds), Summary: "Makes a key expire after some milliseconds."},
	{Name: "expireat", Syntax: "key unix-seconds" + conditionSyntax, Arity: -3, Keys: command.OneKey, Flags: command.Writes, Run: expire(atSecond), Summary: "Makes a key expire at a time in seconds."},
	{Name: "pexpireat", Syntax: "key unix-milliseconds" + conditionSyntax, Arity: -3, Keys: command.OneKey, Flags: command.Writes, Run: expire(atMillisecond), Summary: "Makes a key expire at a time in milliseconds."},
	{Name: "persist", Syntax: "key", Arity: 2, Keys: command.OneKey, Flags: command.Writes, Run: persist, Summary: "Removes a key's expiry time."},
	{Name: "ttl", Syntax: "key", Arity: 2, Keys: command.OneKey, Flags: command.Reads, Run: timeToLive(inSeconds), Summary: "Returns the seconds until a key expires."},
	{Name: "pttl", Syntax: "key", Arity: 2, Keys: command.OneKey, Flags: command.Reads, Run: timeToLive(inMilliseconds), Summary: "Returns the milliseconds until a key expires."},
	{Name: "expiretime", Syntax: "key", Arity: 2, Keys: command.OneKey, Flags: command.Reads, Run: timeToLive(atSecond), Summary: "Returns a key's expiry time in seconds."},
	{Name: "pexpiretime", Syntax: "key", Arity: 2, Keys: command.OneKey, Flags: command.Reads, Run: timeToLive(atMillisecond), Summary: "Returns a key's expiry time in milliseconds."},
}

// A timeForm is one of the four ways in which Redis's commands give a time.
type timeForm struct {
	unit     int64
	absolute bool
}

var (
	inSeconds      = timeForm{rule.Second, false}
	inMilliseconds = timeForm{1, false}
	atSecond       = timeForm{rule.Second, true}
	atMillisecond  = timeForm{1, true}
)

func timeOption(arg []byte) (form timeForm, found bool) {
	switch {
	case command.IsWord(arg, "ex"):
		return inSeconds, true
	case command.IsWord(arg, "px"):
		return inMilliseconds, true
	case command.IsWord(arg, "exat"):
		return atSecond, true
	case command.IsWord(arg, "pxat"):
		return atMillisecond, true
	}
	return timeForm{}, false
}

// An expiryOption is EX, PX, EXAT or PXAT with its number. The number is parsed after all other
// options, so that a call with several mistakes gets the same error as from Redis.
type expiryOption struct {
	form   timeForm
	amount []byte
}

func (o *expiryOption) given() bool { return o.form != timeForm{} }

// accept takes an option and its number from the front of args. An option may
// be repeated, but not mixed with another.
func (o *expiryOption) accept(args [][]byte) bool {
	form, found := timeOption(args[0])
	if !found || len(args) < 2 || o.given() && o.form != form {
		return false
	}
	o.form, o.amount = form, args[1]
	return true
}

// resolveExpiry returns Never if the option was not given.
func resolveExpiry(c *command.Context, option expiryOption) (int64, error) {
	if !option.given() {
		return keyspace.Never, nil
	}
	return parseExpiry(c, option.amount, option.form, 1)
}

// parseExpiry reads a time whose number is at least least.
func parseExpiry(c *command.Context, arg []byte, form timeForm, least int64) (int64, error) {
	amount, err := command.ParseInt(arg)
	if err != nil {
		return 0, err
	}
	from := c.Now
	if form.absolute {
		from = 0
	}
	scalable := form.unit == 1 || math.MinInt64/rule.Second <= amount && amount <= math.MaxInt64/rule.Second
	if amount < least || !scalable || amount*form.unit > math.MaxInt64-from {
		return 0, fmt.Errorf("ERR invalid expire time in '%s' command", c.CommandName())
	}
	return min(from+amount*form.unit, keyspace.Never-1), nil
}

// A condition holds the options NX, XX, GT and LT, which say when a new expiry
// time or score replaces the old.
type condition struct{ ifAbsent, ifPresent, ifGreater, ifLess bool }

func (o *condition) accept(arg []byte) bool {
	switch {
	case command.IsWord(arg, "nx"):
		o.ifAbsent = true
	case command.IsWord(arg, "xx"):
		o.ifPresent = true
	case command.IsWord(arg, "gt"):
		o.ifGreater = true
	case command.IsWord(arg, "lt"):
		o.ifLess = true
	default:
		return false
	}
	return true
}

func parseExpiryCondition(args [][]byte) (when condition, err error) {
	for _, arg := range args {
		if !when.accept(arg) {
			return when, fmt.Errorf("ERR Unsupported option %s", command.Excerpt(arg))
		}
	}
	switch {
	case when.ifAbsent && (when.ifPresent || when.ifGreater || when.ifLess):
		err = errors.New("ERR NX and XX, GT or LT options at the same time are not compatible")
	case when.ifGreater && when.ifLess:
		err = errors.New("ERR GT and LT options at the same time are not compatible")
	}
	return when, err
}

func (o *condition) admitsExpiry(old, at int64) bool {
	expires := old != keyspace.Never
	return (!o.ifAbsent || !expires) && (!o.ifPresent || expires) && (!o.ifGreater || at > old) && (!o.ifLess || at < old)
}

// ownsExpiry reports whether the key's expiry time is part of its state, as a limiter's is. Changing
// that time would change the limiter's usage, or make it forget the usage early.
func ownsExpiry(key *keyspace.Key) bool {
	return key.Kind() == keyspace.Limiter || key.Kind() == keyspace.Concurrency || key.Kind() == keyspace.Subject
}

// expire returns the handler of EXPIRE or one of its siblings.
func expire(form timeForm) func(*command.Context) error {
	return func(c *command.Context) error {
		when, err := parseExpiryCondition(c.Args[3:])
		if err != nil {
			return err
		}
		at, err := parseExpiry(c, c.Args[2], form, math.MinInt64)
		if err != nil {
			return err
		}
		key := c.Open(c.Args[1])
		if ownsExpiry(key) && at > c.Now {
			return command.ErrWrongType
		}
		applies := key.Exists() && when.admitsExpiry(key.ExpiresAt(), at)
		if applies {
			if at <= c.Now {
				key.NoteRemoval()
			}
			key.Expire(at)
		}
		c.Reply.Flag(applies)
		return nil
	}
}

func persist(c *command.Context) error {
	key := c.Open(c.Args[1])
	if ownsExpiry(key) {
		return command.ErrWrongType
	}
	expires := key.ExpiresAt() != keyspace.Never
	if expires {
		key.Expire(keyspace.Never)
	}
	c.Reply.Flag(expires)
	return nil
}

// timeToLive returns the handler of TTL or one of its siblings.
func timeToLive(form timeForm) func(*command.Context) error {
	const noKey, noExpiry = -2, -1
	return func(c *command.Context) error {
		key := c.Open(c.Args[1])
		at := key.ExpiresAt()
		switch {
		case !key.Exists():
			c.Reply.Int(noKey)
		case at == keyspace.Never:
			c.Reply.Int(noExpiry)
		default:
			if !form.absolute {
				at -= c.Now
			}
			c.Reply.Int(int64(uint64(at+form.unit/2) / uint64(form.unit)))
		}
		return nil
	}
}
