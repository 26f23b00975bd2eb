package node

import (
	"errors"
	"fmt"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/record"
	"github.com/sluicedb/sluice/engine/replay"
)

var transferCommands = []*command.Spec{
	{
		Name: "sluice.dump", Syntax: "[CONTINUE|CANCEL]", Arity: -1, Flags: command.Reads | command.Everywhere | command.Admin | command.NoScript | command.NotQueued | command.AlwaysSpread, Run: dump, Spread: spreadDump,
		Summary: "Returns the next part of a backup: whether it is the last, the time, and records. Use sluice backup.",
	},
	{
		Name: "sluice.load", Syntax: "records", Arity: 2, Flags: command.Writes | command.Everywhere | command.Admin | command.NoScript, Run: load, Spread: spreadLoad,
		Summary: "Loads a part of a backup. Use sluice restore.",
	},
}

func dump(c *command.Context) error {
	options := c.Args[1:]
	switch {
	case c.Session.InTransaction():
		return errors.New("ERR SLUICE.DUMP inside MULTI is not allowed")
	case len(options) == 1 && command.IsWord(options[0], "cancel"):
		c.Backups.Cancel(c.Session.EnsureBackupToken())
		c.Reply.OK()
		return nil
	case len(options) > 1 || len(options) == 1 && !command.IsWord(options[0], "continue"):
		return command.ErrSyntax
	}
	records, last, err := c.Backups.Next(c.Session.EnsureBackupToken(), len(options) == 0, c.Now)
	if err != nil {
		return fmt.Errorf("ERR %w", err)
	}
	replyDump(c, last, c.Now, records)
	return nil
}

func replyDump(c *command.Context, last bool, at int64, records []byte) {
	c.Reply.Array(3)
	c.Reply.Flag(last)
	c.Reply.Int(at)
	c.Reply.Bulk(records)
}

// spreadDump streams one group after the other from its leader, so each group is
// as of one instant, but not all as of the same.
func spreadDump(c *command.Context) error {
	if c.Spreading.Part != (command.Extent{}) {
		return errors.New("the group has been split")
	}
	if len(c.Args) > 1 {
		return command.ErrSyntax
	}
	b, layout := &c.Session.Backup, c.Cluster.Layout()
	part := c.NewPart(c.Table.NewCall("sluice.dump", []byte("continue")))
	if b.Group.End == b.Group.First {
		b.Group, part.Call = layout.Groups[layout.OfShard(b.Group.End)], c.Table.NewCall("sluice.dump")
	}
	part.Token, part.Part = c.Session.EnsureBackupToken(), b.Group
	replies, err := c.Gather([]command.Request{part})
	if err != nil {
		*b = command.BackupProgress{}
		return fmt.Errorf("ERR the backup broke off, and must be started again: %s", err.Error())
	}
	groupDone, at, records := command.NextItem(&replies[0]).Int() == 1, command.NextItem(&replies[0]).Int(), command.NextItem(&replies[0]).Data
	// The groups have their own clocks, and no record may be later than the backup.
	b.Time = max(b.Time, at)
	last := groupDone && b.Group.End == layout.Shards()
	replyDump(c, last, b.Time, records)
	if last {
		*b = command.BackupProgress{}
	} else if groupDone {
		b.Group.First = b.Group.End
	}
	return nil
}

func load(c *command.Context) error {
	for _, shard := range c.Shards.Own() {
		if shard.DB(c.Session.DB).Full() {
			return command.ErrOutOfMemory
		}
	}
	err := replay.Validate(c.Args[1], c.Now)
	if err == nil {
		err = replay.Target{Shards: c.Shards, Scripts: c.Scripts, Recorder: c.Recorder}.Apply(c.Args[1])
	}
	if err != nil {
		return fmt.Errorf("ERR %w", err)
	}
	c.Reply.OK()
	return nil
}

// spreadLoad sends each record to its key's group, and each script to all.
func spreadLoad(c *command.Context) error {
	layout := c.Cluster.Layout()
	byGroup := make([][]byte, len(layout.Groups))
	for records := c.Args[1]; len(records) > 0; {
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
	var parts []command.Request
	for group, records := range byGroup {
		if records != nil && c.Covers(layout.Groups[group]) {
			part := c.NewPart(c.Table.NewCall("sluice.load", records))
			part.Part = layout.Groups[group]
			parts = append(parts, part)
		}
	}
	if err := c.RunParts(parts); err != nil {
		return err
	}
	c.Reply.OK()
	return nil
}
