package shard

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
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

// ntpMarker names an empty file in a node's folder. It says that NTP has kept the machine's clock
// before, so that waiting for it is of some use.
const ntpMarker = "ntp"

// NoteNTP leaves the ntpMarker in a node's folder once the wall clock is synchronized, or returns when ctx is done.
func NoteNTP(ctx context.Context, dir string) { thisBoot().noteNTP(ctx, dir) }

func (b *boot) noteNTP(ctx context.Context, dir string) {
	ticker := time.NewTicker(time.Minute)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if !b.isUnsynchronized() && os.WriteFile(filepath.Join(dir, ntpMarker), nil, 0o600) == nil {
			return
		}
	}
}

// AwaitWallClock gives NTP time to correct the clock of a machine that has just booted. A node calls it
// before it loads its folder, with the time of its last write there, or zero if it has no state.
//
// After a boot, only the wall clock can tell the downtime, and a clock that is ahead would refill quotas.
// That cannot be undone once callers have spent the tokens, so the node has to wait beforehand.
func AwaitWallClock(ctx context.Context, dir string, lastWrite time.Time, log *slog.Logger) {
	thisBoot().awaitWallClock(ctx, nil, dir, lastWrite, log)
}

func (b *boot) awaitWallClock(ctx context.Context, wall WallClock, dir string, lastWrite time.Time, log *slog.Logger) {
	downtime := func() time.Duration { return time.Unix(0, int64(wall.Now())).Sub(lastWrite).Round(time.Second) }
	// The time since the boot has surely passed, whatever the wall clock says.
	isInDoubt := func() bool { return downtime()-b.uptime() > trustedDowntime && b.isUnsynchronized() }
	_, err := os.Stat(filepath.Join(dir, ntpMarker))
	if hadNTP := err == nil; !hadNTP || lastWrite.IsZero() || b.uptime() > recentBoot || !isInDoubt() {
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
