package raft

import (
	"sync"
	"time"

	"github.com/sluicedb/sluice/raft/replica"
	"github.com/sluicedb/sluice/shard"
)

// wallReadings keeps the last reading of each member's wall clock. Readings come with the
// reports that nodes ask of each other anyway, so they cost no message and no write.
type wallReadings struct {
	mutex sync.Mutex
	byID  map[string]shard.Span
}

// note takes what a member's wall clock showed at some time since asked.
func (w *wallReadings) note(id string, shown time.Duration, asked time.Time) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.byID == nil {
		w.byID = make(map[string]shard.Span)
	}
	w.byID[id] = shard.NewSpan(shown, asked, time.Now())
}

// readWalls is replica.Config.Walls.
func (n *Node) readWalls() (readings []shard.Span, members int) {
	self, roster := n.ID(), n.roster.Load()
	own := n.config.Wall.Read()
	readings, members = append(readings, own), 1
	if roster == nil {
		return readings, members
	}
	n.wallReadings.mutex.Lock()
	defer n.wallReadings.mutex.Unlock()
	for _, member := range roster.Members {
		if member.ID == self {
			continue
		}
		members++
		if reading, found := n.wallReadings.byID[member.ID]; found && own.At.Sub(reading.At) < replica.ReadingLifetime {
			readings = append(readings, reading.AsOf(own.At))
		}
	}
	return readings, members
}

// Now returns the time for a call that runs in no group. That is the first group's
// time if this node knows it, and otherwise the nearest to its own that a majority allows.
func (n *Node) Now() time.Duration {
	if hosted := n.Replica(0); hosted != nil {
		if now, known := hosted.Now(); known {
			return now
		}
	}
	readings, members := n.readWalls()
	own := readings[0].Earliest
	if agreed, found := replica.Agree(readings, members); found {
		return own + agreed.Offset(own)
	}
	return own
}
