package ratelimit_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/rule"
	"github.com/sluicedb/sluice/test/commandtest"
)

var algorithmNames = []string{"bucket", "leaky", "fixed", "sliding", "log"}

// dice draws numbers that are small, round, or at the edge of a stored form.
type dice struct {
	*rand.Rand
	extreme bool
}

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) among(values ...int64) int64 { return values[d.IntN(len(values))] }

func (d dice) upTo(most int64) int64 { return d.Int64N(most + 1) }

func (d dice) number(most int64) int64 {
	if !d.extreme {
		return d.upTo(12)
	}
	return min(most, d.among(d.upTo(12), 1<<d.IntN(51)-d.upTo(1), d.upTo(1<<d.IntN(51)), int64(math.Pow10(d.IntN(16))), most))
}

func (d dice) rule(algorithm string) modelRule {
	for {
		r := modelRule{algorithm: algorithm, limit: d.number(rule.MaxAmount), period: d.among(1, 7, 100, rule.Second, rule.Minute)}
		if r.capacity = r.limit; r.isBucket() && d.oneIn(2) {
			r.capacity = d.number(rule.MaxAmount)
		}
		if d.extreme {
			r.period = d.among(max(1, d.number(rule.MaxPeriod)), rule.Hour, rule.Day, r.period)
		}
		if algorithm == "fixed" && d.oneIn(4) {
			r.period, r.calendar = 30*rule.Day, []string{"week", "month"}[d.IntN(2)]
		}
		const century = 36525 * rule.Day
		if !r.isBucket() || r.limit == 0 || product(exact(r.capacity), exact(r.period)).Cmp(product(exact(r.limit), exact(century))) <= 0 {
			return r
		}
	}
}

func (d dice) cost(r modelRule) int64 {
	return min(rule.MaxAmount, d.among(1, 1, d.upTo(3), d.upTo(r.capacity/8), d.upTo(r.capacity/2), d.upTo(r.capacity+1), r.capacity))
}

func (d dice) pause(r modelRule) int64 {
	if d.oneIn(20) {
		return d.among(r.period, d.upTo(2*r.period), rule.Minute)
	}
	return d.among(0, 1, d.upTo(r.period/16), d.upTo(min(r.period/3, rule.Second)))
}

// forEachSeed covers each algorithm, with small numbers and with extreme ones.
func forEachSeed(t *testing.T, seeds int, test func(t *testing.T, d dice, algorithm string)) {
	for _, algorithm := range algorithmNames {
		for seed := range uint64(seeds) {
			t.Run(fmt.Sprintf("%s/%d", algorithm, seed), func(t *testing.T) {
				test(t, dice{rand.New(rand.NewPCG(seed, 0)), seed%2 == 1}, algorithm)
			})
		}
	}
}

type decision struct{ granted, limit, remaining, wait, reset int64 }

func decide(n *commandtest.Node, format string, values ...any) (d decision) {
	n.T.Helper()
	reply := n.Do(format, values...)
	_, err := fmt.Sscanf(reply, "[%d %d %d %d %d]", &d.granted, &d.limit, &d.remaining, &d.wait, &d.reset)
	require.NoError(n.T, err, reply)
	return d
}

// A trial makes random calls on one key, and compares each reply with the model.
type trial struct {
	*commandtest.Node
	dice
	model   modelLimiter
	rule    modelRule
	serial  int
	history []string
	// carried is the last serial before usage was carried over to another
	// algorithm or period. For an older charge, the model then has only bounds on what is left of it.
	carried int
	// firstTakeAt is the time of the first RL.TAKE that was charged under an ID, or 0.
	firstTakeAt int64
}

func TestLimitersFollowTheModel(t *testing.T) {
	forEachSeed(t, 120, func(t *testing.T, d dice, algorithm string) {
		tr := &trial{Node: commandtest.NewNode(t, 1, commandtest.AmpleMemory), dice: d, model: newModelLimiter(), rule: d.rule(algorithm)}
		defer func() {
			if t.Failed() {
				t.Log("\n" + strings.Join(tr.history, "\n"))
			}
		}()
		// Some trials leave out IDs and blocks, which keep a limiter from its compact forms.
		steps := []func(string){tr.take, tr.take, tr.take, tr.take, tr.peek, tr.lease, tr.adjust}
		named, changing := d.oneIn(2), d.oneIn(2)
		if named {
			steps = append(steps, tr.giveBack, tr.giveBack)
		}
		if d.oneIn(3) {
			steps = append(steps, tr.block)
		}
		for range 100 {
			if changing && d.oneIn(6) {
				tr.changeRule()
			}
			tr.step(steps[d.IntN(len(steps))], named && d.oneIn(2))
		}
	})
}

