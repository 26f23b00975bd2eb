package command_test

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/policy"
)

// A regionHost has policies, and stands in for the links to other regions.
type regionHost struct {
	emptyHost
	policies *policy.Set
	shares   int64
	marked   map[string]bool
}

func (h *regionHost) Policies() *policy.Set    { return h.policies }
func (h *regionHost) Regions() command.Regions { return h }
func (h *regionHost) Shares() int64            { return h.shares }

func (h *regionHost) Mark(key []byte, mark uint64) uint64 {
	h.marked[string(key)] = true
	return mark
}

// A policyNode is a node with a regionHost.
type policyNode struct {
	*node
	host *regionHost
}

func newPolicyNode(t testing.TB, shards int) policyNode {
	return withPolicies(newNode(t, shards, ampleMemory))
}

func withPolicies(plain *node) policyNode {
	n := policyNode{plain, &regionHost{shares: 1, marked: make(map[string]bool)}}
	n.batch = n.shards.NewBatch(n.host, math.MaxInt32)
	return n
}

// load reloads the file, with this mapping of policies.
func (n policyNode) load(policies string) {
	set, err := policy.Parse([]byte("policies: " + policies))
	require.NoError(n.t, err)
	set.Succeed(n.host.policies)
	n.host.policies = set
}

// TestPolicyCases runs tables like those of TestCases, with these further steps:
//
//	MS policies {YAML} -> loaded
//	MS three regions -> cut off
//	MS three regions -> joined
func TestPolicyCases(t *testing.T) {
	for _, c := range append(readCases(t, "testdata/policies/cases.txt"), readCases(t, "testdata/policies/secrets.txt")...) {
		t.Run(c.name, func(t *testing.T) {
			for _, n := range []policyNode{newPolicyNode(t, 1), newPolicyNode(t, 8)} {
				for _, step := range c.steps {
					if policies, found := strings.CutPrefix(step.command, "policies "); found {
						n.load(policies)
					} else if step.command == "three regions" {
						n.host.shares = map[string]int64{"joined": 1, "cut off": 3}[step.reply]
					} else {
						textCase{start: c.start, steps: []textStep{step}}.run(t, n.node)
					}
				}
			}
		})
	}
}
