package envoy

import (
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/server/metrics"
)

// noteRoom records what the limit had left before the request. It follows a call that decided on
// the claim's whole cost, and charged this many tokens.
func (c *claim) noteRoom(charged int64) {
	if c.err == nil {
		c.room, c.hasRoom = c.decision.Remaining+charged, true
	}
}

// countHits adds the hits on the files' limits to the metrics. A policy has metrics of its own.
func (x *exchange) countHits() {
	for c := range x.each(func(c *claim) bool { return c.hasRoom && !isPolicy(c) }) {
		hits := classifyHits(c.hits, c.room, int64(c.limit.Stated.GetRequestsPerUnit()))
		if isShadow(c) {
			hits.Shadow = hits.Over
		}
		x.metrics.CountHits(c.limit.Domain, c.limit.Descriptor, hits)
	}
}

// classifyHits divides hits as envoyproxy/ratelimit does. If 5 hits find 7 of 10 used, the first is
// neither near nor over the limit, the next two are near, and the last two are over.
func classifyHits(count, room, limit int64) metrics.Hits {
	before := limit - room
	after := before + count
	hits := metrics.Hits{Total: count, Over: max(0, after-limit), Near: max(0, min(after, limit)-max(before, policy.NearLimit(limit)))}
	if hits.Over == 0 {
		hits.Within = count
	}
	return hits
}
