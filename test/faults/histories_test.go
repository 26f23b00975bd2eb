package faults

import (
	"cmp"
	"flag"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluicedb/sluice/test/harness"
)

var (
	seedFlag = flag.Uint64("seed", 1, "seed of the faults and calls, or 0 for a new one")
	rounds   = flag.Int("rounds", 1, "how many times each fault strikes")
)

const nemesisGroups = 3

func chooseSeed(t *testing.T) uint64 {
	seed := cmp.Or(*seedFlag, rand.Uint64())
	t.Log("-seed", seed)
	return seed
}

// A nemesis inflicts faults on a cluster, one after another. The name is that of Jepsen's tests.
type nemesis struct {
	cluster
	*rand.Rand
	load *workload
}

type fault struct {
	name string
	// strike returns once it has undone what it did.
	strike func(n nemesis, victim *harness.Node)
}

func partition(name string, of func(string) cut) fault {
	return fault{name, func(n nemesis, victim *harness.Node) { n.cutForAWhile(of(victim.Name)) }}
}

var kill = fault{"kill", func(n nemesis, victim *harness.Node) {
	victim.Kill()
	n.letFaultLast()
	victim.Start()
}}

var pause = fault{"pause", func(n nemesis, victim *harness.Node) {
	victim.Signal(syscall.SIGSTOP)
	n.letFaultLast()
	victim.Signal(syscall.SIGCONT)
}}

var processFaults = []fault{
	kill,
	{"kill all", func(n nemesis, _ *harness.Node) {
		running := n.Running()
		for _, node := range running {
			node.Signal(syscall.SIGKILL)
		}
		for _, node := range running {
			node.Wait()
			node.Start()
		}
	}},
	pause,
	{"step the clocks, and kill", func(n nemesis, victim *harness.Node) {
		// When all nodes restart, they take their downtime from the wall clocks. A larger error could
		// make the clients' IDs expire.
		const most = 20 * time.Second
		for _, node := range n.Running() {
			n.skew(node, time.Duration(n.Int64N(int64(2*most)))-most)
		}
		victim.Kill()
		victim.Start()
	}},
	{"fall behind the snapshots", func(n nemesis, victim *harness.Node) {
		victim.Kill()
		n.load.awaitProgress(900)
		victim.Start()
	}},
}

var networkFaults = []fault{
	partition("isolate", isolate), partition("deafen", deafen), partition("silence", silence), partition("firewall", firewall),
	{"separate from one", func(n nemesis, victim *harness.Node) {
		n.cutForAWhile(separate(victim.Name, n.anyOf(n.others(victim)).Name))
	}},
	{"separate from one until calls are relayed", func(n nemesis, victim *harness.Node) {
		other := n.anyOf(n.others(victim))
		n.cut(separate(victim.Name, other.Name))
		defer n.heal()
		n.awaitService(victim, other)
	}},
	{"close the peer port until the leaders have moved", func(n nemesis, victim *harness.Node) {
		n.cut(firewall(victim.Name))
		defer n.heal()
		n.awaitService(n.Running()...)
	}},
	{"isolate one and then another", func(n nemesis, victim *harness.Node) {
		n.cut(isolate(victim.Name))
		n.letFaultLast()
		n.cutForAWhile(isolate(n.anyOf(n.others(victim)).Name))
	}},
}

var membershipFaults = []fault{
	{"wipe", func(n nemesis, victim *harness.Node) {
		n.wipe(victim)
		victim.Start()
		n.restartOneDuringMove(n.Running())
		n.awaitWhole()
	}},
	{"join and remove", func(n nemesis, victim *harness.Node) {
		n.load.addClients(n.join())
		n.restartOneDuringMove(n.Running())
		n.remove(victim)
		if n.IntN(2) == 0 {
			victim.Kill()
		} else {
			n.restartOneDuringMove(n.others(victim))
			assert.Zero(n.t, victim.Wait(), "the exit code of a node that was removed")
		}
		n.awaitWhole()
	}},
}

func (n nemesis) anyOf(nodes []*harness.Node) *harness.Node { return nodes[n.IntN(len(nodes))] }

// letFaultLast sleeps for a random time, from just under one election timeout to four.
func (n nemesis) letFaultLast() { time.Sleep(time.Duration(200+n.IntN(1000)) * time.Millisecond) }

func (n nemesis) cutForAWhile(c cut) {
	n.cut(c)
	n.letFaultLast()
	n.heal()
}

func (n nemesis) restartOneDuringMove(nodes []*harness.Node) {
	n.letFaultLast()
	victim := n.anyOf(nodes)
	victim.Kill()
	victim.Start()
}

func newNemesis(t *testing.T, seed uint64, settings ...string) nemesis {
	c := newCluster(t, append(settings, "--shards=3", "--groups=3", oftenSnapshots)...)
	return nemesis{c, rand.New(rand.NewPCG(seed, 0)), c.startWorkload(seed, c.Nodes...)}
}

// inflict aims a fault at a leader, and waits until the cluster serves again.
func (n nemesis) inflict(f fault) {
	victim := n.Leader(n.IntN(nemesisGroups))
	n.t.Logf("at %d µs: %s (%s)", n.load.now(), f.name, victim.Name)
	f.strike(n, victim)
	n.load.awaitProgress(callsPerKeySet)
}

func TestHistoriesAreLinearizable(t *testing.T) {
	t.Parallel()
	seed := chooseSeed(t)
	groups := map[string][]fault{"processes": processFaults, "network": networkFaults, "membership": membershipFaults}
	if *rounds > 1 {
		groups = map[string][]fault{"all": slices.Concat(processFaults, networkFaults, membershipFaults)}
	}
	for name, faults := range groups {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// Each join takes another letter as its name, so a long run needs several clusters.
			const roundsPerCluster = 10
			for first := 0; first < *rounds; first += roundsPerCluster {
				t.Run("", func(t *testing.T) {
					n := newNemesis(t, seed+uint64(first))
					for range min(roundsPerCluster, *rounds-first) {
						for _, i := range n.Perm(len(faults)) {
							n.inflict(faults[i])
						}
					}
					assert.Empty(t, n.load.finish())
				})
			}
		})
	}
}

func TestTheCheckCatchesRepliesBeforeTheCommit(t *testing.T) {
	t.Parallel()
	c := newCluster(t, earlyReplies)
	// A cut exposes the early replies only if the leader is handling a write at that moment.
	const attempts = 20
	for seed := range uint64(attempts) {
		c.insist(c.Nodes[0], "FLUSHALL")
		leader, load := c.Leader(0), c.startWorkload(seed, c.Nodes...)
		load.awaitProgress(callsPerKeySet)
		c.cut(isolate(leader.Name))
		c.insist(c.others(leader)[0], "GET", "any")
		c.heal()
		if load.finish() != "" {
			return
		}
	}
	t.Fatal("the broken build passed")
}
