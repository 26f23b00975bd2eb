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

// A planet is the lone nodes eu and us, and the cluster asia.
type planet struct {
	eu, us *harness.Node
	asia   *harness.Cluster
	// links lead to eu, us and each node of asia.
	links []*wan.Link
}

func newPlanet(t *testing.T) *planet {
	p := new(planet)
	var regions []string
	for _, name := range []string{"eu", "us", "asia", "asia", "asia"} {
		p.links = append(p.links, newLink(t))
		regions = append(regions, name+"="+p.links[len(p.links)-1].Address())
	}
	flags := []string{"--shards=2", "--policies", fileWith(t, globalPolicies), "--regions", strings.Join(regions, ","), "--region"}
	p.eu, p.us = harness.PlanLoneNode(t, append(flags, "eu")...), harness.PlanLoneNode(t, append(flags, "us")...)
	p.asia = harness.PlanCluster(t, 3, harness.Options{Args: append(flags, "asia", "--groups=2")})
	p.eu.Start()
	p.us.Start()
	p.asia.Start()
	p.asia.SpreadLeaders()
	for i, node := range p.nodes() {
		p.links[i].Connect(node.Address)
	}
	return p
}

func (p *planet) nodes() []*harness.Node {
	return append([]*harness.Node{p.eu, p.us}, p.asia.Running()...)
}

// dial returns a client in each region.
func (p *planet) dial(t *testing.T) harness.Crowd {
	return harness.Crowd{p.eu.Dial(t), p.us.Dial(t), p.asia.Running()[0].Dial(t)}
}

func (p *planet) set(fault wan.Fault) {
	for _, link := range p.links {
		link.Set(fault)
	}
}

// awaitLinks waits until so many links of every node show a fact in INFO.
func (p *planet) awaitLinks(t *testing.T, count int, fact string) {
	t.Helper()
	for _, node := range p.nodes() {
		c := node.Dial(t)
		harness.Eventually(t, "the links show "+fact, func() bool { return strings.Count(say(c, "INFO regions"), fact) == count })
	}
}

func (p *planet) awaitQuiet(t *testing.T) {
	t.Helper()
	p.awaitLinks(t, 2, "up=true,lag_ms=0,backlog=0,resyncing=false")
}

var awkwardSubjects = []string{"user:1", "", "{tag}x", "}\x00\xff\r\n", "a:regions:{b"}

// spend takes one token in each region, for each awkward subject, from a window and a bucket.
func (p *planet) spend(t *testing.T) {
	t.Helper()
	for _, c := range p.dial(t) {
		for _, subject := range awkwardSubjects {
			require.Regexp(t, `^\[1 `, decide(t, c, subject, "window", 1).String())
			require.Regexp(t, `^\[1 `, decide(t, c, subject, "bucket", 1).String())
		}
	}
}

func (p *planet) awaitSpent(t *testing.T, tokens int) {
	t.Helper()
	for region, c := range p.dial(t) {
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
	p := newPlanet(t)
	// Each step goes on from the one before.
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"traffic follows the changed keys", p.trafficFollowsKeys},
		{"the overshoot is within the bound", p.overshootIsBounded},
		{"totals converge over faulty links", p.totalsConverge},
		{"a partition is served and caught up", p.partitionIsCaughtUp},
		{"lost state is restored", p.lostStateIsRestored},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
	p.crashesLoseNothing(t)
	p.aMinorityIsCutOff(t)
}

func (p *planet) trafficFollowsKeys(t *testing.T) {
	const calls, interval = 20_000, 100 * time.Millisecond
	p.awaitQuiet(t)
	c, toUS := p.eu.Dial(t), p.links[1]
	started, before := time.Now(), toUS.Carried()
	for range calls / 500 {
		c.Pipeline(slices.Repeat([][]string{{"RL.CHECK", "hot", "window"}}, 500)...)
	}
	awaitReply(t, p.us.Dial(t), "RL.POLICY PEEK hot window", "[1 1000000 980000 ")
	// The link also carries asia's probes.
	const mostBytesPerInterval = 600
	assert.LessOrEqual(t, toUS.Carried()-before, int64(time.Since(started)/interval+2)*mostBytesPerInterval)
}

// overshootIsBounded holds the bound against the lag that it sees, as a busy machine stretches any link.
func (p *planet) overshootIsBounded(t *testing.T) {
	const quota = 300
	crowd := p.dial(t)
	var (
		admitted [3]int64
		total    int64
		// unseen is the most that a region had yet to hear of, when it admitted a call.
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

func (p *planet) totalsConverge(t *testing.T) {
	for _, fault := range []wan.Fault{wan.DropReplies, wan.None, wan.Drop, wan.Cut} {
		p.set(fault)
		p.spend(t)
		time.Sleep(200 * time.Millisecond) // for the fault to meet a report
	}
	p.set(wan.None)
	p.awaitSpent(t, 12)
	for _, subject := range awkwardSubjects {
		p.us.Dial(t).Pipeline([]string{"RL.POLICY", "ADJUST", subject, "window", "-2"}, []string{"RL.POLICY", "ADJUST", subject, "bucket", "-2"})
	}
	p.awaitSpent(t, 10)
}

func (p *planet) partitionIsCaughtUp(t *testing.T) {
	p.awaitQuiet(t)
	p.set(wan.Cut)
	p.awaitLinks(t, 2, "up=false")
	for _, c := range p.dial(t) {
		assert.Contains(t, decide(t, c, "v", "shared", 100).String(), "[1 100 0 ")
		assert.Contains(t, decide(t, c, "v", "shared", 1).String(), "[0 100 0 ")
		assert.Contains(t, decide(t, c, "v", "quota", 300).String(), "[1 300 0 ")
		assert.Contains(t, decide(t, c, "w", "shared", 10).String(), "[1 100 90 ")
	}
	awaitReply(t, p.eu.Dial(t), "INFO regions", "backlog=3,")
	p.set(wan.None)
	p.awaitQuiet(t)
	for _, c := range p.dial(t) {
		awaitReply(t, c, "RL.POLICY PEEK w shared", "[1 300 270 ")
		awaitReply(t, c, "RL.POLICY USAGE v quota", `"used" 900 `)
	}
}

func (p *planet) lostStateIsRestored(t *testing.T) {
	for _, node := range []*harness.Node{p.us, p.asia.Nodes[0]} {
		p.awaitQuiet(t)
		awaitReply(t, node.Dial(t), "FLUSHALL", "+OK")
		p.awaitSpent(t, 10)
	}
}

func (p *planet) crashesLoseNothing(t *testing.T) {
	// The senders die with usage that no other region has heard of.
	p.set(wan.Cut)
	p.spend(t)
	leader := p.asia.Leader(0)
	leader.Kill()
	p.eu.Kill()
	p.eu.Start()
	p.set(wan.None)
	p.awaitSpent(t, 13)

	// The receivers die with usage that they have counted and not acknowledged.
	leader.Start()
	p.set(wan.DropReplies)
	p.spend(t)
	p.asia.Leader(1).Kill()
	p.us.Kill()
	p.us.Start()
	p.set(wan.None)
	p.awaitSpent(t, 16)
	p.awaitQuiet(t)
	p.awaitSpent(t, 16)
}

func (p *planet) aMinorityIsCutOff(t *testing.T) {
	p.asia.Running()[0].Kill()
	converse(t, p.asia.Running()[0].Dial(t), "PING -> +PONG")
	awaitReply(t, p.eu.Dial(t), "INFO regions", "region_asia:up=false")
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

	// An app is enough: it can charge and refund any subject anyway.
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
