package shard

import (
	"errors"
	"math"
	"time"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/replay"
	"github.com/sluicedb/sluice/shard/commit"
)

// A Group is a run of shards that share a log and a clock. It is safe for concurrent use.
type Group struct {
	set     *Set
	clock   Clock
	logged  Clock // nil on a lone node
	onStep  func(by time.Duration)
	scripts groupScripts
	backups backups

	// These change only while all the group's shards are held, so any one is enough to read them.
	extent  command.Extent
	serving bool
	log     commit.Log // nil if nothing is kept
}

// ErrTaken means that a shard belongs to another of the node's groups.
var ErrTaken = errors.New("another group still has these shards")

// AddGroup makes a group of shards that have none. logged tells the time of the
// last change in its log. Calls do not run in the group until Serve.
func (s *Set) AddGroup(extent command.Extent, clock, logged Clock) (*Group, error) {
	shards := s.shards[extent.First:extent.End]
	lockAll(shards)
	defer unlockAll(shards)
	for i := range shards {
		if shards[i].group != nil {
			return nil, ErrTaken
		}
	}
	return s.newGroup(extent, clock, logged), nil
}

// newGroup takes over shards that the caller holds.
func (s *Set) newGroup(extent command.Extent, clock, logged Clock) *Group {
	g := &Group{set: s, extent: extent, clock: clock, logged: logged, scripts: groupScripts{&s.scripts, extent.Group}}
	g.backups.group = g
	for number := extent.First; number < extent.End; number++ {
		s.shards[number].group = g
	}
	return g
}

func lockAll(shards []shard) {
	for i := range shards {
		shards[i].writer.Lock()
	}
}

func unlockAll(shards []shard) {
	for i := range shards {
		shards[i].writer.Unlock()
	}
}

// lock locks all the group's shards, and returns them. It can read the extent once it has the first,
// because that shard never leaves the group.
func (g *Group) lock() []shard {
	first := g.extent.First
	g.set.shards[first].writer.Lock()
	lockAll(g.set.shards[first+1 : g.extent.End])
	return g.set.shards[first:g.extent.End]
}

func (g *Group) keyspaces() keyspace.Shards {
	shards := g.set.keyspaces
	shards.First, shards.End = g.extent.First, g.extent.End
	return shards
}

// Serve lets calls run in the group, and has their changes go to log, which may be nil.
func (g *Group) Serve(log commit.Log) {
	defer unlockAll(g.lock())
	g.serving, g.log = true, log
}

// StopServing returns once no call is running in the group, and lets no more run.
func (g *Group) StopServing() {
	defer unlockAll(g.lock())
	g.serving, g.log = false, nil
	// A backup would miss the changes that come from now on.
	g.backups.cancelIf(func(*backup) bool { return true })
}

// Hold calls do while no call is running. No earlier call has seen a time after now, and no later call
// will see one before it.
func (g *Group) Hold(do func(now time.Duration)) {
	shards := g.lock()
	defer unlockAll(shards)
	now := g.clock()
	for i := range shards {
		now = max(now, shards[i].now)
	}
	for i := range shards {
		shards[i].now = now
	}
	do(now)
}

// Replay is a frame.Sink that applies records.
func (g *Group) Replay(records []byte, at int64) error {
	g.set.activity.Add(1)
	shards := g.lock()
	defer unlockAll(shards)
	return g.apply(shards, records, at)
}

// apply is Replay for a caller that holds the shards. If the records have a step, at is a time after it.
func (g *Group) apply(shards []shard, records []byte, at int64) error {
	for i := range shards {
		shards[i].keyspace.SetRecorder(nil)
	}
	err := replay.Target{Shards: g.keyspaces(), Scripts: loggedScripts{&g.scripts}, OnStep: g.stepped}.Apply(records)
	for i := range shards {
		shards[i].now = max(shards[i].now, time.Duration(at)*time.Millisecond)
	}
	return err
}

// OnStep has move called for each step of the clock that the group makes or replays.
// It must move the group's clocks by that much. No call or sweep runs meanwhile.
func (g *Group) OnStep(move func(by time.Duration)) {
	defer unlockAll(g.lock())
	g.onStep = move
}

func (g *Group) stepped(step limiter.Step) {
	for number := g.extent.First; number < g.extent.End; number++ {
		g.set.shards[number].now = time.Duration(step.To) * time.Millisecond
	}
	if g.onStep != nil {
		g.onStep(time.Duration(step.To-step.From) * time.Millisecond)
	}
}

// NewStep returns the record that moves a clock which reads now, and the time in milliseconds after it.
func NewStep(now, by time.Duration) (record []byte, to int64) {
	step := limiter.Step{From: now.Milliseconds(), To: now.Milliseconds() + by.Milliseconds()}
	return replay.AppendStep(nil, step), step.To
}

// Replayed returns the latest time that Replay was given.
func (g *Group) Replayed() time.Duration {
	shards := g.lock()
	defer unlockAll(shards)
	return shards[0].now
}

// ClockOffset returns how far the wall clock is ahead of the group's.
func (g *Group) ClockOffset() time.Duration { return WallClock(nil).Now() - g.clock() }

// Due reports whether a key has expired by the group's clock. In a cluster, such a key is removed only
// once the logged time has passed it too.
func (g *Group) Due() (due bool) {
	shards := g.lock()
	defer unlockAll(shards)
	now := g.clock().Milliseconds()
	for i := range shards {
		due = due || shards[i].keyspace.Due(now)
	}
	return due
}

// Watches returns records that pass the group's watches on to its other replicas.
func (g *Group) Watches() (records []byte) {
	shards := g.lock()
	defer unlockAll(shards)
	for i := range shards {
		records = shards[i].keyspace.AppendWatches(records, shards[i].now.Milliseconds())
	}
	return records
}

// Clear empties the group, and records nothing.
func (g *Group) Clear() {
	shards := g.lock()
	defer unlockAll(shards)
	for i := range shards {
		shards[i].clear()
	}
	g.scripts.Flush()
}

func (s *shard) clear() {
	s.keyspace.SetRecorder(nil)
	s.keyspace.UnwatchBefore(math.MaxInt64)
	s.keyspace.Clear()
	s.now = 0
}

// Split makes the shards from first on a new group, with their keys and watches
// and with this group's scripts. It copies nothing. The group must not be serving.
func (g *Group) Split(number, first int, clock, logged Clock) *Group {
	defer unlockAll(g.lock())
	added := g.set.newGroup(command.Extent{Group: number, First: first, End: g.extent.End}, clock, logged)
	g.extent.End = first
	for _, source := range g.scripts.loaded() {
		_, _ = added.scripts.Load([]byte(source)) // it has been compiled already
	}
	return added
}

// Shrink empties the shards from end on, and leaves them to no group. The group must not be serving.
func (g *Group) Shrink(end int) {
	shards := g.lock()
	defer unlockAll(shards)
	for i := end - g.extent.First; i < len(shards); i++ {
		shards[i].clear()
		shards[i].group = nil
	}
	g.extent.End = min(g.extent.End, end)
}

// Close frees the group's memory and its shards. Nothing may use it afterwards.
func (g *Group) Close() {
	g.StopServing()
	g.scripts.Flush()
	g.Shrink(g.extent.First)
}
