package ratelimit_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/command/ratelimit"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/rule"
	"github.com/sluicedb/sluice/engine/subject"
	"github.com/sluicedb/sluice/engine/tally"
	"github.com/sluicedb/sluice/test/commandtest"
)

func newRegions(t *testing.T, count int, limit string) (regions []commandtest.PolicyNode) {
	for range count {
		regions = append(regions, commandtest.NewPolicyNode(t, 2))
	}
	setGlobalLimit(regions, limit)
	return regions
}

func setGlobalLimit(regions []commandtest.PolicyNode, limit string) {
	for _, region := range regions {
		region.Load(fmt.Sprintf("{g: {limits: [%q], scope: global}}", limit))
	}
}

// report returns what the region would tell the others of the subject u.
func report(n commandtest.PolicyNode, mode tally.Mode) []byte {
	report, _ := reportAt(n, "policy:g:{u}", mode)
	return report
}

func reportAt(n commandtest.PolicyNode, key string, mode tally.Mode) (report, facts []byte) {
	t, facts := tallyAt(n, key, 0)
	stored := make(tally.Stored, t.Size())
	t.CopyTo(stored)
	return stored.AppendReport(nil, mode), facts
}

func tallyAt(n commandtest.PolicyNode, key string, now int64) (t tally.Tally, _ []byte) {
	var stored, facts string
	_, err := fmt.Sscanf(n.Do("SLUICE.REPORT %s", key), "[%q %q]", &stored, &facts)
	require.NoError(n.T, err)
	require.NoError(n.T, t.Load([]byte(stored), now))
	return t, []byte(facts)
}

// tell sends another region what has been marked, as the links do.
func tell(n commandtest.PolicyNode, other commandtest.PolicyNode) {
	for key := range n.Host.Marked {
		name, _, subject, _ := policy.ParseKey([]byte(key))
		report, facts := reportAt(n, key, tally.Ordinary)
		args := [][]byte{[]byte("SLUICE.MERGE"), subject, name, report}
		if len(facts) > 0 {
			args = append(args, facts)
		}
		require.Regexp(n.T, `^\+OK`, other.Call(args...))
	}
}

func merge(n commandtest.PolicyNode, report []byte) string {
	return n.Call([]byte("SLUICE.MERGE"), []byte("u"), []byte("g"), report)
}

func used(n commandtest.PolicyNode) int64 {
	var allowed, limit, remaining int64
	_, err := fmt.Sscanf(n.Do("RL.POLICY PEEK u g"), "[%d %d %d", &allowed, &limit, &remaining)
	require.NoError(n.T, err)
	return limit - remaining
}

// A world is three regions on a faulty network, with plain sums of their charges to compare them with.
type world struct {
	*rand.Rand
	t       *testing.T
	rule    rule.Rule
	now     int64
	regions []commandtest.PolicyNode
	transit []parcel
	// usage is all regions' by the window's number, and forgiven is what each has reset.
	usage    map[int64]int64
	forgiven [3]map[int64]int64
}

type parcel struct {
	to     int
	report []byte
}

func TestRegionsConvergeOnAFaultyNetwork(t *testing.T) {
	// The bucket never refills, so that every charge stays visible in its usage.
	for _, limit := range []string{"fixed:1000000/s", "sliding:1000000/s", "0/s,burst=1000000"} {
		t.Run(limit, func(t *testing.T) {
			parsed, err := rule.Parse(limit)
			require.NoError(t, err)
			for seed := range uint64(30) {
				w := world{
					Rand: rand.New(rand.NewPCG(seed, 0)), t: t, rule: parsed, now: commandtest.DefaultStart, regions: newRegions(t, 3, limit),
					usage: map[int64]int64{}, forgiven: [3]map[int64]int64{{}, {}, {}},
				}
				for round := range 20 {
					for range 30 {
						w.step()
					}
					w.settle(fmt.Sprintf("seed %d, round %d", seed, round))
					w.resetOrWipe()
				}
			}
		})
	}
}

func (w *world) window() int64 {
	if w.rule.Algorithm.IsBucket() {
		return 0
	}
	return w.now / w.rule.Period
}

