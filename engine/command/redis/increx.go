package redis

import (
	"errors"
	"fmt"
	"math"
	"math/big"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/protocol"
)

var boundedCounterCommands = []*command.Spec{{
	Name: "increx", Syntax: "key [BYFLOAT float|BYINT integer] [SATURATE] [LBOUND lowerbound] [UBOUND upperbound] [" + timeSyntax + "|PERSIST] [ENX]",
	Arity: -2, Keys: command.OneKey, Flags: command.Writes, Run: incrementWithin,
	Summary: "Adds to a counter within bounds, and sets its expiry time. Replies the count and what was added.",
}}

var errCrossedBounds = errors.New("ERR LBOUND can't be greater than UBOUND")

// A boundedIncrement holds the options of INCREX.
type boundedIncrement struct {
	amount      int64
	floatAmount *big.Float
	// The bounds stay text until the kind of the increment is known.
	lower, upper optionalText

	hasAmount, saturate, persist, keepExpiry bool
	expiry                                   expiryOption
}

type optionalText struct {
	text  []byte
	given bool
}

func (o *boundedIncrement) parse(args [][]byte) (err error) {
	for len(args) > 0 && err == nil {
		option, hasValue, used := args[0], len(args) > 1, 2
		switch {
		case hasValue && command.IsWord(option, "byint") && !o.hasAmount:
			o.hasAmount = true
			o.amount, err = optionalText{args[1], true}.intOr(0, "Increment")
		case hasValue && command.IsWord(option, "ubound") && !o.upper.given:
			o.upper = optionalText{args[1], true}
		case hasValue && command.IsWord(option, "lbound") && !o.lower.given:
			o.lower = optionalText{args[1], true}
		case !o.expiry.given() && !o.persist && o.expiry.accept(args):
		case command.IsWord(option, "enx") && !o.keepExpiry && !o.persist:
			o.keepExpiry, used = true, 1
		case command.IsWord(option, "saturate") && !o.saturate:
			o.saturate, used = true, 1
		case command.IsWord(option, "persist") && !o.persist && !o.keepExpiry && !o.expiry.given():
			o.persist, used = true, 1
		case hasValue && command.IsWord(option, "byfloat") && !o.hasAmount:
			o.hasAmount = true
			if o.floatAmount, err = (optionalText{args[1], true}).longOr(nil, "Increment"); err == nil && o.floatAmount.IsInf() {
				err = errors.New("ERR BYFLOAT increment cannot be Infinity")
			}
		default:
			return command.ErrSyntax
		}
		args = args[used:]
	}
	return err
}

func (t optionalText) intOr(absent int64, name string) (int64, error) {
	if !t.given {
		return absent, nil
	}
	value, ok := protocol.ParseInt(t.text)
	if !ok {
		return 0, fmt.Errorf("ERR %s is not an integer or out of range", name)
	}
	return value, nil
}

func (t optionalText) longOr(absent *big.Float, name string) (*big.Float, error) {
	if !t.given {
		return absent, nil
	}
	value, ok := parseLong(t.text)
	if !ok {
		return nil, fmt.Errorf("ERR %s is not a valid float", name)
	}
	return value, nil
}

func (o *boundedIncrement) intBounds() (lower, upper int64, err error) {
	if lower, err = o.lower.intOr(math.MinInt64, "LBOUND"); err != nil {
		return 0, 0, err
	}
	if upper, err = o.upper.intOr(math.MaxInt64, "UBOUND"); err == nil && lower > upper {
		err = errCrossedBounds
	}
	return lower, upper, err
}

func (o *boundedIncrement) floatBounds() (lower, upper *big.Float, err error) {
	if lower, err = o.lower.longOr(newLong().Neg(maxLong), "LBOUND"); err != nil {
		return nil, nil, err
	}
	if upper, err = o.upper.longOr(maxLong, "UBOUND"); err == nil && lower.Cmp(upper) > 0 {
		err = errCrossedBounds
	}
	return lower, upper, err
}

func (o *boundedIncrement) resolveExpiry(c *command.Context) (int64, error) {
	if o.keepExpiry && !o.expiry.given() {
		return 0, errors.New("ERR ENX flag requires an expiration")
	}
	return resolveExpiry(c, o.expiry)
}

// expiryOf chooses between the key's expiry time and the one that the call asked for.
func (o *boundedIncrement) expiryOf(key *keyspace.Key, asked int64) int64 {
	if o.persist || o.expiry.given() && (!o.keepExpiry || key.ExpiresAt() == keyspace.Never) {
		return asked
	}
	return key.ExpiresAt()
}

func incrementWithin(c *command.Context) error {
	options := boundedIncrement{amount: 1}
	if err := options.parse(c.Args[2:]); err != nil {
		return err
	}
	if options.floatAmount != nil {
		return addFloatWithin(c, &options)
	}
	return addIntWithin(c, &options)
}

func addIntWithin(c *command.Context, o *boundedIncrement) error {
	lower, upper, err := o.intBounds()
	if err != nil {
		return err
	}
	expiresAt, err := o.resolveExpiry(c)
	if err != nil {
		return err
	}
	key, old, err := openCounter(c)
	if err != nil {
		return err
	}
	sum, fits := addInts(old, o.amount)
	count := min(max(sum, lower), upper)
	if !fits {
		count = upper
		if o.amount < 0 {
			count = lower
		}
	}
	if o.saturate || fits && count == sum {
		if (count-old > 0) != (count > old) {
			return errors.New("ERR applied increment would overflow")
		}
		if err := storeCounter(c, key, c.FormatInt(count), o.expiryOf(key, expiresAt)); err != nil {
			return err
		}
	} else {
		count = old
	}
	c.Reply.Array(2)
	c.Reply.Int(count)
	c.Reply.Int(count - old)
	return nil
}

func addFloatWithin(c *command.Context, o *boundedIncrement) error {
	lower, upper, err := o.floatBounds()
	if err != nil {
		return err
	}
	expiresAt, err := o.resolveExpiry(c)
	if err != nil {
		return err
	}
	key, old, err := openFloatCounter(c)
	if err != nil {
		return err
	}
	if old.IsInf() {
		return errors.New("ERR value cannot be Infinity")
	}
	count, within := addLongs(old, o.floatAmount), false
	switch {
	case count.Cmp(upper) > 0:
		count = upper
	case count.Cmp(lower) < 0:
		count = lower
	default:
		within = !count.IsInf()
	}
	if !within && !o.saturate {
		count = old
	}
	added := addLongs(count, newLong().Neg(old))
	if added.IsInf() {
		return errors.New("ERR applied increment would be Infinity")
	}
	digits := formatLong(count)
	if within || o.saturate {
		if err := storeCounter(c, key, digits, o.expiryOf(key, expiresAt)); err != nil {
			return err
		}
	}
	c.Reply.Array(2)
	c.Reply.Decimal(digits)
	c.Reply.Decimal(formatLong(added))
	return nil
}
