package client

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/rule"
)

const (
	// reportsAtOnce is enough to fill a cluster's commits, and leaves room for the application's calls.
	reportsAtOnce = 64
	// maxQueuedReports bounds the calls that one debt keeps apart.
	maxQueuedReports = 1024
)

// A charge is a claim that was applied in an outage.
type charge struct {
	claim
	// expiresAt is when its limiter is restored, after which it is not worth reporting.
	expiresAt int64
	// adjustmentID is the caller's ID, if the charge is an Adjust.
	adjustmentID string
}

// A debt is what the server has yet to hear about one account.
type debt struct {
	// sum adds up charges, so that a key needs one report however many calls it had.
	sum charge
	// queued are calls that are safe to repeat, and are repeated until the server
	// has answered them. They are filed by their ID or their slot's holder.
	queued map[string]queuedReport
}

type queuedReport struct {
	call
	expiresAt int64
}

func (f *fallback) hasDebts() bool { return f.inDebt.Load() }

// debtOf needs the mutex.
func (f *fallback) debtOf(key uint64) *debt {
	d, found := f.debts.Get(key)
	if !found {
		d = new(debt)
		f.debts.Add(key, d)
		f.inDebt.Store(true)
	}
	return d
}

func (d *debt) queue(name string, report call, expiresAt int64) {
	if d.queued == nil {
		d.queued = make(map[string]queuedReport)
	}
	d.queued[name] = queuedReport{report, expiresAt}
}

// owe notes charges for the server. A refund only lessens what is owed: by the
// time that the server got it, it might come off other callers' usage.
func (f *fallback) owe(charges []charge) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	for _, c := range charges {
		d := f.debtOf(c.digest())
		switch {
		case c.adjustmentID == "" || c.cost > 0 && len(d.queued) >= maxQueuedReports:
			c.cost, c.expiresAt = min(max(0, d.sum.cost+c.cost), limiter.MaxUsage), max(c.expiresAt, d.sum.expiresAt)
			d.sum = c
		case c.cost > 0:
			// It goes under the caller's ID, because the caller may repeat it too.
			d.queue(c.adjustmentID, c.adjustment(c.cost, c.adjustmentID), c.expiresAt)
		}
	}
}

// oweReturn queues the return of a lease, for as long as the server remembers its ID.
func (f *fallback) oweReturn(a account, id string, request call) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.debtOf(a.digest()).queue(id, request, unixMilliseconds(clock())+limiter.ReceiptLifetime)
}

// dueReports returns the calls that would settle a debt, and forgets one that is settled.
func (f *fallback) dueReports(key uint64) map[string]queuedReport {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	d, found := f.debts.Peek(key)
	if !found {
		return nil
	}
	now := unixMilliseconds(clock())
	maps.DeleteFunc(d.queued, func(_ string, report queuedReport) bool { return report.expiresAt <= now })
	if len(d.queued) == 0 {
		if tokens := f.stillWeighing(d.sum, now); tokens > 0 {
			id := rand.Text()
			d.queue(id, d.sum.adjustment(tokens, id), d.sum.expiresAt)
		} else {
			f.debts.Remove(key)
			f.inDebt.Store(f.debts.Len() > 0)
		}
		d.sum.cost = 0
	}
	return maps.Clone(d.queued)
}

// stillWeighing returns how much of a sum of charges time has not restored. Time
// restores the oldest usage first, and these charges are the newest. Reporting
// all of them would charge a long outage's earlier windows to the present one.
func (f *fallback) stillWeighing(sum charge, now int64) int64 {
	if sum.cost == 0 || sum.expiresAt <= now {
		return 0
	}
	whole, _ := sum.limit.parse() // it was parsed when it was charged
	if l, stored := f.open(sum.claim, whole, now); stored != nil {
		sum.cost = min(sum.cost, l.Used())
	}
	return min(sum.cost, rule.MaxAmount)
}

// dropReport takes a call out of a debt's queue, and reports whether it was there.
func (f *fallback) dropReport(key uint64, name string) (found bool) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if d, owes := f.debts.Peek(key); owes {
		_, found = d.queued[name]
		delete(d.queued, name)
	}
	return found
}

func (f *fallback) owes(key uint64) bool {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.debts.Contains(key)
}

func (f *fallback) debtors() []uint64 {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.debts.Keys()
}

// report tells the server of one account's debt, if it has one.
func (c *Client) report(ctx context.Context, key uint64) error {
	if err := c.link.err(); err != nil || !c.fallback.owes(key) {
		return err
	}
	select {
	case result := <-c.reporting.DoChan(strconv.FormatUint(key, 16), func() (any, error) { return nil, c.sendReports(key) }):
		return result.Err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Client) sendReports(key uint64) error {
	for {
		due := c.fallback.dueReports(key)
		if len(due) == 0 {
			return nil
		}
		var sending errgroup.Group
		sending.SetLimit(reportsAtOnce)
		for name, report := range due {
			sending.Go(func() error {
				_, err := c.link.do(context.Background(), report.call)
				if errors.Is(err, ErrUnavailable) || err != nil && c.link.err() != nil {
					return err
				} else if err != nil {
					c.link.options.Logger.Warn("sluice refused a report of what was admitted without it", "error", err)
				}
				c.fallback.dropReport(key, name)
				return nil
			})
		}
		if err := sending.Wait(); err != nil {
			return err
		}
	}
}

// reportAll tries each debt once. One that fails, as on a shard that is still
// down, does not hold up the others.
func (c *Client) reportAll() {
	if c.link.err() != nil {
		return
	}
	var sending errgroup.Group
	sending.SetLimit(reportsAtOnce)
	for _, key := range c.fallback.debtors() {
		sending.Go(func() error { return c.report(context.Background(), key) })
	}
	_ = sending.Wait()
}
