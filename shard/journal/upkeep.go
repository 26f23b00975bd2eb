package journal

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// A power cut loses at most the changes that were acknowledged within maxUnsynced.
	maxUnsynced = time.Second
	// Half of that time is left for the disk itself.
	syncInterval   = maxUnsynced / 2
	upkeepInterval = 20 * time.Millisecond
	retryInterval  = 500 * time.Millisecond
)

// Run syncs the journal, takes snapshots from source, and recovers from the
// disk's failures, until ctx is done.
func (j *Journal) Run(ctx context.Context, source Source) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	tasks.Go(func() { every(ctx, syncInterval, func() error { return j.fail(j.syncAndMark()) }) })
	tasks.Go(func() { every(ctx, upkeepInterval, j.prepareNext) })
	tasks.Go(func() { j.watchForHangs(ctx) })
	every(ctx, upkeepInterval, func() error {
		if j.Err() != nil {
			return j.heal(ctx, source)
		}
		return j.snapshotIfDue(ctx, source)
	})
}

// Maintain is for an owner that does not call Run, and calls this a few times a second instead.
func (j *Journal) Maintain() error {
	// Without a next segment, the current one just grows longer.
	_ = j.prepareNext()
	return j.fail(j.syncAndMark())
}

// every runs task at an interval, and less often while it fails.
func every(ctx context.Context, interval time.Duration, task func() error) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for current := interval; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		wanted := interval
		if task() != nil {
			wanted = retryInterval
		}
		if wanted != current {
			current = wanted
			ticker.Reset(current)
		}
	}
}

// heal tries the disk again, and lets writes resume if all is safe on it.
func (j *Journal) heal(ctx context.Context, source Source) error {
	j.dropSpares()
	err := j.syncAndMark()
	if errors.Is(err, errSyncFailed) {
		if err = j.snapshot(ctx, source); err == nil {
			err = j.syncAndMark()
		}
	}
	if err != nil {
		return err
	}
	j.failure.Store(nil)
	j.options.Log.Info("the disk has recovered; accepting writes")
	return nil
}
