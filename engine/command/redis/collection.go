package redis

import (
	"errors"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/record"
	"github.com/sluicedb/sluice/protocol"
)

var errKeyRepeated = errors.New("ERR the key is too long for so many members: its bytes past 64, times the members or 512, may come to 32 MiB")

func checkRepeats(key []byte, members int) error {
	if !record.MayRepeat(len(key), members) {
		return errKeyRepeated
	}
	return nil
}

// checkRemoval must pass before a call removes count of a collection's length members. Removing all of
// them is always allowed, since that is logged as one record.
func checkRemoval(c *command.Context, count, length int) error {
	if count == 0 || count == length {
		return nil
	}
	return checkRepeats(c.Args[1], count)
}

// openCollection opens the call's key, which must be of this kind if it exists.
func openCollection[Collection any](c *command.Context, kind keyspace.Kind, view func(*keyspace.Key) Collection) (collection Collection, err error) {
	if err := checkRepeats(c.Args[1], len(c.Args)-2); err != nil && c.Table.Find(c.Args[0]).MayWrite() {
		return collection, err
	}
	key, err := c.OpenAs(c.Args[1], kind)
	if err != nil {
		return collection, err
	}
	return view(key), nil
}

// on returns a handler that opens the call's collection and passes it to run. It suits a command that
// has no arguments to check first.
func on[Collection any](open func(*command.Context) (Collection, error), run func(*command.Context, Collection) error) func(*command.Context) error {
	return func(c *command.Context) error {
		collection, err := open(c)
		if err != nil {
			return err
		}
		return run(c, collection)
	}
}

func replyLength[Collection interface{ Len() int }](c *command.Context, collection Collection) error {
	c.Reply.Int(int64(collection.Len()))
	return nil
}

func removeMembers[Collection interface{ Remove(member []byte) bool }](c *command.Context, collection Collection) error {
	replyChanged(c, collection.Remove)
	return nil
}

// replyChanged applies change to the members after the key, and counts those for which it reports true.
func replyChanged(c *command.Context, change func(member []byte) bool) {
	var changed int64
	for _, member := range c.Args[2:] {
		if change(member) {
			changed++
		}
	}
	c.Reply.Int(changed)
}

// An indexRange names its first and last member. A negative index counts from the end.
type indexRange struct{ first, last int64 }

func parseIndexRange(first, last []byte) (r indexRange, err error) {
	if r.first, err = command.ParseInt(first); err == nil {
		r.last, err = command.ParseInt(last)
	}
	return r, err
}

// within returns the part of the range that exists, from start up to, but not including, end.
func (r indexRange) within(length int) (start, end int) {
	first, last := max(fromStart(r.first, length), 0), min(fromStart(r.last, length), int64(length)-1)
	if first > last {
		return 0, 0
	}
	return int(first), int(last) + 1
}

func fromStart(index int64, length int) int64 {
	if index < 0 {
		return index + int64(length)
	}
	return index
}

// parsePopCount reads the optional count of a command that pops members.
func parsePopCount(c *command.Context) (count int64, given bool, err error) {
	if len(c.Args) < 3 {
		return 1, false, nil
	}
	count, ok := protocol.ParseInt(c.Args[2])
	if !ok || count < 0 {
		return 0, true, errors.New("ERR value is out of range, must be positive")
	}
	return count, true, nil
}
