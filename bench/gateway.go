//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluicedb/sluice/bench/process"
)

const (
	gatewayKeys = 10_000
	// maxGatewayRatio is the target: Sluice's CPU per request over that of the first floor.
	maxGatewayRatio = 1.3
)

// A gatewayCase compares a front end with floors that answer with a constant.
type gatewayCase struct {
	name string
	// port is the front end's flag, without its dashes.
	port    string
	callers int
	floors  []floor
	// Each of policies and envoyLimits, if set, returns a file for Sluice.
	policies, envoyLimits func() string
	// connect returns that many callers, and what must be closed after them.
	connect func(address string, callers int) ([]requester, []io.Closer, error)
}

// A requester makes one request, which must be admitted.
type requester func(context.Context) error

// A floor is this program as a server, with these flags.
type floor struct {
	name  string
	flags []string
}

var gatewayServers = []server{sluice, durableSluice}

func gatewayJobs() (jobs []job) {
	for _, c := range slices.Concat(httpCases(), grpcCases()) {
		jobs = append(jobs, newJob(c.name, c, (*lab).measureGateway, (*report).addGateway))
	}
	return jobs
}

// measureGateway returns the medians of the floors, and then of gatewayServers.
func (l *lab) measureGateway(ctx context.Context, c gatewayCase) (medians []speed, err error) {
	self, selfErr := os.Executable()
	subject, subjectErr := l.locate(ctx, sluiceProgram)
	files, filesErr := l.writeFiles(c)
	if err := errors.Join(selfErr, subjectErr, filesErr); err != nil {
		return nil, err
	}
	rigs := make([]gatewayRig, len(c.floors)+len(gatewayServers))
	for i := range rigs {
		rig := &rigs[i]
		defer func() { err = errors.Join(err, rig.stop()) }()
		if i < len(c.floors) {
			err = l.startGateway(ctx, rig, c, self, "--floor-", c.floors[i].flags)
		} else {
			err = l.startGateway(ctx, rig, c, subject, "--", slices.Concat([]string{"serve"}, files, gatewayServers[i-len(c.floors)].flags))
		}
		if err != nil {
			return nil, err
		}
	}
	return l.interleave(c.name, len(rigs), func(i int) (speed, error) { return rigs[i].timeRun(ctx, l.Duration) })
}

// writeFiles writes a case's configuration files, and returns the flags that name them.
func (l *lab) writeFiles(c gatewayCase) (flags []string, err error) {
	if c.policies != nil {
		path := filepath.Join(l.buildDir, "policies")
		flags, err = append(flags, "--policies", path), os.WriteFile(path, []byte(c.policies()), 0o600)
	}
	if c.envoyLimits != nil {
		folder := filepath.Join(l.buildDir, "envoy")
		flags = append(flags, "--envoy-config", folder)
		err = errors.Join(err, os.MkdirAll(folder, 0o700), os.WriteFile(filepath.Join(folder, "bench.yaml"), []byte(c.envoyLimits()), 0o600))
	}
	return flags, err
}

// A gatewayRig is a running server and its callers.
type gatewayRig struct {
	server  *process.Server
	callers []requester
	closers []io.Closer
}

// startGateway starts a server and warms it up. flagPrefix starts the names of its address flags.
func (l *lab) startGateway(ctx context.Context, r *gatewayRig, c gatewayCase, program, flagPrefix string, args []string) error {
	addrs, err := process.FreeAddrs(2)
	if err != nil {
		return err
	}
	args = slices.Concat(args, []string{flagPrefix + "listen", addrs[0].String(), flagPrefix + c.port, addrs[1].String()})
	err = l.launch(pinned, func() (err error) {
		r.server, err = process.Start(ctx, addrs[0], program, args)
		return err
	})
	if err == nil {
		r.callers, r.closers, err = c.connect(addrs[1].String(), c.callers)
	}
	if err == nil {
		_, err = r.timeRun(ctx, warmUp)
	}
	return err
}

func (r *gatewayRig) stop() (err error) {
	for _, closer := range r.closers {
		err = errors.Join(err, closer.Close())
	}
	if r.server != nil {
		err = errors.Join(err, r.server.Stop())
	}
	return err
}

// timeRun has each caller make at least one request.
func (r *gatewayRig) timeRun(ctx context.Context, duration time.Duration) (speed, error) {
	cpuBefore, err := r.server.CPUTime()
	if err != nil {
		return speed{}, err
	}
	started, roundTrips := time.Now(), make([][]time.Duration, len(r.callers))
	callers, ctx := errgroup.WithContext(ctx)
	for i, call := range r.callers {
		callers.Go(func() error {
			for sent := time.Now(); len(roundTrips[i]) == 0 || sent.Sub(started) < duration; sent = time.Now() {
				if err := errors.Join(call(ctx), ctx.Err()); err != nil {
					return err
				}
				roundTrips[i] = append(roundTrips[i], time.Since(sent))
			}
			return nil
		})
	}
	failure := callers.Wait()
	elapsed := time.Since(started).Seconds()
	cpuAfter, err := r.server.CPUTime()
	if err := errors.Join(failure, err); err != nil {
		return speed{}, err
	}
	all := slices.Concat(roundTrips...)
	slices.Sort(all)
	calls, cpu := len(all), (cpuAfter - cpuBefore).Seconds()
	return speed{
		perSecond: float64(calls) / elapsed, perCPUSecond: float64(calls) / cpu, busy: cpu / elapsed,
		p50: all[calls/2], p99: all[calls*99/100], p999: all[calls*999/1000],
	}, nil
}

func (r *report) addGateway(c gatewayCase, figures []speed) {
	for i, floor := range c.floors {
		r.speed = append(r.speed, figures[i].row(c.name, floor.name, "", ""))
	}
	for i, s := range figures[len(c.floors):] {
		times := figures[0].perCPUSecond / s.perCPUSecond
		r.speed = append(r.speed, s.row(c.name, gatewayServers[i].name, fmt.Sprintf("%.2f × the first constant's CPU", times),
			describeGoal(fmt.Sprintf("at most %g ×", maxGatewayRatio), times <= maxGatewayRatio)))
	}
}
