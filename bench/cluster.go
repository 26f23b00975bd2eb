//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/sluicedb/sluice/bench/load"
)

// A clusterCase compares each deployment with the last, in decisions a second.
type clusterCase struct {
	name        string
	pipeline    int
	keys        int
	deployments []deployment
	// ratio is the target, if there is one.
	ratio float64
}

func clusterCases(o options) []clusterCase {
	var (
		majority  = []deployment{{contender: contender{clustered(), bucket}}, {contender: contender{syncedRedis, awaitingReplica(increx)}}}
		ackLeader = []deployment{{contender: contender{clustered("--ack=leader"), bucket}}, {contender: contender{replicatedRedis, increx}}}
		denials   = []deployment{{contender: contender{clustered(), denial}}, {contender: contender{durableSluice, denial}, alone: true}}
	)
	// A default cluster, with a majority on disk, beside Redis with replicas that it does not wait for.
	besideRedis := func(ours, theirs call, connections int, r routing) []deployment {
		return []deployment{
			{contender: contender{clustered(), ours}, connections: connections, routing: r},
			{contender: contender{replicatedRedis, theirs}, connections: connections},
		}
	}
	byGroups := func(r routing) (deployments []deployment) {
		for _, groups := range []int{12, 6, 3, 1} {
			deployments = append(deployments, deployment{contender: contender{grouped(groups), bucket}, routing: r})
		}
		return deployments
	}
	hop := func(c call, connections int) []deployment {
		direct := deployment{contender: contender{clustered(), c}, connections: connections}
		forwarded := direct
		forwarded.routing = toFollower
		return []deployment{forwarded, direct}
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
		cases = append(cases, clusterCase{"cluster/earlier/6-groups", 1, keys, []deployment{
			{contender: contender{grouped(6), bucket}, connections: clients}, {contender: contender{earlierCluster, bucket}, connections: clients},
		}, 2})
	}
	return cases
}

// measureCluster runs one deployment at a time, since even an idle cluster's
// heartbeats would take CPU time from the others.
func (l *lab) measureCluster(ctx context.Context, c clusterCase) (medians []speed, err error) {
	for _, d := range c.deployments {
		var runs []speed
		err := l.withDeployment(ctx, c.name, d, c.keys, func(r rig) error {
			traffic, err := r.trafficFor(d, c.keys, c.pipeline)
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

// withDeployment starts a deployment, loads its keys, and stops it after use.
func (l *lab) withDeployment(ctx context.Context, name string, d deployment, keys int, use func(rig) error) error {
	log.Printf("%s: %s", name, d)
	r, err := l.startDeployment(ctx, d)
	if err != nil {
		return fmt.Errorf("%s: %w", d, err)
	}
	if err = r.preload(ctx, *cmp.Or(d.call.first, &d.call), keys); err == nil {
		err = use(r)
	}
	if err = errors.Join(err, r.Stop()); err != nil {
		return fmt.Errorf("%s: %w", d, err)
	}
	return nil
}

func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}
