package console

import (
	"time"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/server/policyfile"
	"github.com/sluicedb/sluice/server/region"
	"github.com/sluicedb/sluice/server/reload"
)

// The status is polled, so a large policy file is shown only in part.
const maxPoliciesShown, maxOverridesShown = 200, 20

// A status is what the node knows without running a command, so it is there
// also while shards have no leader.
type status struct {
	Version     string `json:"version"`
	User        string `json:"user"`
	AtMillis    int64  `json:"at_ms"`
	Allowed     int64  `json:"allowed"`
	Denied      int64  `json:"denied"`
	MemoryUsed  int64  `json:"memory_used"`
	MemoryLimit int64  `json:"memory_limit"`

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
	Name          string     `json:"name"`
	Limits        []string   `json:"limits"`
	OverrideCount int        `json:"override_count"`
	Overrides     []override `json:"overrides,omitempty"`
	Shadow        bool       `json:"shadow"`
	FailClosed    bool       `json:"fail_closed"`
	Global        bool       `json:"global"`
	Allowed       int64      `json:"allowed"`
	Denied        int64      `json:"denied"`
	ShadowDenied  int64      `json:"shadow_denied"`
}

type override struct {
	Subject keyText  `json:"subject"`
	Limits  []string `json:"limits"`
}

func (s session) status() (status, error) {
	config, counts := s.server.Config(), s.server.Counts()
	current := status{
		Version: config.Version, User: s.user.Name, AtMillis: time.Now().UnixMilli(),
		Allowed: counts.Allowed.Load(), Denied: counts.Denied.Load(),
		MemoryUsed: config.KeyMemory.Used(), MemoryLimit: config.KeyMemory.Limit(),
		Policies: describeFile(config.Policies, s.user.Scope), Regions: config.Regions.Status(),
	}
	if config.EnvoyLimits != nil {
		current.Envoy = new(statusWithin(s.user.Scope, config.EnvoyLimits()))
	}
	if config.Cluster != nil {
		current.Cluster = new(config.Cluster.Node().Topology())
	}
	return current, nil
}

// statusWithin hides the cause of a file's refusal from a user with a scope, since it may quote others' entries.
func statusWithin(scope *access.Scope, status reload.Status) reload.Status {
	if scope != nil && status.Problem != "" {
		status.Problem = "the node's log says why"
	}
	return status
}

func describeFile(file *policyfile.File, scope *access.Scope) policyFile {
	all := scope.Policies(file.Policies())
	described := policyFile{Status: statusWithin(scope, file.Status()), Count: len(all)}
	for _, p := range all[:min(len(all), maxPoliciesShown)] {
		overrides := scope.Overrides(p)
		entry := policyEntry{
			Name: p.Name, Limits: rulesOf(p.Limits), OverrideCount: len(overrides),
			Shadow: p.Shadow, FailClosed: p.FailClosed, Global: p.Global,
			Allowed: p.Counts.Allowed.Load(), Denied: p.Counts.Denied.Load(), ShadowDenied: p.Counts.ShadowDenied.Load(),
		}
		for _, o := range overrides[:min(len(overrides), maxOverridesShown)] {
			entry.Overrides = append(entry.Overrides, override{keyText(o.Subject), rulesOf(o.Limits)})
		}
		described.Shown = append(described.Shown, entry)
	}
	return described
}

func rulesOf(limits []policy.Limit) []string {
	rules := make([]string, len(limits))
	for i, limit := range limits {
		rules[i] = string(limit.Text)
	}
	return rules
}
