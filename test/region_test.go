package test

import (
	"crypto/tls"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
	"github.com/sluicedb/sluice/test/wan"
)

// No usage fades while a test runs, unless one of these windows ends: once in 366 days.
const globalPolicies = `policies:
  window: {limits: [fixed:1000000/366d], scope: global}
  bucket: {limits: ["0/s,burst=1000000"], scope: global}
  quota: {limits: [fixed:300/366d], scope: global}
  shared: {limits: [fixed:300/366d], scope: global, on_partition: share}
`

const linkDelay = 20 * time.Millisecond

func newLink(t *testing.T) *wan.Link {
	link, err := wan.New(linkDelay)
	require.NoError(t, err)
	t.Cleanup(link.Close)
	return link
}

// threeRegions is the lone nodes eu and us, and the cluster asia.
type threeRegions struct {
	eu, us *harness.Node
	asia   *harness.Cluster
	// links lead to eu, us and each node of asia.
	links []*wan.Link
}

func startThreeRegions(t *testing.T) *threeRegions {
	r := new(threeRegions)
	var regions []string
	for _, name := range []string{"eu", "us", "asia", "asia", "asia"} {
		r.links = append(r.links, newLink(t))
		regions = append(regions, name+"="+r.links[len(r.links)-1].Address())
	}
	flags := []string{"--shards=2", "--policies", fileWith(t, globalPolicies), "--regions", strings.Join(regions, ","), "--region"}
	r.eu, r.us = harness.PlanLoneNode(t, append(flags, "eu")...), harness.PlanLoneNode(t, append(flags, "us")...)
	r.asia = harness.PlanCluster(t, 3, harness.Options{Args: append(flags, "asia", "--groups=2")})
	r.eu.Start()
	r.us.Start()
	r.asia.Start()
	r.asia.SpreadLeaders()
	for i, node := range r.nodes() {
		r.links[i].Connect(node.Address)
	}
	return r
}

func (r *threeRegions) nodes() []*harness.Node {
	return append([]*harness.Node{r.eu, r.us}, r.asia.Running()...)
}

// dial returns a client in each region.
func (r *threeRegions) dial(t *testing.T) harness.Crowd {
	return harness.Crowd{r.eu.Dial(t), r.us.Dial(t), r.asia.Running()[0].Dial(t)}
}

func (r *threeRegions) set(fault wan.Fault) {
	for _, link := range r.links {
		link.Set(fault)
	}
}

// awaitLinks waits until, on every node, count links have this text in INFO.
func (r *threeRegions) awaitLinks(t *testing.T, count int, fact string) {
	t.Helper()
	for _, node := range r.nodes() {
		c := node.Dial(t)
		harness.Eventually(t, "the links show "+fact, func() bool { return strings.Count(say(c, "INFO regions"), fact) == count })
	}
}

func (r *threeRegions) awaitQuiet(t *testing.T) {
	t.Helper()
	r.awaitLinks(t, 2, "up=true,lag_ms=0,backlog=0,resyncing=false")
}

var awkwardSubjects = []string{"user:1", "", "{tag}x", "}\x00\xff\r\n", "a:regions:{b"}

// spend takes one token in each region, for each awkward subject, from a window and a bucket.
func (r *threeRegions) spend(t *testing.T) {
	t.Helper()
	for _, c := range r.dial(t) {
		for _, subject := range awkwardSubjects {
			require.Regexp(t, `^\[1 `, decide(t, c, subject, "window", 1).String())
			require.Regexp(t, `^\[1 `, decide(t, c, subject, "bucket", 1).String())
		}
	}
}

func (r *threeRegions) awaitSpent(t *testing.T, tokens int) {
	t.Helper()
	for region, c := range r.dial(t) {
		for _, subject := range awkwardSubjects {
			for _, policy := range []string{"window", "bucket"} {
				harness.Eventually(t, fmt.Sprintf("region %d counts %d in the %s of %q", region, tokens, policy, subject), func() bool {
					return strings.HasPrefix(c.Do("RL.POLICY", "PEEK", subject, policy).String(), fmt.Sprintf("[1 1000000 %d ", 1000000-tokens))
				})
			}
		}
	}
}

func TestThreeRegions(t *testing.T) {
	t.Parallel()
	r := startThreeRegions(t)
	// Each step goes on from the one before.
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"traffic follows the changed keys", r.trafficFollowsKeys},
		{"the overshoot is within the bound", r.overshootIsBounded},
		{"totals converge over faulty links", r.totalsConverge},
		{"a partition is served and caught up", r.partitionIsCaughtUp},
		{"lost state is restored", r.lostStateIsRestored},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
	r.crashesLoseNothing(t)
	r.aMinorityIsCutOff(t)
}

