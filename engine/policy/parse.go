package policy

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"go.yaml.in/yaml/v3"

	"github.com/sluicedb/sluice/engine/rule"
	"github.com/sluicedb/sluice/engine/tally"
	"github.com/sluicedb/sluice/engine/wildcard"
	"github.com/sluicedb/sluice/engine/yamlfile"
)

// The bounds of a file.
const (
	MaxFileSize = 16 << 20
	maxNameSize = 128
	maxLimits   = 16
	// At worst, a call tries all the patterns.
	maxPatterns = 1000
	// maxOverrides keeps aliases from making a small file into a large set.
	maxOverrides = 1_000_000
)

var (
	validName = regexp.MustCompile(fmt.Sprintf(`^[\w.-]{1,%d}$`, maxNameSize))
	// Anyone who has seen a template could send its placeholder as a subject.
	placeholder = regexp.MustCompile(`\$\{[A-Z_][A-Z0-9_]*(:?[-?].*)?\}`)
)

// Parse reads a file of policies. An error gives the line and the cause.
func Parse(content []byte) (*Set, error) {
	if len(content) > MaxFileSize {
		return nil, fmt.Errorf("the file is larger than %d MiB", MaxFileSize>>20)
	}
	document, err := decode(content)
	if err != nil {
		return nil, err
	}
	r := reader{set: &Set{byName: make(map[string]*Policy)}}
	found := false
	err = eachField(document, func(name string, key, value *yaml.Node) error {
		if found = name == "policies"; !found {
			return yamlfile.Errorf(key, "unknown field %q; the file starts with policies:", key.Value)
		}
		return eachField(value, func(_ string, key, value *yaml.Node) error { return r.addPolicy(key, value) })
	})
	if err == nil && !found {
		err = errors.New("the file has no policies: field")
	}
	if err != nil {
		return nil, err
	}
	r.set.sorted = slices.SortedFunc(maps.Values(r.set.byName), func(a, b *Policy) int { return strings.Compare(a.Name, b.Name) })
	r.set.Digest = digest(r.set)
	return r.set, nil
}

type reader struct {
	set       *Set
	overrides int
}

func (r *reader) addPolicy(key, body *yaml.Node) error {
	p := &Policy{Name: strings.ToLower(strings.TrimSpace(key.Value)), Counts: new(Counts)}
	if !validName.MatchString(p.Name) {
		return yamlfile.Errorf(key, "the name %q must be 1 to %d letters, digits, dots, dashes and underscores", key.Value, maxNameSize)
	}
	r.set.byName[p.Name] = p
	var limits, overrides, partition *yaml.Node
	err := eachField(body, func(name string, key, value *yaml.Node) (err error) {
		switch name {
		case "limits":
			limits = value
		case "overrides":
			overrides = value
		case "shadow":
			p.Shadow, err = choose(key, value, "false no off", "true yes on")
		case "on_failure":
			p.FailClosed, err = choose(key, value, "open", "closed")
		case "scope":
			p.Global, err = choose(key, value, "local", "global")
		case "on_partition":
			partition = key
			p.Share, err = choose(key, value, "full", "share")
		default:
			err = yamlfile.Errorf(key, "unknown field %q; a policy has limits, overrides, shadow, on_failure, scope and on_partition", key.Value)
		}
		return err
	})
	switch {
	case err != nil:
		return err
	case limits == nil:
		return yamlfile.Errorf(key, "the policy %q has no limits", key.Value)
	case partition != nil && !p.Global:
		return yamlfile.Errorf(partition, "on_partition is for a policy with scope: global")
	}
	if p.Limits, err = p.parseLimits(limits); err != nil || overrides == nil || overrides.Tag == "!!null" {
		return err
	}
	return r.addOverrides(p, overrides)
}

