package policy

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/sluicedb/sluice/engine/yamlfile"
)

var (
	ruleOption = regexp.MustCompile(`(?i)^\s*(burst|tz|on_full)\s*=`)
	joinWords  = strings.NewReplacer("-", "_", " ", "_")
)

// decode returns the root of a file's only document, or an error that says what to do.
func decode(content []byte) (*yaml.Node, error) {
	root, err := yamlfile.Decode(content)
	switch _, isSyntax := errors.AsType[*yamlfile.SyntaxError](err); {
	case isSyntax:
		err = fmt.Errorf("%w; in YAML, indent the fields of one level alike, with plain spaces and not tabs, leave out any ```, and put a subject in quotes", err)
	case errors.Is(err, yamlfile.ErrEmpty):
		err = fmt.Errorf(`%w; for no policies, write "policies: {}"`, err)
	case errors.Is(err, yamlfile.ErrSecondDocument):
		err = fmt.Errorf("%w; put all policies under one policies: field", err)
	}
	return root, err
}

// keyword returns a scalar in lower case, with underscores for its spaces and dashes.
func keyword(node *yaml.Node) string {
	return joinWords.Replace(strings.ToLower(strings.TrimSpace(node.Value)))
}

// eachField visits a mapping's fields, and refuses one that is given twice.
func eachField(mapping *yaml.Node, visit func(name string, key, value *yaml.Node) error) error {
	return eachNamed(mapping, keyword, visit)
}

// eachNamed is like eachField, but reads each key with nameOf.
func eachNamed(mapping *yaml.Node, nameOf func(*yaml.Node) string, visit func(name string, key, value *yaml.Node) error) error {
	fields, err := yamlfile.Fields(mapping, nameOf)
	if err != nil {
		return err
	}
	seen := make(map[string]bool)
	for _, field := range fields {
		name := nameOf(field.Key)
		if seen[name] {
			return yamlfile.Errorf(field.Key, "%q is given twice", field.Key.Value)
		}
		seen[name] = true
		if err := visit(name, field.Key, field.Value); err != nil {
			return err
		}
	}
	return nil
}

// parseChoice reads a field that has two meanings. no and yes list the words for each, with spaces
// between them. It reports whether the value is among those of yes.
func parseChoice(key, value *yaml.Node, no, yes string) (bool, error) {
	noes, yeses := strings.Fields(no), strings.Fields(yes)
	if !slices.Contains(noes, keyword(value)) && !slices.Contains(yeses, keyword(value)) {
		return false, yamlfile.Errorf(value, "%s must be %s or %s, not %q", key.Value, noes[0], yeses[0], value.Value)
	}
	return slices.Contains(yeses, keyword(value)), nil
}

// listItems returns the items of a list, or a single value as a list of one. Unlike most nodes
// here they may be aliases, whose own line and column the callers need.
func listItems(node *yaml.Node) []*yaml.Node {
	if node.Kind == yaml.SequenceNode {
		return node.Content
	}
	return []*yaml.Node{node}
}

// joinRules returns a node's rules, after joining the pieces that YAML splits at a rule's
// punctuation. YAML reads [10/s,burst=20] and [1,000/h] as two items each, and "fixed: 10/s" as a
// mapping.
func joinRules(node *yaml.Node) (rules []*yaml.Node) {
	items := listItems(node)
	var previous *yaml.Node
	for i, item := range items {
		joined, end := *yamlfile.Resolve(item), item
		if joined.Kind == yaml.MappingNode && len(joined.Content) == 2 {
			joined.Value, end = joined.Content[0].Value+":"+joined.Content[1].Value, joined.Content[1]
		}
		last := len(rules) - 1
		if last >= 0 && (ruleOption.MatchString(joined.Value) || adjoins(previous, item) && continuesNumber(rules[last].Value, items[i:])) {
			rules[last].Value += "," + joined.Value
		} else {
			rules = append(rules, &joined)
		}
		previous = end
	}
	return rules
}

// joinFields does for a mapping what joinRules does for a list. YAML reads {a: 10/s,burst=20} and
// {a: 1,000/h} as having a second field, without a value.
func joinFields(mapping *yaml.Node) *yaml.Node {
	joined := *mapping
	joined.Content = nil
	var previous *yaml.Node
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := pair[0], *pair[1]
		if previous != nil && previous.Kind == yaml.ScalarNode && value.Tag == "!!null" && (ruleOption.MatchString(key.Value) || adjoins(previous, key)) {
			joined.Content[len(joined.Content)-1].Value += "," + key.Value
			previous = key
		} else {
			joined.Content, previous = append(joined.Content, key, &value), pair[1]
		}
	}
	return &joined
}

// adjoins reports whether only a comma lies between two items, as in 1,000 but not in [1, 100/s].
func adjoins(first, second *yaml.Node) bool {
	return first.Line == second.Line && second.Column == first.Column+utf8.RuneCountInString(first.Value)+1
}

var (
	unfinishedLimit = regexp.MustCompile(`^(\w+\s*:\s*)?[\d,]+$`)
	thousandsGroup  = regexp.MustCompile(`^\d{3}$`)
)

// continuesNumber reports whether the first of the items is a further group of digits of the number
// that ends the rule, as 000 is in 1,000.
func continuesNumber(rule string, items []*yaml.Node) bool {
	if unfinishedLimit.MatchString(rule) {
		return true
	}
	// In [1/s,burst=5,100,000/h], 100 starts the next rule, whose limit would otherwise be 000.
	next := slices.IndexFunc(items, func(item *yaml.Node) bool { return !thousandsGroup.MatchString(item.Value) })
	return next < 0 || next > 0 && (!adjoins(items[next-1], items[next]) || ruleOption.MatchString(items[next].Value))
}
