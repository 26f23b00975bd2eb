package command

import (
	"bytes"
	"errors"
)

var keyCommands = []*Spec{
	{Name: "del", Syntax: "key...", Arity: -2, Keys: allKeys, Flags: Writes, run: del, spread: sumOverKeys, Summary: "Deletes keys, which resets limiters."},
	{Name: "exists", Syntax: "key...", Arity: -2, Keys: allKeys, Flags: Reads, run: exists, spread: sumOverKeys, Summary: "Counts the keys that exist."},
	{Name: "type", Syntax: "key", Arity: 2, Keys: oneKey, Flags: Reads, run: keyType, Summary: "Returns the kind of a key."},
	{Name: "unlink", Syntax: "key...", Arity: -2, Keys: allKeys, Flags: Writes, run: del, spread: sumOverKeys, Summary: "Deletes keys, as DEL does."},
	{Name: "touch", Syntax: "key...", Arity: -2, Keys: allKeys, Flags: Reads, run: exists, spread: sumOverKeys, Summary: "Counts the keys that exist, as EXISTS does."},
	{Name: "rename", Syntax: "key newkey", Arity: 3, Keys: twoKeys, Flags: Writes, run: rename, Summary: "Renames a key, and replaces any of that name."},
	{Name: "renamenx", Syntax: "key newkey", Arity: 3, Keys: twoKeys, Flags: Writes, run: renameIfAbsent, Summary: "Renames a key if the name is free."},
}

var twoKeys = KeyRange{First: 1, Last: 2, Step: 1}

var errNoSuchKey = errors.New("ERR no such key")

func del(c *Context) error {
	var deleted int64
	for _, name := range c.args[1:] {
		if key := c.open(name); key.Exists() {
			if c.events != nil {
				c.noteDeletion(name, key.Kind())
			}
			key.Delete()
			deleted++
		}
	}
	c.Reply.Int(deleted)
	return nil
}

func exists(c *Context) error {
	var found int64
	for _, name := range c.args[1:] {
		if c.open(name).Exists() {
			found++
		}
	}
	c.Reply.Int(found)
	return nil
}

func keyType(c *Context) error {
	c.Reply.Status(c.open(c.args[1]).Kind().String())
	return nil
}

func rename(c *Context) error {
	if _, err := c.move(c.args[1], c.args[2], true); err != nil {
		return err
	}
	c.Reply.OK()
	return nil
}

func renameIfAbsent(c *Context) error {
	moved, err := c.move(c.args[1], c.args[2], false)
	if err != nil {
		return err
	}
	c.Reply.Flag(moved)
	return nil
}

func (c *Context) move(from, to []byte, replace bool) (moved bool, err error) {
	if !c.open(from).Exists() {
		return false, errNoSuchKey
	}
	switch target := c.open(to); {
	case bytes.Equal(from, to), target.Exists() && !replace:
		return false, nil
	case !target.Exists() && len(to) > len(from):
		if err := checkRoom(target); err != nil {
			return false, err
		}
	}
	source := c.open(from)
	kind, expiresAt, object, value := source.Kind(), source.ExpiresAt(), source.Object(), bytes.Clone(source.Value())
	if object != nil {
		if err := checkRepeats(to, object.Len()); err != nil {
			return false, err
		}
	}
	source.Delete()

	target := c.open(to)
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
