package shard

import (
	"context"
	"time"

	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/internal/wakeup"
	"github.com/sluicedb/sluice/memory"
)

const (
	// A step holds one shard for about this long at most.
	sweepStep = 500 * time.Microsecond
	// The rest between steps is short while many keys have expired, and long otherwise.
	busyRest = time.Millisecond
	idleRest = 200 * time.Millisecond
	// A step goes on while at least one record in expiredOneIn turns out to have expired.
	expiredOneIn = 16

	sweepEffort  = 1024 // records, between looks at the time
	pagesPerTrim = 512
)

// Reclaim removes expired keys in small steps, and hands their memory back to
// the system, until ctx is done.
func (s *Set) Reclaim(ctx context.Context) {
	for next, idleShards := 0, 0; ctx.Err() == nil; next = (next + 1) % len(s.shards) {
		if s.shards[next].sweep() {
			idleShards = 0
			time.Sleep(busyRest)
			continue
		}
		idleShards++
		if idleShards == len(s.shards) {
			idleShards = 0
			memory.Trim(pagesPerTrim)
			time.Sleep(wakeup.UntilNext(idleRest))
		}
	}
}

// sweep removes expired keys for one step, and reports whether it stopped for lack of time.
func (s *shard) sweep() (more bool) {
	s.writer.Lock()
	defer s.writer.Unlock()
	if s.group == nil {
		return false
	}
	if s.group.logged != nil {
		s.dropAbandoned()
	}
	now, deadline := s.sweepTime(), time.Now().Add(sweepStep)
	for number := range keyspace.Databases {
		for {
			examined, removed := s.keyspace.DB(number).Sweep(now, sweepEffort)
			if removed == 0 || removed*expiredOneIn < examined {
				break
			}
			if time.Now().After(deadline) {
				more = true
				break
			}
		}
	}
	return more
}

// sweepTime is expiryTime for a shard that no call has just brought up to the clock.
func (s *shard) sweepTime() int64 {
	if s.group.logged == nil {
		s.tick()
	}
	return s.expiryTime()
}

// In a cluster, watches and backups are ended by the node that their client is connected to. That node
// may have gone, so they are dropped once they have been unused for abandonedAfter.
const abandonedAfter = 5 * time.Minute

func (s *shard) dropAbandoned() {
	now := s.group.clock()
	if (now - s.abandonedChecked).Abs() < abandonedAfter/5 {
		return
	}
	s.abandonedChecked = now
	before := (now - abandonedAfter).Milliseconds()
	s.keyspace.UnwatchBefore(before)
	s.group.backups.cancelIf(func(b *backup) bool { return b.used < before })
}
