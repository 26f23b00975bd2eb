//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"github.com/go-redis/redis_rate/v10"
	goredis "github.com/redis/go-redis/v9"

	"github.com/sluicedb/sluice/bench/load"
	"github.com/sluicedb/sluice/client"
)

const (
	coldKeys    = 100_000
	coldCallers = 64
	// callsPerClockRead is how many calls are made between two readings of the clock, so that
	// reading it does not count in a hot key's figures.
	callsPerClockRead = 256
)

// A tier is one place where an application's decisions can be made.
type tier struct {
	name       string
	deployment deployment
	keys       func() []string
	attach     func(rig) (decider, error)
}

// drawnKeys returns a list for callers to pick from at random.
func drawnKeys(draw func(keys int) load.Keys, keys int) func() []string {
	return func() []string {
		names, next := make([]string, keys), draw(keys)
		for i := range names {
			number, _ := next()
			names[i] = load.KeyName(number)
		}
		return names
	}
}

// A decider is a client library. Its take returns an error if a call is denied, or is allowed only
// by a failure mode.
type decider struct {
	take  func(ctx context.Context, key string) (inMemory bool, err error)
	close func()
}

func clientTiers() (leased, lone, cluster, scripted tier) {
	alone := func(s server, c call) deployment { return deployment{contender: contender{s, c}, alone: true} }
	cold := drawnKeys(load.EachKey, coldKeys)
	return tier{"Local lease", alone(durableSluice, bucket), drawnKeys(load.EachKey, 1), attachClient},
		tier{"Lone node", alone(durableSluice, bucket), cold, attachClient},
		tier{"Cluster of 3", deployment{contender: contender{clustered(), bucket}}, cold, attachClient},
		tier{"Redis with Lua", alone(redis, increx), cold, attachRedisRate}
}

func clientJobs() []job {
	leased, lone, cluster, scripted := clientTiers()
	findingJob := func(name string, measure func(*lab, context.Context, []tier) (finding, error), tiers ...tier) job {
		return newJob(name, tiers, measure, func(r *report, _ []tier, found finding) {
			r.addFinding(name, tiers[0].deployment, found)
		})
	}
	under := func(concurrency concurrentLoad) func(*lab, context.Context, []tier) (finding, error) {
		return func(l *lab, ctx context.Context, tiers []tier) (finding, error) {
			return l.measureConcurrent(ctx, concurrency, tiers)
		}
	}
	zipf := func(t tier) tier {
		t.keys = drawnKeys(load.ZipfKeys, manyKeys)
		return t
	}
	return []job{
		findingJob("client/hot-key", (*lab).measureHotKey, leased),
		findingJob("client/cold-keys", under(concurrentLoad{coldCallers, 3}), lone, scripted),
		findingJob("client/zipf", under(concurrentLoad{coldCallers, 3}), zipf(lone), zipf(scripted)),
		findingJob("client/5000-goroutines", under(concurrentLoad{5000, 1}), lone, scripted),
		newJob("client/latency", []tier{leased, lone, cluster, scripted}, (*lab).measureLatency, (*report).addLatency),
	}
}

var errDenied = errors.New("a call was denied")

func attachClient(r rig) (decider, error) {
	c, err := client.New(client.Options{Addresses: []string{r.Server.Addr.String()}, Timeout: settleLimit})
	if err != nil {
		return decider{}, err
	}
	limit := client.Limit{Rule: "1000/s,burst=100000000000"}
	return decider{func(ctx context.Context, key string) (bool, error) {
		d, err := c.Take(ctx, key, limit)
		if err == nil && !d.Allowed {
			err = errDenied
		} else if err == nil {
			err = d.Outage
		}
		return d.Source == client.FromMemory, err
	}, c.Close}, nil
}

func attachRedisRate(r rig) (decider, error) {
	c := goredis.NewClient(&goredis.Options{Addr: r.Server.Addr.String(), PoolSize: coldCallers})
	limiter, limit := redis_rate.NewLimiter(c), redis_rate.Limit{Rate: 1000, Period: time.Second, Burst: 1_000_000}
	return decider{func(ctx context.Context, key string) (bool, error) {
		result, err := limiter.Allow(ctx, key, limit)
		if err == nil && result.Allowed == 0 {
			err = errDenied
		}
		return false, err
	}, func() { _ = c.Close() }}, nil
}

// An application is a client library with its keys, connected to a running tier.
type application struct {
	decider
	rig  rig
	keys []string
}

func (c application) takeAny(ctx context.Context) error {
	_, err := c.take(ctx, c.keys[rand.N(len(c.keys))])
	return err
}

// inRounds returns the results of the rounds that follow a warm-up.
func inRounds[Run any](ctx context.Context, l *lab, t tier, round func(application, context.Context, time.Duration) (Run, error)) (runs []Run, err error) {
	c := application{keys: t.keys()}
	err = l.withDeployment(ctx, t.name, t.deployment, 1, func(r rig) error {
		if c.decider, err = t.attach(r); err != nil {
			return err
		}
		c.rig = r
		defer c.close()
		_, err := round(c, ctx, warmUp)
		for i := 0; i < l.Rounds && err == nil; i++ {
			var run Run
			run, err = round(c, ctx, l.Duration)
			runs = append(runs, run)
		}
		return err
	})
	return runs, err
}

