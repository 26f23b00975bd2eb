package access

import (
	"bytes"
	"slices"
	"strings"

	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/wildcard"
)

// everything is the pattern that matches all names.
const everything = "*"

// A Scope is the keys and the policies that a user may use. A nil Scope allows all of both.
type Scope struct {
	keys, policies nameSet
	text           string
}

// NewScope returns the scope of two lists of patterns, in which * stands for any text. Patterns
// must have no control characters, and those of policies must be in lower case. The result is nil
// if both lists allow everything.
func NewScope(keys, policies []string) *Scope {
	if slices.Contains(keys, everything) && slices.Contains(policies, everything) {
		return nil
	}
	return &Scope{newNameSet(keys), newNameSet(policies), strings.Join(keys, "\t") + "\n" + strings.Join(policies, "\t")}
}

// String encodes the scope, so that it can go with a call that is forwarded to another node.
func (s *Scope) String() string {
	if s == nil {
		return ""
	}
	return s.text
}

// ParseScope is the reverse of String.
func ParseScope(text string) *Scope {
	if text == "" {
		return nil
	}
	keys, policies, _ := strings.Cut(text, "\n")
	isTab := func(char rune) bool { return char == '\t' }
	return NewScope(strings.FieldsFunc(keys, isTab), strings.FieldsFunc(policies, isTab))
}

// HasKey reports whether the scope has a key, a subject or a channel of this name.
func (s *Scope) HasKey(name []byte) bool { return s == nil || s.keys.match(name) }

// HasPolicy reports whether the scope has a policy, whose name may be in any letter case.
func (s *Scope) HasPolicy(name []byte) bool {
	if s == nil {
		return true
	}
	if slices.ContainsFunc(name, func(char byte) bool { return 'A' <= char && char <= 'Z' || char > '~' }) {
		name = bytes.ToLower(name)
	}
	return s.policies.match(name)
}

// Policies returns the policies of a set that are in the scope. The caller must not change the
// slice.
func (s *Scope) Policies(set *policy.Set) []*policy.Policy {
	if s == nil {
		return set.All()
	}
	return slices.DeleteFunc(slices.Clone(set.All()), func(p *policy.Policy) bool { return !s.HasPolicy([]byte(p.Name)) })
}

// Overrides returns the overrides of a policy that are about the scope's own subjects, or that cover all
// of one of its patterns. The caller must not change the slice.
func (s *Scope) Overrides(p *policy.Policy) []policy.Override {
	if s == nil {
		return p.Overrides
	}
	return slices.DeleteFunc(slices.Clone(p.Overrides), func(o policy.Override) bool {
		// The scope "team-a:*" sees the override "team-*". It does not see "*@example.com", which could
		// match one of its subjects but may well name another team's customer.
		isWider := wildcard.IsPattern(o.Subject) && slices.ContainsFunc(s.keys.patterns, func(own string) bool { return wildcard.Match(o.Subject, own) })
		return !isWider && !s.HasKey([]byte(o.Subject))
	})
}

// A nameSet is the names that a list of patterns allows. It looks up those without a star directly,
// and leaves the others to package wildcard.
type nameSet struct {
	patterns  []string
	literals  map[string]bool
	wildcards wildcard.List[bool]
}

func newNameSet(texts []string) nameSet {
	p := nameSet{patterns: texts, literals: make(map[string]bool)}
	for _, text := range texts {
		if wildcard.IsPattern(text) {
			p.wildcards.Add(text, true)
		} else {
			p.literals[text] = true
		}
	}
	return p
}

func (p *nameSet) match(name []byte) bool { return p.literals[string(name)] || p.wildcards.Find(name) }
