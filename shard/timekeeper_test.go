package shard

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/engine/replay"
	"github.com/sluicedb/sluice/memory"
	"github.com/sluicedb/sluice/shard/frame"
	"github.com/sluicedb/sluice/shard/journal"
)

const (
	day  = 24 * time.Hour
	year = 365 * day
)

// A machine runs a lone node inside a synctest bubble, with clocks that the test can make wrong.
type machine struct {
	*lab
	t   *testing.T
	dir string
	// The true time is the bubble's, moved to the lab's start, plus what has been slept.
	began          time.Time
	slept, wrongBy time.Duration
	boots          int
	// bootedAt is the age of the machine at its last boot. NTP corrects the clock ntpDelay after that, or
	// never if that is 0.
	bootedAt, ntpDelay time.Duration
	// lastWrite is the wall clock's time when the node last stopped, and waited is how long its last start took.
	lastWrite time.Time
	waited    time.Duration

	journal *journal.Journal
	keeper  *Timekeeper
}

func onMachine(t *testing.T, name string, test func(*testing.T, *machine)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			m := &machine{t: t, dir: t.TempDir(), began: time.Now()}
			defer m.stop()
			test(t, m)
		})
	})
}

func (m *machine) age() time.Duration    { return time.Since(m.began) + m.slept }
func (m *machine) uptime() time.Duration { return m.age() - m.bootedAt }
func (m *machine) truth() time.Time      { return time.UnixMilli(labStart).Add(m.age()) }

func (m *machine) isUnsynchronized() bool { return m.ntpDelay == 0 || m.uptime() < m.ntpDelay }

func (m *machine) wall() time.Time {
	if m.isUnsynchronized() {
		return m.truth().Add(m.wrongBy)
	}
	return m.truth()
}

// restart starts the node after it has been down for a minute.
func (m *machine) restart(wrongBy time.Duration) {
	m.stop()
	time.Sleep(time.Minute)
	m.start(wrongBy)
}

func (m *machine) start(wrongBy time.Duration) {
	m.wrongBy = wrongBy
	booted, began := &boot{fmt.Sprint("boot ", m.boots), m.uptime, m.isUnsynchronized}, time.Now()
	booted.awaitWallClock(m.t.Context(), m.wall, m.dir, m.lastWrite, slog.New(slog.DiscardHandler))
	m.waited = time.Since(began)
	clock := NewSteadyClock(m.wall)
	clock.boot = booted
	m.lab = &lab{t: m.t, Set: NewSet(2, memory.NewBudget(1<<30), clock.Now)}
	m.Group, m.batch = m.Lone(), m.NewBatch(nil, nil)
	m.caller.Start(&access.User{Name: "default", Role: access.Admin})
	m.journal = openFolder(m.t, m.dir, m.Replay)
	m.Serve(m.journal)
	m.keeper = NewTimekeeper(m.Group, clock, m.journal, slog.New(slog.DiscardHandler))
}

// reboot turns the machine off for a minute, and then starts the node.
func (m *machine) reboot(wrongBy time.Duration) { m.rebootAfter(time.Minute, wrongBy, 0) }

func (m *machine) rebootAfter(downtime, wrongBy, ntpDelay time.Duration) {
	m.stop()
	time.Sleep(downtime)
	m.boots++
	m.bootedAt, m.ntpDelay = m.age(), ntpDelay
	m.start(wrongBy)
}

// startWithNTP starts the node on a machine whose clock is synchronized, and runs it until it has noted that.
func (m *machine) startWithNTP() {
	m.ntpDelay = time.Second
	m.restart(0)
	m.keeper.clock.boot.noteNTP(m.t.Context(), m.dir)
}

func (m *machine) stop() {
	if m.journal != nil {
		m.lastWrite = m.wall()
		require.NoError(m.t, m.journal.Close())
		m.Set.Close()
	}
}

func (m *machine) setWallClock(wrongBy time.Duration) {
	m.wrongBy = wrongBy
	m.keeper.Check()
}

// wait returns how long a call under the key's rule must wait.
func (m *machine) wait(keyAndRule string) time.Duration {
	wait, err := strconv.Atoi(strings.Fields(m.run("RL.PEEK " + keyAndRule))[4][1:])
	require.NoError(m.t, err)
	return time.Duration(wait) * time.Millisecond
}

func (m *machine) requireTrueTime() {
	m.t.Helper()
	now := m.truth()
	require.Contains(m.t, m.run("TIME"), fmt.Sprintf("\n%d\r", now.Unix()))
	require.Equal(m.t, "+OK\r\n:5000\r\n", m.run(fmt.Sprint("SET probe 1 PXAT ", now.UnixMilli()+5000), "PTTL probe"))
}

func TestUsageIsKeptThroughAWrongClock(t *testing.T) {
	set, restart := (*machine).setWallClock, (*machine).restart
	ways := map[string]func(*machine, time.Duration){"set": set, "restart": restart}
	for _, wrongBy := range []time.Duration{day, -day, 5 * time.Hour, 9 * year, -9 * year} {
		for goesWrong, spoil := range ways {
			for comesRight, mend := range ways {
				onMachine(t, fmt.Sprint(wrongBy, " ", goesWrong, " ", comesRight), func(t *testing.T, m *machine) {
					m.restart(0)
					first := m.truth()
					m.run("RL.TAKE before 1/h", fmt.Sprint("SET dated 1 EXAT ", first.Unix()+600))
					spoil(m, wrongBy)
					assert.Equal(t, time.Hour-m.truth().Sub(first), m.wait("before 1/h"))
					second := m.truth()
					m.run("RL.TAKE during 1/h", "RL.TAKE daily fixed:1/day")
					mend(m, 0)
					for range 2 {
						m.requireTrueTime()
						assert.Equal(t, time.Hour-m.truth().Sub(first), m.wait("before 1/h"))
						assert.Equal(t, time.Hour-m.truth().Sub(second), m.wait("during 1/h"))
						assert.Equal(t, day-m.age(), m.wait("daily fixed:1/day"))
						assert.Equal(t, fmt.Sprintf(":%d\r\n", first.Unix()+600), m.run("EXPIRETIME dated"))
						m.restart(0)
					}
				})
			}
		}
	}
}

func TestUsageIsKeptWhenTheMachineBootsWithAWrongClock(t *testing.T) {
	for _, wrongBy := range []time.Duration{day, -day, 9 * year, -9 * year, -57 * year} {
		onMachine(t, wrongBy.String(), func(t *testing.T, m *machine) {
			m.restart(0)
			m.run("SET k 1")
			m.reboot(wrongBy)
			m.run("RL.TAKE during 1/h")
			m.reboot(0)
			m.requireTrueTime()
			if wrongBy > -50*year {
				assert.InDelta(t, time.Hour, m.wait("during 1/h"), float64(2*time.Minute+maxSyncWait))
			}
		})
	}
}

func TestDowntimeAcrossABootCounts(t *testing.T) {
	onMachine(t, "right", func(t *testing.T, m *machine) {
		m.restart(0)
		m.run("RL.TAKE k 1/h")
		m.reboot(0)
		assert.Equal(t, 59*time.Minute, m.wait("k 1/h"))
	})
}

func TestAClockThatIsAheadAtBootRefillsNothingBeforeNTPCorrectsIt(t *testing.T) {
	const ntpDelay = 12 * time.Second
	for _, wrongBy := range []time.Duration{10 * time.Minute, day, 9 * year} {
		onMachine(t, wrongBy.String(), func(t *testing.T, m *machine) {
			m.startWithNTP()
			m.run("RL.TAKE hourly 1/h", "RL.TAKE daily fixed:1/day")
			m.rebootAfter(time.Minute, wrongBy, ntpDelay)
			m.requireTrueTime()
			assert.Equal(t, 59*time.Minute-ntpDelay, m.wait("hourly 1/h"))
			assert.Equal(t, day-m.age(), m.wait("daily fixed:1/day"))
		})
	}
}

func TestANodeWaitsOnlyForALongDowntimeThatNTPMayYetConfirm(t *testing.T) {
	for name, c := range map[string]struct{ downtime, ntpDelay, wait time.Duration }{
		"an ordinary reboot":   {trustedDowntime, 0, 0},
		"NTP confirms a night": {8 * time.Hour, 3 * time.Second, 3 * time.Second},
		"NTP does not answer":  {8 * time.Hour, 0, maxSyncWait},
	} {
		onMachine(t, name, func(t *testing.T, m *machine) {
			m.startWithNTP()
			assert.Zero(t, m.waited, "a node with no state")
			m.run("RL.TAKE k 1/d")
			m.rebootAfter(c.downtime, 0, c.ntpDelay)
			assert.Equal(t, c.wait, m.waited)
			assert.Equal(t, day-c.downtime-c.wait, m.wait("k 1/d"))

			time.Sleep(recentBoot)
			m.restart(day)
			assert.Zero(t, m.waited, "a machine that booted long ago")
		})
	}
}

