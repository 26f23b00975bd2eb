package commandtest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/command/ratelimit"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/subject"
	"github.com/sluicedb/sluice/engine/tally"
	"github.com/sluicedb/sluice/shard"
)

// A RegionHost has policies, and stands in for the links to other regions.
type RegionHost struct {
	emptyHost
	PolicySet  *policy.Set
	ShareCount int64
	Marked     map[string]bool
}

// Policies returns those that were loaded last.
func (h *RegionHost) Policies() *policy.Set { return h.PolicySet }

// Regions returns the host itself.
func (h *RegionHost) Regions() command.Regions { return h }

// Shares returns ShareCount.
func (h *RegionHost) Shares() int64 { return h.ShareCount }

// A PolicyNode is a node with a RegionHost.
type PolicyNode struct {
	*Node
	Host *RegionHost
}

// NewPolicyNode returns a node with ample memory and no policies yet.
func NewPolicyNode(t testing.TB, shards int) PolicyNode {
	return WithPolicies(NewNode(t, shards, AmpleMemory))
}

// WithPolicies lets a node load policies.
func WithPolicies(plain *Node) PolicyNode {
	n := PolicyNode{plain, &RegionHost{ShareCount: 1, Marked: make(map[string]bool)}}
	n.Batch = n.Shards.NewBatch(n.Host, nil)
	return n
}

// Load replaces the policies, as a reload of a file with this value for "policies" would.
func (n PolicyNode) Load(policies string) {
	set, err := policy.Parse([]byte("policies: " + policies))
	require.NoError(n.T, err)
	set.InheritCounts(n.Host.PolicySet)
	n.Host.PolicySet = set
}

// Document runs a call as a front end does, and decodes the document in its reply.
func Document[Document any](n PolicyNode, format string, values ...any) (decoded Document) {
	n.T.Helper()
	defer n.Batch.Reset()
	caller := shard.Caller{Room: math.MaxInt32}
	caller.Assume(command.Profile{User: n.Caller.User, Typed: true})
	n.Batch.Add(&caller, bytes.Fields(fmt.Appendf(nil, format, values...)))
	n.Batch.Run()
	reply := n.Batch.Replies(0, 1)
	reply = ratelimit.AfterDecisions(reply, len(ratelimit.AppendDecisions(nil, reply)))
	require.NoError(n.T, json.Unmarshal(ratelimit.DocumentIn(reply), &decoded), "%q", reply)
	return decoded
}

// UsedBy shows the usage of "subject policy" as name=used for each limit, with +credits if it has any.
func (n PolicyNode) UsedBy(subjectAndPolicy string) string {
	var parts []string
	for _, limit := range Document[subject.Usage](n, "RL.POLICY USAGE %s", subjectAndPolicy).Limits {
		parts = append(parts, strings.TrimSuffix(fmt.Sprintf("%s=%d+%d", limit.Name, limit.Used, limit.Credits), "+0"))
	}
	return strings.Join(parts, " ")
}

// TicketInReply finds the ticket in the reply to an allowed RL.RESERVE.
var TicketInReply = regexp.MustCompile(`^\[1 "([\w-]+)"`)

// Queue stands in for the link that would send a report.
func (h *RegionHost) Queue(key, _ []byte, _ string, totals tally.Stored, _ bool) uint64 {
	if h.Marked != nil {
		h.Marked[string(key)] = true
	}
	return totals.Mark()
}
