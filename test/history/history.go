// Package history checks that the replies which clients got from a cluster are linearizable: a single
// node with no faults could have given them.
package history

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"

	"github.com/anishathalye/porcupine"

	"github.com/sluicedb/sluice/test/harness"
)

// A limiter holds this many tokens, and never refills.
const capacity = 20

var rule = fmt.Sprint("0/s,burst=", capacity)

// A Call acts on one key: a register, a counter or a limiter.
type Call struct {
	command, key string
	// number is the value of a SET, or the ID of an RL.TAKE, from 1 to 63, or 0 for none.
	number int64
}

// Choose returns a random call for a serial number. It moves on to new keys after each callsPerKeySet
// calls, because the time that Check takes grows exponentially with a key's unknown outcomes.
func Choose(serial, callsPerKeySet int64, random *rand.Rand) Call {
	register, counter, limiter := keysOf(serial / callsPerKeySet)
	choices := []Call{
		{"SET", register, serial}, {"GET", register, 0}, {"INCR", counter, 0}, {"GET", counter, 0},
		{"RL.TAKE", limiter, 0}, {"RL.TAKE", limiter, 1 + random.Int64N(8)}, {"RL.PEEK", limiter, 0},
	}
	return choices[random.IntN(len(choices))]
}

// LastReads returns a read of every key that Choose has used up to a serial number.
func LastReads(serial, callsPerKeySet int64) (reads []Call) {
	for set := range serial/callsPerKeySet + 1 {
		register, counter, limiter := keysOf(set)
		reads = append(reads, Call{"GET", register, 0}, Call{"GET", counter, 0}, Call{"RL.PEEK", limiter, 0})
	}
	return reads
}

func keysOf(set int64) (register, counter, limiter string) {
	return fmt.Sprint("register:", set), fmt.Sprint("counter:", set), fmt.Sprint("limiter:", set)
}

// Args returns the command.
func (c Call) Args() []string {
	args, number := []string{c.command, c.key}, strconv.FormatInt(c.number, 10)
	switch {
	case c.command == "SET":
		return append(args, number)
	case c.command == "RL.PEEK":
		return append(args, rule, "COST", "0")
	case c.command == "RL.TAKE" && c.number != 0:
		return append(args, rule, "ID", number)
	case c.command == "RL.TAKE":
		return append(args, rule)
	}
	return args
}

// Reads reports whether the call changes nothing.
func (c Call) Reads() bool { return c.command == "GET" || c.command == "RL.PEEK" }

// An Outcome is what a client learnt from a call. A call that the cluster says it did not execute is
// left out of the history, so the check fails if that call had any effect.
type Outcome struct {
	Unknown, denied bool
	// value is that of the register or counter, or the tokens that are used.
	value int64
}

// OutcomeOf returns the outcome in a reply that is not an error.
func OutcomeOf(reply harness.Reply) Outcome {
	if reply.Kind == harness.Array {
		return Outcome{denied: reply.Items[0].Int == 0, value: capacity - reply.Items[2].Int}
	}
	value, _ := strconv.ParseInt(reply.Text, 10, 64)
	return Outcome{value: value}
}

// never is when a call with an unknown outcome returns. It may then take effect at any later
// time. That covers a call that never ran too, which looks like one that ran after all others.
const never = math.MaxInt64

type state struct {
	value int64
	// charged has a bit for each ID that has taken a token.
	charged uint64
}

func (s state) step(c Call, seen Outcome) (legal bool, next state) {
	switch c.command {
	case "SET":
		return true, state{value: c.number}
	case "INCR":
		s.value++
	case "RL.TAKE":
		id := uint64(1) << c.number &^ 1
		if s.charged&id != 0 {
			return true, s
		}
		if s.value == capacity {
			return seen.Unknown, s
		}
		s = state{s.value + 1, s.charged | id}
	}
	return seen.Unknown || seen.value == s.value, s
}

var model = porcupine.Model{
	Init: func() any { return state{} },
	Step: func(s, c, seen any) (bool, any) { return s.(state).step(c.(Call), seen.(Outcome)) },
}

// Check returns "" if a history is linearizable. Otherwise it describes the calls on a key that are not.
func Check(history []porcupine.Operation) (violation string) {
	byKey := make(map[string][]porcupine.Operation)
	for _, op := range history {
		key := op.Input.(Call).key
		byKey[key] = append(byKey[key], op)
	}
	for key, ops := range byKey {
		granted, justified := withoutDenials(ops)
		if !justified || !porcupine.CheckOperations(model, granted) {
			violation = key + ":"
			for _, op := range ops {
				violation += fmt.Sprintf("\n%d to %d: %v gave %+v", op.Call, op.Return, op.Input.(Call).Args(), op.Output)
			}
			return violation
		}
	}
	return ""
}

// withoutDenials removes the denials, which Sluice does not promise to be linearizable: one may be
// caused by charges that are then lost. It reports whether enough charges had begun before each denial.
func withoutDenials(ops []porcupine.Operation) (rest []porcupine.Operation, justified bool) {
	for _, op := range ops {
		if !op.Output.(Outcome).denied {
			rest = append(rest, op)
			continue
		}
		charges := 0
		for _, other := range ops {
			if !other.Input.(Call).Reads() && !other.Output.(Outcome).denied && other.Call <= op.Return {
				charges++
			}
		}
		if charges < capacity {
			return nil, false
		}
	}
	return rest, true
}

// Operation returns the history's entry for a call that began and ended at these times.
func Operation(c Call, seen Outcome, began, ended int64) porcupine.Operation {
	if seen.Unknown {
		ended = never
	}
	return porcupine.Operation{Input: c, Output: seen, Call: began, Return: ended}
}
