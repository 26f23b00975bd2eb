package descriptor

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

type domainYAML struct {
	Domain      string
	Descriptors []descriptorYAML
}

type descriptorYAML struct {
	Key, Value     string
	RateLimit      *limitYAML `yaml:"rate_limit"`
	Descriptors    []descriptorYAML
	ShadowMode     bool `yaml:"shadow_mode"`
	QuotaMode      bool `yaml:"quota_mode"`
	ShareThreshold bool `yaml:"share_threshold"`
	CountDenied    bool `yaml:"count_denied"`
	DetailedMetric bool `yaml:"detailed_metric"`
	ValueToMetric  bool `yaml:"value_to_metric"`
}

type limitYAML struct {
	Name, Unit      string
	RequestsPerUnit count  `yaml:"requests_per_unit"`
	UnitMultiplier  *count `yaml:"unit_multiplier"`
	Unlimited       bool
	Replaces        []replacedYAML
}

type replacedYAML struct{ Name string }

// A count is a whole number. The YAML library would accept a fraction for a uint32, and drop part
// of it.
type count uint32

func (c *count) UnmarshalYAML(node *yaml.Node) error {
	number, err := strconv.ParseUint(strings.TrimPrefix(strings.TrimSpace(node.Value), "+"), 0, 32)
	if err != nil {
		return fmt.Errorf("line %d: %.64q is not a whole number from 0 to %d", node.Line, node.Value, uint32(math.MaxUint32))
	}
	*c = count(number)
	return nil
}

const topLevel = ""

// optionsUnder lists the options that belong under each option. Envoy Gateway
// writes a name at the top level, which means nothing.
var optionsUnder = map[string][]string{
	topLevel: {"domain", "name", "descriptors"},
	"descriptors": {
		"key", "value", "rate_limit", "descriptors", "shadow_mode", "quota_mode", "share_threshold",
		"count_denied", "detailed_metric", "value_to_metric", "metadata",
	},
	"rate_limit": {"name", "unit", "requests_per_unit", "unit_multiplier", "unlimited", "replaces"},
	"replaces":   {"name"},
}

func isOption(name string) bool {
	for _, options := range optionsUnder {
		if slices.Contains(options, name) {
			return true
		}
	}
	return false
}

// decode reads one document, and returns nil if it is empty.
func (b *builder) decode(tree *yaml.Node) (document *domainYAML, err error) {
	if err := b.checkOptions(tree, topLevel); err != nil {
		return nil, err
	}
	if err := tree.Decode(&document); err != nil {
		return nil, reword(err)
	}
	return document, nil
}

// checkOptions is as lenient as envoyproxy/ratelimit, which refuses an unknown
// option, but accepts a known one in any place and any number of times. Those
// are likely to be slips, so they get a warning.
func (b *builder) checkOptions(tree *yaml.Node, parent string) error {
	if tree.Kind != yaml.MappingNode {
		for _, item := range tree.Content {
			if err := b.checkOptions(item, parent); err != nil {
				return err
			}
		}
		return nil
	}
	b.dropRepeats(tree)
	for pair := range slices.Chunk(tree.Content, 2) {
		option, line := pair[0].Value, pair[0].Line
		switch {
		case option == "<<":
			option = parent // a merge key brings in options of the same level
		case option == "metadata":
			b.warn("metadata has no effect, because Sluice sends Envoy no dynamic metadata")
			continue
		case slices.Contains(optionsUnder[parent], option):
		case isOption(option):
			b.warn(fmt.Sprintf("line %d: the option %q has no effect in this place; check its indent", line, option))
		default:
			return fmt.Errorf("line %d: the option %.64q is unknown", line, option)
		}
		if err := b.checkOptions(pair[1], option); err != nil {
			return err
		}
	}
	return nil
}

// dropRepeats leaves each option of a mapping once. As in envoyproxy/ratelimit,
// the last value wins, and a second rate_limit adds its fields to the first.
func (b *builder) dropRepeats(mapping *yaml.Node) {
	values, kept := make(map[string]int), mapping.Content[:0]
	for pair := range slices.Chunk(mapping.Content, 2) {
		option, value := pair[0], pair[1]
		at, repeated := values[option.Value]
		if !repeated {
			kept = append(kept, option, value)
			values[option.Value] = len(kept) - 1
			continue
		}
		b.warn(fmt.Sprintf(`line %d: the option %.64q overrides an earlier one; check for a missing "- "`, option.Line, option.Value))
		if earlier := kept[at]; earlier.Kind == yaml.MappingNode && value.Kind == yaml.MappingNode {
			earlier.Content = append(earlier.Content, value.Content...)
		} else {
			kept[at] = value
		}
	}
	mapping.Content = kept
}

// reword returns the YAML library's first error, without the names of Go types.
func reword(err error) error {
	mismatch, ok := errors.AsType[*yaml.TypeError](err)
	if !ok {
		text := strings.TrimPrefix(err.Error(), "yaml: ")
		if strings.Contains(text, "cannot start any token") || strings.Contains(text, "not allowed in this context") {
			text += "; look there and just above for a tab, a no-break space, a ``` or a wrong indent"
		}
		return errors.New(text)
	}
	text := regexp.MustCompile(`cannot unmarshal !!(.*) into \[\].*`).ReplaceAllString(mismatch.Errors[0], `expected a list whose items start with "- ", not $1`)
	text = regexp.MustCompile(`cannot unmarshal !!(.*) into descriptor\..*`).ReplaceAllString(text, `expected fields of the form name: value, not $1`)
	return errors.New(text)
}