func (r *threeRegions) trafficFollowsKeys(t *testing.T) {
	const calls, interval = 20_000, 100 * time.Millisecond
	r.awaitQuiet(t)
	c, toUS := r.eu.Dial(t), r.links[1]
	started, before := time.Now(), toUS.Carried()
	for range calls / 500 {
		c.Pipeline(slices.Repeat([][]string{{"RL.CHECK", "hot", "window"}}, 500)...)
	}
	awaitReply(t, r.us.Dial(t), "RL.POLICY PEEK hot window", "[1 1000000 980000 ")
	// The link also carries asia's probes.
	const mostBytesPerInterval = 600
	assert.LessOrEqual(t, toUS.Carried()-before, int64(time.Since(started)/interval+2)*mostBytesPerInterval)
}

// overshootIsBounded compares the overshoot with the lag that it observes, and not with linkDelay,
// because a busy machine makes any link slower.
func (r *threeRegions) overshootIsBounded(t *testing.T) {
	const quota = 300
	crowd := r.dial(t)
	var (
		admitted [3]int64
		total    int64
		// unseen is the most usage of other regions that a region had not heard of when it admitted a call.
		unseen int64
	)
	for open := true; open; time.Sleep(5 * time.Millisecond) {
		open = false
		for i, c := range crowd {
			if reply := decide(t, c, "u", "quota", 1); reply.Items[0].Int == 1 {
				admitted[i], total, open = admitted[i]+1, total+1, true
				unseen = max(unseen, total-(quota-reply.Items[2].Int))
			}
		}
	}
	t.Logf("the regions admitted %v: %d over the quota, with at most %d unseen", admitted, total-quota, unseen)
	assert.GreaterOrEqual(t, total, int64(quota))
	assert.LessOrEqual(t, total-quota, unseen)
	assert.Less(t, total, int64(2*quota), "regions that did not share would admit three times the quota")
}

func (r *threeRegions) totalsConverge(t *testing.T) {
	for _, fault := range []wan.Fault{wan.DropReplies, wan.None, wan.Drop, wan.Cut} {
		r.set(fault)
		r.spend(t)
		time.Sleep(200 * time.Millisecond) // for the fault to meet a report
	}
	r.set(wan.None)
	r.awaitSpent(t, 12)
	for _, subject := range awkwardSubjects {
		r.us.Dial(t).Pipeline([]string{"RL.POLICY", "ADJUST", subject, "window", "-2"}, []string{"RL.POLICY", "ADJUST", subject, "bucket", "-2"})
	}
	r.awaitSpent(t, 10)
}

func (r *threeRegions) partitionIsCaughtUp(t *testing.T) {
	r.awaitQuiet(t)
	r.set(wan.Cut)
	r.awaitLinks(t, 2, "up=false")
	for _, c := range r.dial(t) {
		assert.Contains(t, decide(t, c, "v", "shared", 100).String(), "[1 100 0 ")
		assert.Contains(t, decide(t, c, "v", "shared", 1).String(), "[0 100 0 ")
		assert.Contains(t, decide(t, c, "v", "quota", 300).String(), "[1 300 0 ")
		assert.Contains(t, decide(t, c, "w", "shared", 10).String(), "[1 100 90 ")
	}
	awaitReply(t, r.eu.Dial(t), "INFO regions", "backlog=3,")
	r.set(wan.None)
	r.awaitQuiet(t)
	for _, c := range r.dial(t) {
		awaitReply(t, c, "RL.POLICY PEEK w shared", "[1 300 270 ")
		awaitReply(t, c, "RL.POLICY USAGE v quota", `"used" 900 `)
	}
}

func (r *threeRegions) lostStateIsRestored(t *testing.T) {
	for _, node := range []*harness.Node{r.us, r.asia.Nodes[0]} {
		r.awaitQuiet(t)
		awaitReply(t, node.Dial(t), "FLUSHALL", "+OK")
		r.awaitSpent(t, 10)
	}
}

func (r *threeRegions) crashesLoseNothing(t *testing.T) {
	// The senders die with usage that no other region has heard of.
	r.set(wan.Cut)
	r.spend(t)
	leader := r.asia.Leader(0)
	leader.Kill()
	r.eu.Kill()
	r.eu.Start()
	r.set(wan.None)
	r.awaitSpent(t, 13)

	// The receivers die with usage that they have counted and not acknowledged.
	leader.Start()
	r.set(wan.DropReplies)
	r.spend(t)
	r.asia.Leader(1).Kill()
	r.us.Kill()
	r.us.Start()
	r.set(wan.None)
	r.awaitSpent(t, 16)
	r.awaitQuiet(t)
	r.awaitSpent(t, 16)
}

func (r *threeRegions) aMinorityIsCutOff(t *testing.T) {
	r.asia.Running()[0].Kill()
	converse(t, r.asia.Running()[0].Dial(t), "PING -> +PONG")
	awaitReply(t, r.eu.Dial(t), "INFO regions", "region_asia:up=false")
}