func (tr *trial) changeRule() {
	next := tr.dice.rule(algorithmNames[tr.IntN(len(algorithmNames))])
	if tr.oneIn(2) && !tr.extreme {
		next.period = tr.rule.period
	}
	tr.rule = next
}

func (tr *trial) step(call func(id string), named bool) {
	// Charges of one millisecond have no order, so one with an ID gets its own.
	var id string
	var gap int64
	if named {
		id, gap = fmt.Sprint("id", tr.IntN(12)), 1
	}
	tr.Now += tr.pause(tr.rule) + gap
	tr.model.forget(tr.Now)
	call(id)
	require.Equal(tr.T, tr.model.exists(tr.Now), tr.Do("EXISTS k") == "1", "the key exists")
	tr.Now += gap
	// The usage of a fifth earlier rule is merged with another's, which the model does not follow.
	if tr.oneIn(100) || len(tr.model.earlier) == 4 {
		tr.Do("FLUSHDB")
		tr.model, tr.history = newModelLimiter(), nil
	}
}

func (tr *trial) note(command string) string {
	tr.history = append(tr.history, fmt.Sprint(tr.Now-commandtest.DefaultStart, " ", command))
	return command
}

func (tr *trial) ask(command, amount, id string) decision {
	if id != "" {
		amount += " ID " + id
	}
	return decide(tr.Node, "%s", tr.note(fmt.Sprintf("%s k %s %s", command, tr.rule, amount)))
}

func (tr *trial) usage() modelUsage { return tr.model.under(tr.rule, tr.Now) }

func (tr *trial) commit(u modelUsage) {
	if !tr.model.usage.continuesAs(u.rule) || !u.rule.countsLike(tr.model.usage.rule) {
		tr.carried = tr.serial
	}
	tr.model.store(u)
}

func (tr *trial) charge(u modelUsage, tokens, wait int64, id string, receipts map[string]*modelReceipt) {
	tr.commit(u)
	tr.serial++
	tr.model.usage = u.plus(tokens, tr.serial).at(tr.Now)
	if id != "" {
		receipt := &modelReceipt{serial: tr.serial, expiresAt: tr.Now + rule.Minute, actAt: tr.Now + wait, granted: tokens, returnable: tokens}
		if receipts[id] = receipt; wait < 0 {
			receipt.actAt = modelNever
		}
	}
}

// requireFirst checks that wait leads to the first instant at which something holds.
func (tr *trial) requireFirst(what string, wait int64, holds func(at int64) bool) {
	const horizon = 1 << 62 // a longer wait is reported as never
	if wait == -1 {
		require.False(tr.T, holds(tr.Now+horizon-1), "%s is not never", what)
		return
	}
	require.True(tr.T, wait >= 0 && holds(tr.Now+wait), "%s %d is too short", what, wait)
	require.False(tr.T, wait > 0 && holds(tr.Now+wait-1), "%s %d is too long", what, wait)
}

func (tr *trial) requireVerdict(d decision, u modelUsage, cost int64) (allowed bool) {
	allowed = tr.model.allows(u, cost, tr.Now)
	require.Equal(tr.T, allowed, d.granted > 0, "allowed")
	tr.requireFirst("the wait", d.wait, func(at int64) bool {
		if allowed && u.rule.algorithm == "leaky" {
			return len(u.at(at).charges) == 0
		}
		return tr.model.allows(u, cost, at)
	})
	return allowed
}

func (tr *trial) requireFigures(d decision) {
	u := tr.usage()
	require.Equal(tr.T, tr.rule.capacity, d.limit, "limit")
	require.Equal(tr.T, tr.model.remaining(u), d.remaining, "remaining")
	tr.requireFirst("the reset", d.reset, func(at int64) bool { return at >= tr.model.blockedUntil && len(u.at(at).charges) == 0 })
}

func (tr *trial) requireRepeat(d decision, receipt *modelReceipt, granted int64) {
	wait := max(0, receipt.actAt-tr.Now)
	if receipt.actAt == modelNever {
		wait = -1
	}
	require.Equal(tr.T, [2]int64{granted, wait}, [2]int64{d.granted, d.wait}, "a repeat's grant and wait")
}

