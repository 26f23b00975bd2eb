package shard

import (
	"context"
	"errors"
	"time"

	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/record"
	"github.com/sluicedb/sluice/shard/frame"
)

// A dump walks through the shards of a group, and then its scripts.
type dump struct {
	group *Group
	// number is the shard that it has got to, and end is where it stops.
	number, end int
	current     *keyspace.Dump
}

// newDump needs one of the group's shards to be held.
func (g *Group) newDump() dump { return dump{group: g, number: g.extent.First, end: g.extent.End} }

// step appends about size bytes of records. The shard with the dump's number must be held.
func (d *dump) step(records []byte, size int, now int64) []byte {
	if d.current == nil {
		d.current = d.group.set.shards[d.number].keyspace.Dump()
	}
	records, done := d.current.Step(records, size, now)
	if !done {
		return records
	}
	if d.number, d.current = d.number+1, nil; d.done() {
		for _, source := range d.group.scripts.loaded() {
			records = (&record.Record{Op: record.Script, Value: []byte(source)}).AppendTo(records)
		}
	}
	return records
}

func (d *dump) done() bool { return d.number == d.end }

func (d *dump) close() {
	if d.current != nil {
		d.current.Close()
	}
}

const (
	// A step of a scan holds one shard while it writes this much, for about 0.1 ms.
	scanStep = 64 << 10
	// A paced scan rests after working this long, so that calls seldom wait for it.
	scanWork = 250 * time.Microsecond
)

var errShardLeft = errors.New("a shard left the group during the scan")

// Scan gives sink the group's whole state as records, in steps between which calls run.
func (g *Group) Scan(ctx context.Context, sink frame.Sink) error {
	var d dump
	g.Hold(func(time.Duration) { d = g.newDump() })
	defer d.close()
	var records []byte
	for rested, uses := time.Now(), g.set.uses.Load(); !d.done(); {
		held := &g.set.shards[d.number]
		if held.writer.Lock(); held.group != g {
			held.writer.Unlock()
			return errShardLeft
		}
		now := held.sweepTime()
		records = d.step(records[:0], scanStep, now)
		held.writer.Unlock()

		if err := sink(records, now); err != nil {
			return err
		}
		if time.Since(rested) > scanWork && g.set.uses.Load() != uses {
			uses = g.set.uses.Load()
			time.Sleep(busyRest)
			rested = time.Now()
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}
