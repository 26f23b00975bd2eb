package subject

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/rule"
	"github.com/sluicedb/sluice/memory"
)

// A fixture is one subject of one policy. The tests of engine/command/ratelimit compare whole calls with a model.
type fixture struct {
	t        *testing.T
	policy   *policy.Policy
	db       *keyspace.DB
	recorder keyspace.Recorder
	work     Workspace
	now      int64
}

func newFixture(t *testing.T, fields string) *fixture {
	set, err := policy.Parse([]byte("policies: {p: {" + fields + "}}"))
	require.NoError(t, err)
	set.InheritCounts(nil)
	keys := keyspace.New(memory.NewBudget(1 << 30))
	t.Cleanup(keys.Clear)
	f := &fixture{t: t, policy: set.Find([]byte("p")), db: keys.DB(0), now: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()}
	keys.SetRecorder(&f.recorder)
	return f
}

func (f *fixture) open() *Record {
	f.work.Begin(f.now)
	r, err := f.work.Open(f.db, f.policy, []byte("u"))
	require.NoError(f.t, err)
	return r
}

func (f *fixture) take() bool {
	r := f.open()
	defer r.Save()
	return r.Take(&Request{Calls: 1})
}

func tokens(amount int64) Costs { return Costs{{[]byte("tokens"), amount}} }

const estimate = 100

func (f *fixture) reserve(ticket uint64) {
	r := f.open()
	denial, allowed := r.CheckReservation(tokens(estimate))
	require.True(f.t, allowed, denial)
	r.Reserve(&Reservation{Ticket: ticket, ExpiresAt: f.now + rule.Hour})
	r.Save()
}

func (f *fixture) settle(ticket uint64, actual int64) bool {
	r := f.open()
	defer r.Save()
	return r.Settle(ticket, tokens(estimate), tokens(actual))
}

func (f *fixture) used() (each []int64) {
	for _, limit := range f.open().Usage().Limits {
		each = append(each, limit.Used)
	}
	return each
}

func TestThreeUsualLimitsTake43BytesAndNoAllocation(t *testing.T) {
	f := newFixture(t, "limits: {rpm: 6000/m, daily: fixed:10000/d, monthly: fixed:100000/month}")
	f.take()
	assert.Len(t, f.open().stored.Value(), 43)
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		f.work.Begin(f.now)
		r, _ := f.work.Open(f.db, f.policy, f.work.records[0].name)
		r.Take(&Request{Calls: 1})
		r.Save()
		f.recorder.Finish()
	}))
}

func TestEachOfManyOverridesAppliesWithoutAllocation(t *testing.T) {
	var names [][]byte
	fields := []byte("limits: [1/d], overrides: {")
	for i := range 2 * maxCachedLists {
		names = append(names, fmt.Append(nil, "user", i))
		fields = fmt.Appendf(fields, "%s: [%d/d], ", names[i], 100+i)
	}
	f := newFixture(t, string(fields)+"}")
	wrong := 0
	assert.Zero(t, testing.AllocsPerRun(5, func() {
		for i := 0; i < len(names); i += 2 {
			f.work.Begin(f.now)
			first, _ := f.work.Open(f.db, f.policy, names[i])
			second, _ := f.work.Open(f.db, f.policy, names[i+1])
			if first.limits[0].Capacity != int64(100+i) || second.limits[0].Capacity != int64(101+i) {
				wrong++
			}
		}
	}))
	assert.Zero(t, wrong)
}

func TestAFloodDuringABlockWritesNothing(t *testing.T) {
	f := newFixture(t, "limits: [1/h], penalty: [1m, 15m]")
	require.True(t, f.take())
	require.False(t, f.take())
	require.NotEmpty(t, f.recorder.Finish())
	for range rule.Minute - 1 {
		f.now++
		require.False(t, f.take())
	}
	assert.Empty(t, f.recorder.Finish())
}

