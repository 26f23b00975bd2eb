package command

import (
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/sluicedb/sluice/engine/record"
	"github.com/sluicedb/sluice/engine/replay"
)

var transferCommands = []*Spec{
	{
		Name: "sluice.dump", Syntax: "[CONTINUE|CANCEL]", Arity: -1, Flags: Reads | Everywhere | Admin | NoScript | immediate | alwaysSpread, run: dump, spread: spreadDump,
		Summary: "Returns the next part of a backup: whether it is the last, the time, and records. Use sluice backup.",
	},
	{
		Name: "sluice.load", Syntax: "records", Arity: 2, Flags: Writes | Everywhere | Admin | NoScript, run: load, spread: spreadLoad,
		Summary: "Loads a part of a backup. Use sluice restore.",
	},
}

// Backups streams a group's state. All its shards must be held.
type Backups interface {
	// Next continues the backup that a token names, or else starts it if it may.
	Next(token uint64, mayStart bool, now int64) (records []byte, last bool, err error)
	// Cancel ends that backup, if it is running.
	Cancel(token uint64)
}

// A backup is a session's place in SLUICE.DUMP.
type backup struct {
	// token is 0 until the session has asked for one.
	token uint64
	// In a cluster, group is the one that is being read, if one is, and time the latest of any group.
	group Extent
	time  int64
}

func (s *Session) backupToken() uint64 {
	if s.backup.token == 0 {
		s.backup.token = rand.Uint64() | 1
	}
	return s.backup.token
}

// BackupToken names the backup that the session may have left running, or is 0.
func (s *Session) BackupToken() uint64 { return s.backup.token }

// CancelBackup returns the request that ends the session's backup in a cluster, if one is running.
func (s *Session) CancelBackup() []Request {
	if s.backup.group == (Extent{}) {
		return nil
	}
	return []Request{{Profile: &Profile{User: clusterUser}, Call: newCall("sluice.dump", []byte("cancel")), Token: s.backup.token, Part: s.backup.group}}
}

func dump(c *Context) error {
	options := c.args[1:]
	switch {
	case c.Session.transaction != nil:
		return errors.New("ERR SLUICE.DUMP inside MULTI is not allowed")
	case len(options) == 1 && is(options[0], "cancel"):
		c.Backups.Cancel(c.Session.backupToken())
		c.Reply.OK()
		return nil
	case len(options) > 1 || len(options) == 1 && !is(options[0], "continue"):
		return errSyntax
	}
	records, last, err := c.Backups.Next(c.Session.backupToken(), len(options) == 0, c.Now)
	if err != nil {
		return fmt.Errorf("ERR %w", err)
	}
	c.replyDump(last, c.Now, records)
	return nil
}

func (c *Context) replyDump(last bool, at int64, records []byte) {
	c.Reply.Array(3)
	c.Reply.Flag(last)
	c.Reply.Int(at)
	c.Reply.Bulk(records)
}

// spreadDump streams one group after the other from its leader, so each group is
// as of one instant, but not all as of the same.
func spreadDump(c *Context) error {
	if c.spreading.Part != (Extent{}) {
		return errors.New("the group has been split")
	}
	if len(c.args) > 1 {
		return errSyntax
	}
	b, layout := &c.Session.backup, c.Cluster.Layout()
	part := c.newPart(newCall("sluice.dump", []byte("continue")))
	if b.group.End == b.group.First {
		b.group, part.Call = layout.Groups[layout.OfShard(b.group.End)], newCall("sluice.dump")
	}
	part.Token, part.Part = c.Session.backupToken(), b.group
	replies, err := c.gather([]Request{part})
	if err != nil {
		*b = backup{}
		return fmt.Errorf("ERR the backup broke off, and must be started again: %s", err.Error())
	}
	groupDone, at, records := nextItem(&replies[0]).Int() == 1, nextItem(&replies[0]).Int(), nextItem(&replies[0]).Data
	// The groups have their own clocks, and no record may be later than the backup.
	b.time = max(b.time, at)
	last := groupDone && b.group.End == layout.Shards()
	c.replyDump(last, b.time, records)
	if last {
		*b = backup{}
	} else if groupDone {
		b.group.First = b.group.End
	}
	return nil
}

func load(c *Context) error {
	for _, shard := range c.Shards.Own() {
		if shard.DB(c.Session.DB).Full() {
			return errOutOfMemory
		}
	}
	err := replay.Validate(c.args[1], c.Now)
	if err == nil {
		err = replay.Target{Shards: c.Shards, Scripts: c.Scripts, Recorder: c.Recorder}.Apply(c.args[1])
	}
	if err != nil {
		return fmt.Errorf("ERR %w", err)
	}
	c.Reply.OK()
	return nil
}

// spreadLoad sends each record to its key's group, and each script to all.
func spreadLoad(c *Context) error {
	layout := c.Cluster.Layout()
	byGroup := make([][]byte, len(layout.Groups))
	for records := c.args[1]; len(records) > 0; {
		var change record.Record
		rest, err := change.Decode(records)
		if err != nil {
			return fmt.Errorf("ERR %w", err)
		}
		first, last := 0, len(byGroup)-1
		if change.HasKey() {
			first = layout.OfKey(change.Key)
			last = first
		}
		for group := first; group <= last; group++ {
			byGroup[group] = append(byGroup[group], records[:len(records)-len(rest)]...)
		}
		records = rest
	}
	var parts []Request
	for group, records := range byGroup {
		if records != nil && c.covers(layout.Groups[group]) {
			part := c.newPart(newCall("sluice.load", records))
			part.Part = layout.Groups[group]
			parts = append(parts, part)
		}
	}
	if err := c.runParts(parts); err != nil {
		return err
	}
	c.Reply.OK()
	return nil
}
