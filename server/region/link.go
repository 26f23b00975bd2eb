package region

import (
	"context"
	"crypto/rand"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// A region that has not answered for this long is cut off.
	cutOffAfter = 2 * time.Second
	// maxInFlight lets reports leave on time over a link whose round trip is many intervals.
	maxInFlight = 1024
	// maxLoading bounds the flights that are being read and written, which hold buffers.
	maxLoading = 16
	// A report that the region refused waits this long, as the cause may last.
	refusedPause = time.Second
	logInterval  = 10 * time.Second
	// maxWhileCutOff keeps a long partition from costing more memory than the live keys, which a scan finds.
	maxWhileCutOff = 1 << 17
)

// A link sends one region the tallies that it has yet to acknowledge.
type link struct {
	name      string
	addresses []string
	config    *Config
	log       *slog.Logger
	woken     chan struct{}
	cutOff    atomic.Bool
	// witness is a key in the other region that counts this link's flights. The count
	// falls if that region loses state, and a node without its majority cannot raise it.
	witness string

	mutex sync.Mutex
	// Reports that were put off go again once an interval, and refused ones after refusedPause.
	pending, putOff, refused backlog
	flights                  map[*flight]struct{}
	// cursor is where the scan of all tallies goes on, or "" if there is none.
	// rescan asks for one from the start, for the changes since resyncSince.
	cursor      string
	rescan      bool
	resyncSince time.Time
	// witnessed is the witness's latest count, and lost is when it last fell.
	witnessed int64
	lost      time.Time

	answered, logged time.Time
	sent, unshared   int64
}

func newLink(name string, addresses []string, config *Config) *link {
	now := time.Now()
	return &link{
		name: name, addresses: addresses, config: config, log: config.Log.With("region", name),
		woken: make(chan struct{}, 1), flights: make(map[*flight]struct{}), witness: "sluice:link:" + rand.Text(),
		// The process that ran here before may have left usage unsent.
		rescan: true, resyncSince: now, answered: now,
	}
}

func (l *link) add(keys []string, since time.Time, resync bool) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.addLocked(&l.pending, keys, since)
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

func (l *link) addLocked(to *backlog, keys []string, since time.Time) {
	if to.add(keys, since); to.len() > maxMarked || to.len() > maxWhileCutOff && l.cutOff.Load() {
		l.resyncLocked(to.since)
		*to = backlog{}
	}
}

func (l *link) resyncing() bool { return l.rescan || l.cursor != "" }

func (l *link) resyncLocked(since time.Time) {
	if !l.resyncing() || since.Before(l.resyncSince) {
		l.resyncSince = since
	}
	l.rescan = true
}

func (l *link) wake() {
	select {
	case l.woken <- struct{}{}:
	default:
	}
}

func (l *link) run(ctx context.Context, node Node) {
	for attempt := 0; ctx.Err() == nil; attempt++ {
		w, err := dial(ctx, l.addresses[attempt%len(l.addresses)], l.config.Credentials())
		if err == nil {
			err = l.serve(ctx, node, w)
		}
		switch {
		case ctx.Err() != nil:
			return
		case w == nil:
			l.complain("cannot connect to a region", cause(err))
		default:
			l.complain("a region's node does not take usage", cause(err))
		}
		time.Sleep(interval)
	}
}

// serve sends until the wire breaks, and returns why it did.
func (l *link) serve(ctx context.Context, node Node, w *wire) error {
	flights, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, w.close)
	flights.SetLimit(maxInFlight)
	loading := make(chan struct{}, maxLoading)
	fly := func(f *flight) error {
		loading <- struct{}{}
		t := f.takeOff(node, w, l.witness)
		<-loading
		return l.land(f, w, t)
	}
	flights.Go(func() error {
		// What the region has lost must be known before any report leaves.
		err := fly(l.probe())
		for err == nil && l.await(ctx) {
			l.scanSome(node)
			for _, f := range l.board() {
				flights.Go(func() error { return fly(f) })
			}
		}
		return err
	})
	return flights.Wait()
}

func (l *link) await(ctx context.Context) bool {
	select {
	case <-ctx.Done():
	case <-l.woken:
	}
	return ctx.Err() == nil
}

// scanSome goes on with a resync, for a part of a step.
func (l *link) scanSome(node Node) {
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

func (l *link) complain(what string, facts ...slog.Attr) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if time.Since(l.logged) > logInterval {
		l.logged = time.Now()
		l.log.LogAttrs(context.Background(), slog.LevelWarn, what, facts...)
	}
}

func cause(err error) slog.Attr { return slog.Any("cause", err) }

func (l *link) status() Status {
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
	note(l.putOff.len(), l.putOff.since)
	note(l.refused.len(), l.refused.since)
	for f := range l.flights {
		note(len(f.keys), f.since)
	}
	return status
}
