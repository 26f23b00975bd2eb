//go:build linux

package main

import (
	"crypto/sha1"
	_ "embed"
	"fmt"
	"time"

	"github.com/sluicedb/sluice/bench/load"
)

// A call is one way to ask for a decision.
type call struct {
	load.Call
	name     string
	scripts  []string // loaded before the first call
	policies string   // the file that Sluice needs for the call, if any
	first    *call    // creates each key beforehand, if the call itself does not
}

var (
	//go:embed scripts/bucket.lua
	bucketScript string
	//go:embed scripts/log.lua
	logScript string
)

var (
	allowed    = load.Admission{Prefix: "*5\r\n:1\r\n", Lines: 6}
	notLimited = load.Admission{Prefix: "*5\r\n:0\r\n", Lines: 6}
	// INCREX replies with the new value and the amount added, which is 0 at the bound.
	addedOne = load.Admission{Prefix: "*2\r\n", Lines: 3, Suffix: "\n:1\r\n"}
)

// These limits are large enough to admit every call, and restore so slowly that no key expires
// during a case. The windows are long because a key expires when its window ends.
var (
	bucket   = take("bucket", "1/10m,burst=1000000")
	sliding  = take("sliding", "sliding:1000000/1d")
	fixed    = take("fixed", "fixed:1000000/365d")
	calendar = take("calendar", "fixed:1000000/month,tz=Europe/Paris")
	leaky    = take("leaky", "leaky:1/10m,burst=1000000")
	exactLog = take("log", "log:10000/1h")
	throttle = command("CL.THROTTLE", notLimited, "CL.THROTTLE "+load.Key+" 999999 1 600")

	// hotBucket is for one key that takes every call. Its rate is higher because a bucket must be
	// able to fill within 100 years.
	hotBucket = take("bucket", "100/s,burst=100000000000")

	incr         = command("INCR", load.Admission{Prefix: ":", Lines: 1}, "INCR "+load.Key)
	incrByExpire = command("INCRBY + EXPIRE", load.Admission{Prefix: ":", Lines: 2, Suffix: "\n:1\r\n"},
		"INCRBY "+load.Key+" 1", "EXPIRE "+load.Key+" 600")

	increx       = increxLiving(10 * time.Minute)
	luaBucket    = evalSHA("Lua bucket", bucketScript, "1000000000 600000")
	sortedSetLog = evalSHA("sorted-set script", logScript, "10000 3600000")
)

// denial is always denied, once its key's only token is gone.
var denial = call{
	name: "RL.TAKE, denied", first: new(take("bucket", "1/1d")),
	Call: load.Call{Commands: []string{"RL.TAKE " + load.Key + " 1/1d"}, Admitted: load.Admission{Prefix: "*5\r\n:0\r\n", Lines: 6}},
}

// awaitingReplica ends each pipeline with a wait until the primary and one replica have it on disk.
func awaitingReplica(c call) call {
	c.first = new(c)
	c.name += " + WAITAOF"
	c.Barrier, c.BarrierReply = "WAITAOF 1 1 0", load.Admission{Prefix: "*2\r\n:1\r\n", Lines: 3}
	return c
}

func (c call) withKey(key string) call {
	c.Call = c.WithKey(key)
	return c
}

func command(name string, admitted load.Admission, commands ...string) call {
	return call{name: name, Call: load.Call{Commands: commands, Admitted: admitted}}
}

func take(algorithm, rule string) call {
	return command("RL.TAKE "+algorithm, allowed, "RL.TAKE "+load.Key+" "+rule)
}

func evalSHA(name, script, args string) call {
	c := command(name, allowed, fmt.Sprintf("EVALSHA %x 1 %s %s", sha1.Sum([]byte(script)), load.Key, args))
	c.scripts = []string{script}
	return c
}

// bucketLiving makes keys that expire the given time after their only call.
func bucketLiving(lifetime time.Duration) call {
	return take("bucket", fmt.Sprintf("1/%.0fs,burst=100", lifetime.Seconds()))
}

// increxLiving makes keys that expire the given time after their first call.
func increxLiving(lifetime time.Duration) call {
	return command("INCREX", addedOne,
		fmt.Sprintf("INCREX %s BYINT 1 UBOUND 1000000000 EX %.0f ENX", load.Key, lifetime.Seconds()))
}
