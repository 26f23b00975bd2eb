package policy

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluicedb/sluice/engine/rule"
	"github.com/sluicedb/sluice/engine/yamlfile"
)

const (
	unlimited = "unlimited"

	maxPlans     = 1000
	maxPenalties = 16
	// MaxLabelSize bounds the name of a limit, a unit or a plan.
	MaxLabelSize = 64
)

var validLabel = regexp.MustCompile(fmt.Sprintf(`^[\w.-]{1,%d}$`, MaxLabelSize))

func label(node *yaml.Node) string { return strings.ToLower(strings.TrimSpace(node.Value)) }

func parseLabel(node *yaml.Node, of string) (string, error) {
	if !validLabel.MatchString(label(node)) {
		return "", yamlfile.Errorf(node, "the name %q of a %s must be 1 to %d letters, digits, dots, dashes and underscores", node.Value, of, MaxLabelSize)
	}
	return label(node), nil
}

// isByName reports whether a node maps names to limits. A single rule such as "fixed: 10/s" does
// not, although YAML reads it as a mapping too.
func isByName(node *yaml.Node) bool {
	return node.Kind == yaml.MappingNode && len(node.Content) > 0 && (len(node.Content) > 2 || !rule.IsAlgorithm(keyword(node.Content[0])))
}

// parseLimits reads a policy's own limits.
func (p *Policy) parseLimits(node *yaml.Node) (limits []Limit, err error) {
	if !isByName(node) {
		return p.parseList(node)
	}
	err = eachNamed(joinFields(node), label, func(_ string, key, value *yaml.Node) error {
		var limit Limit
		if limit.Name, err = parseLabel(key, "limit"); err != nil {
			return err
		}
		text, err := readLimit(&limit, value)
		if err != nil {
			return err
		}
		limit.Concurrent = limit.Concurrent || strings.HasPrefix(text, ConcurrentPrefix)
		if err := cmp.Or(checkIntent(&limit, text), p.setRule(&limit, text)); err != nil {
			return yamlfile.Errorf(value, "the limit %q: %v", limit.Name, err)
		}
		limits = append(limits, limit)
		return atLine(key, checkLimits(limits))
	})
	return limits, err
}

var (
	countsTokens = regexp.MustCompile(`(?i)tokens?\s*(/|per\b)`)
	wholeNumber  = regexp.MustCompile(`^\d+$`)
)

// checkIntent refuses a named limit whose rule suggests that the author meant another kind of
// limit, such as one on tokens where this one would count calls.
func checkIntent(limit *Limit, text string) error {
	switch {
	case limit.CountsCalls() && countsTokens.MatchString(text):
		return fmt.Errorf("a limit counts calls unless it has a unit; write {rule: %s, unit: tokens}", text)
	case limit.CountsCalls() && wholeNumber.MatchString(text):
		return fmt.Errorf("write a rule such as %s/m, or {concurrent: %[1]s} for open reservations", text)
	case strings.EqualFold(text, unlimited):
		return errors.New("only a plan or an override can make one limit unlimited; give it a rule here")
	}
	return nil
}

func atLine(node *yaml.Node, err error) error {
	if err != nil {
		return yamlfile.Errorf(node, "%v", err)
	}
	return nil
}

// readLimit reads what follows a limit's name: a rule, or the fields rule and
// unit, or the field concurrent. It returns the text of the rule or the number.
func readLimit(limit *Limit, node *yaml.Node) (text string, err error) {
	if !isByName(node) {
		return oneRule(node)
	}
	var given int
	err = eachField(joinFields(node), func(name string, key, value *yaml.Node) (err error) {
		switch name {
		case "rule", "concurrent":
			given++
			limit.Concurrent = name == "concurrent"
			text, err = oneRule(value)
		case "unit":
			limit.Unit, err = parseLabel(value, "unit")
		default:
			err = yamlfile.Errorf(key, "unknown field %q; a limit has rule and unit, or concurrent", key.Value)
		}
		return err
	})
	if err == nil && (given != 1 || limit.Concurrent && limit.Unit != "") {
		err = yamlfile.Errorf(node, "a limit has either a rule and perhaps a unit, or concurrent")
	}
	return text, err
}

func oneRule(node *yaml.Node) (string, error) {
	rules := joinRules(node)
	if len(rules) != 1 || node.Tag == "!!null" {
		return "", yamlfile.Errorf(node, "a named limit has one rule, such as 100/m")
	}
	return rules[0].Value, nil
}

// parseList reads unnamed limits, or the word unlimited.
func (p *Policy) parseList(node *yaml.Node) (limits []Limit, err error) {
	if i := slices.IndexFunc(node.Content, isByName); i >= 0 && node.Kind == yaml.SequenceNode {
		return nil, yamlfile.Errorf(node.Content[i], `%q is no algorithm; for limits by name, write "rpm: 60/m" with no dash before it`, node.Content[i].Content[0].Value)
	}
	items := joinRules(node)
	if len(items) == 1 && keyword(items[0]) == unlimited {
		return nil, nil
	}
	if len(items) == 0 || len(items) > MaxLimits || node.Tag == "!!null" {
		return nil, yamlfile.Errorf(node, "give 1 to %d rules, such as [100/m], or the word unlimited", MaxLimits)
	}
	samePeriod := make(map[string]int)
	for _, item := range items {
		limit := Limit{Unnamed: true}
		if err := p.setRule(&limit, item.Value); err != nil {
			return nil, atLine(item, err)
		}
		limit.Name = limit.PeriodText()
		samePeriod[limit.Name]++
		if samePeriod[limit.Name] > 1 {
			limit.Name += fmt.Sprint(".", samePeriod[limit.Name])
		}
		limits = append(limits, limit)
	}
	return limits, atLine(node, checkLimits(limits))
}

