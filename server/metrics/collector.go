package metrics

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/server"
	"github.com/sluicedb/sluice/server/policyfile"
	"github.com/sluicedb/sluice/server/region"
	"github.com/sluicedb/sluice/server/reload"
	"github.com/sluicedb/sluice/shard/journal"
)

type collector struct{ node *server.Server }

// Describe describes nothing, since the metrics depend on the kind of node.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	s, config := scrape{out: out}, c.node.Config()
	s.node(c.node)
	s.regions(config.Regions.Status())
	if config.Policies != nil {
		s.policies(config.Policies)
	}
	if config.EnvoyLimits != nil {
		s.files("envoy_config", "Envoy limits", config.EnvoyLimits())
	}
	for _, value := range config.Reloads.Values() {
		s.with("files", strings.ReplaceAll(strings.ToLower(value.Name()), " ", "_")).reloads(value.Status())
	}
	if config.DecisionLog != nil {
		written, dropped := config.DecisionLog.Counts()
		s.counter("decision_log_written", "Events that are in the decision log.", written)
		s.counter("decision_log_dropped", "Events that the decision log had no room for, or could not write.", dropped)
	}
	if config.Journal != nil {
		s.journal(config.Journal)
	}
	if config.Cluster != nil {
		s.cluster(config.Cluster.Node().Topology())
	} else {
		s.keys(config.Shards.Keys())
		s.clockOffset(config.Shards.Lone().ClockOffset())
	}
}

// A scrape sends metrics that all have its labels.
type scrape struct {
	out           chan<- prometheus.Metric
	names, values []string
}

func (s scrape) with(name, value string) scrape {
	return scrape{s.out, append(slices.Clip(s.names), name), append(slices.Clip(s.values), value)}
}

func (s scrape) send(kind prometheus.ValueType, name, help string, value float64) {
	s.sendAs(prometheus.NewDesc(prefix+name, help, s.names, nil), kind, value, s.values...)
}

func (s scrape) sendAs(description *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) {
	metric, err := prometheus.NewConstMetric(description, kind, value, labels...)
	if err != nil {
		metric = prometheus.NewInvalidMetric(description, err)
	}
	s.out <- metric
}

func (s scrape) counter(name, help string, value int64) {
	s.send(prometheus.CounterValue, name+"_total", help, float64(value))
}

func (s scrape) gauge(name, help string, value int64) {
	s.send(prometheus.GaugeValue, name, help, float64(value))
}

func (s scrape) seconds(name, help string, value time.Duration) {
	s.send(prometheus.GaugeValue, name+"_seconds", help, value.Seconds())
}

func (s scrape) flag(name, help string, set bool) {
	var value int64
	if set {
		value = 1
	}
	s.gauge(name, help, value)
}

func (s scrape) node(node *server.Server) {
	config, counts := node.Config(), node.Counts()
	s.with("version", config.Version).flag("build_info", "The version of Sluice.", true)
	s.counter("commands", "Commands run on this node.", counts.Commands.Load())
	const decisions = "Decisions made on this node."
	s.with("outcome", "allowed").counter("decisions", decisions, counts.Allowed.Load())
	s.with("outcome", "denied").counter("decisions", decisions, counts.Denied.Load())
	s.counter("undecided_calls", "Calls that failed for want of a leader or a working disk.", counts.Undecided.Load())
	s.flag("disk_failing", "1 while this node's disk has failed or does not answer.", node.DiskErr() != nil)
	s.gauge("key_memory_bytes", "Memory that keys take.", config.KeyMemory.Used())
	s.gauge("key_memory_limit_bytes", "Memory at which new keys are refused.", config.KeyMemory.Limit())
	s.counter("shared_decisions", "Decisions on a limiter that keys share because memory is full.", config.KeyMemory.Shortages())
	open, rejected := node.Connections()
	s.gauge("connections", "Open RESP connections.", open)
	s.counter("rejected_connections", "RESP connections refused at --max-clients.", rejected)
}

func (s scrape) keys(count int) {
	s.gauge("keys", "Keys on a lone node, or in a shard that this node leads.", int64(count))
}

func (s scrape) clockOffset(offset time.Duration) {
	s.seconds("clock_offset", "How far the wall clock is ahead of the limiters' clock.", offset)
}

func (s scrape) files(name, content string, status reload.Status) {
	s.with("digest", status.Digest).flag(name+"_info", "The digest of the "+content+" in use.", true)
	s.flag(name+"_refused", "1 if a file is refused, and older "+content+" are in use.", status.Problem != "")
}

func (s scrape) reloads(status reload.Status) {
	s.flag("files_refused", "1 if the files are refused, and an older version is in use.", status.Problem != "")
	s.gauge("files_loaded_timestamp_seconds", "When the version in use was read.", status.Loaded.Unix())
	if !status.Expiry.IsZero() {
		s.gauge("certificate_expiry_timestamp_seconds", "When the certificate in use expires.", status.Expiry.Unix())
	}
}

