package client

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/rule"
)

// maxFallbackKeys bounds each of the fallback's caches. A full cache drops the entry that was used
// longest ago.
const maxFallbackKeys = 100_000

// A fallback decides while the server cannot, with the server's algorithms. It starts from the
// server's last decision on each limiter, and counts what it admits so that the server can be told
// later.
type fallback struct {
	// retryAfter is the wait that is given for a denial that will last until the server is back.
	retryAfter time.Duration
	// assigned has the limits of the subjects that had an assignment when they were last checked.
	assigned *lru.Cache[uint64, []policy.Limit]

	mutex    sync.Mutex
	limiters limiterCache
	slots    *simplelru.LRU[uint64, *localSlots]
	// chargedIDs has the calls with IDs that were charged here, and the time until which a repeat
	// of each is free.
	chargedIDs *simplelru.LRU[uint64, int64]
	unreported *simplelru.LRU[uint64, *unreportedUsage]
	// anyUnreported is set while unreported has entries, so that the usual call need not take the
	// mutex.
	anyUnreported atomic.Bool
	// unlearnt has the usage under policies that the client has yet to learn, and anyUnlearnt is
	// set while there is any.
	unlearnt    *simplelru.LRU[uint64, unlearntUsage]
	anyUnlearnt atomic.Bool
	tickets     *simplelru.LRU[uint64, issuedTicket]
	// scratch is the limiter that open loads into, which saves an allocation for each decision.
	scratch limiter.Limiter
}

// A localLimiter is the fallback's state for one limiter. It holds the server's last known state
// until the limiter is first charged here. From then on, value holds the packed limiter.
type localLimiter struct {
	lastKnown serverState
	value     []byte
	expiresAt int64
	changedAt clockTime
}

func newFallback(retryAfter time.Duration) *fallback {
	assigned, _ := lru.New[uint64, []policy.Limit](maxFallbackKeys) // fails only for a size below 1
	return &fallback{
		retryAfter: retryAfter, assigned: assigned,
		slots: newLRU[*localSlots](), chargedIDs: newLRU[int64](), unreported: newLRU[*unreportedUsage](),
		unlearnt: newLRU[unlearntUsage](), tickets: newLRU[issuedTicket](),
	}
}

func newLRU[Value any]() *simplelru.LRU[uint64, Value] {
	cache, _ := simplelru.NewLRU[uint64, Value](maxFallbackKeys, nil) // fails only for a size below 1
	return cache
}

// remember keeps the server's decision on a call that was sent at the time sent.
func (f *fallback) remember(target limiterID, cost int64, d Decision, sent clockTime) {
	key := target.digest()
	f.mutex.Lock()
	defer f.mutex.Unlock()
	now := clock()
	state := newServerState(cost, d, unixMilliseconds(now))
	// The replies to overlapping calls may get here in any order, so the strictest of them is kept.
	known := f.limiters.find(key)
	if known.changedAt > sent && (known.value != nil || known.lastKnown.isStricterThan(state)) {
		return
	}
	f.limiters.store(key, localLimiter{lastKnown: state, expiresAt: state.restoredAt, changedAt: now})
}

// An action is what a call does to a limiter.
type action uint8

const (
	peeking action = iota
	taking
	adjusting
)

// decide applies all of the claims or none. It returns a decision for each, and the charges that
// must be reported to the server.
func (f *fallback) decide(claims []claim, action action, id string, outage error) (each []Decision, charges []charge, err error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	each = make([]Decision, len(claims))
	now := clock()
	if action == taking && len(claims) > 1 {
		for i, c := range claims {
			if each[i], _, err = f.apply(c, peeking, id, now, outage); err != nil {
				return nil, nil, err
			}
		}
		if slices.ContainsFunc(each, func(d Decision) bool { return !d.Allowed }) {
			return each, nil, nil
		}
	}
	for i, c := range claims {
		var made charge
		if each[i], made, err = f.apply(c, action, id, now, outage); err != nil {
			return nil, nil, err
		}
		if made.cost != 0 && !c.localOnly {
			charges = append(charges, made)
		}
	}
	return each, charges, nil
}

// charge adjusts a limiter by a claim's cost as of an earlier time, and queues the report. The
// caller holds the mutex.
func (f *fallback) charge(c claim, at clockTime) {
	// A limiter's time must not run backwards.
	known := f.limiters.find(c.digest())
	if _, made, _ := f.apply(c, adjusting, "", max(at, known.changedAt), nil); made.cost != 0 && !c.localOnly {
		f.queueCharge(made)
	}
}