func (tr *trial) take(id string) {
	cost, u := tr.cost(tr.rule), tr.usage()
	d := tr.ask("RL.TAKE", fmt.Sprint("COST ", cost), id)
	if receipt := tr.model.receipts[id]; receipt != nil {
		tr.requireRepeat(d, receipt, 1)
	} else if tr.requireVerdict(d, u, cost) && cost > 0 {
		tr.charge(u, cost, d.wait, id, tr.model.receipts)
		tr.model.takenAt[id] = tr.Now
		if id != "" && tr.firstTakeAt == 0 {
			tr.firstTakeAt = tr.Now
		}
	}
	tr.requireFigures(d)
}

func (tr *trial) peek(string) {
	cost := tr.cost(tr.rule)
	d := tr.ask("RL.PEEK", fmt.Sprint("COST ", cost), "")
	tr.requireVerdict(d, tr.usage(), cost)
	tr.requireFigures(d)
}

func (tr *trial) lease(id string) {
	most, u := max(1, tr.cost(tr.rule)), tr.usage()
	d := tr.ask("RL.LEASE", fmt.Sprint(most), id)
	if receipt := tr.model.receipts[id]; receipt != nil {
		tr.requireRepeat(d, receipt, receipt.granted)
	} else {
		require.Equal(tr.T, min(most, tr.model.remaining(u)), d.granted, "granted")
		if tr.requireVerdict(d, u, max(1, d.granted)) {
			tr.charge(u, d.granted, d.wait, id, tr.model.receipts)
		}
	}
	tr.requireFigures(d)
}

func (tr *trial) adjust(id string) {
	delta := tr.among(1, -1) * tr.among(tr.cost(tr.rule), tr.cost(tr.rule), tr.number(rule.MaxAmount))
	refund, serial := max(0, -delta), anyCharge
	if take := tr.model.receipts[id]; take != nil && refund > 0 && tr.model.settlements[id] == nil {
		if !tr.knowsWeightOf(take) {
			return
		}
		refund, serial = min(refund, take.returnable), take.serial
		take.returnable -= refund
	} else if at, taken := tr.model.takenAt[id]; taken && id != "" && refund > 0 && tr.Now < at+rule.Hour {
		return // see TestALateRefundNeverTakesOtherCallsUsage
	} else if id != "" && refund > 0 && tr.firstTakeAt != 0 && tr.Now >= tr.firstTakeAt+rule.Hour {
		return // the ID could be that of a forgotten take, which testdata/ids.txt covers
	}
	u, refunded := tr.usage().minus(refund, serial)
	d := tr.ask("RL.ADJUST", fmt.Sprint(delta), id)
	if tr.model.settlements[id] == nil && (delta > 0 || refunded || delta < 0 && id != "") {
		tr.charge(u, max(0, delta), 0, id, tr.model.settlements)
	}
	tr.requireVerdict(d, tr.usage(), 1)
	tr.requireFigures(d)
}

func (tr *trial) knowsWeightOf(receipt *modelReceipt) bool {
	return receipt.serial > tr.carried && tr.model.usage.continuesAs(tr.rule) && tr.rule.countsLike(tr.model.usage.rule)
}

func (tr *trial) giveBack(string) {
	id, tokens, u := fmt.Sprint("id", tr.IntN(12)), tr.cost(tr.rule), tr.usage()
	receipt := tr.model.receipts[id]
	if receipt == nil {
		receipt = tr.model.settlements[id]
	}
	var want int64
	if receipt != nil && receipt.returnable > 0 && tokens > 0 {
		if !tr.knowsWeightOf(receipt) {
			return
		}
		if after, changed := u.minus(tokens, receipt.serial); changed {
			want = u.wholeTokens() - after.wholeTokens()
			tr.commit(after)
		}
		receipt.returnable = 0
	}
	require.Equal(tr.T, fmt.Sprint(want), tr.Do("%s", tr.note(fmt.Sprintf("RL.RETURN k %s %s %d", tr.rule, id, tokens))))
}

