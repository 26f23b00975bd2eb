package tally

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/rule"
)

const (
	limit = 7
	start = 1000 * rule.Hour
)

func ruleOf(t *testing.T, text string) *rule.Rule {
	r, err := rule.Parse(text)
	require.NoError(t, err)
	return &r
}

func (t *Tally) stored() Stored {
	stored := make(Stored, t.Size())
	t.CopyTo(stored)
	return stored
}

func (t *Tally) reported(mode Mode) []Entry {
	var report Tally
	if err := report.Load(t.stored().AppendReport(nil, mode), 0); err != nil {
		panic(err)
	}
	return report.Entries
}

func TestRegionsAgreeWhateverIsLostRepeatedOrReordered(t *testing.T) {
	hourly := ruleOf(t, "fixed:100/h")
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 1))
		var regions [3]Tally
		var sent []Entry
		// counted is what each region has charged itself, or been told by Merge.
		var counted [len(regions)]int64
		var total int64
		merge := func(to int, e Entry) {
			tokens, _ := regions[to].Merge(e)
			counted[to] += tokens
		}
		for range 200 {
			from, tokens := random.IntN(len(regions)), random.Int64N(20)-5
			regions[from].Add(Here, limit, hourly, start, tokens)
			counted[from], total = counted[from]+tokens, total+tokens
			sent = append(sent, regions[from].reported(Ordinary)...)
			merge(random.IntN(len(regions)), sent[random.IntN(len(sent))])
		}
		for to := range regions {
			for from := range regions {
				merge(to, regions[from].reported(Ordinary)[0])
			}
			require.Equal(t, total, regions[to].Net(limit, start), "seed %d", seed)
			require.Equal(t, total, counted[to], "seed %d", seed)
		}
	}
}

func TestOnlyARestoringReportPassesOnOtherRegionsUsage(t *testing.T) {
	hourly := ruleOf(t, "fixed:100/h")
	var here, there Tally
	there.Add(Here, limit, hourly, start, 5)
	here.Merge(there.Entries[0])
	here.Add(Here, limit, hourly, start, 3)
	here.Add(Reset, limit, hourly, start, -8)
	assert.Zero(t, here.Net(limit, start))
	for mode, want := range map[Mode]int64{Ordinary: 3, Restoring: 8} {
		var empty Tally
		for _, e := range here.reported(mode) {
			empty.Merge(e)
		}
		assert.Equal(t, want, empty.Net(limit, start))
	}
}

func TestAnEntryLastsThroughTheNextWindow(t *testing.T) {
	var made, loaded Tally
	made.Add(Here, limit, ruleOf(t, "sliding:100/h"), start, 5)
	assert.EqualValues(t, start+2*rule.Hour, made.ExpiresAt())
	assert.Zero(t, made.Net(limit, start+rule.Hour))
	require.NoError(t, loaded.Load(made.stored(), made.ExpiresAt()-1))
	assert.Equal(t, made.Entries, loaded.Entries)
	require.NoError(t, loaded.Load(made.stored(), made.ExpiresAt()))
	assert.Empty(t, loaded.Entries)
}

func TestChargingInPlaceEqualsAdding(t *testing.T) {
	hourly := ruleOf(t, "fixed:100/h")
	var made Tally
	made.Add(Here, limit, hourly, start, 5)
	stored := made.stored()
	assert.False(t, stored.Charge(limit+1, start, 1), "another limit")
	assert.False(t, stored.Charge(limit, start+rule.Hour, 1), "another window")
	assert.True(t, stored.Charge(limit, start, 2))
	made.Add(Here, limit, hourly, start, 2)
	assert.Equal(t, made.stored(), stored)

	made.Add(Here, limit, hourly, start, -9)
	assert.False(t, made.stored().Charge(limit, start, 1), "a refund has overtaken the charges")
}

func TestMalformedTalliesAreRefused(t *testing.T) {
	for _, e := range []Entry{{Window: rule.Window{Start: 5, End: 5}}, {Window: rule.Window{End: 5}, Charged: -1}} {
		assert.ErrorIs(t, new(Tally).Load((&Tally{Entries: []Entry{e}}).stored(), 0), ErrMalformed)
	}
	assert.ErrorIs(t, new(Tally).Load(make(Stored, markSize+1), 0), ErrMalformed)
}

func TestLimitsShareTotalsOnlyIfTheirWindowsAgree(t *testing.T) {
	id := func(text string) uint64 { return LimitID("a", *ruleOf(t, text)) }
	assert.Equal(t, id("fixed:100/h"), id("sliding:5/h"))
	assert.NotEqual(t, id("fixed:100/h"), id("fixed:100/2h"))
	assert.NotEqual(t, id("fixed:100/h"), id("100/h"))
	assert.NotEqual(t, id("fixed:100/d"), id("fixed:100/d,tz=Asia/Tokyo"))
}
