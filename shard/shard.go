// Package shard runs commands on a node's shards.
//
// A shard has one writer at a time: whoever holds it. That is the goroutine
// that read the commands, which takes the shard once for a whole batch. Handing
// the batch to another goroutine would cost a wake-up, which is dearer than
// running it. No key has a lock.
//
// A group is the shards that share a log and a clock, so that one change can
// span them. A lone node has one group. In a cluster, each replica is a group.
//
// Whoever needs several shards takes them in ascending order. A script that
// finds it needs more takes them only if they are free.
package shard

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/command/catalog"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/internal/wakeup"
	"github.com/sluicedb/sluice/memory"
)

// A Clock tells the time since the Unix epoch.
type Clock func() time.Duration

type shard struct {
	writer   sync.Mutex
	keyspace *keyspace.Keyspace
	// group is nil while a cluster's node has no replica of the shard.
	group *Group
	// now never runs backwards, whatever the clock does, except in a step that moves the keys too.
	now time.Duration
	// tidied is when dropAbandoned last looked.
	abandonedChecked time.Duration
	keys             atomic.Int64

	_ [64]byte // keeps neighbouring shards' locks out of one cache line
}

// A Set is the shards of one node. It is safe for concurrent use.
type Set struct {
	shards         []shard
	keyspaces      keyspace.Shards
	scripts        scriptStore
	slowScriptGate slowScriptGate
	counts         Counts
	published      messageQueue
	// activity counts batches and replays, so that a scan can tell whether it is delaying other work.
	activity atomic.Int64
	// legacyAddresses is what LegacyAddressesLoaded returns.
	legacyAddresses wakeup.Signal

	// A lone node has lone, and a cluster's node has router.
	lone   *Group
	router Router
}

// LoneShards returns how many shards suit a lone node with this many event loops.
// A loop then seldom finds all of its shards taken.
func LoneShards(loops int) int {
	const most = 64
	if loops == 1 {
		return 1
	}
	return min(4*loops, most)
}

// NewSet returns a lone node's shards, which are empty and share a memory budget.
func NewSet(count int, budget *memory.Budget, clock Clock) *Set {
	set := newSet(count, budget)
	set.lone, _ = set.AddGroup(command.Extent{End: count}, clock, nil) // no other group is in its way
	set.lone.Serve(nil)
	return set
}

// NewClusterSet returns the shards of a cluster's node, which belong to no group yet.
func NewClusterSet(count int, budget *memory.Budget) *Set {
	set := newSet(count, budget)
	set.keyspaces.BySlot = true
	return set
}

func newSet(count int, budget *memory.Budget) *Set {
	set := &Set{shards: make([]shard, count), scripts: newScriptStore(), slowScriptGate: slowScriptGate{taken: make(chan struct{}, 1)}}
	set.legacyAddresses = wakeup.NewSignal()
	for i := range set.shards {
		set.shards[i].keyspace = keyspace.New(budget)
		set.shards[i].keyspace.OnLegacyAddress = set.legacyAddresses.Send
		set.keyspaces.All = append(set.keyspaces.All, set.shards[i].keyspace)
	}
	return set
}

// Lone returns the one group of a lone node.
func (s *Set) Lone() *Group { return s.lone }

// SetRouter must come before a cluster's node makes any batch.
func (s *Set) SetRouter(router Router) { s.router = router }

// End frees what a caller that has left holds in the shards.
func (s *Set) End(caller *Caller) {
	watches := caller.End(nil)
	s.unwatch(watches)
	if s.router != nil {
		s.router.Release(append(catalog.Table.Unwatch(watches), catalog.Table.CancelBackup(&caller.Session)...))
	} else {
		s.lone.backups.Cancel(caller.BackupToken())
	}
}

func (s *Set) unwatch(watches []command.Watch) {
	for _, watch := range watches {
		shard := &s.shards[watch.Shard]
		shard.writer.Lock()
		shard.keyspace.Unwatch(watch.Token)
		shard.writer.Unlock()
	}
}

// ForgetEvaluatedScripts is this node's part of a SCRIPT FLUSH that another node was sent.
func (s *Set) ForgetEvaluatedScripts() { s.scripts.ForgetEvaluated() }

// Len returns the number of shards.
func (s *Set) Len() int { return len(s.shards) }

// Counts returns the totals of the set's batches.
func (s *Set) Counts() *Counts { return &s.counts }

// Keys returns the number of keys in all shards.
func (s *Set) Keys() (total int) {
	for number := range s.shards {
		total += s.KeysIn(number)
	}
	return total
}

// ExpiredKeys returns how many keys the node has removed after they expired.
func (s *Set) ExpiredKeys() (total int64) {
	for _, shard := range s.keyspaces.All {
		total += shard.Swept()
	}
	return total
}

// KeysIn returns the number of a shard's keys in all databases, or the last count
// if the shard is busy: a long command must not make a node look dead.
func (s *Set) KeysIn(number int) int {
	shard := &s.shards[number]
	if shard.writer.TryLock() {
		count := 0
		for db := range keyspace.Databases {
			count += shard.keyspace.DB(db).Len()
		}
		shard.keys.Store(int64(count))
		shard.writer.Unlock()
	}
	return int(shard.keys.Load())
}

// Close frees a lone node's memory. Nothing may use the set afterwards.
func (s *Set) Close() { s.lone.Close() }

// tick brings a shard that the caller holds up to its group's clock.
func (s *shard) tick() time.Duration {
	s.now = max(s.now, s.group.clock())
	return s.now
}

// expiryTime returns the time by which keys that no call has asked for are gone.
// In a cluster that is the logged time, on the leader too: no replica may drop
// a key that a later leader could still take to be alive.
func (s *shard) expiryTime() int64 {
	if logged := s.group.logged; logged != nil {
		return logged().Milliseconds()
	}
	return s.now.Milliseconds()
}
