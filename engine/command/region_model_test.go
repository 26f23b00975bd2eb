package command_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/rule"
	"github.com/sluicedb/sluice/engine/subject"
	"github.com/sluicedb/sluice/engine/tally"
)

func newRegions(t *testing.T, count int, limit string) (regions []policyNode) {
	for range count {
		regions = append(regions, newPolicyNode(t, 2))
	}
	setGlobalLimit(regions, limit)
	return regions
}

func setGlobalLimit(regions []policyNode, limit string) {
	for _, region := range regions {
		region.load(fmt.Sprintf("{g: {limits: [%q], scope: global}}", limit))
	}
}

// report returns what the region would tell the others of the subject u.
func (n policyNode) report(mode tally.Mode) []byte {
	report, _ := n.reportAt("policy:g:{u}", mode)
	return report
}

func (n policyNode) reportAt(key string, mode tally.Mode) (report, facts []byte) {
	t, facts := n.tallyAt(key, 0)
	stored := make(tally.Stored, t.Size())
	t.CopyTo(stored)
	return stored.AppendReport(nil, mode), facts
}

func (n policyNode) tallyAt(key string, now int64) (t tally.Tally, _ []byte) {
	var stored, facts string
	_, err := fmt.Sscanf(n.do("SLUICE.REPORT %s", key), "[%q %q]", &stored, &facts)
	require.NoError(n.t, err)
	require.NoError(n.t, t.Load([]byte(stored), now))
	return t, []byte(facts)
}

// tell sends another region what has been marked, as the links do.
func (n policyNode) tell(other policyNode) {
	for key := range n.host.marked {
		name, _, subject, _ := policy.ParseKey([]byte(key))
		report, facts := n.reportAt(key, tally.Ordinary)
		args := [][]byte{[]byte("SLUICE.MERGE"), subject, name, report}
		if len(facts) > 0 {
			args = append(args, facts)
		}
		require.Regexp(n.t, `^\+OK`, other.call(args...))
	}
}

func (n policyNode) merge(report []byte) string {
	return n.call([]byte("SLUICE.MERGE"), []byte("u"), []byte("g"), report)
}

func (n policyNode) used() int64 {
	var allowed, limit, remaining int64
	_, err := fmt.Sscanf(n.do("RL.POLICY PEEK u g"), "[%d %d %d", &allowed, &limit, &remaining)
	require.NoError(n.t, err)
	return limit - remaining
}

