package raft

import (
	"encoding/json"
	"sync"

	"github.com/sluicedb/sluice/raft/group"
	"github.com/sluicedb/sluice/raft/store"
	"github.com/sluicedb/sluice/shard/frame"
)

// rosterNumber stands for the roster's group among the others.
const rosterNumber = -1

// rosterGroup is a node's member of the group that keeps the roster, and its group.Machine.
type rosterGroup struct {
	*group.Group
	node *Node
	log  *store.Log

	mutex   sync.Mutex
	current *roster
	// applied is the index of the last change, be it made or refused.
	applied uint64
}

// Apply returns the error of a change that it refuses, or nil.
func (g *rosterGroup) Apply(index, _ uint64, command []byte) error {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	// A store that has failed may have skipped an entry, so nothing more is applied.
	if err := g.log.Store().Err(); err != nil {
		return err
	}
	g.applied = index
	var change Change
	if err := json.Unmarshal(command, &change); err != nil {
		return err
	}
	changed, err := g.current.with(change, g.node.identity.get().clusterSpec)
	if err != nil {
		return err
	}
	changed.Index, g.current = index, changed
	g.node.publishRoster(changed)
	return nil
}

// Restore loads the snapshot, if there is one.
func (g *rosterGroup) Restore() (err error) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	restored := &roster{Members: g.node.identity.get().Founders}
	g.applied, err = g.log.ReadSnapshot(func(content []byte, _ int64) error {
		if len(content) == 0 {
			return nil
		}
		restored = new(roster)
		return json.Unmarshal(content, restored)
	})
	if err == nil {
		g.current = restored
		g.node.publishRoster(restored)
	}
	return err
}

// report counts a change as applied only once the node's roster has it. The library counts
// it a moment sooner, and whoever waits for a current roster would go on with an old one.
func (g *rosterGroup) report() GroupReport {
	report := reportOn(g.Group)
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.log.HasCommand(g.applied, report.Applied) {
		report.Applied = g.applied
	}
	return report
}

// salvage loads the snapshot and the whole log, whether or not that is committed.
func (g *rosterGroup) salvage() error {
	if err := g.Restore(); err != nil {
		return err
	}
	return g.log.Commands(g.applied, g.log.LastEntry().Index, func(index, term uint64, command []byte) error {
		_ = g.Apply(index, term, command) // a change that is refused changes nothing
		return nil
	})
}

func (g *rosterGroup) snapshot() error {
	committed := g.AppliedIndex()
	g.mutex.Lock()
	current, applied := g.current, g.applied
	g.mutex.Unlock()
	return g.log.Snapshot(applied, committed, func(sink frame.Sink) (int64, error) { return 0, sink(current.encode(), 0) })
}

// publishRoster makes a roster the node's current one. It ignores an older one, which a member replays
// when it is opened again.
func (n *Node) publishRoster(next *roster) {
	if current := n.roster.Load(); current == nil || next.Index >= current.Index {
		n.roster.Store(next)
	}
}
