package shard

import (
	"context"
	"errors"
	"time"

	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/record"
	"github.com/sluicedb/sluice/shard/frame"
)

// A groupScan turns a group's state into records, in steps: first its shards, and then its scripts.
type groupScan struct {
	group *Group
	// number is the shard that it has got to, and end is where it stops.
	number, end int
	current     *keyspace.Dump
}

// newScan starts a scan. One of the group's shards must be held.
func (g *Group) newScan() groupScan {
	return groupScan{group: g, number: g.extent.First, end: g.extent.End}
}

// step appends about size bytes of records. The shard that the scan has got to must be held.
func (scan *groupScan) step(records []byte, size int, now int64) []byte {
	if scan.current == nil {
		scan.current = scan.group.set.shards[scan.number].keyspace.Dump()
	}
	records, done := scan.current.Step(records, size, now)
	if !done {
		return records
	}
	scan.number++
	scan.current = nil
	if scan.done() {
		for _, source := range scan.group.scripts.loaded() {
			records = (&record.Record{Op: record.Script, Value: []byte(source)}).AppendTo(records)
		}
	}
	return records
}

func (scan *groupScan) done() bool { return scan.number == scan.end }

func (scan *groupScan) close() {
	if scan.current != nil {
		scan.current.Close()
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
	var scan groupScan
	g.Hold(func(time.Duration) { scan = g.newScan() })
	defer scan.close()
	var records []byte
	for rested, activity := time.Now(), g.set.activity.Load(); !scan.done(); {
		held := &g.set.shards[scan.number]
		held.writer.Lock()
		if held.group != g {
			held.writer.Unlock()
			return errShardLeft
		}
		now := held.sweepTime()
		records = scan.step(records[:0], scanStep, now)
		held.writer.Unlock()

		if err := sink(records, now); err != nil {
			return err
		}
		if time.Since(rested) > scanWork && g.set.activity.Load() != activity {
			activity = g.set.activity.Load()
			time.Sleep(busyRest)
			rested = time.Now()
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}