func (tr *trial) block(string) {
	duration := tr.among(-1, 0, 0, 0, 1, tr.pause(tr.rule), tr.rule.period)
	require.Equal(tr.T, "+OK", tr.Do("%s", tr.note(fmt.Sprint("RL.BLOCK k ", duration))))
	switch duration {
	case -1:
		tr.model.blockedUntil = modelNever
	case 0:
		tr.model.blockedUntil = 0
	default:
		tr.model.blockedUntil = max(tr.model.blockedUntil, tr.Now+duration)
	}
}

func TestADeniedCallPassesExactlyWhenItsWaitEnds(t *testing.T) {
	forEachSeed(t, 40, func(t *testing.T, d dice, algorithm string) {
		n, r := commandtest.NewNode(t, 1, commandtest.AmpleMemory), d.rule(algorithm)
		for range 100 {
			n.Now += d.pause(r)
			call := fmt.Sprintf("RL.TAKE k %s COST %d", r, d.cost(r))
			if first := decide(n, "%s", call); first.granted == 0 && first.wait != -1 && first.wait <= rule.MaxPeriod {
				n.Now += first.wait - 1
				require.EqualValues(t, 1, decide(n, "%s", call).wait, call)
				n.Now++
				require.EqualValues(t, 1, decide(n, "%s", call).granted, call)
			}
		}
	})
}

func TestALateRefundNeverTakesOtherCallsUsage(t *testing.T) {
	forEachSeed(t, 40, func(t *testing.T, d dice, algorithm string) {
		n, r := commandtest.NewNode(t, 1, commandtest.AmpleMemory), modelRule{algorithm: algorithm, limit: 1000, capacity: 1000, period: d.among(1, 5, 60) * rule.Minute}
		u := modelUsage{rule: r, asOf: n.Now}
		for serial, calls := 1, 1+d.IntN(10); serial <= calls; serial++ {
			n.Now += 1 + d.upTo(r.period/16)
			cost := 1 + d.upTo(200)
			if u = u.at(n.Now); decide(n, "RL.TAKE k %s COST %d ID %d", r, cost, serial).granted == 1 {
				u = u.plus(cost, serial)
			}
		}
		n.Now += rule.Minute + d.upTo(min(r.period, 20*rule.Minute))
		n.Do("RL.ADJUST k %s 300", r)
		refund := 1 + d.upTo(300)
		u = u.at(n.Now).plus(300, 0)
		least, _ := u.minus(refund, 1)
		n.Do("RL.ADJUST k %s %d ID 1", r, -refund)
		// The rule is widened, so that debt shows.
		r.capacity, r.limit = 9000, map[bool]int64{true: r.limit, false: 9000}[r.isBucket()]
		excess := r.capacity - decide(n, "RL.PEEK k %s", r).remaining - least.wholeTokens()
		require.True(t, excess == 0 || excess == 1 && r.isBucket(), "%d tokens more are used than in the model", excess)
	})
}

// Whatever is given back, the limiter must be no more generous than if those
// tokens had never been taken. Here calls may share a millisecond.
func TestReturnsNeverOverAdmit(t *testing.T) {
	forEachSeed(t, 40, func(t *testing.T, d dice, algorithm string) {
		n, r := commandtest.NewNode(t, 1, commandtest.AmpleMemory), d.rule(algorithm)
		type call struct {
			at, kept int64
			returned bool
		}
		var calls []call
		for range 40 {
			n.Now += d.among(0, d.pause(r))
			if len(calls) == 0 || d.oneIn(2) {
				id := []string{"", fmt.Sprint("ID ", len(calls))}[d.upTo(1)]
				granted := decide(n, "RL.LEASE k %s %d %s", r, d.cost(r), id).granted
				calls = append(calls, call{n.Now, granted, id == ""})
				continue
			}
			id, tokens := max(0, len(calls)-1-d.IntN(4)), max(1, d.cost(r))
			given, err := strconv.ParseInt(n.Do("RL.RETURN k %s %d %d", r, id, tokens), 10, 64)
			require.NoError(t, err)
			if tokens = min(tokens, calls[id].kept); calls[id].returned {
				tokens = 0
			}
			require.LessOrEqual(t, given, tokens)
			calls[id].kept, calls[id].returned = calls[id].kept-tokens, true

			kept := modelUsage{rule: r}
			for _, call := range calls {
				kept = kept.at(call.at).plus(call.kept, 0)
			}
			require.LessOrEqual(t, decide(n, "RL.PEEK k %s", r).remaining, max(0, r.capacity-kept.at(n.Now).wholeTokens()))
		}
	})
}