func (w *world) step() {
	region, amount := w.regions[w.IntN(3)], 1+w.Int64N(9)
	switch w.IntN(8) {
	case 0:
		require.Regexp(w.t, `^\[1 `, region.Do("RL.CHECK u g COST %d", amount))
		w.usage[w.window()] += amount
	case 1:
		call := fmt.Sprintf("RL.CHECK u g COST %d ID %d", amount, w.Uint64())
		if w.IntN(2) == 0 {
			call = fmt.Sprintf("RL.POLICY ADJUST u g %d ID %d", amount, w.Uint64())
		}
		region.Do("%s", call)
		region.Do("%s", call)
		w.usage[w.window()] += amount
	case 2:
		w.refund(region, amount)
	case 3:
		w.now += w.Int64N(w.rule.Period / 3)
		for _, region := range w.regions {
			region.Now = w.now
		}
	case 4, 5:
		w.transit = append(w.transit, parcel{w.IntN(3), report(region, tally.Ordinary)})
	default:
		w.deliverAny()
	}
}

func (w *world) refund(region commandtest.PolicyNode, amount int64) {
	if w.rule.Algorithm.IsBucket() {
		// A bucket drops a refund that finds it full, so this one follows its own charge.
		region.Do("RL.CHECK u g COST %d", amount+1)
		w.transit = append(w.transit, parcel{w.IntN(3), report(region, tally.Ordinary)})
		region.Do("RL.POLICY ADJUST u g -%d", amount)
		w.usage[0]++
		return
	}
	previous, current := w.counts(region)
	region.Do("RL.POLICY ADJUST u g -%d", 2*amount)
	w.usage[w.window()] -= min(2*amount, current)
	w.usage[w.window()-1] -= min(max(0, 2*amount-current), previous)
}

// counts returns what a region knows of two windows. A fixed one ignores the previous.
func (w *world) counts(region commandtest.PolicyNode) (previous, current int64) {
	t, _ := tallyAt(region, "policy:g:{u}", w.now)
	id := tally.LimitID("1s", w.rule)
	if w.rule.Algorithm == rule.Sliding {
		previous = max(0, t.Net(id, w.now-w.rule.Period))
	}
	return previous, max(0, t.Net(id, w.now))
}

// deliverAny picks a report out of order. It may lose the report, or keep it to deliver it again.
func (w *world) deliverAny() {
	if len(w.transit) == 0 {
		return
	}
	i := w.IntN(len(w.transit))
	if p := w.transit[i]; w.IntN(3) > 0 {
		require.Equal(w.t, "+OK", merge(w.regions[p.to], p.report))
	}
	if w.IntN(2) == 0 {
		w.transit = slices.Delete(w.transit, i, i+1)
	}
}

// settle sends what was marked, as the links do, and checks every region.
func (w *world) settle(place string) {
	for _, from := range w.regions {
		if len(from.Host.Marked) > 0 {
			for _, to := range w.regions {
				require.Equal(w.t, "+OK", merge(to, report(from, tally.Ordinary)))
			}
		}
		clear(from.Host.Marked)
	}
	for i, region := range w.regions {
		count := func(window int64) int64 { return max(0, w.usage[window]-w.forgiven[i][window]) }
		want := count(w.window())
		if period := w.rule.Period; w.rule.Algorithm == rule.Sliding {
			want += (count(w.window()-1)*(period-w.now%period) + period - 1) / period
		}
		require.Equal(w.t, want, used(region), "%s, region %d", place, i)
	}
}

// resetOrWipe may reset the subject in a region, or have a region lose its state.
func (w *world) resetOrWipe() {
	switch i := w.IntN(3); w.IntN(5) {
	case 0:
		if w.rule.Algorithm.IsBucket() {
			// Room for the refunds of charges from before the reset, which may yet come.
			defer func() { w.regions[i].Do("RL.CHECK u g COST 100"); w.usage[0] += 100 }()
		}
		require.True(w.t, strings.HasPrefix(w.regions[i].Do("RL.POLICY RESET u g"), "+OK"))
		for _, window := range []int64{w.window(), w.window() - 1} {
			w.forgiven[i][window] = w.usage[window]
		}
	case 1:
		w.regions[i].Do("FLUSHALL")
		clear(w.forgiven[i])
		for _, other := range w.regions {
			require.Equal(w.t, "+OK", merge(w.regions[i], report(other, tally.Restoring)))
		}
	}
}

