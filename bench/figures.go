//go:build linux

package main

import (
	"slices"
	"time"
)

// speed is the outcome of one run, or the medians of several.
type speed struct {
	perSecond      float64
	perCPUSecond   float64
	busy           float64 // server CPU time over elapsed time
	p50, p99, p999 time.Duration
}

// footprint is the outcome of a memory case.
type footprint struct {
	keys                      int
	bytesPerKey               float64
	growing, steady, expiring pause
}

// comparison is the outcome of one round of a storage case, or the medians of several.
type comparison struct{ subject, baseline time.Duration }

func medianComparison(rounds []comparison) comparison {
	return comparison{
		subject:  median(rounds, func(c comparison) time.Duration { return c.subject }),
		baseline: median(rounds, func(c comparison) time.Duration { return c.baseline }),
	}
}

// A pause is the longest round trip of a probe, and how long the probe ran.
type pause struct {
	longest time.Duration
	watched time.Duration
}

func (t speedTarget) metBy(subject, baseline speed) bool {
	return subject.perCPUSecond >= t.ratio*baseline.perCPUSecond && (!t.p99NoWorse || subject.p99 <= baseline.p99)
}

func medianSpeed(runs []speed) speed {
	return speed{
		perSecond:    median(runs, func(s speed) float64 { return s.perSecond }),
		perCPUSecond: median(runs, func(s speed) float64 { return s.perCPUSecond }),
		busy:         median(runs, func(s speed) float64 { return s.busy }),
		p50:          median(runs, func(s speed) time.Duration { return s.p50 }),
		p99:          median(runs, func(s speed) time.Duration { return s.p99 }),
		p999:         median(runs, func(s speed) time.Duration { return s.p999 }),
	}
}

func median[Run speed | comparison | hotRun | transferRun, Figure float64 | time.Duration](runs []Run, figure func(Run) Figure) Figure {
	sorted := make([]Figure, len(runs))
	for i, run := range runs {
		sorted[i] = figure(run)
	}
	slices.Sort(sorted)
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// A finding is a result in words, with its goal and whether that was met.
type finding struct {
	text, goal string
	met        bool
}
