//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/sluicedb/sluice/bench/load"
)

const (
	preloadPipeline = 64
	warmUp          = 300 * time.Millisecond
	expiryLead      = 1500 * time.Millisecond
)

// measureSpeed returns the medians of the subjects, and then of the baselines.
func (l *lab) measureSpeed(ctx context.Context, c speedCase) (medians []speed, err error) {
	contenders := slices.Concat(c.subjects, c.baselines)
	rigs := make([]rig, len(contenders))
	for i, contender := range contenders {
		log.Printf("%s: %s: loading keys", c.name, contender)
		if rigs[i], err = l.start(ctx, contender, c.placement); err != nil {
			return nil, fmt.Errorf("%s: %w", contender, err)
		}
		defer func() { err = errors.Join(err, rigs[i].Stop()) }()
		if err := rigs[i].prepare(ctx, c, contender.call); err != nil {
			return nil, fmt.Errorf("%s: %w", contender, err)
		}
	}

	return l.interleave(c.name, len(contenders), func(i int) (speed, error) {
		run, err := rigs[i].timeRun(ctx, c, contenders[i].call, l.Duration)
		if err != nil {
			err = fmt.Errorf("%s: %w", contenders[i], err)
		}
		return run, err
	})
}

// interleave times contenders in turn, starting each round with the next, and
// returns their medians.
func (l *lab) interleave(name string, contenders int, timeRun func(contender int) (speed, error)) (medians []speed, err error) {
	runs := make([][]speed, contenders)
	for round := range l.Rounds {
		log.Printf("%s: round %d of %d", name, round+1, l.Rounds)
		for turn := range contenders {
			i := (round + turn) % contenders
			run, err := timeRun(i)
			if err != nil {
				return nil, err
			}
			runs[i] = append(runs[i], run)
		}
	}
	for _, rounds := range runs {
		medians = append(medians, medianSpeed(rounds))
	}
	return medians, nil
}

// prepare creates every key, and warms the server up under the case's own load.
func (r rig) prepare(ctx context.Context, c speedCase, call call) error {
	if c.workload.expiring {
		return nil
	}
	if err := r.preload(ctx, *cmp.Or(call.first, &call), c.keys); err != nil {
		return err
	}
	_, err := r.timeRun(ctx, c, call, warmUp)
	return err
}

func (r rig) preload(ctx context.Context, call call, keys int) error {
	_, err := r.Run(ctx, load.KeysRunOut, load.Traffic{Call: call.Call, Keys: load.EachKey(keys), Connections: connections, Pipeline: preloadPipeline})
	return err
}

func (r rig) timeRun(ctx context.Context, c speedCase, call call, duration time.Duration) (speed, error) {
	draw := load.RandomKeys
	if c.workload.draw != nil {
		draw = c.workload.draw
	}
	traffic := load.Traffic{Call: call.Call, Keys: draw(c.keys), Connections: cmp.Or(c.workload.connections, connections), Pipeline: c.pipeline}
	if c.workload.expiring {
		// Timing starts once keys expire as fast as they are made.
		if _, err := r.timeTraffic(ctx, expiryLead, traffic); err != nil {
			return speed{}, err
		}
		return r.timeTraffic(ctx, duration, traffic)
	}
	run, err := r.timeTraffic(ctx, duration, traffic)
	if err != nil {
		return speed{}, err
	}
	if c.workload.skipKeyCount {
		return run, nil
	}
	if c.workload.members {
		return run, r.expectKeys(1)
	}
	return run, r.expectKeys(c.keys)
}

func (r rig) timeTraffic(ctx context.Context, duration time.Duration, traffic ...load.Traffic) (speed, error) {
	cpuBefore, err := r.CPUTime()
	if err != nil {
		return speed{}, err
	}
	results, err := r.Run(ctx, load.For(duration), traffic...)
	if err != nil {
		return speed{}, err
	}
	cpuAfter, err := r.CPUTime()
	if err != nil {
		return speed{}, err
	}
	result, cpu := load.Total(results), cpuAfter-cpuBefore
	return speed{
		perSecond:    float64(result.Decisions) / result.Elapsed.Seconds(),
		perCPUSecond: float64(result.Decisions) / cpu.Seconds(),
		busy:         cpu.Seconds() / result.Elapsed.Seconds(),
		p50:          result.Latency(50),
		p99:          result.Latency(99),
		p999:         result.Latency(99.9),
	}, nil
}
