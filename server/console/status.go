package console

import (
	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/server/policyfile"
	"github.com/sluicedb/sluice/server/region"
	"github.com/sluicedb/sluice/server/reload"
)

// The status is polled, so a large policy file is shown only in part.
const maxPoliciesShown, maxPlansShown, maxOverridesShown = 200, 20, 20

// A status is what the node knows without running a command, so it is there
// also while shards have no leader.
type status struct {
	Version     string `json:"version"`
	User        string `json:"user"`
	MayChange   bool   `json:"may_change"`
	MemoryUsed  int64  `json:"memory_used"`
	MemoryLimit int64  `json:"memory_limit"`

	Traffic  []nodeTraffic     `json:"traffic"`
	Policies policyFile        `json:"policies"`
	Envoy    *reload.Status    `json:"envoy,omitempty"`
	Cluster  *command.Topology `json:"cluster,omitempty"`
	Regions  []region.Status   `json:"regions,omitempty"`
}

type policyFile struct {
	reload.Status
	Count int           `json:"count"`
	Shown []policyEntry `json:"shown,omitempty"`
}

type policyEntry struct {
	Name          string       `json:"name"`
	Limits        []limitEntry `json:"limits"`
	PlanCount     int          `json:"plan_count"`
	Plans         []string     `json:"plans,omitempty"`
	OverrideCount int          `json:"override_count"`
	Overrides     []override   `json:"overrides,omitempty"`
	Shadow        bool         `json:"shadow"`
	FailClosed    bool         `json:"fail_closed"`
	Global        bool         `json:"global"`
	Allowed       int64        `json:"allowed"`
	Denied        int64        `json:"denied"`
	ShadowDenied  int64        `json:"shadow_denied"`
}

type override struct {
	Subject keyText      `json:"subject"`
	Limits  []limitEntry `json:"limits"`
}

type limitEntry struct {
	// Name is empty for a limit of a list.
	Name string `json:"name,omitempty"`
	Rule string `json:"rule"`
}

func (s session) status() (status, error) {
	config := s.server.Config()
	current := status{
		Version: config.Version, User: s.user.Name, MayChange: s.mayChange(),
		MemoryUsed: config.KeyMemory.Used(), MemoryLimit: config.KeyMemory.Limit(),
		Policies: describeFile(config.Policies, s.user.Scope, s.policyTotals()), Regions: config.Regions.Status(),
	}
	if config.EnvoyLimits != nil {
		current.Envoy = new(statusWithin(s.user.Scope, config.EnvoyLimits()))
	}
	if config.Cluster != nil {
		current.Cluster = new(config.Cluster.Node().Topology())
	}
	current.Traffic = s.traffic(current.Cluster)
	return current, nil
}

// policyNames has all the policies that the user may name, and not only those that the status shows.
func (s session) policyNames() ([]string, error) {
	names := []string{}
	for _, p := range s.user.Scope.Policies(s.policies()) {
		names = append(names, p.Name)
	}
	return names, nil
}

// statusWithin hides the cause of a file's refusal from a user with a scope, since it may quote others' entries.
func statusWithin(scope *access.Scope, status reload.Status) reload.Status {
	if scope != nil && status.Problem != "" {
		status.Problem = "the node's log says why"
	}
	return status
}

func describeFile(file *policyfile.File, scope *access.Scope, totals map[string]policy.Totals) policyFile {
	all := scope.Policies(file.Policies())
	described := policyFile{Status: statusWithin(scope, file.Status()), Count: len(all)}
	for _, p := range all[:min(len(all), maxPoliciesShown)] {
		overrides, counted := scope.Overrides(p), totals[p.Name]
		entry := policyEntry{
			Name: p.Name, Limits: rulesOf(p.Limits), OverrideCount: len(overrides),
			PlanCount: len(p.Plans), Plans: planNames(p.Plans[:min(len(p.Plans), maxPlansShown)]),
			Shadow: p.Shadow, FailClosed: p.FailClosed, Global: p.Global,
			Allowed: counted.Allowed, Denied: counted.Denied, ShadowDenied: counted.ShadowDenied,
		}
		for _, o := range overrides[:min(len(overrides), maxOverridesShown)] {
			entry.Overrides = append(entry.Overrides, override{keyText(p.ShownName(&o)), rulesOf(o.Limits)})
		}
		described.Shown = append(described.Shown, entry)
	}
	return described
}

func rulesOf(limits []policy.Limit) []limitEntry {
	entries := make([]limitEntry, len(limits))
	for i, limit := range limits {
		if entries[i].Rule = string(limit.Text); !limit.Unnamed {
			entries[i].Name = limit.Name
		}
	}
	return entries
}

func planNames(plans []*policy.Plan) (names []string) {
	for _, plan := range plans {
		names = append(names, plan.Name)
	}
	return names
}
