package region

import (
	"context"
	"crypto/rand"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluicedb/sluice/internal/wakeup"
)

const (
	// A region that has not answered for this long is cut off.
	cutOffAfter = 2 * time.Second
	// maxDeliveries lets reports leave on time over a link whose round trip is many intervals.
	maxDeliveries = 1024
	// maxSending bounds the deliveries that are being read and written, as each holds buffers.
	maxSending = 16
	// maxPrepared bounds the chunks of prepared reports that wait. Past it only their keys are kept, which take less memory.
	maxPrepared = 256
	// A report that the region refused waits this long, as the cause may last.
	refusedPause = time.Second
	logInterval  = 10 * time.Second
	// maxWhileCutOff bounds the keys that wait during a partition. Past it they are dropped, and a scan finds them later.
	maxWhileCutOff = 1 << 17
)

// A regionLink sends one region the tallies that it has yet to acknowledge.
type regionLink struct {
	name      string
	addresses []string
	config    *Config
	log       *slog.Logger
	woken     wakeup.Signal
	cutOff    atomic.Bool
	// counter is a key in the other region that counts this link's deliveries. It falls
	// if that region loses state, and a node that has lost its majority cannot raise it.
	counter string

	mutex sync.Mutex
	// prepared has the deliveries of prepared reports that have not begun.
	prepared []*delivery
	// Pending keys are sent at once, postponed ones once an interval, and refused ones after refusedPause.
	pending, postponed, refused keyQueue
	// deliveries are those that have begun and not finished.
	deliveries map[*delivery]struct{}
	// A resync sends all tallies, for the sake of the changes since resyncSince. cursor is
	// where its scan goes on, or "" if none is running, and rescan asks for a new scan.
	cursor      string
	rescan      bool
	resyncSince time.Time
	// counted is the counter's latest value, and lost is when it last fell.
	counted int64
	lost    time.Time

	answered, logged time.Time
	sent, unshared   int64
}

func newLink(name string, addresses []string, config *Config) *regionLink {
	now := time.Now()
	return &regionLink{
		name: name, addresses: addresses, config: config, log: config.Log.With("region", name),
		woken: wakeup.NewSignal(), deliveries: make(map[*delivery]struct{}), counter: "sluice:link:" + rand.Text(),
		// The process that ran here before may have left usage unsent.
		rescan: true, resyncSince: now, answered: now,
	}
}

// add queues changes, none of which is older than since. With resync, all tallies are sent as well.
func (l *regionLink) add(c changes, since time.Time, resync bool) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.addLocked(&l.pending, c.keys, since)
	for _, p := range c.prepared {
		l.prepared = append(l.prepared, &delivery{prepared: p, size: p.count, since: since})
	}
	if len(l.prepared) > maxPrepared || l.cutOff.Load() {
		for _, d := range l.prepared {
			l.addLocked(&l.pending, d.prepared.keys(), d.since)
			d.prepared.release()
		}
		l.prepared = nil
	}
	if resync {
		l.resyncLocked(since)
	}
	if cutOff := time.Since(l.answered) > cutOffAfter; l.cutOff.Swap(cutOff) != cutOff {
		if cutOff {
			l.log.Warn("a region is cut off; decisions go on without its usage")
		} else {
			l.log.Info("a region is back")
		}
	}
}

func (l *regionLink) addLocked(to *keyQueue, keys []string, since time.Time) {
	if to.add(keys, since); to.len() > maxQueued || to.len() > maxWhileCutOff && l.cutOff.Load() {
		l.resyncLocked(to.since)
		*to = keyQueue{}
	}
}

func (l *regionLink) resyncing() bool { return l.rescan || l.cursor != "" }

func (l *regionLink) resyncLocked(since time.Time) {
	if !l.resyncing() || since.Before(l.resyncSince) {
		l.resyncSince = since
	}
	l.rescan = true
}

func (l *regionLink) wake() { l.woken.Send() }

func (l *regionLink) run(ctx context.Context, node Node) {
	for attempt := 0; ctx.Err() == nil; attempt++ {
		conn, err := dial(ctx, l.addresses[attempt%len(l.addresses)], l.config.Credentials())
		if err == nil {
			err = l.serve(ctx, node, conn)
		}
		switch {
		case ctx.Err() != nil:
			return
		case conn == nil:
			l.warn("cannot connect to a region", cause(err))
		default:
			l.warn("a region's node does not take usage", cause(err))
		}
		time.Sleep(interval)
	}
}

// serve sends until the connection breaks, and returns why it did.
func (l *regionLink) serve(ctx context.Context, node Node, conn *linkConn) error {
	running, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, conn.close)
	running.SetLimit(maxDeliveries)
	sending := make(chan struct{}, maxSending)
	deliver := func(d *delivery) error {
		sending <- struct{}{}
		request := d.send(node, conn, l.counter)
		<-sending
		return l.finish(d, conn, request)
	}
	running.Go(func() error {
		// Whether the region has lost state must be known before any report leaves.
		err := deliver(l.probe())
		for err == nil && l.await(ctx) {
			l.scanSome(node)
			for _, d := range l.beginDue() {
				running.Go(func() error { return deliver(d) })
			}
		}
		return err
	})
	return running.Wait()
}

func (l *regionLink) await(ctx context.Context) bool {
	select {
	case <-ctx.Done():
	case <-l.woken:
	}
	return ctx.Err() == nil
}

// scanSome continues a resync for a short time, so that new changes are not held up.
func (l *regionLink) scanSome(node Node) {
	l.mutex.Lock()
	if l.rescan && l.cursor == "" {
		l.cursor, l.rescan = "0", false
	}
	cursor, since := l.cursor, l.resyncSince
	l.mutex.Unlock()
	for started := time.Now(); cursor != "" && time.Since(started) < step/4; {
		keys, next, err := scanTallies(node, l.config.Policies(), cursor)
		if err != nil {
			break
		}
		if cursor = next; cursor == "0" {
			cursor = ""
		}
		l.mutex.Lock()
		l.addLocked(&l.pending, keys, since)
		l.cursor = cursor
		l.mutex.Unlock()
	}
}

// warn logs at most once in logInterval, since a fault repeats for every report.
func (l *regionLink) warn(what string, facts ...slog.Attr) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if time.Since(l.logged) > logInterval {
		l.logged = time.Now()
		l.log.LogAttrs(context.Background(), slog.LevelWarn, what, facts...)
	}
}

func cause(err error) slog.Attr { return slog.Any("cause", err) }

func (l *regionLink) status() Status {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	status := Status{Region: l.name, Up: !l.cutOff.Load(), Resyncing: l.resyncing(), Sent: l.sent, Unshared: l.unshared}
	if status.Resyncing {
		status.Lag = time.Since(l.resyncSince)
	}
	note := func(count int, since time.Time) {
		if status.Backlog += count; count > 0 {
			status.Lag = max(status.Lag, time.Since(since))
		}
	}
	note(l.pending.len(), l.pending.since)
	note(l.postponed.len(), l.postponed.since)
	note(l.refused.len(), l.refused.since)
	for _, d := range l.prepared {
		note(d.size, d.since)
	}
	for d := range l.deliveries {
		note(d.size, d.since)
	}
	return status
}
