package client

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/rule"
)

const (
	// reportsAtOnce is how many reports are sent concurrently. It is enough to fill a cluster's
	// commits, and leaves room for the application's calls.
	reportsAtOnce = 64
	// maxQueuedReports bounds the separate reports for one limiter. Further charges join its sum.
	maxQueuedReports = 1024
	// repeatWindow is how long a call with an ID is repeated after an attempt that may have run. It
	// ends before the server forgets the ID, because that attempt ran some time before it failed, and
	// a repeat takes time to arrive.
	repeatWindow = limiter.ReceiptLifetime - 10*rule.Second
)

// A charge is a claim that was applied in an outage.
type charge struct {
	claim
	// expiresAt is when its limiter is restored, after which it is not worth reporting.
	expiresAt int64
	// adjustmentID is the caller's ID, if the charge is an Adjust.
	adjustmentID string
}

// An unreportedUsage is what happened to one limiter in an outage, and the server has yet to hear
// of.
type unreportedUsage struct {
	// sum adds up the charges, so that a limiter needs one report however many calls it had.
	sum charge
	// queued are calls that are safe to repeat, and are repeated until the server has answered
	// them. Each is stored under its ID, its words or the holder of its slot.
	queued map[string]queuedReport
}

type queuedReport struct {
	call
	expiresAt int64
}

func (f *fallback) hasUnreported() bool { return f.anyUnreported.Load() }

// unreportedFor returns a limiter's entry, and adds one if there is none. The caller holds the
// mutex.
func (f *fallback) unreportedFor(key uint64) *unreportedUsage {
	usage, found := f.unreported.Get(key)
	if !found {
		usage = new(unreportedUsage)
		f.unreported.Add(key, usage)
		f.anyUnreported.Store(true)
	}
	return usage
}

func (usage *unreportedUsage) queue(name string, report call, expiresAt int64) {
	if usage.queued == nil {
		usage.queued = make(map[string]queuedReport)
	}
	usage.queued[name] = queuedReport{report, expiresAt}
}

func (f *fallback) queueCharges(charges []charge) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	for _, c := range charges {
		f.queueCharge(c)
	}
}

// queueCharge notes a charge that must be reported to the server. A refund without an ID only
// reduces the sum, and is never reported itself: by the time that the server got it, it might come
// off other callers' usage. The caller holds the mutex.
func (f *fallback) queueCharge(c charge) {
	usage := f.unreportedFor(c.digest())
	if c.adjustmentID != "" && len(usage.queued) < maxQueuedReports {
		// The report carries the caller's ID, because the caller may repeat the Adjust too. For a
		// refund, the ID also tells the server which take it comes off.
		usage.queue(c.adjustmentID, c.adjustment(c.cost, c.adjustmentID), c.expiresAt)
		return
	}
	c.cost = min(max(0, usage.sum.cost+c.cost), limiter.MaxUsage)
	c.expiresAt = max(c.expiresAt, usage.sum.expiresAt)
	usage.sum = c
}

// endOfRepeats returns when a call with an ID stops being safe to repeat, if it has just failed and
// may have run.
func endOfRepeats() int64 { return unixMilliseconds(clock()) + repeatWindow }

// queueRepeat queues a call that names an ID which the server may have seen. The call is dropped at
// expiresAt.
func (f *fallback) queueRepeat(target limiterID, request call, expiresAt int64) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.unreportedFor(target.digest()).queue(strings.Join(request.words, " "), request, expiresAt)
}

// dueReports returns the calls to send next for a limiter: those that are queued, or else one for
// its sum. If nothing is left to report, it removes the limiter's entry.
func (f *fallback) dueReports(key uint64) map[string]queuedReport {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	usage, found := f.unreported.Peek(key)
	if !found {
		return nil
	}
	now := unixMilliseconds(clock())
	maps.DeleteFunc(usage.queued, func(_ string, report queuedReport) bool { return report.expiresAt <= now })
	if len(usage.queued) == 0 {
		if tokens := f.unrestoredPart(usage.sum, now); tokens > 0 {
			id := rand.Text()
			usage.queue(id, usage.sum.adjustment(tokens, id), usage.sum.expiresAt)
		} else {
			f.unreported.Remove(key)
			f.anyUnreported.Store(f.unreported.Len() > 0)
		}
		usage.sum.cost = 0
	}
	return maps.Clone(usage.queued)
}

// unrestoredPart returns how much of a sum of charges time has not restored yet. Reporting the
// whole sum would charge a long outage's earlier windows to the present one. Time restores the
// oldest usage first and these charges are the newest, so the answer is at most what the local
// limiter has in use.
func (f *fallback) unrestoredPart(sum charge, now int64) int64 {
	if sum.cost == 0 || sum.expiresAt <= now {
		return 0
	}
	whole, _ := sum.limit.parse() // it was parsed when it was charged
	if l, stored := f.open(sum.claim, whole, now); stored != nil {
		sum.cost = min(sum.cost, l.Used())
	}
	return min(sum.cost, rule.MaxAmount)
}

// limitRepeats keeps a report that may have run from being repeated after the server has forgotten its ID.
func (f *fallback) limitRepeats(key uint64, name string) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	usage, exists := f.unreported.Peek(key)
	if !exists {
		return
	}
	if report, found := usage.queued[name]; found {
		usage.queue(name, report.call, min(report.expiresAt, endOfRepeats()))
	}
}

// dropReport takes a call out of a limiter's queue of reports, and reports whether it was there.
func (f *fallback) dropReport(key uint64, name string) (found bool) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if usage, exists := f.unreported.Peek(key); exists {
		_, found = usage.queued[name]
		delete(usage.queued, name)
	}
	return found
}

func (f *fallback) isUnreported(key uint64) bool {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.unreported.Contains(key)
}

func (f *fallback) unreportedKeys() []uint64 {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.unreported.Keys()
}

// report sends one limiter's unreported usage to the server, if it has any.
func (c *Client) report(ctx context.Context, key uint64) error {
	if err := c.router.err(); err != nil || !c.fallback.isUnreported(key) {
		return err
	}
	send := func() (any, error) { return nil, c.sendReports(key) }
	select {
	case result := <-c.reporting.DoChan(strconv.FormatUint(key, 16), send):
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
				_, err := c.router.do(context.Background(), report.call)
				if report.hasID && mayHaveRun(err) {
					c.fallback.limitRepeats(key, name)
				}
				if errors.Is(err, ErrUnavailable) || err != nil && c.router.err() != nil {
					return err
				}
				if err != nil {
					c.router.options.Logger.Warn("sluice refused a report of what was admitted without it", "error", err)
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

// reportAll tries once to report each limiter's usage. A report that fails, for example because its
// shard is still down, does not hold up the others.
func (c *Client) reportAll() {
	if c.router.err() != nil {
		return
	}
	var sending errgroup.Group
	sending.SetLimit(reportsAtOnce)
	for _, key := range c.fallback.unreportedKeys() {
		sending.Go(func() error { return c.report(context.Background(), key) })
	}
	_ = sending.Wait()
}
