package descriptor

import (
	"iter"
	"strconv"
	"strings"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/sluicedb/sluice/engine/rule"
)

// A Counter is the name of a key in which envoyproxy/ratelimit counts the hits
// of one descriptor in one window:
//
//	DOMAIN_KEY_VALUE_KEY_VALUE_START
type Counter struct {
	// descriptor is all of the name before the start, with its last underscore.
	descriptor string
	// start is when the window starts, in milliseconds since the Unix epoch.
	start int64
}

// ParseCounter reports whether a name has the form of a counter's.
func ParseCounter(name string) (counter Counter, ok bool) {
	const timeDigits, minUnderscores = 10, 3
	split := strings.LastIndexByte(name, '_') + 1
	if len(name)-split != timeDigits || strings.Count(name, "_") < minUnderscores {
		return counter, false
	}
	seconds, err := strconv.ParseUint(name[split:], 10, 64)
	return Counter{name[:split], int64(seconds) * rule.Second}, err == nil
}

// IsCurrent reports whether the counter is that of a limit's window at the time now.
func (c Counter) IsCurrent(limit *Limit, now int64) bool {
	if c.start%limit.Period == 0 {
		return c.start == rule.AlignedWindow(now, limit.Period).Start
	}
	// Under USE_CALENDAR_MONTH_RATE_LIMIT, a month's counter starts on its first day.
	year, month, _ := time.UnixMilli(now).UTC().Date()
	return limit.Stated.GetUnit() == rls.RateLimitResponse_RateLimit_MONTH && c.start == time.Date(year, month, 1, 0, 0, 0, 0, time.UTC).UnixMilli()
}

// A Limiter is the key that Sluice counts a descriptor under, and its limit.
type Limiter struct {
	Key   []byte
	Limit *Limit
}

// maxCounterSteps bounds the work on a name whose values are full of underscores.
const maxCounterSteps = 10_000

// LimitersOf returns the limiters that replace a counter. There can be several, because the name
// does not show which underscores belong to a key or a value. In envoyproxy/ratelimit, all
// descriptors that give the same name shared that counter.
func (c *Config) LimitersOf(counter Counter) []Limiter {
	search := counterSearch{config: c}
	for domain, entries := range search.splits(counter.descriptor) {
		if root := c.domains[domain]; root != nil {
			search.domain = domain
			search.descend(root, nil, entries)
		}
	}
	return search.found
}

// A counterSearch tries each way to read a counter's name that the config allows.
type counterSearch struct {
	config *Config
	domain string
	steps  int
	found  []Limiter
}

// descend reads text as the entries that follow those that led to parent.
func (s *counterSearch) descend(parent *node, above []*common.RateLimitDescriptor_Entry, text string) {
	for key, afterKey := range s.splits(text) {
		if !parent.mayHaveChild(key) {
			continue
		}
		for value, rest := range s.splits(afterKey) {
			child := parent.child(key, value)
			if child == nil {
				continue
			}
			entries := append(above, &common.RateLimitDescriptor_Entry{Key: key, Value: value}) //nolint:gocritic // each reading overwrites the last
			if rest == "" {
				s.add(entries)
			} else if child.children != nil {
				s.descend(child, entries, rest)
			}
		}
	}
}

func (s *counterSearch) add(entries []*common.RateLimitDescriptor_Entry) {
	// Only an override can cause an error, and there is none.
	limit, key, _ := s.config.Match(nil, s.domain, &common.RateLimitDescriptor{Entries: entries})
	if limit != nil && limit.Rule != nil {
		s.found = append(s.found, Limiter{key, limit})
	}
}

// splits yields what lies before and after each underscore, until the search is out of steps.
func (s *counterSearch) splits(text string) iter.Seq2[string, string] {
	return func(yield func(before, after string) bool) {
		for i := range len(text) {
			if text[i] != '_' {
				continue
			}
			s.steps++
			if s.steps > maxCounterSteps || !yield(text[:i], text[i+1:]) {
				return
			}
		}
	}
}
