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
	mendingTime = 4 * time.Second
	// A cluster that restarts with a wrong clock among it may not learn how long it was down.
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
			w.outlast(w.anyFault(), w.anyVictim())
		case 2, 3:
			w.storm()
		case 4:
			w.endure(blackout, nil, w.upTo(time.Second))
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
	mend := f.strike(w, victim)
	return func() {
		w.note("END %s", name)
		mend()
	}
}

func (w *world) endure(f fault, victim *machine, duration time.Duration) {
	defer w.strike(f, victim)()
	time.Sleep(duration)
}

// outlast keeps up one fault until the cluster has got over it.
func (w *world) outlast(f fault, victim *machine) {
	defer w.strike(f, victim)()
	time.Sleep(w.upTo(2 * time.Second))
	switch f.reach {
	case noMachine:
		w.awaitService(w.members(), mendingTime)
	case theVictim:
		w.awaitService(w.others(victim), mendingTime)
	case anyMachine:
	}
}

// storm brings faults that overlap, and may leave no majority.
func (w *world) storm() {
	type blow struct {
		// taken is the machine whose process the fault has taken, if any.
		taken *machine
		undo  func()
	}
	var blows []blow
	setClock := false
	for range 3 + w.random.IntN(5) {
		f, victim := w.anyFault(), w.anyVictim()
		takesProcess := slices.ContainsFunc(processFaults, func(other fault) bool { return other.name == f.name })
		switch {
		case takesProcess && slices.ContainsFunc(blows, func(b blow) bool { return b.taken == victim }):
		case takesProcess:
			blows = append(blows, blow{victim, w.strike(f, victim)})
		case f.name != clockJump.name || !setClock:
			// A majority of wrong clocks is the cluster's time.
			setClock = setClock || f.name == clockJump.name
			blows = append(blows, blow{nil, w.strike(f, victim)})
		}
		time.Sleep(w.upTo(900 * time.Millisecond))
		if i := w.random.IntN(3); i < len(blows) {
			blows[i].undo()
			blows = slices.Delete(blows, i, i+1)
		}
	}
	for _, b := range blows {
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
