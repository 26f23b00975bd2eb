// Package policy holds named tiers of limits, and reads them from YAML.
package policy

import (
	"bytes"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/sluicedb/sluice/engine/rule"
	"github.com/sluicedb/sluice/engine/wildcard"
)

// A Set is the policies of one file. It does not change once it is in use.
type Set struct {
	// Digest tells sets of different meaning apart.
	Digest string
	byName map[string]*Policy
	sorted []*Policy
}

// A Policy gives each subject limits that are taken together.
type Policy struct {
	// Name is in lower case.
	Name      string
	Limits    []Limit
	Overrides []Override
	// Shadow counts what would be denied, and denies nothing.
	Shadow bool
	// FailClosed has a gateway deny when no decision can be had.
	FailClosed bool
	// Global shares usage between regions. With Share, a region that is cut off
	// keeps to its share of the limits.
	Global, Share bool

	// Counts go on from one version of the policy to the next.
	Counts *Counts

	exact    map[string]*Override
	networks networks
	patterns wildcard.List[*Override]

	// See indexForDigests.
	limitIDs      []string
	overridesByID map[string]*Override

	// formers are earlier versions with other periods, newest first.
	formers []*Policy
}

// Counts are a policy's decisions on this node.
type Counts struct{ Allowed, Denied, ShadowDenied atomic.Int64 }

// An Override gives some subjects other limits. With none, they are unlimited.
type Override struct {
	Subject string
	Limits  []Limit
}

// A Limit is one rule of a policy.
type Limit struct {
	rule.Rule
	Text []byte
	// ID is the limit's period, numbered if an earlier limit has the same. It names
	// the limit's key, so usage stays with its period however limits are edited.
	ID string
	// TallyID names the limit between regions, if its policy is global.
	TallyID uint64
	share   *atomic.Pointer[share]
}

type share struct {
	parts int64
	text  []byte
}

// ShareText returns the rule for one of parts equal shares of a limit whose policy has Share.
func (l *Limit) ShareText(parts int64) []byte {
	known := l.share.Load()
	if known == nil || known.parts != parts {
		known = &share{parts, []byte(l.Share(parts).String())}
		l.share.Store(known)
	}
	return known.text
}

// Find returns a policy by its name in any letter case, or nil. The set may be nil.
func (s *Set) Find(name []byte) *Policy {
	if s == nil {
		return nil
	}
	if found := s.byName[string(name)]; found != nil {
		return found
	}
	return s.byName[string(bytes.ToLower(name[:min(len(name), maxNameSize+1)]))]
}

// All returns the policies in the order of their names, not to be changed. The set may be nil.
func (s *Set) All() []*Policy {
	if s == nil {
		return nil
	}
	return s.sorted
}

// SetOverrides gives a new policy its overrides, in the order of its file.
func (p *Policy) SetOverrides(overrides []Override) {
	p.Overrides, p.exact = overrides, make(map[string]*Override, len(overrides))
	var patterns []*Override
	for i := range overrides {
		override := &overrides[i]
		p.networks.add(override)
		if p.exact[override.Subject] = override; wildcard.IsPattern(override.Subject) {
			patterns = append(patterns, override)
		}
	}
	literal := func(o *Override) int { return len(o.Subject) - strings.Count(o.Subject, "*") }
	slices.SortStableFunc(patterns, func(a, b *Override) int { return literal(b) - literal(a) })
	for _, override := range patterns {
		p.patterns.Add(override.Subject, override)
	}
	p.indexForDigests()
}

// LimitsFor returns a subject's limits, which are none if it is unlimited.
func (p *Policy) LimitsFor(subject []byte) []Limit {
	if override := p.OverrideFor(subject); override != nil {
		return override.Limits
	}
	return p.Limits
}

// OverrideFor returns a subject's override, or nil. An exact one comes first, then
// the narrowest range of addresses, and then the pattern with the most other text.
func (p *Policy) OverrideFor(subject []byte) *Override {
	if len(p.Overrides) == 0 {
		return nil
	}
	if override := p.exact[string(subject)]; override != nil {
		return override
	}
	if override := p.networks.find(subject); override != nil {
		return override
	}
	return p.patterns.Find(subject)
}

// maxFormers bounds how many edits of periods a subject's usage can follow at once.
const maxFormers = 4

// Succeed makes the set the next version of old, which may be nil.
func (s *Set) Succeed(old *Set) {
	for name, p := range s.byName {
		before := old.Find([]byte(name))
		if before == nil {
			continue
		}
		p.Counts, p.formers = before.Counts, before.formers
		if !p.hasPeriodsOf(before) {
			former := *before
			former.formers = nil
			p.formers = append([]*Policy{&former}, before.formers[:min(len(before.formers), maxFormers-1)]...)
		}
	}
}

func (p *Policy) hasPeriodsOf(other *Policy) bool {
	same := func(a, b []Limit) bool { return slices.EqualFunc(a, b, func(a, b Limit) bool { return a.ID == b.ID }) }
	return same(p.Limits, other.Limits) && slices.EqualFunc(p.Overrides, other.Overrides, func(a, b Override) bool {
		return a.Subject == b.Subject && same(a.Limits, b.Limits)
	})
}

// Edited reports whether FormerIDs can return any.
func (p *Policy) Edited() bool { return len(p.formers) > 0 }

// FormerIDs returns the IDs that a subject's limit may have had, newest first.
// Limits whose periods are in only one of two versions are paired by position.
func (p *Policy) FormerIDs(subject []byte, id string) (ids []string) {
	limits := p.LimitsFor(subject)
	for _, former := range p.formers {
		old := former.LimitsFor(subject)
		added, dropped := idsNotIn(limits, old), idsNotIn(old, limits)
		if i := slices.Index(added, id); i >= 0 && i < len(dropped) {
			ids = append(ids, dropped[i])
		}
	}
	return ids
}

func idsNotIn(limits, others []Limit) (ids []string) {
	for _, limit := range limits {
		if !slices.ContainsFunc(others, func(other Limit) bool { return other.ID == limit.ID }) {
			ids = append(ids, limit.ID)
		}
	}
	return ids
}