// parseReplacement reads the limits of a plan or an override. A list replaces all of the policy's
// limits, whereas a mapping replaces only those that it names.
func (p *Policy) parseReplacement(node *yaml.Node) (limits []Limit, err error) {
	if node.Kind == yaml.MappingNode && IndexOf(p.Limits, "limits") < 0 {
		if node, err = underLimits(node); err != nil {
			return nil, err
		}
	}
	if !isByName(node) && (len(node.Content) != 2 || node.Kind != yaml.MappingNode || IndexOf(p.Limits, label(node.Content[0])) < 0) {
		return p.parseList(node)
	}
	limits = p.Limits
	err = eachNamed(joinFields(node), label, func(name string, key, value *yaml.Node) error {
		var stated Limit
		text, err := readLimit(&stated, value)
		if err != nil {
			return err
		}
		if i := IndexOf(p.Limits, name); i >= 0 && (stated.Unit != "" && stated.Unit != p.Limits[i].Unit || stated.Concurrent && !p.Limits[i].Concurrent) {
			return yamlfile.Errorf(key, "the limit %q must count what it counts in the policy; give only its rule here", name)
		}
		limits, err = p.Replace(limits, name, text)
		return atLine(key, err)
	})
	return limits, err
}

// underLimits returns what stands under a mapping's field limits, or else the mapping.
func underLimits(mapping *yaml.Node) (*yaml.Node, error) {
	fields, err := yamlfile.Fields(mapping, keyword)
	i := slices.IndexFunc(fields, func(field yamlfile.Field) bool { return keyword(field.Key) == "limits" })
	switch {
	case i < 0:
		return mapping, err
	case len(fields) > 1:
		other := fields[(i+1)%len(fields)].Key
		return nil, yamlfile.Errorf(other, "unknown field %q; an override or a plan has only limits", other.Value)
	}
	return fields[i].Value, nil
}

// parsePlans reads the policy's plans, once its Limits are set. The node is nil if there are none.
func (p *Policy) parsePlans(node *yaml.Node) error {
	p.plans = map[string]*Plan{DefaultPlan: {DefaultPlan, p.Limits}}
	if node == nil || node.Tag == "!!null" {
		return nil
	}
	return eachNamed(node, label, func(_ string, key, value *yaml.Node) (err error) {
		plan := new(Plan)
		if plan.Name, err = parseLabel(key, "plan"); err != nil {
			return err
		}
		if plan.Name == DefaultPlan || plan.Name == OverridePlan || plan.Name == unlimited {
			return yamlfile.Errorf(key, "no plan may be named %s, %s or %s; the default plan is the policy's limits", DefaultPlan, OverridePlan, unlimited)
		}
		if len(p.Plans) == maxPlans {
			return yamlfile.Errorf(key, "a policy may have at most %d plans", maxPlans)
		}
		plan.Limits = p.Limits
		if value.Kind != yaml.MappingNode || len(value.Content) > 0 {
			plan.Limits, err = p.parseReplacement(value)
		}
		if err == nil && len(plan.Limits) > 0 && plan.Limits[0].Unnamed && len(p.Limits) > 0 && !p.Limits[0].Unnamed {
			// A list would silently drop the policy's other limits.
			err = yamlfile.Errorf(key, "the policy's limits have names, so the plan %q must name those that it replaces, as in {%s: %s}", plan.Name, p.Limits[0].Name, p.Limits[0].Text)
		}
		p.plans[plan.Name] = plan
		p.Plans = append(p.Plans, plan)
		return err
	})
}

// parseOverride reads limits, or the name of a plan, which may stand under plan:.
func (p *Policy) parseOverride(override *Override, node *yaml.Node) (err error) {
	name := node
	if node.Kind == yaml.MappingNode && len(node.Content) == 2 && keyword(node.Content[0]) == "plan" && IndexOf(p.Limits, "plan") < 0 {
		name = yamlfile.Resolve(node.Content[1])
	} else if len(p.Plans) == 0 || keyword(node) == unlimited || !validLabel.MatchString(label(node)) {
		override.Limits, err = p.parseReplacement(node)
		return err
	}
	plan := p.FindPlan([]byte(label(name)))
	if plan == nil {
		return atLine(name, p.UnknownPlan(name.Value))
	}
	override.Plan, override.Limits = plan.Name, plan.Limits
	return nil
}

func parsePenalty(node *yaml.Node) (times []int64, err error) {
	items := listItems(node)
	for _, item := range items {
		for text := range strings.SplitSeq(yamlfile.Resolve(item).Value, ", ") {
			asRate, err := rule.Parse("1/" + text)
			if err != nil || strings.Contains(text, ",") {
				return nil, yamlfile.Errorf(item, "a penalty is a list of times from 1ms to 366d, such as [1m, 15m, 24h], and %q is none", text)
			}
			times = append(times, asRate.Period)
			if len(times) > maxPenalties {
				return nil, yamlfile.Errorf(node, "a penalty may have at most %d times", maxPenalties)
			}
		}
	}
	return times, nil
}
