package envoy

import (
	"strconv"

	"github.com/sluicedb/sluice/server"
	"github.com/sluicedb/sluice/server/gateway"
)

// An action is a command on one claim. onLimit is its name for a limit of the files, and onPolicy
// for a policy.
type action struct {
	onLimit, onPolicy [][]byte
	amount            func(*claim) int64
	// adjusts is set if the command changes the usage by the amount instead of deciding.
	adjusts bool
}

func fullCost(c *claim) int64    { return c.cost }
func noCost(*claim) int64        { return 0 }
func negatedCost(c *claim) int64 { return -c.cost }

var (
	takeAllWord, costWord, unitWord = []byte("rl.takeall"), []byte("cost"), []byte("unit")

	take        = &action{gateway.Words("rl.take"), gateway.Words("rl.check"), fullCost, false}
	takeOnTrial = &action{gateway.Words("sluice.trial"), take.onPolicy, fullCost, false}
	peek        = &action{gateway.Words("rl.peek"), gateway.Words("rl.policy peek"), fullCost, false}
	peekAtZero  = &action{peek.onLimit, peek.onPolicy, noCost, false}
	chargeOwed  = &action{gateway.Words("rl.adjust"), gateway.Words("rl.policy adjust"), (*claim).unsettled, true}
	giveBack    = &action{chargeOwed.onLimit, chargeOwed.onPolicy, negatedCost, true}
)

// runEach runs an action on each of the chosen claims, in one batch.
func (x *exchange) runEach(a *action, chosen func(*claim) bool) {
	x.args, x.calls = x.args[:0], x.calls[:0]
	for c := range x.each(chosen) {
		start, command := len(x.args), a.onLimit
		if isPolicy(c) {
			command = a.onPolicy
		}
		x.args = x.appendAmount(append(append(x.args, command...), c.key, c.rule), a, c)
		x.calls = append(x.calls, x.args[start:])
	}
	if len(x.calls) == 0 {
		return
	}
	x.outcomes = x.node.Decide(x.outcomes, x.user, x.calls...)
	next := 0
	for c := range x.each(chosen) {
		c.record(&x.outcomes[next], 0, a)
		next++
	}
}

// appendAmount appends the arguments for an action's amount. A cost in a unit comes with COST 0, so
// that it is not also counted as a call.
func (x *exchange) appendAmount(args [][]byte, a *action, c *claim) [][]byte {
	amount := x.decimal(a.amount(c))
	switch {
	case a.adjusts && len(c.unit) == 0:
		return append(args, amount)
	case a.adjusts:
		return append(args, amount, unitWord, c.unit)
	case len(c.unit) == 0:
		return append(args, costWord, amount)
	}
	return append(args, costWord, x.decimal(0), unitWord, c.unit, amount)
}

// record stores one of an outcome's decisions in the claim, or its error.
func (c *claim) record(outcome *server.Outcome, index int, a *action) {
	decision, err := gateway.Decision(outcome, index)
	if isPolicy(c) {
		decision, err = gateway.PolicyDecision(outcome, c.policy.Name)
	}
	c.err = err
	if err != nil {
		return
	}
	if a.adjusts {
		// An adjustment's reply says whether the next request would pass, so this request keeps its
		// own answer.
		decision.Allowed, decision.Wait = c.decision.Allowed, c.decision.Wait
	}
	c.decision = decision
	switch {
	case c.hasRoom:
	case a == takeOnTrial && decision.Allowed:
		c.noteRoom(c.cost)
	case a == takeOnTrial || a == peek:
		c.noteRoom(0)
	}
}

func (x *exchange) decimal(n int64) []byte {
	start := len(x.text)
	x.text = strconv.AppendInt(x.text, n, 10)
	return x.text[start:]
}
