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
	// leaseTerm is the time within which the client promises to return a lease's unused tokens. The
	// server tells a call that is denied for lack of those tokens to wait no longer than this.
	leaseTerm = maxLeaseLifetime + 100*time.Millisecond
	// A lease goes back early if its key has had no call for this long.
	leaseIdleTime = 25 * time.Millisecond
)

// A lease is tokens that the server has charged, and that may be spent until its end.
type lease struct {
	left  int64
	end   clockTime
	spent chan struct{}
}

// runLease handles one lease from start to end: it asks for the tokens, offers them to calls until
// they are spent or the lease ends, and gives back the rest.
func (h *hotKey) runLease(size int64) {
	id, sent := rand.Text(), clock()
	granted, d, err := h.askForLease(size, id)
	if err != nil {
		h.pauseLeases()
		h.giveBack(id, size) // the server may have granted it all the same
		return
	}
	// Counting from before the server's decision can only make the lease shorter.
	l := &lease{left: granted, end: sent + h.lifetimeOf(d), spent: make(chan struct{})}
	h.offer(l, d)
	if granted == 0 {
		return
	}
	h.awaitEnd(l)
	// Even a return of nothing tells the server that the tokens will not come back.
	h.giveBack(id, h.withdraw(l))
}

// awaitEnd returns when a lease is spent, over or idle, or the client closes.
func (h *hotKey) awaitEnd(l *lease) {
	over := time.After(l.end - clock())
	idleChecks := time.Tick(leaseIdleTime)
	taken := h.takenSoFar()
	for {
		select {
		case <-idleChecks:
			if latest := h.takenSoFar(); latest > taken {
				taken = latest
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
	c := h.owner.client
	target := claim{limiterID: limiterID{key: h.key}}
	sent := clock()
	request := callOptions{cost: 1, id: id}.call(h.key, "RL.LEASE", h.key, h.ruleText, decimal(size), "FOR", decimal(leaseTerm.Milliseconds()))
	reply, err := c.ask(context.Background(), request, target)
	if err != nil {
		return 0, Decision{}, err
	}
	granted, d, err := readGrant(reply)
	if err == nil {
		c.fallback.remember(target.limiterID, 1, d, sent)
	}
	return granted, d, err
}

// giveBack returns a lease's unused tokens. If the server is away, the return is queued with the
// key's reports.
func (h *hotKey) giveBack(id string, tokens int64) {
	c := h.owner.client
	request := call{key: h.key, words: []string{"RL.RETURN", h.key, h.ruleText, id, decimal(tokens)}, repeatable: true}
	if _, err := c.router.do(context.Background(), request); errors.Is(err, ErrUnavailable) {
		c.fallback.queueRepeat(limiterID{key: h.key}, request, endOfRepeats())
	}
}

// lifetimeOf returns how long a lease may be spent, which is never past the end of the window that
// it was charged to. That end comes from the server's reset time, so the client's wall clock does
// not matter.
func (h *hotKey) lifetimeOf(grant Decision) time.Duration {
	const rounding = time.Millisecond // of the server's clock
	switch h.rule.Algorithm {
	case rule.Fixed:
		return min(h.leaseLifetime, grant.Reset-rounding)
	case rule.Sliding:
		// Reset includes the following window, during which the charge fades.
		return min(h.leaseLifetime, grant.Reset-duration(h.rule.Period)-rounding)
	}
	return h.leaseLifetime
}

// offer makes a granted lease available to calls.
func (h *hotKey) offer(l *lease, grant Decision) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	now := clock()
	h.remaining, h.restoredAt, h.nextLeaseAt = grant.Remaining, timeAfter(now, grant.Reset), now
	if l.left > 0 {
		h.leases = append(h.leases, l)
	}
	if now >= l.end {
		// The lease came too late to be of use, and so would another that was asked for at once.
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
