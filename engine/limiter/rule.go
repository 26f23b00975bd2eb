package limiter

import (
	"hash/maphash"

	"github.com/sluicedb/sluice/engine/rule"
)

// A Rule is a rule.Rule together with what can be computed from it ahead of a call. It caches its
// current window, so it is not safe for concurrent use.
type Rule struct {
	rule.Rule
	algorithm algorithm
	// the algorithm as it is stored, where Leaky is Bucket
	stored rule.Algorithm
	window rule.Window

	periodCode uint64
	rateCode   rateCode
}

// Compile prepares r for Apply.
func Compile(r rule.Rule) (compiled Rule) {
	compiled.compile(r)
	return compiled
}

func (r *Rule) compile(from rule.Rule) {
	r.Rule = from
	r.algorithm, r.stored = algorithms[from.Algorithm], from.Algorithm
	r.window = rule.Window{}
	r.periodCode = encodeRound(from.Period)
	r.rateCode = rateCode{}
	if from.Algorithm.IsBucket() {
		r.stored = rule.Bucket
		r.rateCode = makeRateCode(from.Limit, r.periodCode)
	}
}

func (r *Rule) windowAt(now int64) rule.Window {
	if !r.window.Contains(now) {
		r.window = r.Window(now)
	}
	return r.window
}

// Rules is a cache of compiled rules, of a fixed size. A rule that it returns is valid only until
// the next call.
type Rules struct {
	recent *cachedRule
	byText [cachedRules]*cachedRule
	// seen has, for each slot, part of the hash of the last text that mapped to it.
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
	// Caching a rule costs more than parsing a plain one, so a plain rule is cached only when it is
	// seen for the second time.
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
