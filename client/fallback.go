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

// maxFallbackKeys bounds each thing that the fallback remembers: limiters, keys
// with slots, IDs and debts. Past it, what was used longest ago is forgotten.
const maxFallbackKeys = 100_000

// A fallback decides while the server cannot, with the server's algorithms. It
// goes on from what the server last said, and keeps count of what it admits.
type fallback struct {
	// retryAfter is the wait of a denial that only the server's return can lift.
	retryAfter time.Duration
	// assigned has the limits of the subjects that had an assignment when they were last checked.
	assigned *lru.Cache[uint64, []policy.Limit]

	mutex    sync.Mutex
	limiters *simplelru.LRU[uint64, localLimiter]
	slots    *simplelru.LRU[uint64, *holders]
	// repeatableUntil has the calls with IDs that were charged here.
	repeatableUntil *simplelru.LRU[uint64, int64]
	debts           *simplelru.LRU[uint64, *debt]
	// inDebt spares the usual call the mutex.
	inDebt  atomic.Bool
	working limiter.Limiter
}

// A localLimiter is the server's verdict until it is first charged here, and
// from then on a stored limiter.
type localLimiter struct {
	verdict   verdict
	value     []byte
	expiresAt int64
	changedAt moment
}

func newFallback(retryAfter time.Duration) *fallback {
	assigned, _ := lru.New[uint64, []policy.Limit](maxFallbackKeys) // fails only for a size below 1
	return &fallback{
		retryAfter: retryAfter, assigned: assigned,
		limiters: newLRU[localLimiter](), slots: newLRU[*holders](), repeatableUntil: newLRU[int64](), debts: newLRU[*debt](),
	}
}

func newLRU[Value any]() *simplelru.LRU[uint64, Value] {
	cache, _ := simplelru.NewLRU[uint64, Value](maxFallbackKeys, nil) // fails only for a size below 1
	return cache
}

// unixMilliseconds never runs backwards, as the algorithms require.
func unixMilliseconds(at moment) int64 { return origin.Add(at).UnixMilli() }

// remember keeps the server's decision on a call that was sent at that moment.
func (f *fallback) remember(a account, cost int64, d Decision, sent moment) {
	key := a.digest()
	f.mutex.Lock()
	defer f.mutex.Unlock()
	now := clock()
	v := newVerdict(cost, d, unixMilliseconds(now))
	// Calls that overlap may get here in any order, so the strictest verdict stands.
	if known, _ := f.limiters.Peek(key); known.changedAt > sent && (known.value != nil || known.verdict.isStricterThan(v)) {
		return
	}
	f.limiters.Add(key, localLimiter{verdict: v, expiresAt: v.restoredAt, changedAt: now})
}

type action uint8

const (
	peeking action = iota
	taking
	adjusting
)

// decide applies all claims or none. It returns a decision for each, and the
// charges that the server has yet to hear of.
func (f *fallback) decide(claims []claim, action action, id string, outage error) (each []Decision, charges []charge, err error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	each, now := make([]Decision, len(claims)), clock()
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
		} else if made.cost != 0 && !c.localOnly {
			charges = append(charges, made)
		}
	}
	return each, charges, nil
}

func (f *fallback) apply(c claim, action action, id string, at moment, outage error) (Decision, charge, error) {
	whole, err := c.limit.parse()
	if err != nil {
		return Decision{}, charge{}, err
	}
	if c.limit.OnFailure != FailLocal {
		return f.uncounted(c.limit.OnFailure, outage), charge{}, nil
	}
	now := unixMilliseconds(at)
	l, stored := f.open(c, whole, now)
	repeated := f.remembersCall(c.account, id, action, now)
	if repeated {
		c.cost = 0
	}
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
		f.limiters.Add(c.digest(), localLimiter{value: value, expiresAt: l.ExpiresAt(), changedAt: at})
		if id != "" {
			f.repeatableUntil.Add(digestCall(c.account, id, action), now+limiter.ReceiptLifetime)
		}
		made = charge{claim: c, expiresAt: l.ExpiresAt()}
		// A refund of a take that was charged here comes off that charge, which is reported without its ID.
		if action == adjusting && (tokens > 0 || !f.remembersCall(c.account, id, taking, now)) {
			made.adjustmentID = id
		}
	}
	d := Decision{
		Allowed: decided.Allowed, Source: FailedLocal, Limit: l.Capacity(), Remaining: decided.Remaining,
		Wait: duration(decided.Wait), Reset: duration(decided.Reset), Outage: outage,
	}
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
	compiled, l := limiter.Compile(part), &f.working
	local, _ := f.limiters.Get(c.digest())
	l.Load(local.value, local.expiresAt, &compiled)
	local.verdict.restore(l, whole, &compiled, c.limit.Share, now)
	l.Apply(&compiled, now)
	return l, local.value
}

// apply also returns the tokens that it charged, which are negative for a refund.
func (a action) apply(l *limiter.Limiter, tokens int64) (limiter.Decision, int64) {
	if a == adjusting {
		if tokens < 0 {
			l.Refund(-tokens)
		} else if tokens = min(tokens, limiter.MaxUsage-l.Used()); tokens > 0 {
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

func (f *fallback) uncounted(mode FailureMode, outage error) Decision {
	if mode == FailOpen {
		return Decision{Allowed: true, Source: FailedOpen, Limit: -1, Remaining: -1, Outage: outage}
	}
	return Decision{Source: FailedClosed, Limit: -1, Remaining: -1, Wait: f.retryAfter, Outage: outage}
}

// scale rounds to the nearest token. A share of 0 means all.
func scale(amount int64, share float64) int64 {
	return int64(math.Round(float64(amount) * cmp.Or(share, 1)))
}

// shareOf never rounds a quota down to none.
func shareOf(amount int64, share float64) int64 { return max(min(amount, 1), scale(amount, share)) }

// forgetRestored frees what no longer matters.
func (f *fallback) forgetRestored() {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	at := clock()
	now := unixMilliseconds(at)
	forgetOldest(f.limiters, func(l localLimiter) bool { return l.expiresAt <= now })
	forgetOldest(f.repeatableUntil, func(until int64) bool { return until <= now })
	forgetOldest(f.slots, func(h *holders) bool { return h.count(at) == 0 })
}

func forgetOldest[Value any](cache *simplelru.LRU[uint64, Value], isOver func(Value) bool) {
	const mostAtOnce = 10_000
	for range mostAtOnce {
		if _, oldest, found := cache.GetOldest(); !found || !isOver(oldest) {
			return
		}
		cache.RemoveOldest()
	}
}
