//go:build linux

package main

import (
	_ "embed"
	"strings"

	"github.com/sluicedb/sluice/bench/load"
)

var (
	//go:embed scripts/json.lua
	jsonScript string
	//go:embed scripts/loop.lua
	loopScript string
	//go:embed scripts/window.lua
	windowScript string
)

// scriptingCases are other ways in which limiters use Redis, the same on both servers.
func scriptingCases() []speedCase {
	const pipeline, keys = 16, 10_000
	transaction := command("MULTI, INCR, EXPIRE, EXEC",
		load.Admission{Prefix: "+OK\r\n+QUEUED\r\n+QUEUED\r\n*2\r\n:", Lines: 6, Suffix: "\n:1\r\n"},
		"MULTI", "INCR "+load.Key, "EXPIRE "+load.Key+" 600", "EXEC")
	on := func(name string, subject, baseline server, c call, ratio float64) speedCase {
		return compare(name, pipeline, keys, pinned, []contender{{subject, c}}, []contender{{baseline, c}}, speedTarget{ratio: ratio})
	}
	return []speedCase{
		on("script/json", sluice, redis, evalSHA("JSON script", jsonScript, "1000000"), 1),
		on("script/loop", sluice, redis, evalSHA("looping script", loopScript, "1000000"), 0.8),
		on("script/calls-and-loops", sluice, redis, evalSHA("window script", windowScript, "1000000"), 1.2),
		on("script/new-text", sluice, redis, uncachedScript(), 0.8),
		scoreBounds(),
		on("script/durable", durableSluice, durableRedis, luaBucket, 1),
		on("script/8-shards", sharded(8), redis, luaBucket, 1),
		on("transaction", sluice, redis, transaction, 2.5),
	}
}

// uncachedScript writes the key into the text of the Lua bucket. There are far more
// keys than either server caches scripts, so nearly every call is compiled.
func uncachedScript() call {
	source := strings.NewReplacer("KEYS[1]", "'"+load.Key+"'", " ", "\t").Replace(bucketScript) // a space would end the argument
	return command("EVAL of new text", allowed, "EVAL "+source+" 1 "+load.Key+" 1000000000 600000")
}

// scoreBounds counts the members above a random score, among a million.
func scoreBounds() speedCase {
	integer := load.Admission{Prefix: ":", Lines: 1}
	count := command("ZCOUNT", integer, "ZCOUNT hits "+load.Number+" +inf")
	count.first = new(command("ZADD", integer, "ZADD hits "+load.Number+" hit:"+load.Number))
	c := compare("sorted-set/score-bounds", 16, manyKeys, pinned, []contender{{sluice, count}}, []contender{{redis, count}}, speedTarget{ratio: 1})
	c.workload.members = true
	return c
}
