package client

import (
	"slices"
	"sync"
	"time"

	"github.com/sluicedb/sluice/engine/rule"
)

const (
	maxDenialMemory = 100 * time.Millisecond
	// A slice is at most this part of what remains, and of what this client has
	// taken itself. So however many clients stop with a lease in hand, they hold
	// back less than a tenth of what they have used.
	slicesPerRemainder = 20
	slicesPerUsage     = 16
	// A slice that serves fewer calls is not worth its own two.
	minCallsPerSlice = 10
	maxLeases        = 4
)

// A hotKey decides the calls on one key that it can, from its leases and the
// last denial. The others go to the server as plain takes, so no call waits for
// a lease, and near the limit, where slices shrink to nothing, the server decides.
type hotKey struct {
	owner         *hotKeys
	key, ruleText string
	rule          rule.Rule
	leaseLifetime time.Duration

	mutex  sync.Mutex
	calls  int64 // since the last look for idle keys
	demand demand
	// taken is what this client has been allowed since the key became hot.
	taken int64
	// leases have tokens left, and are in the order in which they were granted.
	leases []*lease
	// nextLeaseAt is Never while a lease is being asked for.
	nextLeaseAt moment

	// What the server last said.
	remaining  int64
	restoredAt moment
	denial     denial
}

type denial struct {
	cost            int64
	until, passesAt moment
}

// demand counts the tokens that were asked for in two spans of time.
type demand struct {
	current, previous int64
	until             moment
}

func newHotKey(owner *hotKeys, key, ruleText string, r rule.Rule, now moment) *hotKey {
	h := &hotKey{owner: owner, key: key, ruleText: ruleText, rule: r, leaseLifetime: maxLeaseLifetime, nextLeaseAt: now}
	if r.Period > 0 {
		h.leaseLifetime = min(h.leaseLifetime, duration(r.Period))
	}
	if r.Algorithm == rule.Leaky {
		h.nextLeaseAt = Never // each caller needs a turn of its own
	}
	return h
}

// decide reports whether it has put a decision in d.
func (h *hotKey) decide(cost int64, now moment, d *Decision) bool {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.calls++
	// A slice is sized to be spent in half of its life.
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

// learn takes in the server's decision on a plain take, and may improve on it.
func (h *hotKey) learn(cost int64, sent moment, d *Decision) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	now := clock()
	h.remaining, h.restoredAt = d.Remaining, after(now, d.Reset)
	if d.Allowed {
		h.noteTaken(cost)
		return
	}
	h.denial = denial{cost: cost, until: sent + min(d.Wait, maxDenialMemory), passesAt: after(now, d.Wait)}
	// It may be this client's own lease that took the last tokens.
	if held := h.held(now); held >= cost {
		h.spend(cost, now)
		h.allow(held-cost, now, d)
	}
}

func (h *hotKey) allow(held int64, now moment, d *Decision) {
	h.describe(held, now, d)
	d.Allowed, d.Wait = true, 0
}

func (h *hotKey) describe(held int64, now moment, d *Decision) {
	d.Source, d.Limit, d.Remaining = FromMemory, h.rule.Capacity, min(h.remaining+held, h.rule.Capacity)
	d.Reset = timeLeft(h.restoredAt, now)
}

func (h *hotKey) held(now moment) (tokens int64) {
	for _, l := range h.leases {
		if now < l.end {
			tokens += l.left
		}
	}
	return tokens
}

func (h *hotKey) noteTaken(tokens int64) { h.taken = min(h.taken+tokens, rule.MaxAmount) }

// spend takes tokens that are held, the oldest first.
func (h *hotKey) spend(tokens int64, now moment) {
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

// renew asks for the next slice while half of one is still held. A slice is no
// more than this client has just used, and leaves the others most of the quota.
func (h *hotKey) renew(held, cost int64, now moment) {
	size := min(max(h.demand.current, h.demand.previous), h.taken/slicesPerUsage, h.remaining/slicesPerRemainder)
	if held < size/2 && size >= minCallsPerSlice*cost && now >= h.nextLeaseAt && len(h.leases) < maxLeases {
		h.nextLeaseAt = Never
		h.owner.start(func() { h.lease(size) })
	}
}

func (h *hotKey) forgetDenial() {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.denial = denial{}
}

// hasCooled reports whether there were few calls since it was last asked.
func (h *hotKey) hasCooled() bool {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	calls := h.calls
	h.calls = 0
	return calls < hotCalls
}

func (d *demand) add(tokens int64, now moment, span time.Duration) {
	if now >= d.until {
		if now >= d.until+span {
			d.current = 0
		}
		d.previous, d.current, d.until = d.current, 0, now+span
	}
	d.current = min(d.current+tokens, rule.MaxAmount)
}

func after(now moment, wait time.Duration) moment { return now + min(wait, Never-now) }

func timeLeft(until, now moment) time.Duration {
	if until == Never {
		return Never
	}
	return max(0, until-now)
}
