package workbench

import (
	"fmt"
	"slices"

	"github.com/sluicedb/sluice/engine/rule"
)

const (
	// periods is the length of a timeline.
	periods = 3
	// maxQuota bounds the requests that fit one period. A larger limit raises their cost.
	maxQuota = 100
	// maxFineQuota is the bound for a bucket whose burst is too small for requests of that cost.
	maxFineQuota = 1000
	// levelSamples is how often a lane is looked at, beside its requests.
	levelSamples = 300
)

// A Timeline is the same requests, decided in several ways.
type Timeline struct {
	Period int64 `json:"period"`
	Length int64 `json:"length"`
	// Cost is the tokens that each request takes.
	Cost  int64  `json:"cost"`
	Lanes []Lane `json:"lanes"`

	// start is the Unix time at which the rule's first window begins.
	start    int64
	requests []int64
}

// A Span is the time from From up to, but not including, To.
type Span struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

func (s Span) contains(at int64) bool { return s.From <= at && at < s.To }

// A Lane is one way to decide.
type Lane struct {
	Name      string     `json:"name"`
	Rule      string     `json:"rule"`
	Capacity  int64      `json:"capacity"`
	Decisions []Decision `json:"decisions"`
	// Levels are pairs of a time and what remains on the server then.
	Levels [][2]int64 `json:"levels"`
	// Peak is the most requests that went ahead within any one period.
	Peak int `json:"peak"`
	// Outage is the time in which the server cannot be reached, if any.
	Outage *Span `json:"outage,omitempty"`
}

func newTimeline(setup Setup) (*Timeline, rule.Rule, error) {
	r, err := rule.Parse(setup.Rule)
	if err != nil {
		return nil, r, err
	}
	cost, err := costUnder(r)
	if err != nil {
		return nil, r, err
	}
	window := r.Window(someMonday)
	t := &Timeline{start: window.Start, Period: window.End - window.Start, Cost: cost}
	t.Length = periods * t.Period
	t.requests, err = t.arrivals(setup, r.Limit)
	return t, r, err
}

// costUnder returns how many real calls each request stands for. That is at most a tenth of
// the burst, since a larger lump would be denied where the single calls would pass.
func costUnder(r rule.Rule) (int64, error) {
	const leastPerBurst = 10
	cost := max(1, min((r.Limit+maxQuota-1)/maxQuota, r.Capacity/leastPerBurst))
	if r.Limit/cost > maxFineQuota {
		return 0, fmt.Errorf("with so small a burst, this rule needs more than %d requests a period, which is too many to draw; try the same rate over a shorter period", maxFineQuota)
	}
	return cost, nil
}

// A decider answers the request with this number, which comes at the engine's time.
type decider func(e *engine, request int) Decision

const serverKey = "server"

// server decides as a node does.
func (t *Timeline) server(r rule.Rule) decider {
	text := r.String()
	return func(e *engine, _ int) Decision { return e.decide("rl.take", serverKey, text, t.Cost) }
}

// play adds a lane.
func (t *Timeline) play(name string, r rule.Rule, outage *Span, decide decider) error {
	e := newEngine(t.start)
	lane := Lane{Name: name, Rule: r.String(), Capacity: r.Capacity, Decisions: []Decision{}, Outage: outage}
	look := func(at int64) {
		e.now = at
		lane.Levels = append(lane.Levels, [2]int64{at, e.decide("rl.peek", serverKey, lane.Rule, t.Cost).Remaining})
	}
	next := 0
	for sample := range int64(levelSamples + 1) {
		until := sample * t.Length / levelSamples
		for ; next < len(t.requests) && t.requests[next] <= until; next++ {
			look(t.requests[next])
			lane.Decisions = append(lane.Decisions, decide(e, next))
			look(e.now)
		}
		look(until)
	}
	lane.Levels, lane.Peak = slices.Compact(lane.Levels), peak(lane.Decisions, t.Period)
	t.Lanes = append(t.Lanes, lane)
	return e.close()
}

// peak counts a request when it goes ahead, which under leaky is after its wait.
func peak(decisions []Decision, period int64) (most int) {
	var times []int64
	for _, d := range decisions {
		if d.Allowed {
			times = append(times, d.At+d.Wait)
		}
	}
	slices.Sort(times)
	for first, at := range times {
		end, _ := slices.BinarySearch(times, at+period)
		most = max(most, end-first)
	}
	return most
}