func TestAMachineThatNeverHadNTPDoesNotWaitForIt(t *testing.T) {
	onMachine(t, "a night", func(t *testing.T, m *machine) {
		m.restart(0)
		running, stop := context.WithTimeout(t.Context(), time.Hour)
		defer stop()
		m.keeper.clock.boot.noteNTP(running, m.dir)
		m.rebootAfter(8*time.Hour, 0, 0)
		assert.Zero(t, m.waited)
	})
}

func TestAFolderWithNoNoteAndAClockAheadOpensAtTheRightTime(t *testing.T) {
	onMachine(t, "a day", func(t *testing.T, m *machine) {
		m.restart(day)
		m.run("RL.TAKE k 1/h")
		require.NoError(t, os.Remove(filepath.Join(m.dir, "clock")))
		m.restart(0)
		m.requireTrueTime()
		assert.Equal(t, time.Hour, m.wait("k 1/h"))
	})
}

func TestAMachineThatSleptCatchesUpAtOnce(t *testing.T) {
	onMachine(t, "slept", func(t *testing.T, m *machine) {
		m.restart(0)
		m.run("RL.TAKE k 1/d")
		m.slept = 8 * time.Hour
		m.keeper.Check()
		m.requireTrueTime()
		m.keeper.Check()
		assert.Equal(t, 16*time.Hour, m.wait("k 1/d"))
	})
}

func TestASmallErrorIsSlewed(t *testing.T) {
	onMachine(t, "ahead", func(t *testing.T, m *machine) {
		m.restart(0)
		m.setWallClock(-MostSlewed)
		time.Sleep(slewRatio * MostSlewed / 2)
		assert.Equal(t, time.Duration(m.truth().UnixNano())-MostSlewed/2, m.keeper.clock.Now())
		assert.Zero(t, m.journal.Status().JournalBytes)
	})
}

func TestAStepDuringASnapshotIsMadeOnce(t *testing.T) {
	onMachine(t, "stepped", func(t *testing.T, m *machine) {
		m.restart(day)
		m.run("RL.TAKE k 1/h")
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() {
			m.journal.Run(ctx, func(ctx context.Context, sink frame.Sink) error {
				m.setWallClock(0)
				return m.Scan(ctx, sink)
			})
		})
		m.journal.RequestSnapshot()
		time.Sleep(time.Second)
		stop()
		running.Wait()
		assert.EqualValues(t, 1, m.journal.Status().Snapshots)
		m.restart(0)
		assert.Equal(t, 59*time.Minute-time.Second, m.wait("k 1/h"))
	})
}

// TestStepsReplayAndChangeNoReply has one lab's clock step by whole days, which keeps the workload's windows in place.
func TestStepsReplayAndChangeNoReply(t *testing.T) {
	for seed := range uint64(4) {
		w := newWorkload(seed)
		steady, stepped := newLab(t, 2, labStart), newLab(t, 2, labStart)
		log := stepped.startLog()
		for i := range 1500 {
			wait := w.wait()
			steady.now, stepped.now = steady.now+wait, stepped.now+wait
			if i%50 == 0 {
				record, to := NewStep(time.Duration(stepped.now)*time.Millisecond, time.Duration(w.IntN(2000)-1000)*day)
				require.NoError(t, stepped.Replay(record, to))
				log.Append(record, to)
				stepped.now = to
				require.NoError(t, stepped.Scan(t.Context(), replay.Validate))
			}
			// A step may prolong a fixed window's key, which other kinds of command would then meet.
			batch := strings.Split(strings.ReplaceAll(strings.Join(w.batch(), "\n"), "fixed:", "sliding:"), "\n")
			require.Equal(t, steady.run(batch...), stepped.run(batch...), "seed %d: %.300q", seed, batch)
		}
		replayed := newLab(t, 3, stepped.now)
		require.NoError(t, replayed.Replay(log.records, stepped.now))
		requireSameState(t, stepped.state(), replayed.state(), "the replay")
	}
}

func BenchmarkStep(b *testing.B) {
	const keys = 1 << 20
	l := newLab(b, 1, labStart)
	for i := range keys {
		l.run(fmt.Sprintf("RL.TAKE key:%d 100/h", i))
	}
	for b.Loop() {
		require.NoError(b, l.Replay(NewStep(l.Replayed(), day)))
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*keys), "ns/key")
}
