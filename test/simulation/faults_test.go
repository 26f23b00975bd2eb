package simulation

import (
	"context"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/raft"
)

// A fault strikes a victim, and returns the function that undoes what it can.
type fault struct {
	name   string
	strike func(w *world, victim *machine) (undo func())
	impact impact
}

// An impact says who may be without service while a fault lasts, if it is the only one.
type impact int

const (
	noMachine impact = iota
	theVictim
	anyMachine
)

func touches(f flow, m *machine) bool { return f.from == m.name || f.to == m.name }

// partition cuts flows, in a way that the seed chooses.
func partition(name string, impact impact, cut func(f flow, victim, other *machine) bool) fault {
	return fault{name, func(w *world, victim *machine) func() {
		other, way := w.anyOf(w.others(victim)), w.random.IntN(4)
		cutting := &linkFault{affects: func(f flow) bool { return cut(f, victim, other) }, resets: way == 0, forgets: way == 1}
		w.note("  the other is %s; resets %t, forgets %t", other.name, cutting.resets, cutting.forgets)
		return w.network.add(cutting)
	}, impact}
}

var (
	isolate  = partition("isolate", theVictim, func(f flow, victim, _ *machine) bool { return touches(f, victim) })
	separate = partition("cut one link", noMachine, func(f flow, victim, other *machine) bool { return touches(f, victim) && touches(f, other) })
	firewall = partition("close the peer port", noMachine, func(f flow, victim, _ *machine) bool { return touches(f, victim) && f.caller != victim.name })

	kill = fault{"kill", func(_ *world, victim *machine) func() {
		victim.kill()
		return victim.start
	}, theVictim}

	powerCut = fault{"cut the power", func(w *world, victim *machine) func() {
		restore := w.cutPower(victim)
		return func() { restore(victim) }
	}, theVictim}
)

// processFaults control the victim's process, so two of them never strike the same machine at once.
var processFaults = []fault{
	kill, powerCut,
	{"stop", func(_ *world, victim *machine) func() {
		victim.stop()
		return victim.start
	}, theVictim},
	{"pause", func(w *world, victim *machine) func() {
		// Its timers go on, as those of a process do when it is woken.
		victim.paused.Store(true)
		heal := w.network.add(&linkFault{affects: func(f flow) bool { return touches(f, victim) }})
		return func() {
			heal()
			victim.paused.Store(false)
		}
	}, theVictim},
	{"fill the disk", func(w *world, victim *machine) func() {
		failure := []error{syscall.ENOSPC, syscall.EIO}[w.random.IntN(2)]
		victim.disk.set(func(d *disk) { d.failure = failure })
		return func() { victim.disk.set(func(d *disk) { d.failure = nil }) }
	}, noMachine},
}

var networkFaults = []fault{
	isolate, separate, firewall,
	partition("deafen", theVictim, func(f flow, victim, _ *machine) bool { return f.to == victim.name }),
	partition("silence", theVictim, func(f flow, victim, _ *machine) bool { return f.from == victim.name }),
	partition("cut one link one way", noMachine, func(f flow, victim, other *machine) bool { return f.from == victim.name && f.to == other.name }),
	partition("keep from calling", theVictim, func(f flow, victim, _ *machine) bool { return f.caller == victim.name }),
	partition("leave only one link", noMachine, func(f flow, victim, other *machine) bool { return touches(f, victim) && !touches(f, other) }),
	{"delay", func(w *world, victim *machine) func() {
		return w.network.add(&linkFault{affects: func(f flow) bool { return touches(f, victim) }, delay: w.upTo(600 * time.Millisecond)})
	}, anyMachine},
}

var clockJump = fault{"set the clock", func(w *world, victim *machine) func() {
	by := []time.Duration{time.Second, time.Minute, 48 * time.Hour}[w.random.IntN(3)] * time.Duration(1-2*w.random.IntN(2))
	w.note("  by %v", by)
	victim.skew.Store(int64(by))
	return func() { victim.skew.Store(0) }
}, noMachine}

var blackout = fault{"cut all power", func(w *world, _ *machine) func() {
	members := w.members()
	restore := w.cutPower(members...)
	return func() {
		for _, i := range w.random.Perm(len(members)) {
			restore(members[i])
			time.Sleep(w.upTo(time.Second))
		}
	}
}, anyMachine}

func (w *world) upTo(most time.Duration) time.Duration {
	return 1 + time.Duration(w.random.Int64N(int64(most)))
}

// cutPower strikes in the middle of one of the first machine's next syncs, if one comes soon.
func (w *world) cutPower(machines ...*machine) (restore func(*machine)) {
	struck, noteStruck := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer noteStruck()
	// A machine without power does not even close its connections.
	heals := make(chan func(), len(machines))
	strike := sync.OnceFunc(func() {
		for _, m := range machines {
			heals <- w.network.add(&linkFault{affects: func(f flow) bool { return touches(f, m) }})
		}
		for _, m := range machines {
			m.process.Load().kill()
		}
		noteStruck()
	})
	syncs := 1 + w.random.IntN(5)
	machines[0].disk.set(func(d *disk) { d.onSync, d.syncsLeft = strike, syncs })
	<-struck.Done()
	strike()
	healOf := make(map[*machine]func())
	for _, m := range machines {
		m.kill()
		w.check(m.disk.losePower(w.random))
		healOf[m] = <-heals
	}
	return func(m *machine) {
		healOf[m]()
		m.start()
	}
}

// A change alters the cluster for good, and the cluster must then finish it by itself.
type change struct {
	name string
	make func(w *world, victim *machine)
}

const mostMembers = 6

var changes = []change{
	{"join", func(w *world, victim *machine) {
		if len(w.members()) < mostMembers {
			w.addMachine(raft.Config{Join: addressOf(victim.name)})
		}
	}},
	{"remove", func(w *world, victim *machine) {
		if len(w.members()) > 3 {
			w.remove(victim)
		}
	}},
	{"split", func(w *world, victim *machine) {
		groups := victim.node().Layout().Groups
		if i := w.random.IntN(len(groups)); groups[i].End-groups[i].First > 1 {
			_, err := victim.node().Split(context.Background(), groups[i].Group)
			w.note("  group %d: %v", groups[i].Group, err)
		}
	}},
	{"damage a file", func(w *world, victim *machine) {
		victim.kill()
		name, err := victim.disk.damage(w.random)
		w.check(err)
		w.note("  %s", name)
		w.restartBesideOthers(victim)
	}},
	{"replace the disk", func(w *world, victim *machine) {
		victim.kill()
		w.check(os.RemoveAll(victim.disk.dir))
		w.restartBesideOthers(victim)
	}},
}

// restartBesideOthers gives a machine the flags that an operator would, since those that it first joined through may be gone.
func (w *world) restartBesideOthers(m *machine) {
	if len(w.machines) > len(w.members()) || m.config.Join != "" {
		m.config = raft.Config{Join: addressOf(w.anyOf(w.others(m)).name)}
	}
	m.start()
}

func (w *world) remove(victim *machine) {
	victim.removed.Store(true)
	if w.random.IntN(2) == 0 {
		victim.kill()
	}
	w.await("the removal is ordered", patience, func() bool {
		node := w.members()[0].node()
		isListed := slices.ContainsFunc(node.Topology().Nodes, func(n command.ClusterNode) bool { return n.Name == victim.name })
		return !isListed || node.Remove(context.Background(), victim.name) == nil
	})
}
