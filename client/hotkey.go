package client

import (
	"slices"
	"sync"
	"time"

	"github.com/sluicedb/sluice/engine/rule"
)

const (
	// maxDenialAge is how long a denial may be repeated from memory before the server is asked
	// again.
	maxDenialAge = 100 * time.Millisecond
	// A lease is at most a twentieth of what the limiter has left, and a sixteenth of what this
	// client has taken itself. So however many clients stop while they hold a lease, they hold back
	// less than a tenth of what they have used.
	leasesPerRemainder = 20
	leasesPerUsage     = 16
	// A lease costs two calls, one to take it and one to return it, so a smaller one is not
	// worthwhile.
	minCallsPerLease = 10
	maxLeases        = 4
)

// A hotKey decides calls on one busy key in memory, from its leases and the server's last denial.
// Calls that it cannot decide go to the server as plain takes, so no call waits for a lease. Near
// the limit the leases shrink to nothing, and the server decides every call.
type hotKey struct {
	owner         *hotKeys
	key, ruleText string
	rule          rule.Rule
	leaseLifetime time.Duration

	mutex  sync.Mutex
	calls  int64 // since hasCooled last ran
	demand demand
	// taken is what this client has been allowed since the key became hot.
	taken int64
	// leases have tokens left, and are in the order in which they were granted.
	leases []*lease
	// nextLeaseAt is Never while a lease is being asked for.
	nextLeaseAt clockTime

	// These fields hold what the server last said about the key.
	remaining  int64
	restoredAt clockTime
	denial     denial
}

// A denial is the server's last refusal. Calls of the same cost are denied from memory until the
// time until, and are told that they would pass at passesAt.
type denial struct {
	cost            int64
	until, passesAt clockTime
}

// demand counts the tokens that were asked for in the current span of time, which ends at until,
// and in the span before it.
type demand struct {
	current, previous int64
	until             clockTime
}

func newHotKey(owner *hotKeys, key, ruleText string, r rule.Rule, now clockTime) *hotKey {
	h := &hotKey{owner: owner, key: key, ruleText: ruleText, rule: r, leaseLifetime: maxLeaseLifetime, nextLeaseAt: now}
	if r.Period > 0 {
		h.leaseLifetime = min(h.leaseLifetime, duration(r.Period))
	}
	if r.Algorithm == rule.Leaky {
		h.nextLeaseAt = Never // each caller needs a turn of its own
	}
	return h
}

// decide tries to decide a call in memory. It reports whether it has put a decision in d.
func (h *hotKey) decide(cost int64, now clockTime, d *Decision) bool {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.calls++
	// Demand is measured over half of a lease's lifetime, so that a lease is spent well before it
	// ends.
	h.demand.add(cost, now, h.leaseLifetime/2)
	held := h.held(now)
	if held >= cost {
		h.spend(cost, now)
		h.renew(held-cost, cost, now)
		h.allow(held-cost, now, d)
		return true
	}
	if cost == h.denial.cost && now < h.denial.until {
		h.describe(held, now, d)
		d.Wait = timeLeft(h.denial.passesAt, now)
		return true
	}
	h.renew(held, cost, now)
	return false
}

// recordDecision notes the server's decision on a plain take. It turns a denial into an allow if a
// lease that has arrived in the meantime covers the cost.
func (h *hotKey) recordDecision(cost int64, sent clockTime, d *Decision) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	now := clock()
	h.remaining, h.restoredAt = d.Remaining, timeAfter(now, d.Reset)
	if d.Allowed {
		h.noteTaken(cost)
		return
	}
	h.denial = denial{cost: cost, until: sent + min(d.Wait, maxDenialAge), passesAt: timeAfter(now, d.Wait)}
	// It may be this client's own lease that took the last tokens.
	if held := h.held(now); held >= cost {
		h.spend(cost, now)
		h.allow(held-cost, now, d)
	}
}

func (h *hotKey) allow(held int64, now clockTime, d *Decision) {
	h.describe(held, now, d)
	d.Allowed, d.Wait = true, 0
}

func (h *hotKey) describe(held int64, now clockTime, d *Decision) {
	d.Source, d.Limit, d.Remaining = FromMemory, h.rule.Capacity, min(h.remaining+held, h.rule.Capacity)
	d.Reset = timeLeft(h.restoredAt, now)
}

// held returns the tokens that are left in the leases that have not ended.
func (h *hotKey) held(now clockTime) (tokens int64) {
	for _, l := range h.leases {
		if now < l.end {
			tokens += l.left
		}
	}
	return tokens
}

func (h *hotKey) noteTaken(tokens int64) { h.taken = min(h.taken+tokens, rule.MaxAmount) }

// spend takes tokens from the leases, the oldest lease first. The caller has checked that enough
// are held.
func (h *hotKey) spend(tokens int64, now clockTime) {
	h.noteTaken(tokens)
	for i := 0; tokens > 0; {
		switch l := h.leases[i]; {
		case now >= l.end:
			i++
		case l.left > tokens:
			l.left -= tokens
			return
		default:
			tokens, l.left = tokens-l.left, 0
			h.leases = slices.Delete(h.leases, i, i+1)
			close(l.spent)
		}
	}
}

// renew asks for the next lease once fewer than half of its tokens are held. A lease is no larger
// than this client's recent demand, and leaves most of the quota to other clients.
func (h *hotKey) renew(held, cost int64, now clockTime) {
	size := min(max(h.demand.current, h.demand.previous), h.taken/leasesPerUsage, h.remaining/leasesPerRemainder)
	if held < size/2 && size >= minCallsPerLease*cost && now >= h.nextLeaseAt && len(h.leases) < maxLeases {
		h.nextLeaseAt = Never
		h.owner.start(func() { h.runLease(size) })
	}
}

func (h *hotKey) forgetDenial() {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.denial = denial{}
}

// hasCooled reports whether the key has had too few calls to stay hot since hasCooled last ran.
func (h *hotKey) hasCooled() bool {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	calls := h.calls
	h.calls = 0
	return calls < hotCalls
}

func (d *demand) add(tokens int64, now clockTime, span time.Duration) {
	if now >= d.until {
		if now >= d.until+span {
			d.current = 0
		}
		d.previous, d.current, d.until = d.current, 0, now+span
	}
	d.current = min(d.current+tokens, rule.MaxAmount)
}
