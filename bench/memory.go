//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/sluicedb/sluice/bench/load"
)

const (
	// growthPipeline is small, so that the probe's wait behind one is far below
	// any pause worth reporting.
	growthPipeline = 64
	// probeKey is not one of the keys that grow the table, so the probe keeps none of those from
	// expiring.
	probeKey = "probe"

	reclaimPoll  = 500 * time.Millisecond
	reclaimLimit = 5 * time.Minute
)

func (l *lab) measureMemory(ctx context.Context, c memoryCase) (figures footprint, err error) {
	rig, err := l.start(ctx, c.contender, pinned)
	if err != nil {
		return figures, err
	}
	defer func() { err = errors.Join(err, rig.Stop()) }()
	probe := load.Traffic{Call: c.probe.WithKey(probeKey), Keys: load.RandomKeys(1), Connections: 1, Pipeline: 1}
	growth := load.Traffic{Call: c.call.Call, Keys: load.EachKey(l.MemoryKeys), Connections: 1, Pipeline: growthPipeline}

	log.Printf("%s: growing to %s keys", c.name, count(float64(l.MemoryKeys)))
	firstExpiry := time.Now().Add(l.MemoryLifetime)
	if figures.growing, err = rig.watch(ctx, load.KeysRunOut, probe, growth); err != nil {
		return figures, err
	}
	// The longest of a noisy series grows with its length, so the steady watch
	// lasts as long as the growth did.
	loading := figures.growing.watched
	if time.Until(firstExpiry) < loading {
		return figures, fmt.Errorf("loading took %.0f s: --memory-lifetime must exceed twice that", loading.Seconds())
	}
	if err := rig.expectKeys(l.MemoryKeys + 1); err != nil {
		return figures, err
	}
	resident, err := rig.ResidentBytes()
	if err != nil {
		return figures, err
	}
	figures.keys, figures.bytesPerKey = l.MemoryKeys, float64(resident)/float64(l.MemoryKeys)

	log.Printf("%s: %.1f bytes a key; probing the steady server", c.name, figures.bytesPerKey)
	if figures.steady, err = rig.watch(ctx, load.For(loading), probe); err != nil {
		return figures, err
	}

	log.Printf("%s: keys begin to expire in %.0f s", c.name, time.Until(firstExpiry).Seconds())
	select {
	case <-ctx.Done():
		return figures, context.Cause(ctx)
	case <-time.After(time.Until(firstExpiry)):
	}
	figures.expiring, err = rig.watchExpiry(ctx, loading, probe)
	return figures, err
}

// watch returns the longest round trip of the probe, beside any other traffic.
func (r rig) watch(ctx context.Context, until load.Until, probe load.Traffic, others ...load.Traffic) (pause, error) {
	results, err := r.Run(ctx, until, append([]load.Traffic{probe}, others...)...)
	if err != nil {
		return pause{}, err
	}
	return pause{longest: results[0].Latency(100), watched: results[0].Elapsed}, nil
}

// watchExpiry probes until only the probe's own key is left. The keys expire
// over as long as they took to load, so counting them sooner would only disturb
// the probe.
func (r rig) watchExpiry(ctx context.Context, loading time.Duration, probe load.Traffic) (pause, error) {
	var live int
	var countErr error
	nextCount := loading
	reclaimed := func(elapsed time.Duration) bool {
		if elapsed < nextCount {
			return false
		}
		nextCount = elapsed + reclaimPoll
		live, countErr = r.KeyCount()
		if live > 1 && elapsed > loading+reclaimLimit {
			countErr = fmt.Errorf("%d keys are left %s after the last one expired", live, reclaimLimit)
		}
		return live <= 1 || countErr != nil
	}
	longest, err := r.watch(ctx, reclaimed, probe)
	return longest, errors.Join(err, countErr)
}
