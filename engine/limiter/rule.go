package limiter

import (
	"hash/maphash"

	"github.com/sluicedb/sluice/engine/rule"
)

// A Rule is a rule with all that can be worked out ahead of a call. It
// remembers its current window, so it is not safe for concurrent use.
type Rule struct {
	rule.Rule
	algorithm algorithm
	stored    rule.Algorithm
	window    rule.Window

	periodCode uint64
	stamp      stamp
}

// Compile prepares r for Apply.
func Compile(r rule.Rule) (compiled Rule) {
	compiled.compile(r)
	return compiled
}

func (r *Rule) compile(from rule.Rule) {
	r.Rule, r.algorithm, r.stored, r.window = from, algorithms[from.Algorithm], from.Algorithm, rule.Window{}
	if r.periodCode, r.stamp = abbreviate(from.Period), (stamp{}); from.Algorithm.IsBucket() {
		r.stored, r.stamp = rule.Bucket, makeStamp(from.Limit, r.periodCode)
	}
}

func (r *Rule) windowAt(now int64) rule.Window {
	if !r.window.Contains(now) {
		r.window = r.Window(now)
	}
	return r.window
}

// Rules compiles each rule once rather than on each call. Its size is fixed,
// and a rule that it returns is valid until the next one is asked for.
type Rules struct {
	recent *cachedRule
	byText [cachedRules]*cachedRule
	// seen has a part of the hash of the last text that came to each slot.
	seen          [cachedRules]uint32
	bucket, plain Rule
}

const cachedRules = 1024

type cachedRule struct {
	text string
	Rule
}

var ruleSeed = maphash.MakeSeed()

// Parse returns the rule with this text.
func (c *Rules) Parse(text []byte) (*Rule, error) {
	if c.recent != nil && c.recent.text == string(text) {
		return &c.recent.Rule, nil
	}
	hash := maphash.Bytes(ruleSeed, text)
	// Keeping a rule costs more than reading a plain one, so it has to come twice.
	if seen := &c.seen[hash%cachedRules]; *seen != uint32(hash>>32) {
		*seen = uint32(hash >> 32)
		if parsed, ok := rule.ParsePlain(text); ok {
			c.plain.compile(parsed)
			return &c.plain, nil
		}
	}
	slot := &c.byText[hash%cachedRules]
	if *slot == nil || (*slot).text != string(text) {
		kept := string(text[:min(len(text), rule.MaxLength+1)])
		parsed, err := rule.Parse(kept)
		if err != nil {
			return nil, err
		}
		if *slot == nil {
			*slot = new(cachedRule)
		}
		**slot = cachedRule{kept, Compile(parsed)}
	}
	c.recent = *slot
	return &c.recent.Rule, nil
}

// Bucket returns the rule that rule.NewBucket describes.
func (c *Rules) Bucket(limit, period, burst int64) (*Rule, error) {
	if r := &c.bucket; r.algorithm == nil || r.Limit != limit || r.Period != period || r.Capacity != burst {
		made, err := rule.NewBucket(limit, period, burst)
		if err != nil {
			return nil, err
		}
		c.bucket = Compile(made)
	}
	return &c.bucket, nil
}