// There may be thousands of policies, so they share these descriptions.
var missingPlans = prometheus.NewDesc(prefix+"policy_missing_plan_total",
	"Decisions on subjects that are assigned to a plan which the file lacks.", []string{"policy"}, nil)

var policyDecisions = prometheus.NewDesc(prefix+"policy_decisions_total", "Decisions made on this node under a policy.", []string{"policy", "outcome"}, nil)

var (
	overLimit = prometheus.NewDesc(prefix+"policy_over_limit_total", "Calls that a limit of a policy had no room for.", []string{"policy", "name"}, nil)
	nearLimit = prometheus.NewDesc(prefix+"policy_near_limit_total", "Charges that left over 80% of a limit of a policy used.", []string{"policy", "name"}, nil)
)

func (s scrape) policies(file *policyfile.File) {
	s.files("policy_file", "policies", file.Status())
	for _, policy := range file.Policies().All() {
		count := func(outcome string, value int64) {
			s.sendAs(policyDecisions, prometheus.CounterValue, float64(value), policy.Name, outcome)
		}
		count("allowed", policy.Counts.Allowed.Load())
		count("denied", policy.Counts.Denied.Load())
		count("shadow_denied", policy.Counts.ShadowDenied.Load())
		s.sendAs(missingPlans, prometheus.CounterValue, float64(policy.Counts.MissingPlan.Load()), policy.Name)
		for name, counts := range policy.LimitCounts {
			s.sendAs(overLimit, prometheus.CounterValue, float64(counts.OverLimit.Load()), policy.Name, name)
			s.sendAs(nearLimit, prometheus.CounterValue, float64(counts.NearLimit.Load()), policy.Name, name)
		}
	}
}

func (s scrape) journal(log *journal.Journal) {
	status := log.Status()
	s.flag("journal_failing", "1 while writes are refused because the disk has failed.", log.Err() != nil)
	s.gauge("journal_bytes", "Size of the journal since the last snapshot.", status.JournalBytes)
	s.gauge("snapshot_bytes", "Size of the last snapshot.", status.SnapshotBytes)
	s.counter("snapshots", "Snapshots taken.", status.Snapshots)
	s.flag("snapshot_in_progress", "1 while a snapshot is being taken.", status.Snapshotting)
}

func (s scrape) regions(links []region.Status) {
	for _, link := range links {
		s := s.with("region", link.Region)
		s.flag("region_up", "1 if the region can be reached.", link.Up)
		s.seconds("region_lag", "Age of the oldest usage that the region has not acknowledged.", link.Lag)
		s.gauge("region_backlog", "Tallies that wait for the region.", int64(link.Backlog))
		s.flag("region_resyncing", "1 while all usage is being sent again.", link.Resyncing)
		s.counter("region_sent", "Tallies that the region has acknowledged.", link.Sent)
		s.counter("region_unshared", "Tallies with a limit that the region does not have, and so does not count.", link.Unshared)
	}
}

func (s scrape) cluster(topology command.Topology) {
	var self string
	members := make(map[string]command.ClusterNode)
	for i, node := range topology.Nodes {
		if node.Self {
			self = node.ID
		}
		// A node that is being replaced shares its name with a later one, and a repeated label fails the whole scrape.
		if slices.ContainsFunc(topology.Nodes[i+1:], func(later command.ClusterNode) bool { return later.Name == node.Name }) {
			continue
		}
		members[node.ID] = node
		s.with("node", node.Name).flag("cluster_node_up", "1 if this node hears from that one.", node.Up)
	}
	for _, shard := range topology.Shards {
		s, leads := s.with("shard", strconv.Itoa(shard.Number)), shard.Leader != "" && shard.Leader == self
		s.flag("raft_has_leader", "1 if this node knows a leader of the shard.", shard.Leader != "")
		s.flag("raft_leading", "1 if this node leads the shard.", leads)
		// Only the leader tells the rest, so that sums over all nodes are right.
		if !leads {
			continue
		}
		s.keys(shard.Keys)
		s.clockOffset(time.Duration(shard.ClockOffsetMillis) * time.Millisecond)
		s.gauge("raft_term", "The shard's term, which rises with each election.", int64(shard.Term))
		s.flag("raft_moving", "1 while the shard's replicas are not where they belong.", shard.Moving)
		for _, replica := range shard.Replicas {
			if node, known := members[replica.Node]; known {
				s := s.with("node", node.Name)
				s.flag("raft_replica_up", "1 if the replica's node answers and its disk works.", node.Up && node.DiskFailure == "")
				s.gauge("raft_replica_lag_entries", "Log entries by which a replica is behind its leader.", int64(replica.Lag))
			}
		}
	}
}
