// Package policy holds named tiers of limits, and reads them from YAML.
package policy

import (
	"bytes"
	"slices"
	"strings"

	"github.com/sluicedb/sluice/engine/wildcard"
)

// A Set is the policies of one file. It does not change once it is in use.
type Set struct {
	// Digest is a short hash of the policies, by which nodes can tell whether theirs are the same.
	Digest     string
	byName     map[string]*Policy
	sorted     []*Policy
	hasSecrets bool
}

// A Policy gives each subject limits that are taken together.
type Policy struct {
	// Name is in lower case.
	Name      string
	Limits    []Limit
	Overrides []Override
	// Plans are in the order of the file.
	Plans []*Plan
	// Penalty lists how long a subject is blocked after its first, second and later denials in a
	// row, in milliseconds.
	Penalty []int64
	// Secret is set if the subjects are API keys or the like. See Hides.
	Secret bool
	// Shadow counts what would be denied, and denies nothing.
	Shadow bool
	// FailClosed has a gateway deny when no decision can be had.
	FailClosed bool
	// Global shares usage between regions. With Share, a region that is cut off
	// keeps to its share of the limits.
	Global, Share bool

	// Counts and LimitCounts carry over when the file is reloaded.
	Counts      *Counts
	LimitCounts map[string]*LimitCounts

	exact         map[string]*Override
	listsDigests  bool
	networks      networks
	patterns      wildcard.List[*Override]
	plans         map[string]*Plan
	overridesByID map[OverrideID]*Override
}

// An Override gives some subjects other limits. With none, they are unlimited.
type Override struct {
	Subject string
	Limits  []Limit
	// Plan is set if the limits are those of a plan.
	Plan string
	// ID is filled in by SetOverrides.
	ID OverrideID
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
	p.overridesByID = make(map[OverrideID]*Override, len(overrides))
	var patterns []*Override
	for i := range overrides {
		override := &overrides[i]
		p.networks.add(override)
		p.exact[override.Subject] = override
		p.listsDigests = p.listsDigests || IsDigest([]byte(override.Subject))
		appendHash(override.ID[:0], []byte(override.Subject), overrideIDSize)
		p.overridesByID[override.ID] = override
		if wildcard.IsPattern(override.Subject) {
			patterns = append(patterns, override)
		}
	}
	literal := func(o *Override) int { return len(o.Subject) - strings.Count(o.Subject, "*") }
	slices.SortStableFunc(patterns, func(a, b *Override) int { return literal(b) - literal(a) })
	for _, override := range patterns {
		p.patterns.Add(override.Subject, override)
	}
}

// LimitsFor returns the limits that the file gives a subject, which are none if it is unlimited.
func (p *Policy) LimitsFor(subject []byte) []Limit {
	if len(p.Overrides) > 0 && p.Hides(subject) {
		subject = p.ListedAs(subject, AppendDigest(nil, subject))
	}
	if override := p.OverrideFor(subject); override != nil {
		return override.Limits
	}
	return p.Limits
}

// OverrideFor returns a subject's override, or nil. An exact match comes first, then the narrowest
// range of addresses, and then the pattern with the most characters besides its stars.
func (p *Policy) OverrideFor(subject []byte) *Override {
	if len(p.Overrides) == 0 {
		return nil
	}
	if override := p.ExactOverride(subject); override != nil {
		return override
	}
	if IsDigest(subject) {
		// Patterns are meant for the secret, so only the one that matches everything applies.
		return p.patterns.Find(nil)
	}
	if override := p.networks.find(subject); override != nil {
		return override
	}
	return p.patterns.Find(subject)
}