func (r *reader) addOverrides(p *Policy, overrides *yaml.Node) error {
	if overrides.Kind != yaml.MappingNode {
		return yamlfile.Errorf(overrides, `overrides are of the form "subject": [rule, ...]`)
	}
	fields, err := yamlfile.Fields(overrides, func(key *yaml.Node) string { return key.Value })
	if err != nil {
		return err
	}
	if r.overrides += len(fields); r.overrides > maxOverrides {
		return yamlfile.Errorf(overrides, "a file may have at most %d overrides", maxOverrides)
	}
	parsed, seen, patterns := make([]Override, len(fields)), make(map[string]bool), 0
	for i, field := range fields {
		key, override := field.Key, &parsed[i]
		override.Subject = key.Value
		if key.Kind != yaml.ScalarNode || seen[key.Value] {
			return yamlfile.Errorf(key, "the subject %q is given twice, or needs quotes", key.Value)
		}
		if placeholder.MatchString(key.Value) {
			return yamlfile.Errorf(key, "the subject %q is a placeholder that was not filled in", key.Value)
		}
		if isMistypedNetwork(key.Value) {
			return yamlfile.Errorf(key, "the subject %q is not an address, or a range such as ip:10.0.0.0/8", key.Value)
		}
		seen[key.Value] = true
		if override.Limits, err = p.parseOverride(field.Value); err != nil {
			return err
		}
		if wildcard.IsPattern(key.Value) {
			if patterns++; patterns > maxPatterns {
				return yamlfile.Errorf(key, "a policy may have at most %d subjects with a *", maxPatterns)
			}
		}
	}
	p.SetOverrides(parsed)
	return nil
}

// parseOverride reads rules, which may stand under limits: as a policy's own do.
func (p *Policy) parseOverride(node *yaml.Node) ([]Limit, error) {
	if node.Kind != yaml.MappingNode || len(node.Content) == 2 && rule.IsAlgorithm(word(node.Content[0])) {
		return p.parseLimits(node)
	}
	limits := node
	err := eachField(node, func(name string, key, value *yaml.Node) error {
		if limits = value; name != "limits" {
			return yamlfile.Errorf(key, "unknown field %q; an override has only limits", key.Value)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return p.parseLimits(limits)
}

func (p *Policy) parseLimits(node *yaml.Node) (limits []Limit, err error) {
	items := joinRules(node)
	if len(items) == 1 && word(items[0]) == "unlimited" {
		return nil, nil
	}
	if len(items) == 0 || len(items) > maxLimits || node.Tag == "!!null" {
		return nil, yamlfile.Errorf(node, "give 1 to %d rules, such as [100/m], or the word unlimited", maxLimits)
	}
	samePeriod := make(map[string]int)
	for _, item := range items {
		parsed, err := rule.Parse(item.Value)
		if err != nil {
			return nil, yamlfile.Errorf(item, "%v", err)
		}
		if p.Global && (parsed.Algorithm == rule.Log || parsed.Algorithm == rule.Leaky) {
			return nil, yamlfile.Errorf(item, "a global policy takes bucket, sliding and fixed, but not %s", parsed.Algorithm)
		}
		id := parsed.PeriodText()
		if samePeriod[id]++; samePeriod[id] > 1 {
			id += fmt.Sprint(".", samePeriod[id])
		}
		limit := Limit{Rule: parsed, Text: []byte(strings.TrimSpace(item.Value)), ID: id}
		if p.Global {
			limit.TallyID, limit.share = tally.LimitID(id, parsed), new(atomic.Pointer[share])
		}
		limits = append(limits, limit)
	}
	return limits, nil
}

func digest(set *Set) string {
	hash := sha256.New()
	for _, p := range set.All() {
		_, _ = fmt.Fprintln(hash, p.Name, p.Shadow, p.FailClosed, p.Global, p.Share)
		for _, override := range append([]Override{{Limits: p.Limits}}, p.Overrides...) {
			_, _ = fmt.Fprintf(hash, "%q\n", override.Subject)
			for _, limit := range override.Limits {
				_, _ = fmt.Fprintln(hash, limit.Rule)
			}
		}
	}
	return fmt.Sprintf("%.6x", hash.Sum(nil))
}
