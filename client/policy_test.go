package client

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

func policyFile(t *testing.T, policies string) string {
	file := filepath.Join(t.TempDir(), "policies.yaml")
	require.NoError(t, os.WriteFile(file, []byte("policies: "+policies), 0o600))
	return file
}

func TestCheck(t *testing.T) {
	t.Parallel()
	server, c := startServer(t, "--policies", policyFile(t, `{
		free: {limits: [3/d, 9/w], overrides: {root: unlimited, "big:*": [50/d]}},
		strict: {limits: [3/d], on_failure: closed},
		trial: {limits: [1/d], on_failure: closed, shadow: true}}`))
	ctx, free := t.Context(), Policy{Name: "Free"}
	expect(t, FromServer, true, 1)(c.Check(ctx, "ann", free, Cost(2)))
	expect(t, FromServer, false, 1)(c.Check(ctx, "ann", free, Cost(2)))
	expect(t, FromServer, true, -1)(c.Check(ctx, "root", free))
	server.Dial(t).Do("RL.POLICY", "BLOCK", "eve", "free", "-1")
	expect(t, FromServer, false, 0)(c.Check(ctx, "eve", free))
	_, err := c.Check(ctx, "ann", Policy{Name: "gold"})
	assert.ErrorContains(t, err, "unknown policy")

	server.Kill()
	expect(t, FailedLocal, true, 0)(c.Check(ctx, "ann", free))
	expect(t, FailedLocal, false, 0)(c.Check(ctx, "ann", free))
	assert.Equal(t, Never, expect(t, FailedLocal, false, 0)(c.Check(ctx, "eve", free)).Wait)
	expect(t, FailedLocal, true, 49)(c.Check(ctx, "big:1", free))
	expect(t, FailedOpen, true, -1)(c.Check(ctx, "root", free))
	expect(t, FailedClosed, false, -1)(c.Check(ctx, "ann", Policy{Name: "strict"}))
	expect(t, FailedOpen, true, -1)(c.Check(ctx, "ann", Policy{Name: "strict", OnFailure: FailOpen}))
	expect(t, FailedClosed, false, -1)(c.Check(ctx, "bob", Policy{Name: "free", OnFailure: FailClosed}))
	expect(t, FailedOpen, true, -1)(c.Check(ctx, "bob", Policy{Name: "gold"}))
	for _, allowed := range []bool{true, false} {
		expect(t, FailedLocal, true, 0)(c.Check(ctx, "bob", Policy{Name: "trial"}))
		expect(t, FailedLocal, allowed, 0)(c.Check(ctx, "bob", Policy{Name: "free", StandIn: "1/d"}))
		expect(t, FailedLocal, allowed, 0)(c.Check(ctx, "bob", Policy{Name: "gold", StandIn: "1/d"}))
	}
}

func TestEachLimitOfAPolicyIsCarriedThroughAnOutage(t *testing.T) {
	file := policyFile(t, "{p: {limits: [log:100/10ms, fixed:1000/12months]}}")
	inEachOutage(t, func(t *testing.T, node *harness.Node, c *Client, begin outageKind) {
		ctx, p := t.Context(), Policy{Name: "p", StandIn: "1000/ms"}
		node.Dial(t).Do("RL.POLICY", "ADJUST", "ann", "p", "600", "LIMIT", "12month")
		expect(t, FromServer, true, 0)(c.Check(ctx, "ann", p, Cost(100))) // the year's limit does not bind
		end := begin(node)
		var admitted int
		harness.Eventually(t, "the year's quota is spent", func() bool {
			d, err := c.Check(ctx, "ann", p, Cost(70))
			require.NoError(t, err)
			if d.Allowed {
				admitted += 70
			}
			return !d.Allowed && d.Limit == 1000
		})
		assert.Equal(t, 280, admitted)
		end()
		admin := node.Dial(t)
		harness.Eventually(t, "the server has been told", func() bool {
			return strings.HasPrefix(admin.Do("RL.POLICY", "PEEK", "ann", "p").String(), "[1 1000 20 ")
		})
	}, "--policies", file)
}

func TestTheClientLearnsALargePolicyAsItChanges(t *testing.T) {
	t.Parallel()
	file := policyFile(t, "{p: {limits: [1/d], on_failure: closed}}")
	server, c := startServer(t, "--policies", file)
	var overrides strings.Builder
	for i := range 2500 {
		fmt.Fprintf(&overrides, "s%d: [%d/d], ", i, i)
	}
	require.NoError(t, os.Rename(policyFile(t, "{p: {limits: [5/d], overrides: {"+overrides.String()+"}}}"), file))
	harness.Eventually(t, "the change is learnt", func() bool { return !c.policies.find("p").FailClosed })
	server.Kill()
	for subject, remaining := range map[string]int64{"ann": 4, "s1000": 999, "s2499": 2498} {
		expect(t, FailedLocal, true, remaining)(c.Check(t.Context(), subject, Policy{Name: "p"}))
	}
}

func TestABurstGetsExactlyTheLimit(t *testing.T) {
	flags := []string{"--policies", policyFile(t, "{p: {limits: [100/d], on_failure: closed}}")}
	for name, address := range map[string]string{
		"node":    harness.Sluice(t, flags...).Address,
		"cluster": harness.NewCluster(t, 3, flags...).Nodes[0].Address,
	} {
		c := connect(t, Options{Timeout: defaultTimeout}, address)
		// On an overloaded machine the server may really stall. Then fewer pass, and the burst is repeated.
		harness.Eventually(t, "the server decides a whole burst", func() bool {
			subject := rand.Text()
			allowed, degraded := burst(t, 5000, func() (Decision, error) { return c.Check(t.Context(), subject, Policy{Name: "p"}) })
			require.LessOrEqual(t, allowed, int64(100), name)
			return degraded == 0 && assert.EqualValues(t, 100, allowed, name)
		})
	}
}

func TestWhatWasAdmittedBeforeAPolicyWasLearntIsReported(t *testing.T) {
	t.Parallel()
	node := harness.PlanLoneNode(t, "--policies", policyFile(t, "{p: {limits: {small: 2/300d, large: 100/300d}}}"))
	node.Start()
	node.Kill()
	c, ctx := connect(t, Options{}, node.Address), t.Context()
	for range 5 {
		expect(t, FailedOpen, true, -1)(c.Check(ctx, "ann", Policy{Name: "p"}, Cost(2)))
		expect(t, FailedOpen, true, -1)(c.Check(ctx, "ann", Policy{Name: "p"}, ID("once")))
		expect(t, FailedOpen, true, -1)(c.Check(ctx, "ann", Policy{Name: "p", OnFailure: FailOpen}))
		time.Sleep(2 * time.Millisecond)
		expect(t, FailedLocal, true, 0)(c.Check(ctx, "ann", Policy{Name: "p", StandIn: "1/ms"}))
	}
	node.Start()
	awaitServer(t, c, "other")
	d := expect(t, FromServer, false, 0)(c.Check(ctx, "ann", Policy{Name: "p"}))
	assert.LessOrEqual(t, d.Reset, 300*24*time.Hour, "the small limit is full, but not in debt")
	assert.Equal(t, map[string]int64{"small": 2, "large": 16}, usedUnder(t, c, "ann", "p"))
}
