package command_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/subject"
	"github.com/sluicedb/sluice/engine/tally"
	"github.com/sluicedb/sluice/shard"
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

func (h *regionHost) Queue(key, _ []byte, _ string, totals tally.Stored, _ bool) uint64 {
	if h.marked != nil {
		h.marked[string(key)] = true
	}
	return totals.Mark()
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
	n.batch = n.shards.NewBatch(n.host, nil)
	return n
}

// load reloads the file, with this mapping of policies.
func (n policyNode) load(policies string) {
	set, err := policy.Parse([]byte("policies: " + policies))
	require.NoError(n.t, err)
	set.InheritCounts(n.host.policies)
	n.host.policies = set
}

// document runs a call as a front end does, and decodes the document in its reply.
func document[Document any](n policyNode, format string, values ...any) (decoded Document) {
	n.t.Helper()
	defer n.batch.Reset()
	caller := shard.Caller{Room: math.MaxInt32}
	caller.Assume(command.Profile{User: n.caller.User, Typed: true})
	n.batch.Add(&caller, bytes.Fields(fmt.Appendf(nil, format, values...)))
	n.batch.Run()
	reply := n.batch.Replies(0, 1)
	reply = command.AfterDecisions(reply, len(command.AppendDecisions(nil, reply)))
	require.NoError(n.t, json.Unmarshal(command.DocumentIn(reply), &decoded), "%q", reply)
	return decoded
}

// usedBy shows the usage of "subject policy" as name=used for each limit, with +credits if it has any.
func (n policyNode) usedBy(subjectAndPolicy string) string {
	var parts []string
	for _, limit := range document[subject.Usage](n, "RL.POLICY USAGE %s", subjectAndPolicy).Limits {
		parts = append(parts, strings.TrimSuffix(fmt.Sprintf("%s=%d+%d", limit.Name, limit.Used, limit.Credits), "+0"))
	}
	return strings.Join(parts, " ")
}

var ticketInReply = regexp.MustCompile(`^\[1 "([\w-]+)"`)

// TestPolicyCases runs tables like those of TestCases, with these further steps:
//
//	MS policies {YAML} -> loaded
//	MS three regions -> cut off
//	MS three regions -> joined
//	MS used SUBJECT POLICY -> as usedBy shows it
//	MS RL.RESERVE ... -> $NAME      is allowed, and later steps have $NAME for its ticket
func TestPolicyCases(t *testing.T) {
	paths, err := filepath.Glob("testdata/policies/*.txt")
	require.NoError(t, err)
	for _, path := range paths {
		for _, c := range readCases(t, path) {
			t.Run(c.name, func(t *testing.T) {
				newPolicyNode(t, 1).follow(t, c)
				newPolicyNode(t, 8).follow(t, c)
			})
		}
	}
}

func (n policyNode) follow(t *testing.T, c textCase) { n.followWith(t, c, func() {}) }

// followWith calls before ahead of each step, which may move the clock.
func (n policyNode) followWith(t *testing.T, c textCase, before func()) {
	tickets := make(map[string]string)
	for _, step := range c.steps {
		n.now = c.start + step.elapsed
		before()
		step.command = os.Expand(step.command, func(name string) string { return tickets[name] })
		switch word, rest, _ := strings.Cut(step.command, " "); {
		case word == "policies":
			n.load(rest)
		case word == "three":
			n.host.shares = map[string]int64{"joined": 1, "cut off": 3}[step.reply]
		case word == "used":
			assert.Equal(t, step.reply, n.usedBy(rest), step.place)
		case step.reply[0] == '$':
			reply, name := n.do("%s", step.command), step.reply[1:]
			match := ticketInReply.FindStringSubmatch(reply)
			require.NotNil(t, match, "%s: %s", step.place, reply)
			assert.Equal(t, cmp.Or(tickets[name], match[1]), match[1], "%s: a retry has another ticket", step.place)
			tickets[name] = match[1]
		default:
			textCase{start: n.now - step.elapsed, steps: []textStep{step}}.run(t, n.node)
		}
	}
}
