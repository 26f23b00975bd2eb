package raft

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sluicedb/sluice/internal/wakeup"
	"github.com/sluicedb/sluice/raft/replica"
)

// A checkpoint that has failed is put off for this long.
const checkpointRetry = time.Second

// run looks after the store until it fails or ctx is done.
func (h *host) run(ctx context.Context) {
	// Snapshots take long, so they have a goroutine of their own.
	var snapshots sync.WaitGroup
	defer snapshots.Wait()
	due := make(chan struct{})
	defer close(due)
	snapshots.Go(func() {
		for range due {
			if err := h.takeSnapshots(); err != nil && ctx.Err() == nil && h.store.Err() == nil {
				h.node.log.Warn("cannot take a snapshot, so the log keeps growing", "error", err)
				wait(ctx, time.After(checkpointRetry))
			}
		}
	})

	for {
		select {
		case <-ctx.Done():
		case <-h.store.Failed():
		case <-time.After(wakeup.UntilNext(pollInterval)):
			if h.store.Maintain(); h.store.CheckpointDue() || slices.ContainsFunc(h.hosted(), lacksSnapshot) {
				select {
				case due <- struct{}{}:
				default:
				}
			}
			continue
		}
		for _, hosted := range h.hosted() {
			hosted.Interrupt()
		}
		return
	}
}

// lacksSnapshot is true of a group that has just been split off.
func lacksSnapshot(hosted *replica.Replica) bool { return hosted.Log().State().Origin != nil }

func (h *host) takeSnapshots() error {
	checkpoint := h.store.CheckpointDue()
	// A group that was split off has a higher number than its parent, which waits for it.
	for _, hosted := range slices.Backward(h.hosted()) {
		if !checkpoint && !lacksSnapshot(hosted) {
			continue
		}
		// A replica that was overtaken gets its turn next time, and its entries are kept.
		if err := hosted.Snapshot(); err != nil && !errors.Is(err, replica.ErrOvertaken) {
			return err
		}
	}
	if !checkpoint {
		return nil
	}
	if err := h.roster.snapshot(); err != nil {
		return err
	}
	return h.store.Checkpoint()
}
