//go:build linux

package main

import (
	"strings"
	"time"

	"github.com/sluicedb/sluice/bench/load"
)

var longKey = strings.Repeat("k", 500-len(load.Number)) + load.Number

// untunedCases change one thing at a time about the usual load, to show where speed falls off.
func untunedCases() (cases []speedCase) {
	add := func(name string, pipeline, keys int, subject, baseline call, s workload) {
		for _, mode := range []struct {
			prefix        string
			sluice, redis server
		}{{"untuned/", sluice, redis}, {"untuned-durable/", durableSluice, durableRedis}} {
			c := compare(mode.prefix+name, pipeline, keys, pinned, []contender{{mode.sluice, subject}}, []contender{{mode.redis, baseline}}, speedTarget{})
			c.workload = s
			if name == "rule-per-key" {
				c.target.ratio = 3
			}
			cases = append(cases, c)
		}
	}
	// No two keys share a rate, and none of the rates is round.
	ownRate := take("bucket", "1/1"+load.Number+"ms,burst=1000")
	ownBound := command("INCREX", addedOne, "INCREX "+load.Key+" BYINT 1 UBOUND 1"+load.Number+" EX 600 ENX")

	add("8-byte-keys", 64, manyKeys, bucket.withKey(load.Number), increx.withKey(load.Number), workload{})
	add("500-byte-keys", 64, manyKeys, bucket.withKey(longKey), increx.withKey(longKey), workload{})
	add("zipf", 64, manyKeys, take("bucket", "1/m,burst=50000000"), increx, workload{draw: load.ZipfKeys})
	add("rule-per-key", 64, manyKeys, ownRate, ownBound, workload{})
	add("heavy-expiry", 64, load.MaxKeys, bucketLiving(time.Second), increxLiving(time.Second), workload{expiring: true})
	add("1-connection/pipeline-64", 64, manyKeys, bucket, increx, workload{connections: 1})
	add("1-connection/unpipelined", 1, manyKeys, bucket, increx, workload{connections: 1})
	add("5000-connections/pipeline-16", 16, manyKeys, bucket, increx, workload{connections: 5000})
	add("5000-connections/unpipelined", 1, manyKeys, bucket, increx, workload{connections: 5000})
	return append(cases, compare("untuned/50-million-keys", 64, 50*manyKeys, pinned, []contender{{sluice, bucket}}, []contender{{redis, increx}}, speedTarget{}))
}
