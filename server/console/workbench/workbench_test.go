package workbench

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// outcomes words each lane as its name, the requests that it allowed, and its peak.
func outcomes(timeline *Timeline) (lines []string) {
	for _, lane := range timeline.Lanes {
		lines = append(lines, fmt.Sprintf("%s %d peak %d", lane.Name, allowedIn(lane, Span{0, timeline.Length}), lane.Peak))
	}
	return lines
}

func allowedIn(lane Lane, span Span) (count int) {
	for _, d := range lane.Decisions {
		if d.Allowed && span.contains(d.At) {
			count++
		}
	}
	return count
}

func TestBurstOnAnEdge(t *testing.T) {
	timeline, err := CompareAlgorithms(Setup{Rule: "20/10s", Pattern: "edge"})
	require.NoError(t, err)
	// The burst lasts 1.95 s, in which a bucket regains 3.9 tokens. The sliding
	// window has forgotten 1.9 of the earlier window's by its end.
	assert.Equal(t, []string{"bucket 23 peak 23", "leaky 23 peak 20", "fixed 40 peak 40", "sliding 21 peak 21", "log 20 peak 20"}, outcomes(timeline))
}

func TestSingleRequests(t *testing.T) {
	timeline, err := CompareAlgorithms(Setup{Rule: "1/s", Pattern: "none", Singles: []int64{1100, 900}})
	require.NoError(t, err)
	assert.Equal(t, []Decision{{At: 900, Allowed: true}, {At: 1100, Wait: 800}}, timeline.Lanes[0].Decisions)
	assert.Equal(t, []Decision{{At: 900, Allowed: true}, {At: 1100, Allowed: true}}, timeline.Lanes[2].Decisions)
}

func TestEachAlgorithmGetsTheRule(t *testing.T) {
	for typed, want := range map[string][]string{
		"leaky:10/s,burst=50":           {"bucket:10/1s,burst=50", "leaky:10/1s,burst=50", "fixed:10/1s", "sliding:10/1s", "log:10/1s"},
		"fixed:9/month,tz=Europe/Paris": {"bucket:9/31d", "leaky:9/31d", "fixed:9/1month,tz=Europe/Paris", "sliding:9/31d", "log:9/31d"},
	} {
		timeline, err := CompareAlgorithms(Setup{Rule: typed, Pattern: "none"})
		require.NoError(t, err)
		for i, lane := range timeline.Lanes {
			assert.Equal(t, want[i], lane.Rule)
		}
	}
}

func TestExtremeRulesStayBounded(t *testing.T) {
	const mostRequests = 10*maxQuota + maxSingles
	for _, typed := range []string{"0/s", "1/ms", "100/s", "199/s", "1/s,burst=0", "1/d,burst=36000", "1000000000000000/ms", "log:1000000000000000/366d", "fixed:7/12month", "fixed:7/week"} {
		for _, scene := range []func(Setup) (*Timeline, error){CompareAlgorithms, Outage} {
			timeline, err := scene(Setup{Rule: typed, Pattern: "flood", Singles: make([]int64, maxSingles)})
			require.NoError(t, err, typed)
			for _, lane := range timeline.Lanes {
				assert.LessOrEqual(t, len(lane.Decisions), mostRequests, typed)
			}
		}
	}
}

func TestASmallBurstGetsWhatRealCallsGet(t *testing.T) {
	timeline, err := CompareAlgorithms(Setup{Rule: "1000/s,burst=5", Pattern: "edge"})
	require.NoError(t, err)
	assert.EqualValues(t, 1, timeline.Cost)
	// The burst, and one for each further millisecond of the 200 that the requests take.
	assert.Equal(t, 5+199, allowedIn(timeline.Lanes[0], Span{0, timeline.Length}))
}

func TestBadSetupsAreRefused(t *testing.T) {
	for want, setup := range map[string]Setup{
		`invalid rule "fast"`:     {Rule: "fast", Pattern: "none"},
		`unknown pattern "waves"`: {Rule: "1/s", Pattern: "waves"},
		"at 0 to 2999 ms":         {Rule: "1/s", Pattern: "none", Singles: []int64{3000}},
		"too many to draw":        {Rule: "1000000/s,burst=5", Pattern: "none"},
		"at most 500":             {Rule: "1/s", Pattern: "none", Singles: make([]int64, maxSingles+1)},
	} {
		_, err := CompareAlgorithms(setup)
		assert.ErrorContains(t, err, want)
	}
	for _, setup := range []RaceSetup{{0, 1}, {maxClients + 1, 1}, {1, 0}, {1, maxQuota + 1}} {
		_, err := Race(setup)
		assert.Error(t, err, setup)
	}
}

func TestFailureModes(t *testing.T) {
	timeline, err := Outage(Setup{Rule: "fixed:30/10s", Pattern: "flood"})
	require.NoError(t, err)
	during := make(map[string]int)
	for _, lane := range timeline.Lanes {
		during[lane.Name] = allowedIn(lane, Span{10_000, 20_000})
		assert.Equal(t, 30, allowedIn(lane, Span{20_000, 30_000}), "%s, after the outage", lane.Name)
	}
	assert.Equal(t, map[string]int{"healthy": 30, "open": 150, "closed": 0, "local": 30}, during)
}

func TestOnlyTwoCommandsRace(t *testing.T) {
	const limit = 5
	allowed := func(attempts []Attempt) (saw []int64) {
		for _, attempt := range attempts {
			if attempt.Allowed {
				saw = append(saw, attempt.Saw)
			}
		}
		return saw
	}
	for clients := 1; clients <= maxClients; clients++ {
		race, err := Race(RaceSetup{Clients: clients, Limit: limit})
		require.NoError(t, err)
		assert.Equal(t, []int64{0, 1, 2, 3, 4}, allowed(race.Atomic))
		assert.Equal(t, clients > 1, len(allowed(race.GetSet)) > limit, "%d clients", clients)
	}
}
