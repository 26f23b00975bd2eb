package client

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/sluicedb/sluice/engine/rule"
)

// A FailureMode says who decides while the server cannot.
type FailureMode uint8

const (
	// FailLocal applies the limit in this process, starting from what the server last
	// said, and reports what it admitted when the server is back. It is the default.
	FailLocal FailureMode = iota
	// FailOpen allows every call, and counts none.
	FailOpen
	// FailClosed denies every call.
	FailClosed
)

// A Limit is a rule, and how the client treats it.
type Limit struct {
	// Rule is in the server's syntax, such as "100/m" or "sliding:1000/h".
	Rule      string
	OnFailure FailureMode
	// Share is the part of the quota that FailLocal gives this process, up to 1.
	// The default is all of it; 0.1 suits one of ten processes that share keys.
	Share float64
	// AlwaysAsk sends every call to the server, however hot its key.
	AlwaysAsk bool
}

// Validate reports what is wrong with the limit. Each call does so too.
func (l Limit) Validate() error {
	_, err := l.parse()
	return errors.Join(err, validateFailure(l.OnFailure, l.Share))
}

func (l Limit) parse() (rule.Rule, error) {
	r, err := rule.Parse(l.Rule)
	if err != nil {
		return r, fmt.Errorf("sluice: %w", err)
	}
	return r, nil
}

var (
	errFailureMode = errors.New("sluice: the failure mode is not FailLocal, FailOpen or FailClosed")
	errShare       = errors.New("sluice: the share must be from 0 to 1")
	errCost        = fmt.Errorf("sluice: a cost must be from 0 to %d", int64(rule.MaxAmount))
	errID          = fmt.Errorf("sluice: an ID must have 1 to %d bytes", maxIDSize)
)

func validateFailure(mode FailureMode, share float64) error {
	switch {
	case mode > FailClosed:
		return errFailureMode
	case share >= 0 && share <= 1:
		return nil
	}
	return errShare
}

// An Option is a detail of one call.
type Option struct {
	kind optionKind
	// text is an ID or a unit, and amount is a cost or a duration.
	text   string
	amount int64
}

// An optionKind is a bit, so that a call can say which kinds it takes. All take an ID.
type optionKind uint8

const (
	withCost optionKind = 1 << iota
	withUnits
	withTTL
	withID
)

// Cost makes a call ask for so many tokens, and not for one.
func Cost(tokens int64) Option { return Option{kind: withCost, amount: tokens} }

// Unit gives a call under a policy a cost in one of the units of its limits, such as tokens.
func Unit(unit string, amount int64) Option { return Option{withUnits, strings.ToLower(unit), amount} }

// TTL is how long a reservation can be settled, or how long a grant lasts.
func TTL(lifetime time.Duration) Option { return Option{kind: withTTL, amount: int64(lifetime)} }

// ID makes a call safe to repeat: for 60 s the server grants a repeat the same
// without a second charge. The client then retries when the outcome is unknown.
// An ID must never come from the end user, who could repeat it for free calls.
func ID(id string) Option { return Option{kind: withID, text: id} }

const maxIDSize = 256

// details are a call's options, gathered.
type details struct {
	cost  int64
	id    string
	units []Option
	ttl   time.Duration
}

var (
	errOption = errors.New("sluice: only Check, Reserve and Settle take a Unit, only Reserve and Grant a TTL, and Reserve, Settle and Grant no Cost")
	errTTL    = errors.New("sluice: a TTL must be above 0")
)

func gather(options []Option) (details, error) { return gatherFor(options, withCost) }

func gatherFor(options []Option, allowed optionKind) (details, error) {
	d := details{cost: 1}
	for _, option := range options {
		switch kind := option.kind; {
		case kind&^(allowed|withID) != 0:
			return d, errOption
		case kind&(withCost|withUnits) != 0 && (option.amount < 0 || option.amount > rule.MaxAmount):
			return d, errCost
		case kind == withID && (option.text == "" || len(option.text) > maxIDSize):
			return d, errID
		case kind == withTTL && option.amount <= 0:
			return d, errTTL
		case kind == withCost:
			d.cost = option.amount
		case kind == withUnits:
			d.units = append(d.units, option)
		case kind == withTTL:
			d.ttl = time.Duration(option.amount)
		case kind == withID:
			d.id = option.text
		}
	}
	return d, nil
}

// costIn returns what the call asks of a limit with this unit, which is empty for one that counts calls.
func (d details) costIn(unit string) int64 {
	if unit == "" {
		return d.cost
	}
	for _, option := range d.units {
		if option.text == unit {
			return option.amount
		}
	}
	return 0
}

// call returns the command words with the options after them. It goes to the node that has key.
func (d details) call(key string, words ...string) call {
	if d.cost != 1 {
		words = append(words, "COST", decimal(d.cost))
	}
	for _, option := range d.units {
		words = append(words, "UNIT", option.text, decimal(option.amount))
	}
	if d.ttl != 0 {
		words = append(words, "TTL", decimal((d.ttl + time.Millisecond - 1).Milliseconds()))
	}
	if d.id != "" {
		words = append(words, "ID", d.id)
	}
	return call{key: key, words: words, repeatable: d.id != ""}
}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }
