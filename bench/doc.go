// Bench measures Sluice beside Redis, and prints the figures, their ratios and
// the targets as Markdown. It needs Linux, two idle cores, and Redis 8.8 or later.
//
//	go run ./bench
//	go run ./bench --list
//	go run ./bench --only 'take/pipeline-64' --rounds 3
//
// # Speed
//
// Each contender in a case gets a fresh server, pinned to one core while the
// load runs on another; the two-core cases let both use both. Every key is
// loaded first. After a warm-up the contenders take turns, in an order that
// rotates from round to round, so that a drift in the machine's speed falls on
// all alike. Each figure is the median of the rounds.
//
// Fifty connections run in a closed loop over uniformly random 36-byte keys. A
// run fails unless every call is admitted and every key is live at its end.
// Latency is the round trip of a whole pipeline. Ratios compare decisions per
// second of server CPU, user and system, because the load generator can be the
// bottleneck; the "Busy" column falls below 100% when it is.
//
// In plans/reserve-settle, a connection sends a pipeline of reservations and then one of
// their settlements, and each pair counts as one decision. A reservation is from a key,
// its organisation, and a model that all calls share. Redis runs scripts/reserve.lua and scripts/settle.lua.
//
// The take cases also run against the floor, which is this program as an event loop
// that sends a constant decision for each request. No server can use less CPU.
//
// # Cores
//
// With the load on the same two cores, a server cannot show what a second core
// gains. So these cases run a lone node's shards and journal in this process, with
// one goroutine in place of each event loop. Each makes, parses and runs batches of
// 25 pipelines of 16 calls, and checks their replies.
//
// # Memory and pauses
//
// One connection adds keys, one small pipeline at a time, while a probe on
// another makes single calls back to back. The probe is always in flight, so it
// misses no pause, and it never queues behind more than one pipeline. Memory is
// the whole process's resident set once all keys are live. The probe then runs
// against the full, unchanging server, which shows the machine's own noise, and
// again from when the first key expires until the last has been reclaimed.
//
// # Snapshots and restarts
//
// A snapshot round runs the load for --duration with no snapshot, and then from
// a BGSAVE until that snapshot is done. The snapshot shares the server's one core.
//
// A restart round kills each server, and times it from its start to its first
// PONG. Each has the files that loading the keys left, once its own snapshots or
// rewrites were done, and reads them from the page cache.
//
// # Clusters
//
// Three processes and the load share the two cores, and ratios compare decisions
// a second. The deployments of a case run one after the other, because an idle cluster
// is not quite idle. CPU time is that of all three processes. Calls go to their
// group's leader, as a cluster client sends them, except in the forwarded cases,
// where each node gets a third of the connections and all of the keys.
//
//	go run ./bench --only cluster/default --cluster-keys 100000
//	go run ./bench --only cluster/earlier --earlier ./sluice-of-format-1
//
// With WAITAOF, Redis gets one more connection, which uses WAIT and so keeps the
// replicas reporting. Without it the load stalls for up to a second at a time.
//
// A failover round kills the leader while the load goes through the other nodes,
// and times the next acknowledged write. Elections are counted by how far the
// groups' terms rise, so one that fails and a handover back count too.
//
//	go run ./bench --only cluster/elections --election-time 10m
//
// # Backup, restore and import
//
// Each round runs the three commands in turn, from their start to their exit,
// against a node or cluster in the default mode. Backup and restore move limiters,
// and import reads as many keys from Redis. All processes share the two cores.
//
// # Regions
//
// One server decides under a global policy and a local one in turn, and sends its
// usage over a delayed link to a second server, which shares the load's core. CPU
// time is the first server's, until all usage is sent.
//
// # The Go client
//
// This program is the application, and shares both cores with the servers. The
// baseline is redis_rate on go-redis, with 64 connections. The Zipf case draws from a
// million keys. The timeout is long, and a run fails if a decision is degraded.
// Latency is that of one goroutine's calls, and includes a reading of the clock.
//
//	go run ./bench --only client/latency --chart docs/latency.svg
//
// # The Python and Node packages
//
// One application process calls a fixed window over 10,000 keys, and shares both cores
// with the server. The baselines are limits on redis-py with hiredis, and
// rate-limiter-flexible on ioredis. These cases need micromamba and npm.
//
// # Gateways
//
// The baseline is this program, which serves a constant on Sluice's own HTTP or
// gRPC server, with Go's scheduler and collector set up alike. Ratios are of CPU
// per request, over 10,000 keys. HTTP callers have a connection each, and gRPC
// callers share one. Forward auth runs under a file of 10,000 policies, and its
// policy has 100,000 overrides and 1,000 patterns. The case key-and-address is forward
// auth as the files in deploy use it, under one policy of two limits.
//
// # Adding to it
//
// A case is a row in cases.go or in the file for its topic, such as cluster.go. It is made of the
// calls in calls.go and the server configurations in servers.go. The method jobs in main.go lists them all.
package main
