package ratelimit_test

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/subject"
	"github.com/sluicedb/sluice/test/commandtest"
)

func TestOtherRegionsFindASecretsOverrideWithoutTheSecret(t *testing.T) {
	here, there := commandtest.NewPolicyNode(t, 8), commandtest.NewPolicyNode(t, 8)
	for _, region := range []commandtest.PolicyNode{here, there} {
		region.Load(`{g: {limits: [1/m], scope: global, overrides: {"sk_*": [10/h]}}}`)
	}
	assert.Equal(t, "[1 10 6 0 1440000]", here.Do("RL.CHECKSECRET sk_a g COST 4"))
	tallies := slices.Collect(maps.Keys(here.Host.Marked))
	require.Len(t, tallies, 1)
	assert.NotContains(t, tallies[0], "sk_")

	tell(here, there)
	assert.Equal(t, "[1 10 5 0 1800000]", there.Do("RL.CHECKSECRET sk_a g"))
}

func TestATicketHoldsOnlyTheDigestOfASecret(t *testing.T) {
	n := commandtest.NewPolicyNode(t, 8)
	n.Load("{p: {secret: true, limits: [10/h]}}")
	var ticket subject.Ticket
	require.NoError(t, ticket.Parse([]byte(commandtest.TicketInReply.FindStringSubmatch(n.Do("RL.RESERVE 1 sk_a p"))[1])))
	assert.Equal(t, policy.AppendDigest(nil, []byte("sk_a")), ticket.Subjects[0].Name)
}

func TestAPipelineMayMixSecretsWithOtherSubjects(t *testing.T) {
	n := commandtest.NewPolicyNode(t, 8)
	n.Load("{s: {secret: true, limits: [100/h]}, p: {limits: [100/h]}}")
	const keys = 20
	n.Caller.Room = math.MaxInt32
	for i := range keys {
		n.Batch.Add(&n.Caller, bytes.Fields([]byte("RL.CHECK user p")))
		n.Batch.Add(&n.Caller, bytes.Fields(fmt.Appendf(nil, "RL.CHECK sk_%d s", i)))
	}
	n.Batch.Run()
	n.Batch.Reset()
	for i := range keys {
		assert.Equal(t, "1h=1", n.UsedBy(fmt.Sprintf("sk_%d s", i)))
	}
	assert.NotContains(t, n.Do("KEYS *"), "sk_")
}

func TestARestrictedUserSettlesTheTicketOfItsSecret(t *testing.T) {
	n := commandtest.NewPolicyNode(t, 8)
	n.Load("{p: {secret: true, limits: [10/h]}}")
	become := func(policyName string) {
		scope := access.NewScope([]string{"sk_a*"}, []string{policyName})
		n.Caller.Assume(command.Profile{User: &access.User{Name: "team", Role: access.Decide, Scope: scope}})
	}
	become("p")
	assert.Contains(t, n.Do("RL.RESERVE 1 sk_b p"), "NOPERM")
	ticket := commandtest.TicketInReply.FindStringSubmatch(n.Do("RL.RESERVE 1 sk_a p"))[1]
	become("other")
	assert.Contains(t, n.Do("RL.SETTLE %s", ticket), "NOPERM")
	become("p")
	assert.Equal(t, "1", n.Do("RL.SETTLE %s", ticket))
}
