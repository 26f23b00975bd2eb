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

// A Scope is the keys and the policies that a user is held to. A nil Scope has all of both.
type Scope struct {
	keys, policies patterns
	text           string
}

// NewScope takes patterns in which * stands for any text. They may have no control
// characters, and those of policies are in lower case. It returns nil if both lists have everything.
func NewScope(keys, policies []string) *Scope {
	if slices.Contains(keys, everything) && slices.Contains(policies, everything) {
		return nil
	}
	return &Scope{newPatterns(keys), newPatterns(policies), strings.Join(keys, "\t") + "\n" + strings.Join(policies, "\t")}
}

// String returns the form in which a scope goes to another node.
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

// Policies returns those of a set that the scope has, in a slice that is not to be changed.
func (s *Scope) Policies(set *policy.Set) []*policy.Policy {
	if s == nil {
		return set.All()
	}
	return slices.DeleteFunc(slices.Clone(set.All()), func(p *policy.Policy) bool { return !s.HasPolicy([]byte(p.Name)) })
}

// Overrides returns those of a policy that may apply to the scope's subjects, in a slice that is not to be changed.
func (s *Scope) Overrides(p *policy.Policy) []policy.Override {
	if s == nil {
		return p.Overrides
	}
	return slices.DeleteFunc(slices.Clone(p.Overrides), func(o policy.Override) bool {
		// The override "team-*" applies to the scope "team-a:*", and "team-b:*" does not.
		start, _, isPattern := strings.Cut(o.Subject, "*")
		isWider := isPattern && slices.ContainsFunc(s.keys.all, func(own string) bool { return strings.HasPrefix(own, start) })
		return !isWider && !s.HasKey([]byte(o.Subject))
	})
}

type patterns struct {
	all       []string
	literals  map[string]bool
	wildcards wildcard.List[bool]
}

func newPatterns(texts []string) patterns {
	p := patterns{all: texts, literals: make(map[string]bool)}
	for _, text := range texts {
		if wildcard.IsPattern(text) {
			p.wildcards.Add(text, true)
		} else {
			p.literals[text] = true
		}
	}
	return p
}

func (p *patterns) match(name []byte) bool { return p.literals[string(name)] || p.wildcards.Find(name) }
