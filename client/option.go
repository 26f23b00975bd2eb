package client

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/sluicedb/sluice/engine/rule"
)

// An Option is a detail of one call.
type Option struct {
	kind optionKind
	// text is an ID or a unit, and amount is a cost or a duration.
	text   string
	amount int64
}

// An optionKind is one bit, so that a method can list the kinds that it accepts in a mask. Every
// method accepts an ID.
type optionKind uint8

const (
	withCost optionKind = 1 << iota
	withUnits
	withTTL
	withID
)

// Cost makes a call ask for this many tokens instead of one.
func Cost(tokens int64) Option { return Option{kind: withCost, amount: tokens} }

// Unit gives a call under a policy a cost in one of the units of its limits, such as tokens.
func Unit(unit string, amount int64) Option { return Option{withUnits, strings.ToLower(unit), amount} }

// TTL is how long a reservation can be settled, or how long a grant lasts.
func TTL(lifetime time.Duration) Option { return Option{kind: withTTL, amount: int64(lifetime)} }

// ID makes a call safe to repeat: for 60 s, the server allows a repeat without charging it again.
// The client then retries a call whose outcome is unknown. An ID must never come from the end user,
// who could repeat it for free calls.
func ID(id string) Option { return Option{kind: withID, text: id} }

const maxIDSize = 256

// callOptions are the values of a call's Options.
type callOptions struct {
	cost  int64
	id    string
	units []Option
	ttl   time.Duration
}

var (
	errOption = errors.New("sluice: only Check, Reserve and Settle take a Unit, only Reserve and Grant a TTL, and Reserve, Settle and Grant no Cost")
	errTTL    = errors.New("sluice: a TTL must be above 0")
)

// parseOptions checks a call's options, of which only the allowed kinds and an ID may be given.
func parseOptions(options []Option, allowed optionKind) (callOptions, error) {
	o := callOptions{cost: 1}
	for _, option := range options {
		switch kind := option.kind; {
		case kind&^(allowed|withID) != 0:
			return o, errOption
		case kind&(withCost|withUnits) != 0 && (option.amount < 0 || option.amount > rule.MaxAmount):
			return o, errCost
		case kind == withID && (option.text == "" || len(option.text) > maxIDSize):
			return o, errID
		case kind == withTTL && option.amount <= 0:
			return o, errTTL
		case kind == withCost:
			o.cost = option.amount
		case kind == withUnits:
			o.units = append(o.units, option)
		case kind == withTTL:
			o.ttl = time.Duration(option.amount)
		case kind == withID:
			o.id = option.text
		}
	}
	return o, nil
}

// costIn returns what the call asks of a limit with this unit, which is empty for one that counts calls.
func (o callOptions) costIn(unit string) int64 {
	if unit == "" {
		return o.cost
	}
	for _, option := range o.units {
		if option.text == unit {
			return option.amount
		}
	}
	return 0
}

// call returns the command of these words, followed by the options. It is routed by key.
func (o callOptions) call(key string, words ...string) call {
	if o.cost != 1 {
		words = append(words, "COST", decimal(o.cost))
	}
	for _, option := range o.units {
		words = append(words, "UNIT", option.text, decimal(option.amount))
	}
	if o.ttl != 0 {
		words = append(words, "TTL", decimal((o.ttl + time.Millisecond - 1).Milliseconds()))
	}
	if o.id != "" {
		words = append(words, "ID", o.id)
	}
	return call{key: key, words: words, repeatable: o.id != "", hasID: o.id != ""}
}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }
