package console

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/subject"
)

// A receipt says what a change has done, or else what must be confirmed before it is made.
type receipt struct {
	Outcome  string `json:"outcome,omitempty"`
	Question string `json:"question,omitempty"`
	// Futile is set if the change makes no difference to the key's callers.
	Futile bool `json:"futile,omitempty"`
}

func done(outcome string) receipt   { return receipt{Outcome: outcome} }
func futile(outcome string) receipt { return receipt{Outcome: outcome, Futile: true} }

// change runs the command for a plain key, or the subcommand of RL.POLICY for a subject.
func (s session) change(t target, onKey, onSubject string, options ...string) error {
	words := []string{onKey, string(t.Key)}
	if t.Policy != "" {
		words = []string{"rl.policy", onSubject, string(t.Key), t.Policy}
	} else if onKey == "" {
		return errors.New("only a subject of a policy has plans and credits")
	}
	_, err := s.run(t.DB, append(words, options...))
	return err
}

type resetOrder struct {
	target
	Confirmed bool `json:"confirmed"`
}

func (s session) reset(order resetOrder) (receipt, error) {
	before, err := s.inspect(lookUp{target: order.target})
	if err != nil {
		return receipt{}, err
	}
	if question := before.resetQuestion(); question != "" && !order.Confirmed && s.mayChange() {
		return receipt{Question: question}, nil
	}
	return before.resetReceipt(), s.change(order.target, "del", "reset")
}

func (k keyState) isValue() bool {
	return k.Limiter == nil && k.Subject == nil && k.Holders == nil && k.Type != keyspace.None.String()
}

// resetQuestion is empty if a reset would only give back quota.
func (k keyState) resetQuestion() string {
	switch {
	case k.BlockedMillis != 0:
		return "This key is blocked, and a reset lifts the block as well. Reset it?"
	case k.Holders != nil:
		return "A reset frees the slots of all holders, though they may still be at work. Reset it?"
	case k.isValue():
		return fmt.Sprintf("This key is no limiter. It holds a value of the type %s, which cannot be brought back. Delete it?", k.Type)
	}
	return ""
}

func (k keyState) resetReceipt() receipt {
	isUsed := func(limit subject.LimitUsage) bool { return limit.Used > 0 }
	switch {
	case k.Type == keyspace.None.String():
		return futile("Nothing is stored under this key, so there was nothing to reset.")
	case k.isValue():
		return done("Deleted.")
	case k.Subject == nil:
	case k.BlockedMillis == 0 && !slices.ContainsFunc(k.Subject.Usage.Limits, isUsed):
		return futile("This subject has no usage and no block, so there was nothing to reset.")
	case k.Subject.Global:
		return done("Reset in this region only. The other regions keep their counts.")
	}
	return done("Reset.")
}

type blockOrder struct {
	target
	// Millis is as RL.BLOCK takes it. It must be given, for 0 lifts a block.
	Millis *int64 `json:"ms"`
}

func (s session) block(order blockOrder) (receipt, error) {
	if order.Millis == nil {
		return receipt{}, errors.New("give ms: the length of the block, -1 for until lifted, or 0 to lift it")
	}
	before, err := s.inspect(lookUp{target: order.target})
	if err != nil {
		return receipt{}, err
	}
	return before.blockReceipt(*order.Millis), s.change(order.target, "rl.block", "block", decimal(*order.Millis))
}

func (k keyState) blockReceipt(millis int64) receipt {
	switch {
	case millis == 0 && k.BlockedMillis == 0:
		return futile("There was no block to lift.")
	case millis == 0:
		return done("The block is lifted.")
	case k.Subject != nil && k.Subject.Shadow:
		return futile("The block is stored, but this is a shadow policy, so the subject's calls are still allowed.")
	case longer(millis, k.BlockedMillis) != millis:
		return futile("A longer block is in place, and stays. Lift it first to shorten it.")
	case k.Subject != nil && k.Subject.Global:
		return done("Blocked in this region only.")
	}
	return done("Blocked.")
}

// An assignOrder with nothing but its target removes the assignment.
type assignOrder struct {
	target
	Plan string `json:"plan"`
	// Limits is as a person types it: rpm=900/m; tpm=unlimited. A rule may have commas and equals signs of its own.
	Limits    string `json:"limits"`
	Anchor    string `json:"anchor"`
	TTLMillis int64  `json:"ttl_ms"`
}

func (s session) assign(order assignOrder) (receipt, error) {
	options := slices.Concat(option("plan", order.Plan), option("anchor", order.Anchor), ttlOption(order.TTLMillis))
	for limit := range strings.SplitSeq(order.Limits, ";") {
		if name, rule, found := strings.Cut(limit, "="); found {
			options = append(options, "limit", strings.TrimSpace(name), strings.TrimSpace(rule))
		} else if strings.TrimSpace(limit) != "" {
			return receipt{}, errors.New("write each limit as its name, = and its rule, with ; between them, such as rpm=900/m; tpm=unlimited")
		}
	}
	outcome := "Assigned."
	if len(options) == 0 {
		outcome = "The assignment is removed."
	}
	return done(outcome), s.change(order.target, "", "assign", options...)
}

type grantOrder struct {
	target
	Name      string `json:"name"`
	Amount    int64  `json:"amount"`
	ID        string `json:"id"`
	TTLMillis int64  `json:"ttl_ms"`
}

func (s session) grant(order grantOrder) (receipt, error) {
	options := slices.Concat([]string{order.Name, decimal(order.Amount)}, option("id", order.ID), ttlOption(order.TTLMillis))
	return done("Granted."), s.change(order.target, "", "grant", options...)
}

// option leaves out one whose value is empty.
func option(name, value string) []string {
	if value == "" {
		return nil
	}
	return []string{name, value}
}

func ttlOption(millis int64) []string {
	if millis == 0 {
		return nil
	}
	return option("ttl", decimal(millis))
}

func decimal(number int64) string { return strconv.FormatInt(number, 10) }
