package policy

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluicedb/sluice/engine/wildcard"
	"github.com/sluicedb/sluice/engine/yamlfile"
)

// The bounds of a file.
const (
	MaxFileSize = 16 << 20
	maxNameSize = 128
	// maxPatterns bounds the work of a call, which at worst tries all of a policy's patterns.
	maxPatterns = 1000
	// maxOverrides keeps aliases from making a small file into a large set.
	maxOverrides = 1_000_000
)

var (
	validName = regexp.MustCompile(fmt.Sprintf(`^[\w.-]{1,%d}$`, maxNameSize))
	// placeholder matches a variable that a template left unfilled. It is refused, because anyone
	// who has seen the template could send it as a subject and get the override.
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
		found = name == "policies"
		if !found {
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
	var limits, plans, overrides, partition *yaml.Node
	err := eachField(body, func(name string, key, value *yaml.Node) (err error) {
		switch name {
		case "limits":
			limits = value
		case "overrides":
			overrides = value
		case "plans":
			plans = value
		case "penalty":
			p.Penalty, err = parsePenalty(value)
		case "secret":
			p.Secret, err = parseChoice(key, value, "false no off", "true yes on")
			r.set.hasSecrets = r.set.hasSecrets || p.Secret
		case "shadow":
			p.Shadow, err = parseChoice(key, value, "false no off", "true yes on")
		case "on_failure":
			p.FailClosed, err = parseChoice(key, value, "open", "closed")
		case "scope":
			p.Global, err = parseChoice(key, value, "local", "global")
		case "on_partition":
			partition = key
			p.Share, err = parseChoice(key, value, "full", "share")
		default:
			err = yamlfile.Errorf(key, "unknown field %q; a policy has limits, plans, overrides, penalty, secret, shadow, on_failure, scope and on_partition", key.Value)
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
	if p.Limits, err = p.parseLimits(limits); err == nil {
		err = p.parsePlans(plans)
	}
	r.overrides += len(p.Plans)
	if err == nil && r.overrides > maxOverrides {
		err = yamlfile.Errorf(plans, "a file may have at most %d overrides and plans", maxOverrides)
	}
	if err != nil || overrides == nil || overrides.Tag == "!!null" {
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
	r.overrides += len(fields)
	if r.overrides > maxOverrides {
		return yamlfile.Errorf(overrides, "a file may have at most %d overrides", maxOverrides)
	}
	parsed := make([]Override, len(fields))
	seen := make(map[string]bool)
	patterns := 0
	for i, field := range fields {
		key, override := field.Key, &parsed[i]
		override.Subject = key.Value
		if key.Kind != yaml.ScalarNode || seen[key.Value] {
			return yamlfile.Errorf(key, "the subject %q is given twice, or needs quotes", p.ShownName(override))
		}
		if placeholder.MatchString(key.Value) {
			return yamlfile.Errorf(key, "the subject %q is a placeholder that was not filled in", key.Value)
		}
		if isMistypedNetwork(key.Value) {
			return yamlfile.Errorf(key, "the subject %q is not an address, or a range such as ip:10.0.0.0/8", key.Value)
		}
		seen[key.Value] = true
		if err = p.parseOverride(override, field.Value); err != nil {
			return err
		}
		if wildcard.IsPattern(key.Value) {
			patterns++
			if patterns > maxPatterns {
				return yamlfile.Errorf(key, "a policy may have at most %d subjects with a *", maxPatterns)
			}
		}
	}
	p.SetOverrides(parsed)
	return nil
}

// digest returns a short hash of all that the set means, which comments and layout do not change.
func digest(set *Set) string {
	hash := sha256.New()
	for _, p := range set.All() {
		_, _ = fmt.Fprintln(hash, p.Name, p.Secret, p.Shadow, p.FailClosed, p.Global, p.Share)
		describe := func(heading string, limits []Limit) {
			_, _ = fmt.Fprintf(hash, "%q\n", heading)
			for _, limit := range limits {
				_, _ = fmt.Fprintln(hash, limit.Name, limit.Unit, limit)
			}
		}
		describe(fmt.Sprint(p.Penalty, len(p.Plans)), p.Limits)
		for _, plan := range p.Plans {
			describe(plan.Name, plan.Limits)
		}
		for _, override := range p.Overrides {
			describe(override.Plan+" "+override.Subject, override.Limits)
		}
	}
	return fmt.Sprintf("%.6x", hash.Sum(nil))
}
