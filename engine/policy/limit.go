package policy

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/sluicedb/sluice/engine/rule"
)

// The bounds of a subject's limits.
const (
	MaxLimits = 16
	// CodeBits is the size of a Code.
	CodeBits = 27
)

// ConcurrentPrefix starts the Text of a limit on open reservations.
const ConcurrentPrefix = "concurrent:"

// A Limit is one rule of a policy.
type Limit struct {
	// Rule is the limit's rule. For a Concurrent limit, only its Capacity is set.
	rule.Rule
	Text []byte
	// Name identifies the limit's stored usage. A limit that the file gives in a list is Unnamed,
	// and takes its period as its name, with a number added if an earlier limit has the same
	// period.
	Name    string
	Unnamed bool
	// Unit is empty for a limit that counts calls.
	Unit string
	// Concurrent is set for a limit on the reservations that are open at once.
	Concurrent bool
}

// CountsCalls reports whether the limit is charged a call's plain cost.
func (l *Limit) CountsCalls() bool { return l.Unit == "" && !l.Concurrent }

// String returns the limit's rule in its canonical form.
func (l Limit) String() string {
	if l.Concurrent {
		return string(l.Text)
	}
	return l.Rule.String()
}

// Code returns the short hash that stands for a limit's name in stored state, which has no room for
// the name itself.
func Code(name string) uint32 { return uint32(xxhash.Sum64String(name) >> (64 - CodeBits)) }

// setRule gives a limit the rule in text. For a Concurrent one that is a number.
func (p *Policy) setRule(limit *Limit, text string) (err error) {
	text = strings.TrimSpace(text)
	if limit.Concurrent {
		return p.setConcurrency(limit, strings.TrimSpace(strings.TrimPrefix(text, ConcurrentPrefix)))
	}
	if limit.Rule, err = rule.Parse(text); err != nil {
		return err
	}
	if p.Global && (limit.Algorithm == rule.Log || limit.Algorithm == rule.Leaky) {
		return fmt.Errorf("a global policy takes bucket, sliding and fixed, but not %s", limit.Algorithm)
	}
	limit.Text = []byte(text)
	return nil
}

// MaxOpenTickets bounds the reservations that one subject may have open, and so a Concurrent limit.
const MaxOpenTickets = 50_000

func (p *Policy) setConcurrency(limit *Limit, text string) error {
	if p.Global {
		return errors.New("regions do not share open reservations, so a global policy takes no concurrent limit; put it in a local policy, and reserve under both")
	}
	count, err := strconv.ParseInt(text, 10, 64)
	if err != nil || count < 0 || count > MaxOpenTickets {
		return fmt.Errorf("a concurrent limit is a whole number from 0 to %d, not %.64q", MaxOpenTickets, text)
	}
	limit.Rule, limit.Text = rule.Rule{Capacity: count}, fmt.Append(nil, ConcurrentPrefix, count)
	return nil
}

// IndexOf returns the place of the limit with this name, or -1.
func IndexOf(limits []Limit, name string) int {
	return slices.IndexFunc(limits, func(limit Limit) bool { return limit.Name == name })
}

// Replace returns a copy of limits in which the named one has the rule in text, or is left out if
// text is "unlimited". If limits lacks the name but the policy has it, the limit is added.
func (p *Policy) Replace(limits []Limit, name, text string) ([]Limit, error) {
	limits = slices.Clone(limits)
	i := IndexOf(limits, name)
	if own := IndexOf(p.Limits, name); i < 0 && own >= 0 {
		i, limits = len(limits), append(limits, p.Limits[own])
	}
	switch {
	case i < 0:
		return nil, p.UnknownLimit(name)
	case strings.EqualFold(strings.TrimSpace(text), unlimited):
		return slices.Delete(limits, i, i+1), nil
	}
	if err := p.setRule(&limits[i], text); err != nil {
		return nil, fmt.Errorf("the limit '%s': %w", name, err)
	}
	return limits, checkLimits(limits)
}

// UnknownLimit returns the error for a name that none of the policy's limits has.
func (p *Policy) UnknownLimit(name string) error {
	var names []string
	for i := range p.Limits {
		names = append(names, p.Limits[i].Name)
	}
	return fmt.Errorf("the policy '%s' has no limit named '%.64s'; it has %s", p.Name, name, listOrNone(names))
}

func listOrNone(names []string) string {
	const mostShown = 20
	if len(names) == 0 {
		return "none"
	}
	if len(names) > mostShown {
		names = append(names[:mostShown:mostShown], "...")
	}
	return strings.Join(names, ", ")
}

func checkLimits(limits []Limit) error {
	if len(limits) > MaxLimits {
		return fmt.Errorf("a subject may have at most %d limits", MaxLimits)
	}
	for i := range limits {
		for j := range i {
			if Code(limits[i].Name) == Code(limits[j].Name) {
				return fmt.Errorf("the names '%s' and '%s' would be stored alike; change one", limits[j].Name, limits[i].Name)
			}
		}
	}
	return nil
}

// HasUnit reports whether any of the policy's limits has this unit, which is in lower case.
func (p *Policy) HasUnit(unit []byte) bool {
	for i := range p.Limits {
		if p.Limits[i].Unit == string(unit) {
			return len(unit) > 0
		}
	}
	return false
}
