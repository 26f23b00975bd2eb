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
	"github.com/sluicedb/sluice/bench/process"
)

// A clusterCase compares each team with the last, in decisions a second.
type clusterCase struct {
	name     string
	pipeline int
	keys     int
	teams    []team
	// ratio is the target, if there is one.
	ratio float64
}

func clusterCases(o options) []clusterCase {
	var (
		majority  = []team{{contender: contender{clustered(), bucket}}, {contender: contender{syncedRedis, awaitingReplica(increx)}}}
		ackLeader = []team{{contender: contender{clustered("--ack=leader"), bucket}}, {contender: contender{replicatedRedis, increx}}}
		denials   = []team{{contender: contender{clustered(), denial}}, {contender: contender{durableSluice, denial}, alone: true}}
	)
	// A default cluster, with a majority on disk, beside Redis with replicas that it does not wait for.
	besideRedis := func(ours, theirs call, connections int, r routing) []team {
		return []team{
			{contender: contender{clustered(), ours}, connections: connections, routing: r},
			{contender: contender{replicatedRedis, theirs}, connections: connections},
		}
	}
	byGroups := func(r routing) (teams []team) {
		for _, groups := range []int{12, 6, 3, 1} {
			teams = append(teams, team{contender: contender{grouped(groups), bucket}, routing: r})
		}
		return teams
	}
	hop := func(c call, connections int) []team {
		direct := team{contender: contender{clustered(), c}, connections: connections}
		forwarded := direct
		forwarded.routing = toFollower
		return []team{forwarded, direct}
	}
	keys := o.ClusterKeys
	cases := []clusterCase{
		{"cluster/default/50-clients", 1, keys, besideRedis(bucket, increx, connections, toLeader), 0.7},
		{"cluster/default/500-clients", 1, keys, besideRedis(bucket, increx, 500, toLeader), 1.1},
		{"cluster/default/follower", 1, keys, besideRedis(bucket, increx, 500, toFollower), 0.85},
		{"cluster/default/pipeline-64", 64, keys, besideRedis(bucket, increx, connections, toLeader), 2},
		{"cluster/default/lua", 1, keys, besideRedis(luaBucket, luaBucket, 500, toLeader), 1.3},
		{"cluster/majority/unpipelined", 1, keys, majority, 2},
		{"cluster/majority/pipeline-64", 64, keys, majority, 4},
		{"cluster/ack-leader/unpipelined", 1, keys, ackLeader, 1.3},
		{"cluster/ack-leader/pipeline-64", 64, keys, ackLeader, 4},
		{"cluster/denials/unpipelined", 1, 1, denials, 0.7},
		{"cluster/denials/pipeline-64", 64, 1, denials, 0.7},
		{"cluster/groups/unpipelined", 1, keys, byGroups(toLeader), 0},
		{"cluster/groups/pipeline-64", 64, keys, byGroups(toLeader), 0},
		{"cluster/forwarded/unpipelined", 1, keys, byGroups(toAnyNode), 0},
		{"cluster/forwarded/pipeline-64", 64, keys, byGroups(toAnyNode), 0},
		{"cluster/hop/8-byte-keys", 64, keys, hop(bucket.withKey(load.Number), connections), 0},
		{"cluster/hop/500-byte-keys", 64, keys, hop(bucket.withKey(longKey), connections), 0},
		{"cluster/hop/1-connection", 1, keys, hop(bucket, 1), 0},
		{"cluster/hop/4-connections", 1, keys, hop(bucket, 4), 0},
		{"cluster/hop/5000-connections", 1, keys, hop(bucket, 5000), 0},
	}
	if o.Earlier != "" {
		const clients = 48
		cases = append(cases, clusterCase{"cluster/earlier/6-groups", 1, keys, []team{
			{contender: contender{grouped(6), bucket}, connections: clients}, {contender: contender{earlierCluster, bucket}, connections: clients},
		}, 2})
	}
	return cases
}

// measureCluster runs one team at a time, since even an idle cluster's
// heartbeats would take from the others' cores.
func (l *lab) measureCluster(ctx context.Context, c clusterCase) (medians []speed, err error) {
	for _, t := range c.teams {
		var runs []speed
		err := l.withTeam(ctx, c.name, t, c.keys, func(r rig) error {
			traffic, err := r.aim(t, c.keys, c.pipeline)
			if err == nil {
				_, err = r.timeTraffic(ctx, warmUp, traffic...)
			}
			for round := 0; round < l.Rounds && err == nil; round++ {
				var run speed
				run, err = r.timeTraffic(ctx, l.Duration, traffic...)
				runs = append(runs, run)
			}
			return errors.Join(err, r.expectKeys(c.keys))
		})
		if err != nil {
			return nil, err
		}
		medians = append(medians, medianSpeed(runs))
	}
	return medians, nil
}

// withTeam starts a team, loads its keys, and stops it after use.
func (l *lab) withTeam(ctx context.Context, name string, t team, keys int, use func(rig) error) error {
	log.Printf("%s: %s", name, t)
	r, err := l.startTeam(ctx, t)
	if err != nil {
		return fmt.Errorf("%s: %w", t, err)
	}
	if err = r.preload(ctx, *cmp.Or(t.call.first, &t.call), keys); err == nil {
		err = use(r)
	}
	if err = errors.Join(err, r.Stop()); err != nil {
		return fmt.Errorf("%s: %w", t, err)
	}
	return nil
}

// A faultCase watches a cluster for something other than its rate.
type faultCase struct {
	name    string
	team    team
	measure func(*lab, context.Context, rig, team) (finding, error)
}

type finding struct {
	text, goal string
	met        bool
}

func faultCases() []faultCase {
	byDefault := team{contender: contender{clustered(), bucket}}
	return []faultCase{
		{"cluster/failover/killed", byDefault, failover{(*process.Server).Kill, 150 * time.Millisecond}.measure},
		{"cluster/failover/silent", byDefault, failover{(*process.Server).Freeze, 500 * time.Millisecond}.measure},
		{"cluster/elections", byDefault, (*lab).countElections},
		{"cluster/idle", byDefault, (*lab).measureIdle},
	}
}

// measureIdle watches a cluster that has keys, none of which is due to expire.
func (l *lab) measureIdle(ctx context.Context, r rig, _ team) (finding, error) {
	const settling, watched, mostShare = 5 * time.Second, 10 * time.Second, 0.02
	sleep(ctx, settling)
	cpu, written := make([]time.Duration, teamSize), 0
	for _, sign := range []int{-1, 1} {
		for i, node := range r.nodes() {
			spent, cpuErr := node.CPUTime()
			bytes, diskErr := node.WrittenBytes()
			if err := errors.Join(cpuErr, diskErr); err != nil {
				return finding{}, err
			}
			cpu[i], written = cpu[i]+time.Duration(sign)*spent, written+sign*bytes
		}
		if sign < 0 {
			sleep(ctx, watched)
		}
	}
	share := slices.Max(cpu).Seconds() / watched.Seconds()
	return finding{
		fmt.Sprintf("the busiest node takes %.1f%% of a core and the calmest %.1f%%; all write %d bytes in %s",
			100*share, 100*slices.Min(cpu).Seconds()/watched.Seconds(), written, watched),
		"under 2% and no writes", share < mostShare && written == 0,
	}, context.Cause(ctx)
}

func (l *lab) measureFault(ctx context.Context, c faultCase) (found finding, err error) {
	err = l.withTeam(ctx, c.name, c.team, l.ClusterKeys, func(r rig) (err error) {
		found, err = c.measure(l, ctx, r, c.team)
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
	strike func(*process.Server)
	goal   time.Duration
}

func (f failover) measure(l *lab, ctx context.Context, r rig, t team) (finding, error) { //nolint:revive // faultCase.measure has this order
	var gaps []time.Duration
	for range l.Rounds {
		leaders, err := r.leaders()
		if err != nil {
			return finding{}, err
		}
		gap, err := l.strikeUnderLoad(ctx, r, t, leaders[0], f.strike)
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

// strikeUnderLoad returns the time from the strike to the next acknowledged write.
// The load goes through the other nodes, so that it outlasts the leader.
func (l *lab) strikeUnderLoad(ctx context.Context, r rig, t team, leader *process.Server, strike func(*process.Server)) (time.Duration, error) {
	others := slices.DeleteFunc(r.nodes(), func(node *process.Server) bool { return node == leader })
	stop := r.keepLoaded(ctx, t.spreadOver(others, l.ClusterKeys, fullLoadPipeline))
	defer stop()
	sleep(ctx, l.Duration)
	struck := time.Now()
	strike(leader)
	for {
		_, err := others[0].Do("INCR", "probe")
		if gap := time.Since(struck); err == nil || gap > settleLimit || ctx.Err() != nil {
			return gap, err
		}
	}
}

func (l *lab) countElections(ctx context.Context, r rig, t team) (finding, error) {
	traffic, err := r.aim(t, l.ClusterKeys, fullLoadPipeline)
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

// terms adds up the groups' terms, each of which an election raises.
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

func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}