// hotRun has the figures of one decision on a hot key, as means.
type hotRun struct{ nanoseconds, inMemory, allocations, serverCalls float64 }

func (l *lab) measureHotKey(ctx context.Context, tiers []tier) (finding, error) {
	runs, err := inRounds(ctx, l, tiers[0], application.callHotKey)
	if err != nil {
		return finding{}, err
	}
	var (
		nanoseconds = median(runs, func(r hotRun) float64 { return r.nanoseconds })
		inMemory    = median(runs, func(r hotRun) float64 { return r.inMemory })
		allocations = median(runs, func(r hotRun) float64 { return r.allocations })
		saving      = 1 / median(runs, func(r hotRun) float64 { return r.serverCalls })
	)
	return finding{
		fmt.Sprintf("%.0f ns and %.5f allocations a decision, %.3f%% local, %s decisions a server call", nanoseconds, allocations, 100*inMemory, count(saving)),
		"100 ns, no allocation, 99% local, 100 a call", nanoseconds < 100 && allocations < 0.01 && inMemory >= 0.99 && saving >= 100,
	}, nil
}

func (c application) callHotKey(ctx context.Context, duration time.Duration) (hotRun, error) {
	commandsBefore, err := c.rig.commandCount()
	if err != nil {
		return hotRun{}, err
	}
	var before, after runtime.MemStats
	var calls, inMemory float64
	runtime.ReadMemStats(&before)
	start := time.Now()
	for ; time.Since(start) < duration; calls += callsPerClockRead {
		for range callsPerClockRead {
			if local, err := c.take(ctx, c.keys[0]); err != nil {
				return hotRun{}, err
			} else if local {
				inMemory++
			}
		}
	}
	elapsed := time.Since(start)
	runtime.ReadMemStats(&after)
	commands, err := c.rig.commandCount()
	return hotRun{float64(elapsed) / calls, inMemory / calls, float64(after.Mallocs-before.Mallocs) / calls, (commands - commandsBefore) / calls}, err
}

func (r rig) commandCount() (commands float64, err error) {
	info, err := r.Do("INFO", "stats")
	if err == nil {
		_, field, _ := strings.Cut(info, "total_commands_processed:")
		_, err = fmt.Sscan(field, &commands)
	}
	return commands, err
}

// A concurrentLoad is a number of goroutines that call at once. Its goal is the ratio of the first
// tier's rate to the second's.
type concurrentLoad struct {
	callers int
	goal    float64
}

func (l *lab) measureConcurrent(ctx context.Context, concurrency concurrentLoad, tiers []tier) (finding, error) {
	var rates [2]float64
	for i, t := range tiers {
		runs, err := inRounds(ctx, l, t, func(c application, ctx context.Context, duration time.Duration) (speed, error) {
			return c.callAtOnce(ctx, concurrency.callers, duration)
		})
		if err != nil {
			return finding{}, err
		}
		rates[i] = medianSpeed(runs).perSecond
	}
	ratio := rates[0] / rates[1]
	return finding{
		fmt.Sprintf("%s decisions a second from %d goroutines, %.2f × the %s of redis_rate on Redis", count(rates[0]), concurrency.callers, ratio, count(rates[1])),
		fmt.Sprint(concurrency.goal, " ×"), ratio >= concurrency.goal,
	}, nil
}

func (c application) callAtOnce(ctx context.Context, goroutines int, duration time.Duration) (speed, error) {
	var callers sync.WaitGroup
	errs := make([]error, goroutines)
	var calls atomic.Int64
	start := time.Now()
	for i := range errs {
		callers.Go(func() {
			var made int64
			for ; errs[i] == nil && time.Since(start) < duration; made++ {
				errs[i] = c.takeAny(ctx)
			}
			calls.Add(made)
		})
	}
	callers.Wait()
	return speed{perSecond: float64(calls.Load()) / time.Since(start).Seconds()}, cmp.Or(errs...)
}

func (l *lab) measureLatency(ctx context.Context, tiers []tier) (medians []speed, err error) {
	for _, t := range tiers {
		runs, err := inRounds(ctx, l, t, application.timeEach)
		if err != nil {
			return nil, err
		}
		medians = append(medians, medianSpeed(runs))
	}
	if l.Chart != "" {
		err = os.WriteFile(l.Chart, []byte(latencyChart(tiers, medians)), 0o666)
	}
	return medians, err
}

func (c application) timeEach(ctx context.Context, duration time.Duration) (speed, error) {
	const digits = 3
	latencies, start := hdrhistogram.New(1, int64(settleLimit), digits), time.Now()
	for ended := time.Duration(0); ended < duration; {
		began := time.Since(start)
		err := c.takeAny(ctx)
		ended = time.Since(start)
		if err == nil {
			err = latencies.RecordValue(int64(ended - began))
		}
		if err != nil {
			return speed{}, err
		}
	}
	at := func(percentile float64) time.Duration { return time.Duration(latencies.ValueAtPercentile(percentile)) }
	return speed{p50: at(50), p99: at(99), p999: at(99.9)}, nil
}

var latencyHeader = row{"Decided by", "p50", "p99", "p99.9"}

func (r *report) addLatency(tiers []tier, figures []speed) {
	for i, s := range figures {
		r.latency = append(r.latency, row{tiers[i].name, roundedDuration(s.p50), roundedDuration(s.p99), roundedDuration(s.p999)})
	}
}
