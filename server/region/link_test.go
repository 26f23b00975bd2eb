package region

import (
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/rule"
	"github.com/sluicedb/sluice/engine/tally"
)

// idleLink returns a link that is not running, and has nothing to send.
func idleLink() *regionLink {
	l := newLink("us", nil, &Config{Log: slog.New(slog.DiscardHandler)})
	l.rescan = false
	return l
}

func TestALinkListsAKeyOnceAndBecomesAScanWhenCutOff(t *testing.T) {
	l, now := idleLink(), time.Now()
	l.answered = now.Add(-time.Hour)
	l.add(changes{keys: []string{"a", "b"}}, now, false)
	l.add(changes{keys: []string{"b", "c"}}, now.Add(-time.Minute), false)
	assert.Equal(t, []string{"a", "b", "c"}, l.pending.keys)

	var keys []string
	for i := range maxWhileCutOff {
		keys = append(keys, strconv.Itoa(i))
	}
	l.add(changes{keys: keys}, now, false)
	status := l.status()
	assert.GreaterOrEqual(t, status.Lag, time.Minute)
	assert.Equal(t, Status{Region: "us", Lag: status.Lag, Resyncing: true}, status)
}

// A queueUser changes subjects as a record does, and keeps their marks.
type queueUser struct {
	changeQueue
	marks map[string]uint64
}

func newQueueUser(soleTerm uint64) *queueUser {
	u := &queueUser{marks: make(map[string]uint64)}
	u.start()
	u.takeAll(soleTerm)
	return u
}

func keyOf(subject string) string { return string(policy.AppendKey(nil, "g", []byte(subject))) }

func (u *queueUser) change(subject string, times int, isWhole bool) {
	for range times {
		t := tally.Tally{Mark: u.marks[subject], Entries: []tally.Entry{{Window: rule.Window{End: 1}, Charged: 1}}}
		stored := make(tally.Stored, t.Size())
		t.CopyTo(stored)
		u.marks[subject] = u.Queue([]byte(keyOf(subject)), []byte(subject), "g", stored, isWhole)
	}
}

func (u *queueUser) takeAll(soleTerm uint64) (prepared, listed []string) {
	for i := range u.stripes {
		taken := u.stripes[i].take(soleTerm)
		for _, p := range taken.prepared {
			prepared = append(prepared, p.keys()...)
		}
		listed = append(listed, taken.keys...)
	}
	return prepared, listed
}

func TestAChangeIsListedOnceUntilItsStripeIsTaken(t *testing.T) {
	for soleTerm, isWhole := range []bool{true, false} {
		u := newQueueUser(uint64(soleTerm))
		for range 2 {
			var want []string
			for i := range 300 {
				subject := strconv.Itoa(i) + strings.Repeat("k", i*i/4)
				u.change(subject, 3, isWhole)
				want = append(want, keyOf(subject))
			}
			prepared, listed := u.takeAll(uint64(soleTerm))
			require.Empty(t, prepared)
			require.ElementsMatch(t, want, listed)
		}
	}
}

func TestOnlyAQuietSubjectsReportIsPrepared(t *testing.T) {
	for _, subject := range []string{"u", "", "{tag}x", "}\x00\r\n", strings.Repeat("s", 200)} {
		u := newQueueUser(1)
		for _, round := range []struct{ changes, prepared, listed int }{{1, 1, 0}, {2, 2, 0}, {9, 2, 1}, {9, 0, 1}, {0, 0, 0}, {1, 1, 0}} {
			u.change(subject, round.changes, true)
			prepared, listed := u.takeAll(1)
			key := []string{keyOf(subject)}
			require.ElementsMatch(t, slices.Repeat(key, round.prepared), prepared)
			require.ElementsMatch(t, slices.Repeat(key, round.listed), listed)
		}
	}
}

// A fixedNode gives one reply to every call.
type fixedNode struct {
	reply    string
	soleTerm uint64
}

func (n fixedNode) Call([]byte, *access.User, ...[][]byte) []byte { return []byte(n.reply) }
func (n fixedNode) Terms() []uint64                               { return nil }
func (n fixedNode) SoleTerm() uint64                              { return n.soleTerm }

func TestPreparedReportsLeaveOnlyIfTheirChangesLast(t *testing.T) {
	p := newPreparedReports(7)
	assert.True(t, p.areCommitted(fixedNode{":0\r\n", 7}))
	assert.False(t, p.areCommitted(fixedNode{"-TRYAGAIN no majority\r\n", 7}))
	assert.False(t, p.areCommitted(fixedNode{":0\r\n", 0}), "another node leads")
	assert.False(t, p.areCommitted(fixedNode{":0\r\n", 9}), "another node has led in between")
}

func TestOnlyAFallenCounterRestoresARegion(t *testing.T) {
	l := idleLink()
	first, second := l.probe(), l.probe()
	l.noteCount(second, 2)
	l.noteCount(first, 1)
	require.False(t, l.resyncing(), "the replies were only handled out of order")
	require.Equal(t, tally.Ordinary, l.probe().mode)

	l.noteCount(l.probe(), 1)
	require.True(t, l.resyncing())
	require.Equal(t, tally.Restoring, l.probe().mode)

	l.rescan = false
	assert.Equal(t, tally.Restoring, l.beginLocked(&delivery{since: l.resyncSince}).mode, "what the scan found is sent again")
	assert.Equal(t, tally.Ordinary, l.beginLocked(&delivery{since: l.lost.Add(interval)}).mode)
}

// BenchmarkQueue times the reports of quiet subjects. Its profile has the compiler inline their path.
func BenchmarkQueue(b *testing.B) {
	u, subject := newQueueUser(1), []byte("customer:00000001")
	key := []byte(keyOf(string(subject)))
	t := tally.Tally{Entries: []tally.Entry{{Window: rule.Window{End: 1}, Charged: 1}}}
	stored := make(tally.Stored, t.Size())
	t.CopyTo(stored)
	for i := 1; b.Loop(); i++ {
		stored.SetMark(uint64(i))
		if u.Queue(key, subject, "g", stored, true); i%(16*chunkSize) != 0 {
			continue
		}
		for j := range u.stripes {
			for _, p := range u.stripes[j].take(1).prepared {
				idlePrepared.Put(p)
			}
		}
	}
}