// apply decides on one claim, and returns the charge that it made, if any. The caller holds the
// mutex.
func (f *fallback) apply(c claim, action action, id string, at clockTime, outage error) (Decision, charge, error) {
	whole, err := c.limit.parse()
	if err != nil {
		return Decision{}, charge{}, err
	}
	if c.limit.OnFailure != FailLocal {
		return f.uncounted(c.limit.OnFailure, outage), charge{}, nil
	}
	now := unixMilliseconds(at)
	l, stored := f.open(c, whole, now)
	repeated := f.remembersCall(c.limiterID, id, action, now)
	if repeated {
		c.cost = 0
	}
	restoredAt := l.ExpiresAt()
	decided, tokens := action.apply(l, c.cost)
	if c.needsRoom && c.cost == 0 {
		decided = l.Peek(1)
	}
	if repeated && action != adjusting {
		decided.Allowed, decided.Wait = true, 0
	}

	var made charge
	if tokens != 0 {
		size := l.Pack()
		value := slices.Grow(stored, max(0, size-len(stored)))[:size]
		l.CopyTo(value)
		f.limiters.store(c.digest(), localLimiter{value: value, expiresAt: l.ExpiresAt(), changedAt: at})
		if id != "" {
			f.chargedIDs.Add(digestCall(c.limiterID, id, action), now+limiter.ReceiptLifetime)
		}
		made = charge{claim: c, expiresAt: max(restoredAt, l.ExpiresAt())}
		// A take that was charged here is reported as part of a sum, without its ID. Its refund
		// gets no ID either, so that it comes off that sum.
		if action == adjusting && (tokens > 0 || !f.remembersCall(c.limiterID, id, taking, now)) {
			made.adjustmentID = id
		}
	}
	d := Decision{
		Allowed: decided.Allowed, Source: FailedLocal, Limit: l.Capacity(), Remaining: decided.Remaining,
		Wait: duration(decided.Wait), Reset: duration(decided.Reset), Outage: outage,
	}
	// The cost is more than this process's share, but the server could allow it once it is back.
	if !d.Allowed && d.Limit < c.cost && c.cost <= whole.Capacity {
		d.Wait = f.retryAfter
	}
	return d, made, nil
}

// open loads a claim's limiter under this process's share of its rule. It also
// returns the stored value, which is nil if nothing has been charged here.
func (f *fallback) open(c claim, whole rule.Rule, now int64) (*limiter.Limiter, []byte) {
	part := whole
	part.Limit, part.Capacity = shareOf(whole.Limit, c.limit.Share), shareOf(whole.Capacity, c.limit.Share)
	compiled := limiter.Compile(part)
	l := &f.scratch
	local := f.limiters.use(c.digest())
	l.Load(local.value, local.expiresAt, &compiled)
	local.lastKnown.restore(l, whole, &compiled, c.limit.Share, now)
	l.Apply(&compiled, now)
	return l, local.value
}

// apply performs the action on a limiter. It also returns the tokens that it charged, which are
// negative for a refund.
func (a action) apply(l *limiter.Limiter, tokens int64) (limiter.Decision, int64) {
	if a == adjusting {
		if tokens < 0 {
			l.Refund(-tokens)
			return l.Peek(1), tokens
		}
		tokens = min(tokens, limiter.MaxUsage-l.Used())
		if tokens > 0 {
			l.Charge(tokens)
		}
		return l.Peek(1), tokens
	}
	allowed, wait := l.Check(tokens)
	if a == peeking || !allowed || tokens == 0 {
		return l.Decide(allowed, wait), 0
	}
	l.Charge(tokens)
	return l.Decide(allowed, wait), tokens
}

// uncounted returns the decision of FailOpen or FailClosed, neither of which counts the call.
func (f *fallback) uncounted(mode FailureMode, outage error) Decision {
	if mode == FailOpen {
		return Decision{Allowed: true, Source: FailedOpen, Limit: -1, Remaining: -1, Outage: outage}
	}
	return Decision{Source: FailedClosed, Limit: -1, Remaining: -1, Wait: f.retryAfter, Outage: outage}
}

// scale returns a share of an amount, rounded to the nearest token. A share of 0 means all of it.
func scale(amount int64, share float64) int64 {
	return int64(math.Round(float64(amount) * cmp.Or(share, 1)))
}

// shareOf is like scale, but leaves at least one token of a quota that has any.
func shareOf(amount int64, share float64) int64 { return max(min(amount, 1), scale(amount, share)) }

// forgetRestored drops the limiters that time has restored, and the IDs, slots and tickets that
// have expired.
func (f *fallback) forgetRestored() {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	at := clock()
	now := unixMilliseconds(at)
	// The delay keeps a busy client with short rules from building its maps anew every time.
	f.limiters.forgetRestored(unixMilliseconds(at - upkeepInterval))
	forgetOldest(f.chargedIDs, func(until int64) bool { return until <= now })
	forgetOldest(f.tickets, func(t issuedTicket) bool { return t.expiresAt <= at })
	forgetOldest(f.slots, func(h *localSlots) bool { return h.count(at) == 0 })
}

// forgetOldest drops entries from the old end of a cache for as long as they are over. It stops
// after a bounded number, because calls wait for the mutex meanwhile.
func forgetOldest[Value any](cache *simplelru.LRU[uint64, Value], isOver func(Value) bool) {
	const mostAtOnce = 10_000
	for range mostAtOnce {
		if _, oldest, found := cache.GetOldest(); !found || !isOver(oldest) {
			return
		}
		cache.RemoveOldest()
	}
}
