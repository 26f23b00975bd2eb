//go:build linux

package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

var (
	speedHeader = row{
		"Case", "Contender", "Decisions/s", "Decisions/CPU s", "Busy",
		"p50 ms", "p99 ms", "p99.9 ms", "Ratio per CPU s", "Target",
	}
	memoryHeader = row{
		"Contender", "Keys", "Resident bytes/key",
		"Longest pause, growing", "Longest pause, expiring", "Noise floor, steady", "Target",
	}
	clusterHeader = slices.Concat(speedHeader[:len(speedHeader)-2], row{"Ratio per second", "Target"})
	findingHeader = row{"Case", "Contender", "Finding", "Target"}
	storageHeader = row{"Case", "Keys", "Subject", "ms", "Baseline", "ms", "Ratio", "Target"}
)

// A report gathers figures into Markdown tables.
type report struct {
	speed, memory, storage, cluster, cores, findings, latency []row
}

type row []string

// addSpeed takes the figures of the subjects, and then of the baselines.
func (r *report) addSpeed(c speedCase, figures []speed) {
	baselines := figures[len(c.subjects):]
	for i, contender := range slices.Concat(c.subjects, c.baselines) {
		s := figures[i]
		var ratios []string
		var target string
		if i < len(c.subjects) {
			target = c.target.describe(s, baselines[0])
			for j, baseline := range baselines {
				ratio := s.perCPUSecond / baseline.perCPUSecond
				if c.baselines[j].server.program != floorProgram {
					ratios = append(ratios, fmt.Sprintf("%.2f × %s", ratio, c.baselines[j].call.name))
					continue
				}
				ratios = append(ratios, shareOfFloor(ratio))
				if c.target.share > 0 {
					target += "; " + describeGoal(shareOfFloor(c.target.share), ratio >= c.target.share)
				}
			}
		}
		r.speed = append(r.speed, s.row(c.name, contender.String(), strings.Join(ratios, ", "), target))
	}
}

func shareOfFloor(share float64) string { return fmt.Sprintf("%.0f%% of the floor", 100*share) }

func (s speed) row(name, contender, ratio, target string) row {
	return row{
		name, contender, count(s.perSecond), count(s.perCPUSecond), fmt.Sprintf("%.0f%%", 100*s.busy),
		milliseconds(s.p50), milliseconds(s.p99), milliseconds(s.p999), ratio, target,
	}
}

func (r *report) addCluster(c clusterCase, figures []speed) {
	last := len(figures) - 1
	for i, s := range figures {
		var ratio, target string
		if times := s.perSecond / figures[last].perSecond; i < last {
			ratio = fmt.Sprintf("%.2f ×", times)
			if c.ratio > 0 {
				target = describeGoal(fmt.Sprintf("%g ×", c.ratio), times >= c.ratio)
			}
		}
		r.cluster = append(r.cluster, s.row(c.name, c.deployments[i].String(), ratio, target))
	}
}

func (r *report) addFault(c faultCase, f finding) { r.addFinding(c.name, c.deployment, f) }

// addFinding adds a result that is a sentence instead of a row of figures.
func (r *report) addFinding(name string, d deployment, f finding) {
	r.findings = append(r.findings, row{name, d.String(), f.text, describeGoal(f.goal, f.met)})
}

func (r *report) addMemory(c memoryCase, f footprint) {
	r.memory = append(r.memory, row{
		c.String(), count(float64(f.keys)), fmt.Sprintf("%.1f", f.bytesPerKey),
		f.growing.String(), f.expiring.String(), f.steady.String(), c.target.describe(f),
	})
}

func (r *report) addStorage(c storageCase, keys int, f comparison) {
	ratio := float64(f.subject) / float64(f.baseline)
	r.storage = append(r.storage, row{
		c.name, count(float64(keys)), c.subject, milliseconds(f.subject), c.baseline, milliseconds(f.baseline),
		fmt.Sprintf("%.2f ×", ratio), describeGoal(fmt.Sprintf("at most %g ×", c.maxRatio), ratio <= c.maxRatio),
	})
}

func (r *report) markdown() string {
	return table(speedHeader, r.speed) + table(memoryHeader, r.memory) + table(storageHeader, r.storage) +
		table(clusterHeader, r.cluster) + table(coresHeader, r.cores) + table(findingHeader, r.findings) + table(latencyHeader, r.latency)
}

func table(header row, rows []row) string {
	if len(rows) == 0 {
		return ""
	}
	var text strings.Builder
	for _, cells := range slices.Concat([]row{header, slices.Repeat(row{"---"}, len(header))}, rows) {
		text.WriteString("| " + strings.Join(cells, " | ") + " |\n")
	}
	return text.String() + "\n"
}

func (t speedTarget) describe(subject, baseline speed) string {
	if t == (speedTarget{}) {
		return ""
	}
	goal := fmt.Sprintf("%g ×", t.ratio)
	if t.p99NoWorse {
		goal += " and p99 no worse"
	}
	return describeGoal(goal, t.metBy(subject, baseline))
}

func (t memoryTarget) describe(f footprint) string {
	if t == (memoryTarget{}) {
		return ""
	}
	return describeGoal(fmt.Sprintf("%g bytes", t.bytesPerKey), f.bytesPerKey <= t.bytesPerKey) + "; " +
		describeGoal(fmt.Sprintf("%d ms", t.pause.Milliseconds()), max(f.growing.longest, f.expiring.longest) <= t.pause)
}

func describeGoal(goal string, met bool) string {
	if goal == "" {
		return ""
	}
	if met {
		return goal + ": met"
	}
	return goal + ": **missed**"
}

func (p pause) String() string {
	return fmt.Sprintf("%s ms in %.0f s", milliseconds(p.longest), p.watched.Seconds())
}

func count(n float64) string { return humanize.Comma(int64(math.Round(n))) }

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.2f", 1000*d.Seconds()) }
