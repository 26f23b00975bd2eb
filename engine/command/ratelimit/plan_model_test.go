package ratelimit_test

import (
	"cmp"
	"slices"

	"github.com/sluicedb/sluice/engine/rule"
)

// The plain model of a subject keeps each charge by itself, with the ticket that
// made it. It has none of the record's running totals, marks or compact forms.

type plainCharge struct {
	at, ticket int64
	// weight is in tokens × period for a bucket, and else in tokens.
	weight int64
}

type plainLimiter struct {
	charges []plainCharge
	// A bucket's charges are as of changedAt, and are gone at restoredAt.
	changedAt, restoredAt int64
}

// live returns the charges that count at now, oldest first.
func (l *plainLimiter) live(r rule.Rule, now int64) (charges []plainCharge) {
	drained, window := (now-l.changedAt)*r.Limit, r.Window(now)
	for _, c := range l.charges {
		var counts bool
		switch r.Algorithm {
		case rule.Fixed:
			counts = window.Contains(c.at)
		case rule.Sliding:
			counts = c.at >= window.Start-r.Period
		case rule.Log:
			counts = c.at+r.Period > now
		default:
			c.weight, drained = c.weight-min(c.weight, drained), drained-min(c.weight, drained)
			counts = now < l.restoredAt
		}
		if counts && c.weight > 0 {
			charges = append(charges, c)
		}
	}
	return charges
}

func divideUp(a, b int64) int64 { return (a + b - 1) / b }

func (l *plainLimiter) used(r rule.Rule, now int64) int64 {
	var whole, fading int64
	window := r.Window(now)
	for _, c := range l.live(r, now) {
		switch {
		case r.Algorithm == rule.Bucket:
			fading += c.weight
		case r.Algorithm == rule.Sliding && c.at < window.Start:
			fading += c.weight * (window.End - now)
		default:
			whole += c.weight
		}
	}
	return whole + divideUp(fading, max(1, r.Period))
}

// change charges tokens, or refunds what is left of a ticket's own charge.
func (l *plainLimiter) change(r rule.Rule, now, ticket, tokens int64) {
	charges := l.live(r, now)
	if r.Algorithm == rule.Bucket {
		tokens *= r.Period
	}
	own := slices.IndexFunc(charges, func(c plainCharge) bool { return c.ticket == ticket })
	switch {
	case tokens > 0:
		charges = append(charges, plainCharge{now, ticket, tokens})
	case tokens < 0 && own >= 0:
		charges[own].weight = max(0, charges[own].weight+tokens)
	default:
		return
	}
	var weight int64
	for _, c := range charges {
		weight += c.weight
	}
	l.charges, l.changedAt, l.restoredAt = charges, now, now+divideUp(weight, r.Limit)
}

type plainLimit struct {
	name, unit string
	rule.Rule
	concurrent bool
}

type plainGrant struct {
	name              string
	amount, expiresAt int64
}

type plainHold struct {
	expiresAt int64
	drawn     []plainGrant
}

type plainSubject struct {
	plan          string
	own           map[string]int64
	assignedUntil int64

	limiters                            map[string]*plainLimiter
	grants                              []plainGrant
	holds                               map[int64]plainHold
	blockedUntil, strikes, strikesUntil int64
}

func (s *plainSubject) limiter(name string) *plainLimiter {
	s.limiters[name] = cmp.Or(s.limiters[name], new(plainLimiter))
	return s.limiters[name]
}

func (s *plainSubject) used(limit plainLimit, now int64) (used int64) {
	if !limit.concurrent {
		return s.limiter(limit.name).used(limit.Rule, now)
	}
	for _, hold := range s.holds {
		if hold.expiresAt > now {
			used++
		}
	}
	return used
}

func (s *plainSubject) credits(name string, now int64) (sum int64) {
	for _, g := range s.grants {
		if g.name == name && g.expiresAt > now {
			sum += g.amount
		}
	}
	return sum
}

func (s *plainSubject) quota(limit plainLimit, now int64) int64 {
	return max(0, limit.Capacity-s.used(limit, now))
}

// deniers returns the names of the limits that cannot pay. The unit "" is calls.
func (s *plainSubject) deniers(limits []plainLimit, costs map[string]int64, now int64) (names []string) {
	for _, limit := range limits {
		need := max(1, costs[limit.unit])
		if limit.concurrent {
			need = 1
		}
		if need > s.quota(limit, now)+s.credits(limit.name, now) {
			names = append(names, limit.name)
		}
	}
	return names
}

// spend takes the quota, then credits, and leaves the rest as debt.
func (s *plainSubject) spend(limit plainLimit, now, ticket, tokens int64) (drawn []plainGrant) {
	slices.SortStableFunc(s.grants, func(a, b plainGrant) int { return cmp.Compare(a.expiresAt, b.expiresAt) })
	for i, g := range s.grants {
		if amount := min(g.amount, tokens-s.quota(limit, now)); amount > 0 && g.name == limit.name && g.expiresAt > now {
			s.grants[i].amount, tokens, drawn = g.amount-amount, tokens-amount, append(drawn, plainGrant{g.name, amount, g.expiresAt})
		}
	}
	s.limiter(limit.name).change(limit.Rule, now, ticket, tokens)
	return drawn
}

func (s *plainSubject) charge(limits []plainLimit, costs map[string]int64, now, ticket int64) (drawn []plainGrant) {
	for _, limit := range limits {
		if !limit.concurrent {
			drawn = append(drawn, s.spend(limit, now, ticket, costs[limit.unit])...)
		}
	}
	return drawn
}

func (s *plainSubject) settle(limits []plainLimit, differences map[string]int64, now, ticket int64) (settled bool) {
	hold := s.holds[ticket]
	if delete(s.holds, ticket); hold.expiresAt <= now {
		return false
	}
	for _, limit := range limits {
		difference := differences[limit.unit]
		if difference >= 0 {
			s.charge([]plainLimit{limit}, differences, now, 0)
			continue
		}
		for _, g := range slices.Backward(hold.drawn) {
			if g.amount = min(g.amount, -difference); g.name == limit.name {
				s.grants, difference = append(s.grants, g), difference+g.amount
			}
		}
		s.limiter(limit.name).change(limit.Rule, now, ticket, difference)
	}
	return true
}

func (s *plainSubject) penalize(times []int64, now int64) {
	if len(times) == 0 || s.blockedUntil > now {
		return
	}
	if s.strikesUntil <= now {
		s.strikes = 0
	}
	s.strikes++
	s.blockedUntil = now + times[min(int(s.strikes), len(times))-1]
	s.strikesUntil = s.blockedUntil + times[len(times)-1]
}
