package envoy

import (
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/server/metrics"
)

// noteRoom follows a call that has decided on the claim's whole cost, and has charged so much.
func (c *claim) noteRoom(charged int64) {
	if c.err == nil {
		c.room, c.hasRoom = c.decision.Remaining+charged, true
	}
}

// countHits counts those on the limits of the files. A policy has metrics of its own.
func (x *exchange) countHits() {
	for c := range x.each(func(c *claim) bool { return c.hasRoom && !isPolicy(c) }) {
		hits := sortHits(c.hits, c.room, int64(c.limit.Stated.GetRequestsPerUnit()))
		if isShadow(c) {
			hits.Shadow = hits.Over
		}
		x.metrics.CountHits(c.limit.Domain, c.limit.Descriptor, hits)
	}
}

// sortHits follows envoyproxy/ratelimit. Of 5 hits that find 7 of 10 used, the
// eighth is neither near nor over the limit, the next two are near, and two are over.
func sortHits(count, room, limit int64) metrics.Hits {
	before := limit - room
	after := before + count
	hits := metrics.Hits{Total: count, Over: max(0, after-limit), Near: max(0, min(after, limit)-max(before, policy.NearLimit(limit)))}
	if hits.Over == 0 {
		hits.Within = count
	}
	return hits
}
