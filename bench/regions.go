//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/sluicedb/sluice/bench/load"
	"github.com/sluicedb/sluice/bench/process"
	"github.com/sluicedb/sluice/memory"
	"github.com/sluicedb/sluice/test/wan"
)

const (
	// linkDelay is the delay in each direction.
	linkDelay = 75 * time.Millisecond

	regionPolicies = `policies:
  local: {limits: [sliding:1000000000000/1d]}
  global: {limits: [sliding:1000000000000/1d], scope: global}
`
)

var (
	localCheck  = command("RL.CHECK local", allowed, "RL.CHECK "+load.Key+" local")
	globalCheck = command("RL.CHECK global", allowed, "RL.CHECK "+load.Key+" global")
)

func regionJobs() (jobs []job) {
	for _, c := range []struct {
		name     string
		subjects int
	}{{"hot-subject", 1}, {"10000-subjects", 10_000}, {"million-subjects", manyKeys}} {
		for _, pipeline := range []int{1, 64} {
			name := fmt.Sprintf("regions/%s/pipeline-%d", c.name, pipeline)
			jobs = append(jobs, newJob(name, compare(
				name, pipeline, c.subjects, pinned, []contender{{sluice, globalCheck}}, []contender{{sluice, localCheck}},
				speedTarget{ratio: 0.8, p99NoWorse: true},
			), (*lab).measureGlobal, (*report).addSpeed))
		}
	}
	agreement := faultCase{name: "regions/agreement", deployment: deployment{contender: contender{sluice, globalCheck}, alone: true}}
	return append(jobs, newJob(agreement.name, agreement, (*lab).measureAgreement, (*report).addFault))
}

// withRegions starts a region that sends to another. That one stands for another
// machine, so it runs on the load's core.
func (l *lab) withRegions(ctx context.Context, use func(near rig, far *process.Server) error) (err error) {
	// The link makes garbage in this process, and each collection would stall the load.
	defer runtime.KeepAlive(memory.Ballast())
	policies := filepath.Join(l.buildDir, "policies.yaml")
	if err := os.WriteFile(policies, []byte(regionPolicies), 0o600); err != nil {
		return err
	}
	link, err := wan.New(linkDelay)
	if err != nil {
		return err
	}
	defer link.Close()
	region := sluice
	region.flags = slices.Concat(sluice.flags, []string{"--policies", policies})
	farArgs := region.args
	region.flags = slices.Concat(region.flags, []string{"--region=near", "--regions=far=" + link.Address()})
	addr, err := process.FreeAddr()
	if err != nil {
		return err
	}
	path, err := l.locate(ctx, sluiceProgram)
	if err == nil {
		err = process.Confine(l.cores[1:])
	}
	if err != nil {
		return err
	}
	far, err := process.Start(ctx, addr, path, farArgs(addr))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, far.Stop()) }()
	link.Connect(addr.String())
	near, err := l.start(ctx, contender{server: region}, pinned)
	if err != nil {
		return err
	}
	return errors.Join(use(near, far), near.Stop())
}

func (r rig) awaitSent(ctx context.Context) error {
	return await(ctx, "all usage is sent", func() (bool, error) {
		info, err := r.Do("INFO", "regions")
		return strings.Contains(info, "up=true,lag_ms=0,backlog=0,resyncing=false"), err
	})
}

// measureGlobal runs both policies on one server. A run's CPU time is counted until all of its
// usage has been sent.
func (l *lab) measureGlobal(ctx context.Context, c speedCase) (medians []speed, err error) {
	calls := [...]call{globalCheck, localCheck}
	var runs [len(calls)][]speed
	err = l.withRegions(ctx, func(near rig, _ *process.Server) error {
		for _, call := range calls {
			if err := errors.Join(near.preload(ctx, call, c.keys), near.awaitSent(ctx)); err != nil {
				return err
			}
		}
		for turn := range l.Rounds * len(calls) {
			i := turn % len(calls)
			run, err := near.timeUntilSent(ctx, l.Duration,
				load.Traffic{Call: calls[i].Call, Keys: load.RandomKeys(c.keys), Connections: connections, Pipeline: c.pipeline})
			if err != nil {
				return err
			}
			runs[i] = append(runs[i], run)
		}
		medians = []speed{medianSpeed(runs[0]), medianSpeed(runs[1])}
		return nil
	})
	return medians, err
}

func (r rig) timeUntilSent(ctx context.Context, duration time.Duration, traffic load.Traffic) (speed, error) {
	before, errBefore := r.CPUTime()
	run, err := r.timeTraffic(ctx, duration, traffic)
	ended, errEnded := r.CPUTime()
	errSent := r.awaitSent(ctx)
	sent, errAfter := r.CPUTime()
	run.perCPUSecond *= float64(ended-before) / float64(sent-before)
	return run, errors.Join(errBefore, err, errEnded, errSent, errAfter)
}

// measureAgreement times single charges, from their call until the other region has counted them.
func (l *lab) measureAgreement(ctx context.Context, _ faultCase) (finding, error) {
	const chargesPerRound, interval, allowance = 10, 100 * time.Millisecond, 150 * time.Millisecond
	var times []time.Duration
	err := l.withRegions(ctx, func(near rig, far *process.Server) error {
		err := near.awaitSent(ctx)
		for i := 0; i < chargesPerRound*l.Rounds && err == nil; i++ {
			sleep(ctx, rand.N(interval)) // so that charges fall anywhere between two reports
			started := time.Now()
			_, err = near.Do("RL.CHECK", fmt.Sprint(i), "global")
			for counted := "0"; counted == "0" && err == nil; sleep(ctx, time.Millisecond) {
				counted, err = far.Do("EXISTS", fmt.Sprintf("policy:global:{%d}", i))
				err = errors.Join(err, ctx.Err())
				if time.Since(started) > settleLimit {
					err = errors.New("the usage did not arrive")
				}
			}
			times = append(times, time.Since(started))
		}
		return err
	})
	if err != nil {
		return finding{}, err
	}
	slices.Sort(times)
	longest := times[len(times)-1]
	return finding{
		fmt.Sprintf("over a link of %v each way, regions agree after %s ms at the median, and %s ms at most, in %d charges",
			linkDelay, milliseconds(times[len(times)/2]), milliseconds(longest), len(times)),
		fmt.Sprint("within ", allowance+linkDelay), longest <= allowance+linkDelay,
	}, nil
}
