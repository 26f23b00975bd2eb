package raft

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/sluicedb/sluice/raft/peer"
	"github.com/sluicedb/sluice/raft/store"
)

// A node that is started on an old copy of its folder has forgotten votes and entries that the others
// rely on, and nothing in the folder shows that. So each node reports how far it has synced its log, and
// its peers remember that and tell it back. A node whose log opened at an earlier position treats its
// folder as damaged. Each Raft connection is checked both ways as it opens, so a peer that can tell
// exchanges no vote and no entry with such a node.

// progressSaveInterval is how often a node writes down its peers' progress while that changes. The
// saved copy lets it recognise an old folder even after a restart of its own.
const progressSaveInterval = 3 * time.Second

var errOldCopy = errors.New("it is an old copy, which lacks a part of the log that other nodes have seen this one keep")

// peerProgress keeps the furthest progress that each of the other members has reported.
type peerProgress struct {
	mutex sync.Mutex
	byID  map[string]peer.Progress
}

// note keeps the earlier progress if the new one comes from an old copy, so that the member can be told.
func (p *peerProgress) note(id string, reported peer.Progress) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	known := p.byID[id]
	if reported.Run == 0 || reported.OpenedBefore(known) {
		return
	}
	if p.byID == nil {
		p.byID = make(map[string]peer.Progress)
	}
	reported.Synced = max(reported.Synced, known.Synced)
	p.byID[id] = reported
}

func (p *peerProgress) of(id string) peer.Progress {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.byID[id]
}

func (p *peerProgress) replace(byID map[string]peer.Progress) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.byID = maps.Clone(byID)
}

// ofMembers forgets the members that have been removed, and returns a copy of the rest.
func (p *peerProgress) ofMembers(r *roster) map[string]peer.Progress {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	maps.DeleteFunc(p.byID, func(id string, _ peer.Progress) bool { return r.wasRemoved(id) })
	return maps.Clone(p.byID)
}

// keepPeerProgress saves the peers' progress now and then, and a last time once ctx is done.
func (n *Node) keepPeerProgress(ctx context.Context) {
	for ctx.Err() == nil {
		wait(ctx, time.After(progressSaveInterval))
		n.savePeerProgress()
	}
}

// savePeerProgress writes nothing while the cluster is idle.
func (n *Node) savePeerProgress() {
	if progress := n.peerProgress.ofMembers(n.roster.Load()); !maps.Equal(progress, n.identity.get().PeerProgress) {
		_ = n.identity.update(func(i *identity) { i.PeerProgress = progress }) // the next call tries again
	}
}

func (h *host) progress() peer.Progress {
	progress := h.opening
	progress.Synced = h.store.Synced()
	return progress
}

// checkProgress compares the log with what a peer has seen of it. If the log has gone back, it fails
// the store and returns the damage.
func (h *host) checkProgress(seen peer.Progress) error {
	n, own := h.node, h.progress()
	// A machine that is restored with its memory goes back within one run.
	wentBack := own.OpenedBefore(seen) || own.Run == seen.Run && own.Synced < seen.Synced
	// Without replicas, an old copy is all that is left of the node's keys.
	if !wentBack || n.identity.get().Replicas == 1 {
		return nil
	}
	// The verdict is saved, since the peer that can tell may be down at the next start.
	if !n.identity.get().OldCopy {
		_ = n.identity.update(func(i *identity) { i.OldCopy = i.ID == h.memberID }) // if this fails, a peer tells it again
	}
	return h.store.Fail(n.oldCopyError())
}

func (n *Node) oldCopyError() error { return &store.DamageError{Path: n.config.Dir, Err: errOldCopy} }

// checkCaller returns why a Raft connection must be refused, if either end runs on an old copy.
func (h *host) checkCaller(caller string, hello peer.Hello) error {
	n := h.node
	if n.identity.get().Replicas > 1 && hello.Progress.OpenedBefore(n.peerProgress.of(caller)) {
		return errors.New("the caller runs on an old copy of its folder")
	}
	return h.checkProgress(hello.CalleeProgress)
}