func TestALongLogMovesToAKeyOfItsOwnAndBack(t *testing.T) {
	f := newFixture(t, "limits: {recent: log:500/m, daily: fixed:1000/d}")
	for range 200 {
		f.now += 100
		f.take()
	}
	assert.Equal(t, 2, f.db.Len())
	assert.Equal(t, []int64{200, 200}, f.used())
	f.now += rule.Minute - 1
	f.take()
	assert.Equal(t, 1, f.db.Len())
	assert.Equal(t, []int64{2, 201}, f.used())
}

const budgetAndStreams = "limits: {budget: {rule: fixed:1000000000/d, unit: tokens}, streams: {concurrent: 50000}}"

func TestHoldsAreExactAsTheirListGrowsAndShrinks(t *testing.T) {
	f, random := newFixture(t, budgetAndStreams), rand.New(rand.NewPCG(1, 2))
	var open []uint64
	var spent int64
	for _, size := range []int{1, 0, 3, 1, 700, 2, 40, 0, 2, 0} {
		for len(open) != size {
			if grows := random.IntN(4) > 0; len(open) == 0 || grows == (len(open) < size) {
				open, spent = append(open, random.Uint64()), spent+estimate
				f.reserve(open[len(open)-1])
			} else {
				i, actual := random.IntN(len(open)), random.Int64N(150)
				require.True(t, f.settle(open[i], actual))
				require.False(t, f.settle(open[i], 0))
				open, spent = slices.Delete(open, i, i+1), spent+actual-estimate
			}
			f.now++
			require.Equal(t, []int64{spent, int64(len(open))}, f.used())
			require.True(t, Valid(f.open().stored.Value(), f.now))
		}
	}
	assert.Equal(t, 1, f.db.Len())
}

func TestASettlementAmongManyOpenTicketsLogsLittle(t *testing.T) {
	f := newFixture(t, budgetAndStreams)
	for ticket := range uint64(5000) {
		f.reserve(1 + ticket)
	}
	f.recorder.Finish()
	require.True(t, f.settle(1, 10))
	f.reserve(9999)
	assert.Less(t, len(f.recorder.Finish()), 2000)
}

func TestAnAnchoredMonthEndsOnItsDayOrTheLastOne(t *testing.T) {
	f := newFixture(t, "limits: [fixed:9/month]")
	r := f.open()
	require.NoError(t, r.Assign(&Order{Anchor: rule.NewAnchor(time.Date(2026, 8, 31, 0, 0, 0, 0, time.UTC)), Until: limiter.Never}))
	r.Save()
	var ends []string
	for range 15 {
		f.take()
		f.now += f.open().Usage().Limits[0].Reset
		ends = append(ends, time.UnixMilli(f.now).UTC().Format("1/2"))
	}
	assert.Equal(t, "[1/31 2/28 3/31 4/30 5/31 6/30 7/31 8/31 9/30 10/31 11/30 12/31 1/31 2/29 3/31]", fmt.Sprint(ends))
}

func TestATicketIsReadBackAndNothingElseIs(t *testing.T) {
	made := Ticket{Nonce: NewNonce(), Subjects: []Ref{{[]byte("u\x00\xff"), []byte("p")}, {[]byte("org"), []byte("q")}}, Estimates: tokens(rule.MaxAmount)}
	text := made.AppendTo(nil)
	assert.Regexp(t, `^[A-Za-z][\w-]+$`, string(text))
	var read Ticket
	require.NoError(t, read.Parse(text))
	assert.Equal(t, made, read)
	for _, other := range []string{"", "made-up", string(text[:20]), string(text) + "=", " " + string(text)} {
		assert.ErrorIs(t, read.Parse([]byte(other)), ErrNoTicket, other)
	}
}

func TestARecordThatIsCutShortIsNotValid(t *testing.T) {
	f := newFixture(t, budgetAndStreams)
	r := f.open()
	require.NoError(t, r.Grant("budget", 5, limiter.Never, nil))
	r.Save()
	f.reserve(1)
	value := f.open().stored.Value()
	for size := range value {
		assert.False(t, Valid(value[:size], f.now), size)
	}
}
