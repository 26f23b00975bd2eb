package client

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

const planPolicies = `{
	llm: {limits: {calls: "0/s,burst=9", tokens: {rule: "0/s,burst=100", unit: tokens}, streams: {concurrent: 1}}, plans: {pro: {tokens: "0/s,burst=500"}}},
	strict: {limits: [9/d], on_failure: closed}}`

func TestPlansCreditsAndBlocks(t *testing.T) {
	t.Parallel()
	server, c := startServer(t, "--policies", policyFile(t, planPolicies))
	ctx, llm := t.Context(), Policy{Name: "llm"}
	pro := Assignment{Plan: "pro", Limits: map[string]string{"streams": "3"}, Anchor: time.Date(2027, 1, 31, 0, 0, 0, 0, time.UTC)}
	_, err := c.Assign(ctx, "ann", "llm", pro)
	require.NoError(t, err)
	for range 2 {
		_, err = c.Grant(ctx, "ann", "llm", "tokens", 50, ID("payment"), TTL(time.Hour))
		require.NoError(t, err)
	}
	assert.Equal(t, "tokens", expect(t, FromServer, false, 550)(c.Check(ctx, "ann", llm, Unit("tokens", 551))).Name)
	assert.Len(t, expect(t, FromServer, true, 8)(c.Check(ctx, "ann", llm, Unit("Tokens", 200))).Limits(), 3)
	usage, err := c.Usage(ctx, "ann", "llm")
	require.NoError(t, err)
	assert.Equal(t, LimitUsage{"tokens", "0/s,burst=500", "tokens", 500, 200, 350, 50, Never}, usage.Limits[1])

	page, next, err := c.Assignments(ctx, "llm", "")
	require.NoError(t, err)
	assert.Equal(t, []Assigned{{Key: "ann", Assignment: pro}}, page)
	assert.Empty(t, next)
	_, err = c.Assign(ctx, "ann", "llm", Assignment{Plan: "gold"})
	assert.ErrorContains(t, err, "no plan named 'gold'")

	require.NoError(t, c.Block(ctx, Digest("k1"), "llm", Never))
	assert.Equal(t, "[0 9 0 -1 -1]", server.Dial(t).Do("RL.CHECKSECRET", "k1", "llm").String())

	server.Kill()
	assert.True(t, expectOutage(t)(c.Check(ctx, "ann", llm, Unit("tokens", 300))).Allowed, "the plan applies in an outage")
	assert.False(t, expectOutage(t)(c.Check(ctx, "ann", llm, Unit("tokens", 300))).Allowed)
	_, err = c.Usage(ctx, "ann", "llm")
	assert.ErrorIs(t, err, ErrUnavailable)
}

func expectOutage(t *testing.T) func(Decision, error) Decision {
	return func(d Decision, err error) Decision {
		require.NoError(t, err)
		require.Equal(t, FailedLocal, d.Source)
		return d
	}
}

func TestReserveAndSettle(t *testing.T) {
	t.Parallel()
	server, c := startServer(t, "--policies", policyFile(t, planPolicies))
	ctx, ann := t.Context(), []Subject{{"ann", Policy{Name: "llm"}}}
	reserve := func(subjects []Subject, tokens int64) Reservation {
		r, err := c.Reserve(ctx, subjects, Unit("tokens", tokens), TTL(time.Hour))
		require.NoError(t, err)
		return r
	}
	first := reserve(ann, 80)
	assert.Equal(t, LimitOf{"ann", "llm", "streams"}, reserve(ann, 1).DeniedBy)
	for _, want := range []bool{true, false} {
		settled, err := c.Settle(ctx, first.Ticket, Unit("tokens", 10))
		require.NoError(t, err)
		assert.Equal(t, want, settled)
	}
	open := reserve(ann, 90)
	assert.True(t, open.Allowed)
	_, err := c.Reserve(ctx, ann, Cost(2))
	assert.ErrorIs(t, err, errOption)

	server.Kill()
	awaitOutage(t, c)
	assert.Equal(t, "tokens", reserve(ann, 80).DeniedBy.Name, "an outage starts from what the reservations have left")
	bob := []Subject{{"bob", Policy{Name: "llm"}}}
	alone := reserve(bob, 80)
	assert.True(t, alone.Allowed && alone.Outage != nil)
	assert.Equal(t, "tokens", reserve(bob, 80).DeniedBy.Name)
	assert.Equal(t, "strict", reserve(append(bob, Subject{"org", Policy{Name: "strict"}}), 1).DeniedBy.Policy)
	_, err = c.Settle(ctx, open.Ticket)
	assert.ErrorIs(t, err, ErrUnavailable)
}

// usedUnder returns what a subject has used of each limit of a policy.
func usedUnder(t *testing.T, c *Client, subject, policy string) map[string]int64 {
	usage, err := c.Usage(t.Context(), subject, policy)
	require.NoError(t, err)
	used := make(map[string]int64)
	for _, limit := range usage.Limits {
		used[limit.Name] = limit.Used
	}
	return used
}

func TestAReservationInAnOutageIsChargedItsActualCost(t *testing.T) {
	t.Parallel()
	node := harness.PlanLoneNode(t, "--policies", policyFile(t, planPolicies))
	node.Start()
	informed := connect(t, Options{}, node.Address)
	node.Kill()
	awaitOutage(t, informed)
	clients := map[string]*Client{"informed": informed, "started late": connect(t, Options{}, node.Address)}
	for name, c := range clients {
		for _, actual := range []int64{5, 60} {
			for _, want := range []bool{true, false} {
				r, err := c.Reserve(t.Context(), []Subject{{name, Policy{Name: "llm"}}}, Unit("tokens", 20), ID(decimal(actual)))
				require.NoError(t, err)
				settled, err := c.Settle(t.Context(), r.Ticket, Unit("tokens", actual))
				require.NoError(t, err)
				assert.Equal(t, want, settled, name)
			}
		}
	}
	node.Start()
	for name, c := range clients {
		awaitServer(t, c, "other")
		expect(t, FromServer, true, 6)(c.Check(t.Context(), name, Policy{Name: "llm"}))
		assert.Equal(t, map[string]int64{"calls": 3, "tokens": 65, "streams": 0}, usedUnder(t, c, name, "llm"), name)
	}
}
