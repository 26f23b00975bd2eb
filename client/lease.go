package client

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/sluicedb/sluice/engine/rule"
)

const (
	maxLeaseLifetime = 500 * time.Millisecond
	// leaseTerm is how soon the server is promised the rest of a lease. A call that
	// is denied for want of those tokens is told to wait no longer.
	leaseTerm = maxLeaseLifetime + 100*time.Millisecond
	// A lease goes back early if its key has had no call for this long.
	leaseIdleTime = 25 * time.Millisecond
)

// A lease is tokens that the server has charged, and that may be spent until its end.
type lease struct {
	left  int64
	end   moment
	spent chan struct{}
}

// lease sees one lease through: it asks for it, offers it until it is spent or
// over, and gives back the rest.
func (h *hotKey) lease(size int64) {
	id, sent := rand.Text(), clock()
	granted, d, err := h.askForLease(size, id)
	if err != nil {
		h.pauseLeases()
		h.giveBack(id, size) // the server may have granted it all the same
		return
	}
	// Counting from before the server's decision can only make the lease shorter.
	l := &lease{left: granted, end: sent + h.lifetimeOf(d), spent: make(chan struct{})}
	if h.offer(l, d); granted == 0 {
		return
	}
	h.awaitEnd(l)
	// Even a return of nothing tells the server that the tokens will not come back.
	h.giveBack(id, h.withdraw(l))
}

// awaitEnd returns when a lease is spent, over or idle, or the client closes.
func (h *hotKey) awaitEnd(l *lease) {
	over, looks := time.After(l.end-clock()), time.Tick(leaseIdleTime)
	for taken := h.takenSoFar(); ; {
		select {
		case <-looks:
			if now := h.takenSoFar(); now > taken {
				taken = now
				continue
			}
		case <-l.spent:
		case <-over:
		case <-h.owner.closing:
		}
		return
	}
}

func (h *hotKey) takenSoFar() int64 {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return h.taken
}

func (h *hotKey) askForLease(size int64, id string) (granted int64, _ Decision, _ error) {
	c, target, sent := h.owner.client, claim{account: account{key: h.key}}, clock()
	request := details{cost: 1, id: id}.call(h.key, "RL.LEASE", h.key, h.ruleText, decimal(size), "FOR", decimal(leaseTerm.Milliseconds()))
	reply, err := c.ask(context.Background(), request, target)
	if err != nil {
		return 0, Decision{}, err
	}
	granted, d, err := readGrant(reply)
	if err == nil {
		c.fallback.remember(target.account, 1, d, sent)
	}
	return granted, d, err
}

// giveBack leaves the return among the key's debts if the server is away.
func (h *hotKey) giveBack(id string, tokens int64) {
	c, request := h.owner.client, call{key: h.key, words: []string{"RL.RETURN", h.key, h.ruleText, id, decimal(tokens)}, repeatable: true}
	if _, err := c.link.do(context.Background(), request); errors.Is(err, ErrUnavailable) {
		c.fallback.oweReturn(account{key: h.key}, id, request)
	}
}

// lifetimeOf finds a window's end from the server's reset time, so that the
// client's wall clock has no say.
func (h *hotKey) lifetimeOf(grant Decision) time.Duration {
	const rounding = time.Millisecond // of the server's clock
	switch h.rule.Algorithm {
	case rule.Fixed:
		return min(h.leaseLifetime, grant.Reset-rounding)
	case rule.Sliding:
		// A charge fades during the window after its own.
		return min(h.leaseLifetime, grant.Reset-duration(h.rule.Period)-rounding)
	}
	return h.leaseLifetime
}

func (h *hotKey) offer(l *lease, grant Decision) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	now := clock()
	h.remaining, h.restoredAt, h.nextLeaseAt = grant.Remaining, after(now, grant.Reset), now
	if l.left > 0 {
		h.leases = append(h.leases, l)
	}
	if now >= l.end {
		// It came too late to be of use, as the next would if it were asked for now.
		h.nextLeaseAt += h.leaseLifetime / 10
	}
}

func (h *hotKey) withdraw(l *lease) (unused int64) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.leases = slices.DeleteFunc(h.leases, func(other *lease) bool { return other == l })
	return l.left
}

func (h *hotKey) pauseLeases() {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.nextLeaseAt = clock() + maxLeaseLifetime
}
