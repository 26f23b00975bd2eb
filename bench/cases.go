//go:build linux

package main

import (
	"context"
	"slices"
	"time"

	"github.com/sluicedb/sluice/bench/load"
)

const (
	connections = 50
	manyKeys    = 1_000_000
)

// A contender is a call on a server of its own.
type contender struct {
	server server
	call   call
}

func (c contender) String() string { return c.server.name + ": " + c.call.name }

// A speedCase compares each subject with each baseline under the same load.
type speedCase struct {
	name      string
	pipeline  int
	keys      int
	placement placement
	subjects  []contender
	baselines []contender
	target    speedTarget
	workload  workload
}

// A workload says how a case's load differs from the usual one, which is the zero value.
type workload struct {
	connections int
	draw        func(keys int) load.Keys
	// expiring is set if keys are not loaded first, and expire during the run.
	expiring bool
	// members is set if the numbers that are drawn name members of one key, not keys.
	members bool
	// skipKeyCount is set if the contenders make different numbers of keys, so the count cannot be
	// checked.
	skipKeyCount bool
}

func compare(name string, pipeline, keys int, p placement, subjects, baselines []contender, target speedTarget) speedCase {
	return speedCase{name: name, pipeline: pipeline, keys: keys, placement: p, subjects: subjects, baselines: baselines, target: target}
}

// A speedTarget is what a subject must reach, relative to the first baseline. The zero value sets no target.
type speedTarget struct {
	ratio      float64 // of decisions per second of server CPU
	p99NoWorse bool
	// share is the least fraction of the floor's speed, if the floor is among the baselines.
	share float64
}

func speedCases() []speedCase {
	var (
		buckets  = []contender{{sluice, bucket}}
		counters = []contender{{redis, increx}}
		peers    = []contender{{redis, increx}, {redis, luaBucket}}
	)
	headline := func(name string, pipeline, keys int, c call, target speedTarget) speedCase {
		return compare(name, pipeline, keys, pinned, []contender{{sluice, c}}, append(slices.Clone(peers), contender{floorServer, c}), target)
	}
	algorithm := func(name string, c call) speedCase {
		return compare(name, 64, manyKeys, pinned, []contender{{sluice, c}}, buckets, speedTarget{ratio: 0.8})
	}
	durable := func(name string, pipeline int, ratio float64) speedCase {
		return compare(name, pipeline, manyKeys, pinned, []contender{{durableSluice, bucket}}, []contender{{durableRedis, increx}}, speedTarget{ratio: ratio})
	}
	onBoth := func(name string, c call, pipeline int, ratio float64) speedCase {
		return compare(name, pipeline, manyKeys, pinned, []contender{{sluice, c}}, []contender{{redis, c}}, speedTarget{ratio: ratio})
	}
	logged := func(name string, c call) speedCase {
		return compare(name, 64, manyKeys, pinned, []contender{{loggingSluice, c}}, []contender{{sluice, c}}, speedTarget{})
	}
	byShards := func(c call) []contender {
		return []contender{{sharded(1), c}, {sharded(2), c}, {sharded(8), c}}
	}
	return []speedCase{
		headline("take/pipeline-64", 64, manyKeys, bucket, speedTarget{ratio: 5, share: 0.68}),
		headline("take/pipeline-16", 16, manyKeys, bucket, speedTarget{ratio: 3, share: 0.85}),
		headline("take/unpipelined", 1, manyKeys, bucket, speedTarget{ratio: 1.2, p99NoWorse: true}),
		headline("take/hot-key", 64, 1, hotBucket, speedTarget{ratio: 5}),

		durable("durable/pipeline-64", 64, 4),
		durable("durable/pipeline-16", 16, 2.5),
		durable("durable/unpipelined", 1, 1.1),

		logged("decision-log/allowed", bucket),
		logged("decision-log/flood", denial),

		onBoth("incr/pipeline-64", incr, 64, 3),
		onBoth("incr/unpipelined", incr, 1, 1),
		onBoth("incrby-expire/pipeline-64", incrByExpire, 64, 3),
		onBoth("incrby-expire/unpipelined", incrByExpire, 1, 1),
		onBoth("increx/pipeline-64", increx, 64, 3),
		onBoth("increx/unpipelined", increx, 1, 1),
		onBoth("script/bucket", luaBucket, 16, 3),
		onBoth("script/log", sortedSetLog, 16, 1.2),

		algorithm("algorithm/sliding", sliding),
		algorithm("algorithm/fixed", fixed),
		algorithm("algorithm/calendar", calendar),
		algorithm("algorithm/leaky", leaky),
		algorithm("algorithm/throttle", throttle),
		compare("algorithm/log", 64, manyKeys, pinned, []contender{{sluice, exactLog}}, []contender{{redis, sortedSetLog}}, speedTarget{ratio: 10}),

		compare("two-cores/pipeline-64", 64, manyKeys, unpinned, byShards(bucket), counters, speedTarget{}),
		compare("two-cores/unpipelined", 1, manyKeys, unpinned, byShards(bucket), counters, speedTarget{}),
		compare("two-cores/hot-key", 64, 1, unpinned, byShards(hotBucket), counters, speedTarget{}),
	}
}

// A memoryCase fills a server with keys and lets them expire.
type memoryCase struct {
	name string
	contender
	probe  call // must admit millions of calls on one key
	target memoryTarget
}

// A memoryTarget sets upper bounds. The zero value sets no target.
type memoryTarget struct {
	bytesPerKey float64
	pause       time.Duration
}

func memoryCases(lifetime time.Duration) []memoryCase {
	return []memoryCase{
		{"memory/sluice", contender{sluice, bucketLiving(lifetime)}, hotBucket, memoryTarget{64, 5 * time.Millisecond}},
		subjectMemory(lifetime),
		{"memory/redis", contender{redis, increxLiving(lifetime)}, increx, memoryTarget{}},
	}
}

// A storageCase compares two times on servers that keep many keys on disk.
type storageCase struct {
	name, subject, baseline string
	// maxRatio is the target: the largest ratio of the subject's time to the baseline's.
	maxRatio float64
	measure  func(*lab, context.Context) (comparison, error)
}

func storageCases() []storageCase {
	subject, baseline := contender{durableSluice, bucket}, contender{durableRedis, increx}
	snapshot := func(name string, pipeline int) storageCase {
		return storageCase{name, "p99 during a snapshot", "p99 without one", 2, func(l *lab, ctx context.Context) (comparison, error) {
			return l.measureSnapshot(ctx, subject, pipeline)
		}}
	}
	return []storageCase{
		snapshot("snapshot/pipeline-16", 16),
		snapshot("snapshot/unpipelined", 1),
		{"restart", subject.String(), baseline.String(), 0.5, func(l *lab, ctx context.Context) (comparison, error) {
			return l.measureRestart(ctx, subject, baseline)
		}},
	}
}
