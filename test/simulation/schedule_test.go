package simulation

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var seeds = flag.String("seeds", "1-12", "the seed to run, or FIRST-LAST")

const (
	episodes = 5
	// With one fault, every machine that it leaves connected to a majority serves again within this time.
	recoveryTime = 4 * time.Second
	// A cluster that restarts while one of its clocks is wrong may not learn how long it was down.
	clockTolerance = 10 * time.Second
)

func TestSchedules(t *testing.T) {
	from, to, isRange := strings.Cut(*seeds, "-")
	if !isRange {
		to = from
	}
	first, err := strconv.ParseUint(from, 10, 64)
	require.NoError(t, err)
	last, err := strconv.ParseUint(to, 10, 64)
	require.NoError(t, err)
	for seed := first; seed <= last; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			shape := []struct{ founders, groups int }{{3, 1}, {3, 1}, {3, 2}, {5, 2}}[seed%4]
			simulate(t, seed, shape.founders, shape.groups, followSchedule)
		})
	}
}

func followSchedule(w *world) {
	// No wrong clock may refill this, or put its refill off.
	w.expect(w.members()[0], "[1 1 0 0 3600000]", "RL.TAKE", "hourly", "1/h")
	spent := w.now()
	defer func() {
		reply := w.expect(w.members()[0], "[0 1 0 ", "RL.PEEK", "hourly", "1/h")
		if w.failed() {
			return
		}
		if left := time.Duration(reply.Items[3].Int) * time.Millisecond; (time.Hour - (w.now() - spent) - left).Abs() > clockTolerance {
			w.fail("an hour's limit that was spent at %.3f has %v to go", spent.Seconds(), left)
		}
	}()
	for range episodes {
		switch w.random.IntN(6) {
		case 0, 1:
			w.holdUntilRecovered(w.anyFault(), w.anyVictim())
		case 2, 3:
			w.storm()
		case 4:
			w.holdFor(blackout, nil, w.upTo(time.Second))
		default:
			w.changeInAStorm()
		}
		if w.failed() || !w.awaitWhole() {
			return
		}
	}
}

func (w *world) anyFault() fault {
	all := slices.Concat(processFaults, networkFaults, []fault{clockJump})
	return all[w.random.IntN(len(all))]
}

// anyVictim is a leader half of the time.
func (w *world) anyVictim() *machine {
	victim, group := w.anyOf(w.members()), w.random.IntN(2)
	if w.random.IntN(2) == 0 {
		return w.leader(group)
	}
	return victim
}

func (w *world) strike(f fault, victim *machine) (undo func()) {
	name := f.name
	if victim != nil {
		name += " (" + victim.name + ")"
	}
	w.note("BEGIN %s", name)
	heal := f.strike(w, victim)
	return func() {
		w.note("END %s", name)
		heal()
	}
}

func (w *world) holdFor(f fault, victim *machine, duration time.Duration) {
	defer w.strike(f, victim)()
	time.Sleep(duration)
}

// holdUntilRecovered keeps one fault in force until the machines that it spares serve again.
func (w *world) holdUntilRecovered(f fault, victim *machine) {
	defer w.strike(f, victim)()
	time.Sleep(w.upTo(2 * time.Second))
	switch f.impact {
	case noMachine:
		w.awaitService(w.members(), recoveryTime)
	case theVictim:
		w.awaitService(w.others(victim), recoveryTime)
	case anyMachine:
	}
}

// storm brings faults that overlap, and may leave no majority.
func (w *world) storm() {
	type activeFault struct {
		// taken is the machine whose process the fault controls, if any.
		taken *machine
		undo  func()
	}
	var active []activeFault
	setClock := false
	for range 3 + w.random.IntN(5) {
		f, victim := w.anyFault(), w.anyVictim()
		takesProcess := slices.ContainsFunc(processFaults, func(other fault) bool { return other.name == f.name })
		switch {
		case takesProcess && slices.ContainsFunc(active, func(b activeFault) bool { return b.taken == victim }):
		case takesProcess:
			active = append(active, activeFault{victim, w.strike(f, victim)})
		case f.name != clockJump.name || !setClock:
			// Only one clock may be wrong, because the cluster would follow a majority of wrong clocks.
			setClock = setClock || f.name == clockJump.name
			active = append(active, activeFault{nil, w.strike(f, victim)})
		}
		time.Sleep(w.upTo(900 * time.Millisecond))
		if i := w.random.IntN(3); i < len(active) {
			active[i].undo()
			active = slices.Delete(active, i, i+1)
		}
	}
	for _, b := range active {
		b.undo()
		time.Sleep(w.upTo(300 * time.Millisecond))
	}
}

func (w *world) changeInAStorm() {
	c, victim := changes[w.random.IntN(len(changes))], w.anyVictim()
	w.note("CHANGE %s (%s)", c.name, victim.name)
	c.make(w, victim)
	time.Sleep(w.upTo(700 * time.Millisecond))
	w.storm()
}
