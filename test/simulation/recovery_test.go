package simulation

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluicedb/sluice/raft"
)

// These tests expect more of the recovery from a single fault than the schedules do. Their
// times are simulated, so they do not depend on the machine.

func eachSeed(t *testing.T, count uint64, founders, groups int, scenario func(*world)) {
	t.Helper()
	t.Parallel()
	for seed := range count {
		simulate(t, seed, founders, groups, scenario)
	}
}

func TestFailover(t *testing.T) {
	for _, test := range []struct {
		fault  fault
		median time.Duration
	}{{kill, 50 * time.Millisecond}, {powerCut, 450 * time.Millisecond}} {
		t.Run(test.fault.name, func(t *testing.T) {
			var times []time.Duration
			eachSeed(t, 1, 3, 1, func(w *world) {
				for range 9 {
					leader := w.leader(0)
					undo := w.strike(test.fault, leader)
					began := w.now()
					for follower := w.anyOf(w.others(leader)); !follower.serves() && w.now()-began < patience; {
						time.Sleep(time.Millisecond)
					}
					times = append(times, w.now()-began)
					undo()
					w.awaitWhole()
				}
			})
			slices.Sort(times)
			t.Log(times)
			assert.Less(t, times[len(times)/2], test.median)
		})
	}
}

func TestEveryMachineServesThroughAPartialPartition(t *testing.T) {
	for _, f := range []fault{separate, firewall} {
		t.Run(f.name, func(t *testing.T) {
			eachSeed(t, 4, 3, 2, func(w *world) {
				undo := w.strike(f, w.leader(0))
				time.Sleep(recoveryTime)
				w.expectNoFailedCalls(w.members(), func() {
					time.Sleep(3 * time.Second)
					undo()
					time.Sleep(12 * time.Second)
				})
			})
		})
	}
}

func TestCallsAreRelayedAlongAChain(t *testing.T) {
	eachSeed(t, 2, 5, 2, func(w *world) {
		areNeighbours := func(f flow) bool { return f.from[0]+1 == f.to[0] || f.to[0]+1 == f.from[0] }
		defer w.network.add(&linkFault{affects: func(f flow) bool { return !areNeighbours(f) }})()
		time.Sleep(2 * recoveryTime)
		w.expectNoFailedCalls(w.members(), func() { time.Sleep(3 * time.Second) })
	})
}

func TestAReturnIsInvisible(t *testing.T) {
	eachSeed(t, 6, 3, 3, func(w *world) {
		victim := w.leader(0)
		undo := w.strike(isolate, victim)
		time.Sleep(recoveryTime + w.upTo(3*time.Second))
		w.expectNoFailedCalls(w.others(victim), func() {
			undo()
			time.Sleep(12 * time.Second)
		})
	})
}

func TestARollingRestartFailsNoCallOnTheOtherMachines(t *testing.T) {
	eachSeed(t, 2, 3, 1, func(w *world) {
		for _, m := range w.members() {
			w.expectNoFailedCalls(w.others(m), func() {
				m.stop()
				m.start()
				w.await("the node is ready", patience, func() bool { return m.node() != nil && m.node().Ready() == nil })
			})
		}
	})
}

func TestOnlyTheVictimCeasesToBeReady(t *testing.T) {
	for _, f := range []fault{kill, powerCut, isolate, firewall} {
		t.Run(f.name, func(t *testing.T) {
			eachSeed(t, 2, 3, 1, func(w *world) {
				victim := w.leader(0)
				defer w.strike(f, victim)()
				for range 60 {
					time.Sleep(100 * time.Millisecond)
					for _, m := range w.others(victim) {
						w.check(m.node().Ready())
					}
				}
				if node := victim.node(); node != nil && node.Ready() == nil {
					w.fail("the victim is still ready")
				}
			})
		})
	}
}

func TestAMachineWithoutAMajoritySaysSo(t *testing.T) {
	eachSeed(t, 1, 3, 1, func(w *world) {
		victim := w.leader(0)
		defer w.strike(isolate, victim)()
		time.Sleep(recoveryTime)
		if err := victim.node().Ready(); !errors.Is(err, raft.ErrNoMajority) {
			w.fail("its readiness is %v", err)
		}
		reply, _ := victim.do("GET", "key")
		assert.Regexp(t, "^TRYAGAIN .* sluice cluster recover", reply.Text)
		slots, _ := victim.do("CLUSTER", "SLOTS")
		assert.NotEqual(t, victim.name, slots.Items[0].Items[2].Items[0].Text, fmt.Sprint(slots))
	})
}