func TestABucketOwesForLateUsageButNotForLostState(t *testing.T) {
	regions := newRegions(t, 3, "10/s")
	busy, late, restored := regions[0], regions[1], regions[2]
	for range 5 {
		busy.Now += 1000
		require.Equal(t, "[1 10 0 0 1000]", busy.Do("RL.CHECK u g COST 10"))
	}
	late.Now, restored.Now = busy.Now, busy.Now
	merge(late, report(busy, tally.Ordinary))
	assert.Equal(t, "[0 10 0 4100 5000]", late.Do("RL.CHECK u g"))
	merge(restored, report(busy, tally.Restoring))
	merge(restored, report(busy, tally.Ordinary))
	assert.Equal(t, "[0 10 0 100 1000]", restored.Do("RL.CHECK u g"))
}

func TestUsageTravelsAfterTheAlgorithmIsEdited(t *testing.T) {
	regions := newRegions(t, 2, "10/s")
	regions[0].Do("RL.CHECK u g")
	setGlobalLimit(regions, "fixed:10/s")
	regions[0].Now, regions[1].Now = commandtest.DefaultStart+5000, commandtest.DefaultStart+5000
	regions[0].Do("RL.CHECK u g COST 4")
	merge(regions[1], report(regions[0], tally.Ordinary))
	assert.EqualValues(t, 4, used(regions[1]))
}

func TestAReportWaitsForItsWindow(t *testing.T) {
	regions := newRegions(t, 2, "fixed:10/month,tz=Asia/Tokyo")
	ahead, behind := regions[0], regions[1]
	ahead.Now += 31 * rule.Day
	ahead.Do("RL.CHECK u g COST 4")
	assert.Regexp(t, "^-TRYAGAIN", merge(behind, report(ahead, tally.Ordinary)))
	behind.Now = ahead.Now
	assert.Equal(t, "+OK", merge(behind, report(ahead, tally.Ordinary)))
	assert.EqualValues(t, 4, used(behind))
}

func TestRegionsShareAssignmentsAndSettlements(t *testing.T) {
	here, there := commandtest.NewPolicyNode(t, 2), commandtest.NewPolicyNode(t, 2)
	for _, region := range []commandtest.PolicyNode{here, there} {
		region.Load(`{g: {scope: global, limits: {budget: {rule: fixed:100/d, unit: cents}}, plans: {pro: {budget: fixed:900/month}}}}`)
	}
	exchange := func() { tell(here, there); tell(there, here) }
	planIn := func(region commandtest.PolicyNode) string {
		return commandtest.Document[subject.Usage](region, "RL.POLICY USAGE u g").Plan
	}
	here.Do("RL.POLICY ASSIGN u g PLAN pro")
	first := commandtest.Document[ratelimit.Reservation](here, "RL.RESERVE 1 u g UNIT cents 300")
	exchange()
	second := commandtest.Document[ratelimit.Reservation](there, "RL.RESERVE 1 u g UNIT cents 400")
	exchange()
	assert.Equal(t, "budget=700", here.UsedBy("u g"))
	there.Do("RL.SETTLE %s UNIT cents 40", second.Ticket)
	exchange()
	assert.Equal(t, "0", there.Do("RL.SETTLE %s UNIT cents 30", first.Ticket), "a ticket of another region")
	here.Do("RL.SETTLE %s UNIT cents 30", first.Ticket)
	exchange()
	assert.Equal(t, []string{"budget=70", "budget=70"}, []string{here.UsedBy("u g"), there.UsedBy("u g")})

	// A removal outlives a report of the assignment that it has replaced.
	here.Now, there.Now = here.Now+2*rule.Day, there.Now+2*rule.Day
	there.Do("RL.POLICY ASSIGN u g")
	exchange()
	assert.Equal(t, []string{"default", "default"}, []string{planIn(here), planIn(there)})
}

func FuzzAReportCountsOnce(f *testing.F) {
	const policies = "{g: {limits: [sliding:1000/m, 100/s], scope: global}}"
	sender := commandtest.NewPolicyNode(f, 1)
	sender.Load(policies)
	sender.Do("RL.CHECK u g COST 7")
	sender.Do("RL.POLICY ADJUST u g -2")
	f.Add(report(sender, tally.Ordinary))
	f.Fuzz(func(t *testing.T, report []byte) {
		n := commandtest.NewPolicyNode(t, 1)
		n.Load(policies)
		merge(n, report)
		once := n.Do("RL.POLICY PEEK u g")
		merge(n, report)
		require.Equal(t, once, n.Do("RL.POLICY PEEK u g"))
		require.Regexp(t, `^\[[01] \d+ \d+ -?\d+ -?\d+\]$`, n.Do("RL.CHECK u g"))
	})
}
