//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"regexp"
	"time"

	"github.com/sluicedb/sluice/bench/load"
)

const (
	// Polling stalls the load, so it is done too seldom to affect the 99th percentile.
	snapshotPoll  = 250 * time.Millisecond
	snapshotLimit = 10 * time.Minute
)

var (
	snapshotRunning = regexp.MustCompile(`(snapshot_in_progress|aof_rewrite_in_progress|aof_rewrite_scheduled):1`)
	snapshotsTaken  = regexp.MustCompile(`snapshots_taken:\d+`)

	errEndlessSnapshot = fmt.Errorf("a snapshot or rewrite has not ended after %s", snapshotLimit)
)

// A snapshotState says whether a server is taking a snapshot or rewriting its log.
type snapshotState struct {
	running bool
	taken   string // changes with each of Sluice's snapshots
}

func (r rig) snapshotState() (snapshotState, error) {
	info, err := r.Do("INFO", "persistence")
	return snapshotState{snapshotRunning.MatchString(info), snapshotsTaken.FindString(info)}, err
}

// awaitIdleDisk waits until no snapshot or rewrite is running.
func (r rig) awaitIdleDisk(ctx context.Context) (snapshotState, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, snapshotLimit, errEndlessSnapshot)
	defer cancel()
	for {
		select {
		case <-ctx.Done():
			return snapshotState{}, context.Cause(ctx)
		case <-time.After(snapshotPoll):
		}
		if state, err := r.snapshotState(); err != nil || !state.running {
			return state, err
		}
	}
}

// startFull returns a rig with all its keys, which the caller stops.
func (l *lab) startFull(ctx context.Context, c contender) (rig, error) {
	log.Printf("%s: loading %s keys", c, count(float64(l.StorageKeys)))
	r, err := l.start(ctx, c, pinned)
	if err != nil {
		return r, err
	}
	if err = r.preload(ctx, c.call, l.StorageKeys); err == nil {
		_, err = r.awaitIdleDisk(ctx)
	}
	if err != nil {
		return r, errors.Join(err, r.Stop())
	}
	return r, nil
}

func (l *lab) compare(round func() (comparison, error)) (comparison, error) {
	rounds := make([]comparison, l.Rounds)
	for i := range rounds {
		var err error
		if rounds[i], err = round(); err != nil {
			return comparison{}, err
		}
		log.Printf("round %d of %d: %s ms against %s ms", i+1, l.Rounds, milliseconds(rounds[i].subject), milliseconds(rounds[i].baseline))
	}
	return medianComparison(rounds), nil
}

func (l *lab) measureSnapshot(ctx context.Context, c contender, pipeline int) (_ comparison, err error) {
	r, err := l.startFull(ctx, c)
	if err != nil {
		return comparison{}, err
	}
	defer func() { err = errors.Join(err, r.Stop()) }()
	traffic := load.Traffic{Call: c.call.Call, Keys: load.RandomKeys(l.StorageKeys), Connections: connections, Pipeline: pipeline}
	return l.compare(func() (p99 comparison, err error) {
		if p99.baseline, err = r.p99WithoutSnapshot(ctx, traffic, l.Duration); err == nil {
			p99.subject, err = r.p99DuringSnapshot(ctx, traffic)
		}
		return p99, errors.Join(err, r.expectKeys(l.StorageKeys))
	})
}

// p99WithoutSnapshot first empties the journal, which puts off the next snapshot.
func (r rig) p99WithoutSnapshot(ctx context.Context, traffic load.Traffic, duration time.Duration) (time.Duration, error) {
	if _, err := r.Do("BGSAVE"); err != nil {
		return 0, err
	}
	before, err := r.awaitIdleDisk(ctx)
	if err != nil {
		return 0, err
	}
	results, err := r.Run(ctx, load.For(duration), traffic)
	if err != nil {
		return 0, err
	}
	after, err := r.snapshotState()
	if err == nil && after != before {
		err = errors.New("the load set off a snapshot: lower --duration, or raise --storage-keys")
	}
	return results[0].Latency(99), err
}

func (r rig) p99DuringSnapshot(ctx context.Context, traffic load.Traffic) (time.Duration, error) {
	before, pollErr := r.snapshotState()
	asked, nextPoll := false, time.Duration(0)
	results, err := r.Run(ctx, func(elapsed time.Duration) bool {
		if pollErr != nil || elapsed < nextPoll {
			return pollErr != nil
		}
		now := before
		nextPoll = elapsed + snapshotPoll
		switch {
		case !asked: // BGSAVE is sent only now, so that all of the snapshot runs under load
			asked = true
			_, pollErr = r.Do("BGSAVE")
		case elapsed > snapshotLimit:
			pollErr = errEndlessSnapshot
		default:
			now, pollErr = r.snapshotState()
		}
		return now.taken != before.taken
	}, traffic)
	if err = errors.Join(err, pollErr); err != nil {
		return 0, err
	}
	log.Printf("the snapshot took %.1f s", results[0].Elapsed.Seconds())
	return results[0].Latency(99), nil
}

func (l *lab) measureRestart(ctx context.Context, subject, baseline contender) (_ comparison, err error) {
	var rigs [2]rig
	for i, c := range []contender{subject, baseline} {
		if rigs[i], err = l.startFull(ctx, c); err != nil {
			return comparison{}, fmt.Errorf("%s: %w", c, err)
		}
		defer func() { err = errors.Join(err, rigs[i].Stop()) }()
	}
	return l.compare(func() (times comparison, err error) {
		if times.subject, err = l.timeRestart(ctx, rigs[0]); err == nil {
			times.baseline, err = l.timeRestart(ctx, rigs[1])
		}
		return times, err
	})
}

func (l *lab) timeRestart(ctx context.Context, r rig) (took time.Duration, err error) {
	err = l.launch(pinned, func() (err error) {
		took, err = r.Restart(ctx)
		return err
	})
	if err == nil {
		_, err = r.awaitIdleDisk(ctx)
	}
	return took, errors.Join(err, r.expectKeys(l.StorageKeys))
}