// A world is three regions on a faulty network, beside plain sums of what they were asked.
type world struct {
	*rand.Rand
	t       *testing.T
	rule    rule.Rule
	now     int64
	regions []policyNode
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
	// The bucket never refills, so that every charge stays in sight.
	for _, limit := range []string{"fixed:1000000/s", "sliding:1000000/s", "0/s,burst=1000000"} {
		t.Run(limit, func(t *testing.T) {
			parsed, err := rule.Parse(limit)
			require.NoError(t, err)
			for seed := range uint64(30) {
				w := world{
					Rand: rand.New(rand.NewPCG(seed, 0)), t: t, rule: parsed, now: defaultStart, regions: newRegions(t, 3, limit),
					usage: map[int64]int64{}, forgiven: [3]map[int64]int64{{}, {}, {}},
				}
				for round := range 20 {
					for range 30 {
						w.step()
					}
					w.settle(fmt.Sprintf("seed %d, round %d", seed, round))
					w.upset()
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
		require.Regexp(w.t, `^\[1 `, region.do("RL.CHECK u g COST %d", amount))
		w.usage[w.window()] += amount
	case 1:
		call := fmt.Sprintf("RL.CHECK u g COST %d ID %d", amount, w.Uint64())
		if w.IntN(2) == 0 {
			call = fmt.Sprintf("RL.POLICY ADJUST u g %d ID %d", amount, w.Uint64())
		}
		region.do("%s", call)
		region.do("%s", call)
		w.usage[w.window()] += amount
	case 2:
		w.refund(region, amount)
	case 3:
		w.now += w.Int64N(w.rule.Period / 3)
		for _, region := range w.regions {
			region.now = w.now
		}
	case 4, 5:
		w.transit = append(w.transit, parcel{w.IntN(3), region.report(tally.Ordinary)})
	default:
		w.deliverAny()
	}
}

func (w *world) refund(region policyNode, amount int64) {
	if w.rule.Algorithm.IsBucket() {
		// A bucket drops a refund that finds it full, so this one follows its own charge.
		region.do("RL.CHECK u g COST %d", amount+1)
		w.transit = append(w.transit, parcel{w.IntN(3), region.report(tally.Ordinary)})
		region.do("RL.POLICY ADJUST u g -%d", amount)
		w.usage[0]++
		return
	}
	previous, current := w.counts(region)
	region.do("RL.POLICY ADJUST u g -%d", 2*amount)
	w.usage[w.window()] -= min(2*amount, current)
	w.usage[w.window()-1] -= min(max(0, 2*amount-current), previous)
}

// counts returns what a region knows of two windows. A fixed one ignores the previous.
func (w *world) counts(region policyNode) (previous, current int64) {
	t, _ := region.tallyAt("policy:g:{u}", w.now)
	id := tally.LimitID("1s", w.rule)
	if w.rule.Algorithm == rule.Sliding {
		previous = max(0, t.Net(id, w.now-w.rule.Period))
	}
	return previous, max(0, t.Net(id, w.now))
}

// deliverAny takes a report out of its order, and may lose it or leave it to come again.
func (w *world) deliverAny() {
	if len(w.transit) == 0 {
		return
	}
	i := w.IntN(len(w.transit))
	if p := w.transit[i]; w.IntN(3) > 0 {
		require.Equal(w.t, "+OK", w.regions[p.to].merge(p.report))
	}
	if w.IntN(2) == 0 {
		w.transit = slices.Delete(w.transit, i, i+1)
	}
}

// settle sends what was marked, as the links do, and checks every region.
func (w *world) settle(place string) {
	for _, from := range w.regions {
		if len(from.host.marked) > 0 {
			for _, to := range w.regions {
				require.Equal(w.t, "+OK", to.merge(from.report(tally.Ordinary)))
			}
		}
		clear(from.host.marked)
	}
	for i, region := range w.regions {
		count := func(window int64) int64 { return max(0, w.usage[window]-w.forgiven[i][window]) }
		want := count(w.window())
		if period := w.rule.Period; w.rule.Algorithm == rule.Sliding {
			want += (count(w.window()-1)*(period-w.now%period) + period - 1) / period
		}
		require.Equal(w.t, want, region.used(), "%s, region %d", place, i)
	}
}

// upset may reset the subject in a region, or have a region lose its state.
func (w *world) upset() {
	switch i := w.IntN(3); w.IntN(5) {
	case 0:
		if w.rule.Algorithm.IsBucket() {
			// Room for the refunds of charges from before the reset, which may yet come.
			defer func() { w.regions[i].do("RL.CHECK u g COST 100"); w.usage[0] += 100 }()
		}
		require.True(w.t, strings.HasPrefix(w.regions[i].do("RL.POLICY RESET u g"), "+OK"))
		for _, window := range []int64{w.window(), w.window() - 1} {
			w.forgiven[i][window] = w.usage[window]
		}
	case 1:
		w.regions[i].do("FLUSHALL")
		clear(w.forgiven[i])
		for _, other := range w.regions {
			require.Equal(w.t, "+OK", w.regions[i].merge(other.report(tally.Restoring)))
		}
	}
}

func TestABucketOwesForLateUsageButNotForLostState(t *testing.T) {
	regions := newRegions(t, 3, "10/s")
	busy, late, restored := regions[0], regions[1], regions[2]
	for range 5 {
		busy.now += 1000
		require.Equal(t, "[1 10 0 0 1000]", busy.do("RL.CHECK u g COST 10"))
	}
	late.now, restored.now = busy.now, busy.now
	late.merge(busy.report(tally.Ordinary))
	assert.Equal(t, "[0 10 0 4100 5000]", late.do("RL.CHECK u g"))
	restored.merge(busy.report(tally.Restoring))
	restored.merge(busy.report(tally.Ordinary))
	assert.Equal(t, "[0 10 0 100 1000]", restored.do("RL.CHECK u g"))
}

func TestUsageTravelsAfterTheAlgorithmIsEdited(t *testing.T) {
	regions := newRegions(t, 2, "10/s")
	regions[0].do("RL.CHECK u g")
	setGlobalLimit(regions, "fixed:10/s")
	regions[0].now, regions[1].now = defaultStart+5000, defaultStart+5000
	regions[0].do("RL.CHECK u g COST 4")
	regions[1].merge(regions[0].report(tally.Ordinary))
	assert.EqualValues(t, 4, regions[1].used())
}

func TestAReportWaitsForItsWindow(t *testing.T) {
	regions := newRegions(t, 2, "fixed:10/month,tz=Asia/Tokyo")
	ahead, behind := regions[0], regions[1]
	ahead.now += 31 * rule.Day
	ahead.do("RL.CHECK u g COST 4")
	assert.Regexp(t, "^-TRYAGAIN", behind.merge(ahead.report(tally.Ordinary)))
	behind.now = ahead.now
	assert.Equal(t, "+OK", behind.merge(ahead.report(tally.Ordinary)))
	assert.EqualValues(t, 4, behind.used())
}

func TestRegionsShareAssignmentsAndSettlements(t *testing.T) {
	here, there := newPolicyNode(t, 2), newPolicyNode(t, 2)
	for _, region := range []policyNode{here, there} {
		region.load(`{g: {scope: global, limits: {budget: {rule: fixed:100/d, unit: cents}}, plans: {pro: {budget: fixed:900/month}}}}`)
	}
	exchange := func() { here.tell(there); there.tell(here) }
	planIn := func(region policyNode) string { return document[subject.Usage](region, "RL.POLICY USAGE u g").Plan }
	here.do("RL.POLICY ASSIGN u g PLAN pro")
	first := document[command.Reservation](here, "RL.RESERVE 1 u g UNIT cents 300")
	exchange()
	second := document[command.Reservation](there, "RL.RESERVE 1 u g UNIT cents 400")
	exchange()
	assert.Equal(t, "budget=700", here.usedBy("u g"))
	there.do("RL.SETTLE %s UNIT cents 40", second.Ticket)
	exchange()
	assert.Equal(t, "0", there.do("RL.SETTLE %s UNIT cents 30", first.Ticket), "a ticket of another region")
	here.do("RL.SETTLE %s UNIT cents 30", first.Ticket)
	exchange()
	assert.Equal(t, []string{"budget=70", "budget=70"}, []string{here.usedBy("u g"), there.usedBy("u g")})

	// A removal outlives a report of the assignment that it has replaced.
	here.now, there.now = here.now+2*rule.Day, there.now+2*rule.Day
	there.do("RL.POLICY ASSIGN u g")
	exchange()
	assert.Equal(t, []string{"default", "default"}, []string{planIn(here), planIn(there)})
}

func FuzzAReportCountsOnce(f *testing.F) {
	const policies = "{g: {limits: [sliding:1000/m, 100/s], scope: global}}"
	sender := newPolicyNode(f, 1)
	sender.load(policies)
	sender.do("RL.CHECK u g COST 7")
	sender.do("RL.POLICY ADJUST u g -2")
	f.Add(sender.report(tally.Ordinary))
	f.Fuzz(func(t *testing.T, report []byte) {
		n := newPolicyNode(t, 1)
		n.load(policies)
		n.merge(report)
		once := n.do("RL.POLICY PEEK u g")
		n.merge(report)
		require.Equal(t, once, n.do("RL.POLICY PEEK u g"))
		require.Regexp(t, `^\[[01] \d+ \d+ -?\d+ -?\d+\]$`, n.do("RL.CHECK u g"))
	})
}
