package client

import (
	"slices"
	"time"

	"github.com/sluicedb/sluice/protocol"
)

// routes are the working connections and the slot map at one moment. They are replaced as a whole,
// so that a call can read them without a lock.
type routes struct {
	// connections start with those to the addresses that the user gave.
	connections []*connection
	slots       []slotRange
	// err is why there is no connection, and expectedBy is the time until which one is worth
	// waiting for.
	err        error
	expectedBy clockTime
	// replaced is closed when newer routes are published.
	replaced chan struct{}
}

// pick returns the connection for a key, or nil. Any node of a cluster can take
// any call, so the slot map only saves a hop. A node that can reach the leaders
// comes before one that cannot, whatever the map says.
func (r *routes) pick(key string) (best *connection) {
	if len(r.connections) == 1 {
		return r.connections[0]
	}
	leaderID, bestRank := r.leaderOf(key), 0
	for _, c := range r.connections {
		rank := 1
		if c.nodeID == leaderID {
			rank++
		}
		if !c.leaderless.Load() {
			rank += 2
		}
		if rank > bestRank {
			best, bestRank = c, rank
		}
	}
	return best
}

func (r *routes) leaderOf(key string) string {
	i, _ := slices.BinarySearchFunc(r.slots, protocol.Slot([]byte(key)), func(run slotRange, slot int) int { return run.last - slot })
	if i == len(r.slots) {
		return ""
	}
	return r.slots[i].leaderID
}

// reachLeaders reports whether some connection leads to a node that can have calls decided.
func (r *routes) reachLeaders() bool {
	return slices.ContainsFunc(r.connections, func(c *connection) bool { return !c.leaderless.Load() })
}

// awaitChange waits for newer routes, and reports whether there are any. It gives up at the
// deadline, when no connection is expected any more, or when done is closed.
func (r *routes) awaitChange(done <-chan struct{}, deadline clockTime) bool {
	if wait := min(deadline, r.expectedBy) - clock(); wait > 0 {
		select {
		case <-r.replaced:
		case <-time.After(wait):
		case <-done:
			return false
		}
	}
	return isClosed(r.replaced)
}
