package shard

import (
	"context"
	"log/slog"
	"time"
)

const (
	// A node believes an unsynchronized clock about this much downtime, so an ordinary reboot never waits.
	trustedDowntime = 5 * time.Minute
	// A machine that has been up for this long with an unsynchronized clock is taken to run no NTP.
	recentBoot = 10 * time.Minute
	// maxSyncWait is how long a node waits for NTP.
	maxSyncWait = 30 * time.Second
)

// AwaitWallClock gives NTP time to correct the clock of a machine that has just booted. A node calls it
// before it loads its state, with the time of its last write to that state, or zero if it has none.
//
// After a boot, only the wall clock can tell the downtime, and a clock that is ahead would refill quotas.
// That cannot be undone once callers have spent the tokens, so the node has to wait beforehand.
func AwaitWallClock(ctx context.Context, lastWrite time.Time, log *slog.Logger) {
	thisBoot().awaitWallClock(ctx, nil, lastWrite, log)
}

func (b *boot) awaitWallClock(ctx context.Context, wall WallClock, lastWrite time.Time, log *slog.Logger) {
	downtime := func() time.Duration { return time.Unix(0, int64(wall.Now())).Sub(lastWrite).Round(time.Second) }
	// The time since the boot has surely passed, whatever the wall clock says.
	isInDoubt := func() bool { return downtime()-b.uptime() > trustedDowntime && b.isUnsynchronized() }
	if lastWrite.IsZero() || b.uptime() > recentBoot || !isInDoubt() {
		return
	}
	log.Info("waiting for NTP to confirm the downtime, because the machine has just booted", "downtime", downtime(), "at_most", maxSyncWait)
	for deadline := time.Now().Add(maxSyncWait); isInDoubt() && ctx.Err() == nil; time.Sleep(checkInterval) {
		if !time.Now().Before(deadline) {
			log.Warn("the wall clock is still not synchronized; counting the downtime by it", "downtime", downtime())
			return
		}
	}
}
