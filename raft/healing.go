package raft

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sluicedb/sluice/raft/store"
	"github.com/sluicedb/sluice/shard/frame"
)

// A node gets over two kinds of trouble with its disk by itself. One that is full
// or failing has lost nothing that was acknowledged, so the node waits until it is
// sound and then opens its store again. Damage may have cost it entries and votes,
// so it must never vote as its old self: it joins as a new member, and is filled.

const (
	healInterval = 500 * time.Millisecond
	// damagedFolder keeps what the node had before its last refill, for whoever wants to look into it.
	damagedFolder = "damaged"
)

// supervise keeps a host running until ctx is done, or until the node cannot go on.
func (n *Node) supervise(ctx context.Context, h *host) error {
	stopSteering := n.startSteering(ctx)
	defer func() { stopSteering() }()
	for {
		h.run(ctx)
		failure := h.store.Err()
		n.host.Store(nil)
		n.failure.Store(&failure)
		end, err := h.close()
		if ctx.Err() != nil {
			return err
		}
		if h, err = n.heal(ctx, failure, end); isDamage(err) {
			stopSteering()
			if h, err = n.refill(ctx, err); err == nil {
				n.host.Store(h)
				stopSteering = n.startSteering(ctx)
			}
		}
		if err != nil {
			return ignoreCanceled(err)
		}
		n.host.Store(h)
		n.failure.Store(nil)
	}
}

func ignoreCanceled(err error) error {
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func isDamage(err error) bool {
	_, damaged := errors.AsType[*store.DamageError](err)
	return damaged
}

// heal opens the store again once the disk is sound. It gives up only on damage.
func (n *Node) heal(ctx context.Context, failure error, end int64) (h *host, err error) {
	if isDamage(failure) {
		return nil, failure
	}
	n.log.Error("the disk has failed; this node's replicas take no part until it recovers", "error", failure)
	for wait(ctx, time.After(healInterval)); ctx.Err() == nil; wait(ctx, time.After(healInterval)) {
		if n.config.Disk.Probe(n.config.Dir) != nil {
			continue
		}
		if h, err = n.openHost(end); err == nil {
			n.log.Info("the disk has recovered; this node's replicas take part again")
		}
		if err == nil || isDamage(err) {
			return h, err
		}
		n.log.Debug("cannot open the log yet", "error", err)
	}
	return nil, ctx.Err()
}

// refill replaces a damaged node with an empty one of the same name. It touches
// nothing until the others have shown that they can do without what it has.
func (n *Node) refill(ctx context.Context, damage error) (*host, error) {
	n.ready.Store(false)
	// While the old member answers on connections from before, the others would let no new one take its name.
	n.network.Disconnect()
	self := n.identity.get()
	contacts := slices.Concat(self.Contacts, slices.Collect(maps.Values(n.config.Founders)), []string{n.config.Join})
	contacts = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(contacts))), func(address string) bool {
		return address == "" || address == n.config.Address
	})
	if len(contacts) == 0 || self.Replicas == 1 {
		return nil, fmt.Errorf("%w. No other node has a copy, so nothing was changed. Move the folder aside, start the node, and use sluice restore", damage)
	}
	n.log.Error("this node's data is damaged, so it neither votes nor leads until the others have filled it again", "error", damage)
	if err := n.awaitHealthyCluster(ctx, contacts); err != nil {
		return nil, err
	}
	if err := n.identity.renew(n.config, contacts); err != nil {
		return nil, err
	}
	n.roster.Store(&roster{})
	n.hasRoster.Store(false)
	h, err := n.becomeMemberAndOpen(ctx)
	if err == nil {
		n.ready.Store(true)
	}
	return h, err
}

func (n *Node) awaitHealthyCluster(ctx context.Context, contacts []string) error {
	cluster := n.identity.get().Cluster
	for reported := time.Now(); ctx.Err() == nil; wait(ctx, time.After(joinRetryInterval)) {
		for _, address := range contacts {
			other, err := callAsNonMember(ctx, n, address, "Describe", n.config.Name)
			if err == nil && other.HealthyWithoutCaller && (cluster == "" || other.Spec.Cluster == cluster) {
				return nil
			}
		}
		if time.Since(reported) > reportInterval {
			reported = time.Now()
			n.log.Warn("waiting until every group has a majority without this node")
		}
	}
	return ctx.Err()
}

// moveDamagedAside moves away the data of the member that this node was before a refill.
func (n *Node) moveDamagedAside() error {
	aside := filepath.Join(n.config.Dir, damagedFolder)
	for _, path := range append(format1Folders(n.config.Dir), store.Folders...) {
		name := filepath.Base(path)
		if _, err := os.Stat(filepath.Join(n.config.Dir, name)); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err := errors.Join(os.MkdirAll(aside, 0o700), os.RemoveAll(filepath.Join(aside, name))); err != nil {
			return err
		}
		if err := os.Rename(filepath.Join(n.config.Dir, name), filepath.Join(aside, name)); err != nil {
			return err
		}
	}
	return frame.SyncFolder(n.config.Dir)
}