func TestALinkAuthenticatesAndUsesTLS(t *testing.T) {
	t.Parallel()
	server, client, policies := newIdentity(t), newIdentity(t), fileWith(t, globalPolicies)
	receiver := harness.Sluice(t, "--ephemeral", "--policies", policies, "--users-file", fileWith(t, usersFile),
		"--tls-cert", server.cert, "--tls-key", server.key, "--tls-client-ca", client.cert)
	start := func(password, authority string) *harness.Process {
		sender := harness.SluiceWith(t, harness.Options{Env: []string{"SLUICE_REGION_PASSWORD=" + password}, Args: []string{
			"--ephemeral", "--policies", policies, "--region=eu", "--regions=us=" + receiver.Address, "--region-user=web",
			"--region-tls-ca", authority, "--region-tls-client-cert", client.cert, "--region-tls-client-key", client.key,
		}})
		converse(t, sender.Dial(t), "RL.CHECK u quota -> [1 300 299")
		return sender
	}
	wrong, distrustful, right := start("wrong-"+secret, server.cert), start("web-"+secret, client.cert), start("web-"+secret, server.cert)
	require.NotNil(t, wrong.AwaitLog("cannot connect to a region.*WRONGPASS"))
	require.NotNil(t, distrustful.AwaitLog("cannot connect to a region.*certificate"))
	awaitReply(t, wrong.Dial(t), "INFO regions", "up=false")
	assert.NotContains(t, wrong.Log(), secret)

	// A link needs only the role app, which can charge and refund any subject anyway.
	c := harness.NewClient(t, tls.Client(receiver.Dial(t).Conn,
		&tls.Config{RootCAs: server.pool, ServerName: "127.0.0.1", Certificates: []tls.Certificate{client.pair}}))
	converse(t, c, "SLUICE.MERGE u quota x -> -NOAUTH\nAUTH web web-s3cr3t -> +OK")
	awaitReply(t, c, "RL.POLICY PEEK u quota", "[1 300 299 ")
	awaitReply(t, right.Dial(t), "INFO regions", "up=true,lag_ms=0,backlog=0")
}

func TestUsageWaitsForARegionThatLacksThePolicy(t *testing.T) {
	t.Parallel()
	path := fileWith(t, policyOf(1))
	receiver := harness.Sluice(t, "--ephemeral", "--policies", path)
	sender := harness.Sluice(t, "--ephemeral", "--policies", fileWith(t, globalPolicies), "--region=eu", "--regions=us="+receiver.Address)
	converse(t, sender.Dial(t), "RL.CHECK u quota COST 7 -> [1")
	require.NotNil(t, sender.AwaitLog("a region refuses usage.*unknown policy 'quota'"))
	require.NoError(t, os.WriteFile(path, []byte(globalPolicies), 0o600))
	awaitReply(t, receiver.Dial(t), "RL.POLICY PEEK u quota", "[1 300 293 ")
}

func TestALimitThatARegionLacksIsMadeKnown(t *testing.T) {
	t.Parallel()
	policies := func(limits string) string { return "policies: {api: {scope: global, limits: [" + limits + "]}}" }
	receiver := harness.Sluice(t, "--ephemeral", "--policies", fileWith(t, policies("fixed:300/366d")))
	path := fileWith(t, policies("fixed:300/366d, fixed:900/365d"))
	sender := harness.Sluice(t, "--ephemeral", "--policies", path, "--region=eu", "--regions=us="+receiver.Address)
	c := sender.Dial(t)
	awaitReply(t, c, "INFO regions", "resyncing=false")
	converse(t, c, "RL.CHECK u api COST 7 -> [1")
	require.NotNil(t, sender.AwaitLog("a region does not count a limit.* region=us policy=api limit=fixed:900/365d"))
	awaitReply(t, c, "INFO regions", "backlog=0,resyncing=false,sent=1,unshared=1")
	converse(t, receiver.Dial(t), "RL.POLICY PEEK u api -> [1 300 293")

	// The dropped limit's totals are still sent, and are no cause for alarm.
	require.NoError(t, os.WriteFile(path, []byte(policies("fixed:300/366d")), 0o600))
	require.NotNil(t, sender.AwaitLog("reloaded the policies"))
	converse(t, c, "RL.CHECK u api -> [1")
	awaitReply(t, c, "INFO regions", "sent=2,unshared=1")
}

func TestFaultyRegionFlagsStopStartUp(t *testing.T) {
	t.Parallel()
	for flags, cause := range map[string]string{
		"--region=eu":                          "--regions",
		"--region=eu --regions=us":             "is not NAME=HOST:PORT",
		"--region=eu --regions=eu=127.0.0.1:1": "names no other region",
	} {
		output, code := harness.Run(t, harness.Binary(t), harness.Options{Args: strings.Fields("serve --listen=127.0.0.1:0 " + flags)})
		assert.NotZero(t, code, flags)
		assert.Contains(t, output, cause)
	}
}
