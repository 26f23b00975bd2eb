//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluicedb/sluice/bench/load"
	"github.com/sluicedb/sluice/bench/process"
)

// A faultCase watches a cluster for something other than its rate.
type faultCase struct {
	name       string
	deployment deployment
	measure    func(*lab, context.Context, rig, deployment) (finding, error)
}

func faultCases() []faultCase {
	byDefault := deployment{contender: contender{clustered(), bucket}}
	return []faultCase{
		{"cluster/failover/killed", byDefault, failover{(*process.Server).Kill, 150 * time.Millisecond}.measure},
		{"cluster/failover/silent", byDefault, failover{(*process.Server).Freeze, 500 * time.Millisecond}.measure},
		{"cluster/elections", byDefault, (*lab).countElections},
		{"cluster/idle", byDefault, (*lab).measureIdle},
	}
}

// measureIdle watches a cluster that has keys, none of which is due to expire.
func (l *lab) measureIdle(ctx context.Context, r rig, _ deployment) (finding, error) {
	const settling, watched, maxShare = 5 * time.Second, 10 * time.Second, 0.02
	sleep(ctx, settling)
	cpu, written := make([]time.Duration, clusterSize), 0
	// The counters are read twice: the first reading is subtracted, and the second added.
	for _, sign := range []int{-1, 1} {
		for i, node := range r.nodes() {
			spent, cpuErr := node.CPUTime()
			bytes, diskErr := node.WrittenBytes()
			if err := errors.Join(cpuErr, diskErr); err != nil {
				return finding{}, err
			}
			cpu[i] += time.Duration(sign) * spent
			written += sign * bytes
		}
		if sign < 0 {
			sleep(ctx, watched)
		}
	}
	share := slices.Max(cpu).Seconds() / watched.Seconds()
	return finding{
		fmt.Sprintf("the busiest node takes %.1f%% of a core and the calmest %.1f%%; all write %d bytes in %s",
			100*share, 100*slices.Min(cpu).Seconds()/watched.Seconds(), written, watched),
		"under 2% and no writes", share < maxShare && written == 0,
	}, context.Cause(ctx)
}

func (l *lab) measureFault(ctx context.Context, c faultCase) (found finding, err error) {
	err = l.withDeployment(ctx, c.name, c.deployment, l.ClusterKeys, func(r rig) (err error) {
		found, err = c.measure(l, ctx, r, c.deployment)
		return err
	})
	return found, err
}

const fullLoadPipeline = 64

// keepLoaded sends traffic until stop is called, and begins again after an error.
func (r rig) keepLoaded(ctx context.Context, traffic []load.Traffic) (stop func() (decisions, failures int)) {
	ctx, cancel := context.WithCancel(ctx)
	var decisions, failures int
	done := make(chan struct{})
	go func() {
		defer close(done)
		for ctx.Err() == nil {
			results, _ := r.Run(ctx, load.KeysRunOut, traffic...)
			for _, result := range results {
				decisions += result.Decisions
			}
			if ctx.Err() == nil {
				failures++
			}
		}
	}()
	return func() (int, int) {
		cancel()
		<-done
		return decisions, failures
	}
}

// A failover is a way to lose the leader, and the time in which writes should resume at the median.
type failover struct {
	breakLeader func(*process.Server)
	goal        time.Duration
}

func (f failover) measure(l *lab, ctx context.Context, r rig, d deployment) (finding, error) { //nolint:revive // faultCase.measure has this order
	var gaps []time.Duration
	for range l.Rounds {
		leaders, err := r.leaders()
		if err != nil {
			return finding{}, err
		}
		gap, err := l.timeFailover(ctx, r, d, leaders[0], f.breakLeader)
		if err == nil {
			_, err = leaders[0].Restart(ctx)
		}
		if err == nil {
			err = await(ctx, "the node has caught up", r.settled)
		}
		if err != nil {
			return finding{}, err
		}
		gaps = append(gaps, gap)
	}
	slices.Sort(gaps)
	median, longest := gaps[len(gaps)/2], gaps[len(gaps)-1]
	return finding{
		fmt.Sprintf("writes resume after %s ms at the median, and %s ms at most, in %d failovers", milliseconds(median), milliseconds(longest), len(gaps)),
		fmt.Sprint("within ", f.goal), median <= f.goal,
	}, nil
}

// timeFailover breaks the leader, and returns the time from then to the next acknowledged write.
// The load goes through the other nodes, so that it outlasts the leader.
func (l *lab) timeFailover(ctx context.Context, r rig, d deployment, leader *process.Server, breakLeader func(*process.Server)) (time.Duration, error) {
	others := slices.DeleteFunc(r.nodes(), func(node *process.Server) bool { return node == leader })
	stop := r.keepLoaded(ctx, d.spreadOver(others, l.ClusterKeys, fullLoadPipeline))
	defer stop()
	sleep(ctx, l.Duration)
	brokenAt := time.Now()
	breakLeader(leader)
	for {
		_, err := others[0].Do("INCR", "probe")
		if gap := time.Since(brokenAt); err == nil || gap > settleLimit || ctx.Err() != nil {
			return gap, err
		}
	}
}

func (l *lab) countElections(ctx context.Context, r rig, d deployment) (finding, error) {
	traffic, err := r.trafficFor(d, l.ClusterKeys, fullLoadPipeline)
	if err != nil {
		return finding{}, err
	}
	before, err := r.terms(ctx)
	if err != nil {
		return finding{}, err
	}
	stop := r.keepLoaded(ctx, traffic)
	sleep(ctx, l.ElectionTime)
	decisions, failures := stop()
	after, err := r.terms(ctx)
	return finding{
		fmt.Sprintf("%d elections and %d interruptions in %s, at %s decisions a second",
			after-before, failures, l.ElectionTime, count(float64(decisions)/l.ElectionTime.Seconds())),
		"none", after == before,
	}, errors.Join(err, context.Cause(ctx))
}

// terms adds up the groups' Raft terms. Every election raises the sum.
func (r rig) terms(ctx context.Context) (sum uint64, err error) {
	if err := await(ctx, "all groups have their leaders", r.settled); err != nil {
		return 0, err
	}
	topology, err := r.topology()
	for _, shard := range topology.Groups() {
		sum += shard.Term
	}
	return sum, err
}
