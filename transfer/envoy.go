package transfer

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/record"
	"github.com/sluicedb/sluice/engine/rule"
	"github.com/sluicedb/sluice/server/envoy/descriptor"
	"github.com/sluicedb/sluice/server/reload"
)

// Envoy says how to read the counters that envoyproxy/ratelimit keeps in the source.
type Envoy struct {
	// Limits are that service's files. If they are nil, those of the node are used.
	Limits *descriptor.Config
	// KeyPrefix is its CACHE_KEY_PREFIX.
	KeyPrefix string
}

// A counterConverter turns the counters of envoyproxy/ratelimit into the limiters that replace
// them.
type counterConverter struct {
	Envoy
	node  *node
	rules limiter.Rules

	converted int
	// unmatched are the keys that look like counters, but belong to no limit.
	unmatched skipped
}

func newCounterConverter(ctx context.Context, node *node, envoy Envoy) (*counterConverter, error) {
	converter := &counterConverter{Envoy: envoy, node: node}
	if envoy.Limits != nil {
		return converter, nil
	}
	files, err := node.envoyFiles(ctx)
	if err == nil {
		converter.Limits, err = descriptor.Parse(files)
	}
	if err != nil {
		return nil, fmt.Errorf("read the node's Envoy limits: %w; name their folder with --envoy-config", err)
	}
	return converter, nil
}

func (n *node) envoyFiles(ctx context.Context) (files []reload.File, err error) {
	if n.info["envoy_config_digest"] == "" {
		return nil, nil
	}
	texts, err := n.do(ctx, "SLUICE.ENVOYFILES").AsStrSlice()
	for pair := range slices.Chunk(texts, 2) {
		files = append(files, reload.File{Path: pair[0], Content: []byte(pair[1])})
	}
	return files, err
}

// convert queues the limiters that replace a string key if it is a counter, and ignores any other.
func (c *counterConverter) convert(name, value string) error {
	unprefixed, hasPrefix := strings.CutPrefix(name, c.KeyPrefix)
	counter, isCounter := descriptor.ParseCounter(unprefixed)
	hits, isCount := parseCount(value)
	if !hasPrefix || !isCounter || !isCount {
		return nil
	}
	limiters := c.Limits.LimitersOf(counter)
	if len(limiters) == 0 {
		c.unmatched = skipped{c.unmatched.keys + 1, name}
	}
	now := c.node.now().Milliseconds()
	// Redis keeps a counter for a whole period after its last hit, so its window may already be
	// over.
	limiters = slices.DeleteFunc(limiters, func(l descriptor.Limiter) bool { return !counter.IsCurrent(l.Limit, now) })
	if len(limiters) > 0 {
		c.converted++
	}
	for _, l := range limiters {
		if err := c.queueLimiter(l, hits, now); err != nil {
			return err
		}
	}
	return nil
}

func parseCount(text string) (count int64, positive bool) {
	count, err := strconv.ParseInt(text, 10, 64)
	return min(count, rule.MaxAmount), err == nil && count > 0
}

// queueLimiter queues a limiter's whole state instead of a charge. A charge would count twice in a
// second import, and could arrive after its window has ended.
func (c *counterConverter) queueLimiter(target descriptor.Limiter, hits, now int64) error {
	r, err := c.rules.Parse(target.Limit.Rule)
	if err != nil {
		return err
	}
	// The hits are dated at the start of the window, which is in the past on every shard's clock.
	var l limiter.Limiter
	l.Apply(r, r.Window(now).Start)
	l.Charge(hits)
	value := make([]byte, l.Pack())
	l.CopyTo(value)
	c.node.queueRecord(&record.Record{Op: record.Put, Kind: uint8(keyspace.Limiter), ExpiresAt: l.ExpiresAt(), Key: target.Key, Value: value})
	return nil
}

func (c *counterConverter) report(p *progress) {
	if c.converted > 0 {
		p.printf("carried the usage in %s of envoyproxy/ratelimit into limiters", countOfKeys(c.converted))
	}
	if c.unmatched.keys > 0 {
		p.printf("carried no usage from %s named like envoyproxy/ratelimit's counters (such as %.64q): no limit matches; "+
			"check --envoy-config and --envoy-prefix", countOfKeys(c.unmatched.keys), c.unmatched.example)
	}
}
