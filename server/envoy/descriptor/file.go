package descriptor

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const (
	// maxNodes keeps aliases from making small files into a large config.
	maxNodes = 500_000
	// At worst, a lookup tries all the wildcards of one list.
	maxWildcards = 1000
)

// maxWarnings keeps a mistake that a generated file repeats from filling the log.
const maxWarnings = 20

// A builder makes a Config from files.
type builder struct {
	*Config
	// path is that of the file being read.
	path string
	// domain and entries lead to the descriptor being read.
	domain  *node
	entries []entry
	nodes   int
	// keys and windows let equal parts of descriptors share their memory. A generated file has
	// thousands of them, and the garbage collector would visit each in every cycle.
	keys    map[string]string
	windows map[windowID]*Limit
}

// A windowID is all that a limit's Rule and Stated depend on.
type windowID struct {
	rule, name string
	unit       rls.RateLimitResponse_RateLimit_Unit
	multiplier uint32
}

func (b *builder) sharedKey(key string) string {
	b.keys[key] = cmp.Or(b.keys[key], key)
	return b.keys[key]
}

// shareWindow has a limit use the memory of the first one that has the same window and name.
func (b *builder) shareWindow(limit *Limit) {
	stated := limit.Stated
	id := windowID{string(limit.Rule), stated.GetName(), stated.GetUnit(), stated.GetUnitMultiplier().GetValue()}
	first := cmp.Or(b.windows[id], limit)
	b.windows[id] = first
	limit.Rule, limit.Stated, limit.period = first.Rule, first.Stated, first.period
}

func (b *builder) warn(text string) {
	if len(b.Warnings) == maxWarnings {
		return
	}
	text = b.path + ": " + text
	if !slices.Contains(b.Warnings, text) {
		b.Warnings = append(b.Warnings, text)
	}
}

var errNoDomain = errors.New("the file names no domain")

// addFile adds each document of a file. Those of one domain are merged.
func (b *builder) addFile(content []byte) error {
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	found := false
	for {
		var tree yaml.Node
		switch err := decoder.Decode(&tree); {
		case errors.Is(err, io.EOF) && found:
			return nil
		case errors.Is(err, io.EOF):
			return errNoDomain
		case err != nil:
			return reword(err)
		}
		document, err := b.decode(&tree)
		switch {
		case err != nil:
			return err
		case document == nil:
			continue
		case document.Domain == "":
			return errNoDomain
		}
		found = true
		if b.domains[document.Domain] == nil {
			b.domains[document.Domain] = &node{label: asLabel(document.Domain)}
		}
		b.domain = b.domains[document.Domain]
		if err := b.addAll(b.domain, document.Descriptors); err != nil {
			return fmt.Errorf("domain %q: %w", document.Domain, err)
		}
	}
}

func (b *builder) addAll(parent *node, descriptors []descriptorYAML) error {
	for _, d := range descriptors {
		if err := b.add(parent, d); err != nil {
			return fmt.Errorf("descriptor %q: %w", strings.TrimSuffix(d.Key+"="+d.Value, "="), err)
		}
	}
	return nil
}

func (b *builder) add(parent *node, d descriptorYAML) (err error) {
	n := &node{entry: entry{b.sharedKey(d.Key), d.Value}, shared: d.ShareThreshold}
	isPattern := n.isPattern()
	b.nodes++
	switch {
	case d.Key == "":
		return errors.New("it has no key")
	case parent.hasChild(n.entry):
		return errors.New("it is given twice")
	case d.ShareThreshold && !isPattern:
		return errors.New("share_threshold needs a value with a *")
	case b.nodes > maxNodes:
		return fmt.Errorf("there may be at most %d descriptors", maxNodes)
	case isPattern && parent.wildcardCount == maxWildcards:
		return fmt.Errorf("a list may have at most %d wildcards", maxWildcards)
	}
	if d.DetailedMetric || d.ValueToMetric {
		b.warn("detailed_metric and value_to_metric have no effect, because no metric's label holds a key")
	}
	b.entries = append(b.entries, n.entry)
	defer func() { b.entries = b.entries[:len(b.entries)-1] }()
	if d.RateLimit != nil {
		if n.limit, err = d.RateLimit.limit(); err != nil {
			return err
		}
		b.shareWindow(n.limit)
		n.limit.Shadow, n.limit.Quota, n.limit.CountDenied = d.ShadowMode, d.QuotaMode, d.CountDenied
		n.limit.Domain, n.limit.Descriptor = b.domain.label, b.label()
	}
	parent.addChild(n)
	return b.addAll(n, d.Descriptors)
}

// maxLabelSize keeps aliases from making a small file into many long labels.
const maxLabelSize = 200

func (b *builder) label() string {
	var text []byte
	for i := 0; i < len(b.entries) && len(text) < maxLabelSize; i++ {
		text = fmt.Appendf(text, ".%.*s", maxLabelSize, b.entries[i].key)
		if b.entries[i].value != "" {
			text = fmt.Appendf(text, "_%.*s", maxLabelSize, b.entries[i].value)
		}
	}
	return asLabel(string(text[1:min(len(text), 1+maxLabelSize)]))
}

// asLabel replaces bytes that are not UTF-8, which would fail a whole scrape of the metrics.
func asLabel(text string) string { return strings.ToValidUTF8(text, "\ufffd") }

func (y *limitYAML) limit() (*Limit, error) {
	limit, err := y.window()
	if err != nil {
		return nil, err
	}
	limit.Stated.Name = y.Name
	for _, replaced := range y.Replaces {
		if replaced.Name == "" || replaced.Name == y.Name {
			return nil, errors.New("each item of replaces needs the name of another limit")
		}
		limit.Replaces = append(limit.Replaces, replaced.Name)
	}
	return limit, nil
}

func (y *limitYAML) window() (*Limit, error) {
	unit := strings.ToUpper(strings.TrimSpace(y.Unit))
	if y.Unlimited && unitLengths[unitNamed(unit)] != 0 {
		return nil, errors.New("an unlimited rate_limit may have no unit")
	}
	if y.Unlimited {
		return &Limit{Stated: new(rls.RateLimitResponse_RateLimit)}, nil
	}
	var multiplier *wrapperspb.UInt32Value
	if y.UnitMultiplier != nil {
		multiplier = wrapperspb.UInt32(uint32(*y.UnitMultiplier))
	}
	return newLimit(uint32(y.RequestsPerUnit), unit, multiplier)
}
