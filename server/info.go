package server

import (
	"fmt"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/keyspace"
)

func (h host) Info() []command.InfoSection {
	counts, mode := h.config.Shards.Counts(), command.Mode(nil)
	if h.config.Cluster != nil {
		mode = command.Mode(h.config.Cluster)
	}
	open, accepted, rejected := h.clients.counts()
	channels, patterns := h.broker.LocalTopics()
	_, port, _ := net.SplitHostPort(h.listener.Addr().String())
	return []command.InfoSection{
		section("Server",
			text("sluice_version", h.config.Version),
			text("redis_version", command.RedisVersion),
			text("redis_mode", mode),
			number("process_id", os.Getpid()),
			text("tcp_port", port),
			number("uptime_in_seconds", int64(time.Since(h.started).Seconds())),
			number("shards", h.config.Shards.Len()),
			number("event_loops", len(h.loops))),
		section("Clients",
			number("connected_clients", open),
			number("blocked_clients", 0),
			number("maxclients", h.config.MaxClients)),
		h.memory(),
		h.persistence(),
		section("Stats",
			number("total_connections_received", accepted),
			number("rejected_connections", rejected),
			number("total_commands_processed", counts.Commands.Load()),
			number("total_net_input_bytes", h.bytesIn.Load()),
			number("total_net_output_bytes", h.bytesOut.Load()),
			number("expired_keys", h.config.Shards.ExpiredKeys()),
			number("evicted_keys", 0),
			number("pubsub_channels", channels),
			number("pubsub_patterns", patterns),
			number("decisions_allowed", counts.Allowed.Load()),
			number("decisions_denied", counts.Denied.Load())),
		h.policies(),
		h.regions(),
		section("Replication", text("role", "master")),
		cpu(),
		section("Cluster", flag("cluster_enabled", h.config.Cluster != nil)),
	}
}

func (h host) memory() command.InfoSection {
	facts := section("Memory",
		number("used_memory", h.config.KeyMemory.Used()),
		number("maxmemory", h.config.KeyMemory.Limit()),
		text("maxmemory_policy", "noeviction"),
		number("mem_clients_normal", h.clients.memory.Used()))
	// Only Linux has this file.
	if self, err := procfs.Self(); err == nil {
		if stat, err := self.Stat(); err == nil {
			facts.Fields = append(facts.Fields, number("used_memory_rss", stat.ResidentMemory()))
		}
	}
	return facts
}

func cpu() command.InfoSection {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage) // it fails only for a bad argument
	seconds := func(name string, used unix.Timeval) command.Field {
		return text(name, fmt.Sprintf("%d.%06d", used.Sec, used.Usec))
	}
	return section("CPU", seconds("used_cpu_sys", usage.Stime), seconds("used_cpu_user", usage.Utime))
}

func (h host) policies() command.InfoSection {
	file := h.config.Policies
	facts := section("Policies",
		number("policies", len(file.Policies().All())),
		text("policies_digest", file.Digest()),
		flag("policies_file_refused", file.Status().Problem != ""))
	if h.config.EnvoyLimits != nil {
		limits := h.config.EnvoyLimits()
		facts.Fields = append(facts.Fields, text("envoy_config_digest", limits.Digest), flag("envoy_config_refused", limits.Problem != ""))
	}
	return facts
}

func (h host) regions() command.InfoSection {
	facts := section("Regions")
	for _, link := range h.config.Regions.Status() {
		facts.Fields = append(facts.Fields, text("region_"+link.Region,
			fmt.Sprintf("up=%t,lag_ms=%d,backlog=%d,resyncing=%t,sent=%d,unshared=%d",
				link.Up, link.Lag.Milliseconds(), link.Backlog, link.Resyncing, link.Sent, link.Unshared)))
	}
	return facts
}

func (h host) persistence() command.InfoSection {
	writeStatus := "ok"
	if h.DiskErr() != nil {
		writeStatus = "err"
	}
	facts := section("Persistence", number("loading", 0), flag("journal_enabled", h.config.Journal != nil),
		flag("aof_enabled", h.keepsLog()), text("aof_last_write_status", writeStatus))
	if journal := h.config.Journal; journal != nil {
		status := journal.Status()
		facts.Fields = append(facts.Fields,
			flag("journal_failing", journal.Err() != nil),
			number("journal_bytes", status.JournalBytes),
			number("snapshot_bytes", status.SnapshotBytes),
			number("snapshots_taken", status.Snapshots),
			flag("snapshot_in_progress", status.Snapshotting))
	}
	return facts
}

func (h host) keepsLog() bool { return h.config.Journal != nil || h.config.Cluster != nil }

func (h host) Settings() []command.Field {
	appendOnly := "no"
	if h.keepsLog() {
		appendOnly = "yes"
	}
	return []command.Field{
		text("appendonly", appendOnly),
		number("databases", keyspace.Databases),
		number("maxclients", h.config.MaxClients),
		number("maxmemory", h.config.KeyMemory.Limit()),
		number("maxmemory-clients", h.config.MaxClientMemory),
		text("maxmemory-policy", "noeviction"),
		text("save", ""),
		number("timeout", 0),
	}
}

func section(title string, fields ...command.Field) command.InfoSection {
	return command.InfoSection{Title: title, Fields: fields}
}

func text(name, value string) command.Field { return command.Field{Name: name, Value: value} }

func flag(name string, set bool) command.Field {
	if set {
		return text(name, "1")
	}
	return text(name, "0")
}

func number[Integer int | int64](name string, value Integer) command.Field {
	return text(name, strconv.FormatInt(int64(value), 10))
}
