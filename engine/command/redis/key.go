package redis

import (
	"bytes"
	"cmp"
	"errors"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/event"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/policy"
)

var keyCommands = []*command.Spec{
	{Name: "del", Syntax: "key...", Arity: -2, Keys: command.AllKeys, Flags: command.Writes, Run: del, Spread: sumOverKeys, Summary: "Deletes keys, which resets limiters."},
	{Name: "exists", Syntax: "key...", Arity: -2, Keys: command.AllKeys, Flags: command.Reads, Run: exists, Spread: sumOverKeys, Summary: "Counts the keys that exist."},
	{Name: "type", Syntax: "key", Arity: 2, Keys: command.OneKey, Flags: command.Reads, Run: keyType, Summary: "Returns the kind of a key."},
	{Name: "unlink", Syntax: "key...", Arity: -2, Keys: command.AllKeys, Flags: command.Writes, Run: del, Spread: sumOverKeys, Summary: "Deletes keys, as DEL does."},
	{Name: "touch", Syntax: "key...", Arity: -2, Keys: command.AllKeys, Flags: command.Reads, Run: exists, Spread: sumOverKeys, Summary: "Counts the keys that exist, as EXISTS does."},
	{Name: "rename", Syntax: "key newkey", Arity: 3, Keys: twoKeys, Flags: command.Writes, Run: rename, Summary: "Renames a key, and replaces any of that name."},
	{Name: "renamenx", Syntax: "key newkey", Arity: 3, Keys: twoKeys, Flags: command.Writes, Run: renameIfAbsent, Summary: "Renames a key if the name is free."},
}

var twoKeys = command.KeyRange{First: 1, Last: 2, Step: 1}

var errNoSuchKey = errors.New("ERR no such key")

func del(c *command.Context) error {
	var deleted int64
	for _, name := range c.Args[1:] {
		if key := c.Open(name); key.Exists() {
			if c.Events != nil {
				noteDeletion(c, name, key.Kind())
			}
			key.NoteRemoval()
			key.Delete()
			deleted++
		}
	}
	c.Reply.Int(deleted)
	return nil
}

func exists(c *command.Context) error {
	var found int64
	for _, name := range c.Args[1:] {
		if c.Open(name).Exists() {
			found++
		}
	}
	c.Reply.Int(found)
	return nil
}

func keyType(c *command.Context) error {
	c.Reply.Status(c.Open(c.Args[1]).Kind().String())
	return nil
}

func rename(c *command.Context) error {
	if _, err := move(c, c.Args[1], c.Args[2], true); err != nil {
		return err
	}
	c.Reply.OK()
	return nil
}

func renameIfAbsent(c *command.Context) error {
	moved, err := move(c, c.Args[1], c.Args[2], false)
	if err != nil {
		return err
	}
	c.Reply.Flag(moved)
	return nil
}

func move(c *command.Context, from, to []byte, replace bool) (moved bool, err error) {
	if !c.Open(from).Exists() {
		return false, errNoSuchKey
	}
	switch target := c.Open(to); {
	case bytes.Equal(from, to), target.Exists() && !replace:
		return false, nil
	case !target.Exists() && len(to) > len(from):
		if err := c.CheckRoom(target); err != nil {
			return false, err
		}
	}
	source := c.Open(from)
	kind, expiresAt, object, value := source.Kind(), source.ExpiresAt(), source.Object(), bytes.Clone(source.Value())
	if object != nil {
		if err := checkRepeats(to, object.Len()); err != nil {
			return false, err
		}
	}
	receipts, replaced := receiptsOf(c, source), receiptsOf(c, c.Open(to))
	if count := len(receipts) + len(replaced); count > 0 {
		if err := cmp.Or(checkRepeats(from, count), checkRepeats(to, count)); err != nil {
			return false, err
		}
	}
	source = c.Open(from)
	for _, receipt := range receipts {
		source.DeleteReceipt(receipt.ID)
	}
	source.Delete()

	target := c.Open(to)
	for _, receipt := range replaced {
		// The ID stays known, so that a refund under it is not taken for one with an ID of its own.
		receipt.Returnable = 0
		target.StoreReceiptUntil(receipt.ID, receipt.Receipt, receipt.KeptUntil)
	}
	for _, receipt := range receipts {
		target.StoreReceiptUntil(receipt.ID, receipt.Receipt, receipt.KeptUntil)
	}
	if target.Exists() {
		target.Delete()
	}
	if object != nil {
		target.StoreObject(kind, expiresAt, object)
	} else {
		target.Put(kind, expiresAt, value)
	}
	return true, nil
}

func receiptsOf(c *command.Context, key *keyspace.Key) []keyspace.StoredReceipt {
	if !key.Kind().HasReceipts() {
		return nil
	}
	receipts, examined := key.Receipts()
	c.NoteSearch(examined)
	return receipts
}

// noteDeletion logs the deletion of a limiter or a subject as a reset. The decision log leaves out
// keys of Redis's types.
func noteDeletion(c *command.Context, name []byte, kind keyspace.Kind) {
	switch kind {
	case keyspace.Limiter, keyspace.Concurrency:
		c.LogEvent(event.Event{Kind: event.Reset, Key: name})
	case keyspace.Subject:
		if policyName, _, subjectName, ok := policy.ParseKey(name); ok && c.Policies.Find(policyName) != nil {
			c.LogEvent(event.Event{Kind: event.Reset, Key: subjectName, Policy: string(policyName)})
		}
	}
}

func sumOverKeys(c *command.Context) error {
	parts, _ := c.SplitByKey(c.Args[1:], 1)
	replies, err := c.Gather(parts)
	if err == nil {
		command.SumReplies(c, replies)
	}
	return err
}
