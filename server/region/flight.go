package region

import (
	"bytes"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/tally"
)

// witnessSeconds is how long a witness outlives its link.
const witnessSeconds = "86400"

// A flight is tallies on their way. An empty one tests the link.
type flight struct {
	keys  []string
	since time.Time
	// mark is that of its reports.
	mark uint64
	// witnessed is a count that the witness had reached before the flight left.
	witnessed int64

	// These are the keys by what has come of them so far.
	unanswered, putOff, refused []string
	sent, unshared              int64
}

func (l *link) probe() *flight {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.newFlight(nil, time.Now())
}

func (l *link) newFlight(keys []string, since time.Time) *flight {
	f := &flight{keys: keys, since: since, witnessed: l.witnessed}
	if !since.After(l.lost) || l.resyncing() && !l.resyncSince.After(l.lost) {
		f.mark = tally.Restoring
	}
	l.flights[f] = struct{}{}
	return f
}

// board puts all that is due on flights.
func (l *link) board() (flights []*flight) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	now := time.Now()
	take := func(waiting *backlog, pause time.Duration) {
		if now.Sub(waiting.taken) >= pause {
			for keys := range slices.Chunk(waiting.keys, chunkSize) {
				flights = append(flights, l.newFlight(keys, waiting.since))
			}
			*waiting = backlog{taken: now}
		}
	}
	take(&l.pending, 0)
	take(&l.putOff, interval)
	take(&l.refused, refusedPause)
	if len(l.flights) == 0 && now.Sub(l.answered) > cutOffAfter/4 {
		flights = append(flights, l.newFlight(nil, now))
	}
	return flights
}

// takeOff raises the witness, and sends the reports.
func (f *flight) takeOff(node Node, w *wire, witness string) ticket {
	r, _ := idleReporters.Get().(*reporter)
	defer idleReporters.Put(r)
	r.request.Buffer = appendCommand(r.request.Buffer[:0], "INCREX", witness, "EX", witnessSeconds)
	f.unanswered, f.putOff = r.addReports(node, f)
	return w.send(r.request.Buffer)
}

// land takes in a flight's replies. An error means that the next address should be tried.
func (l *link) land(f *flight, w *wire, t ticket) error {
	var count int64
	err := w.receive(t, func() (err error) {
		count, err = w.count()
		// A region that has no room for the witness still hears of the subjects that it has.
		if refusal, is := errors.AsType[replyError](err); is && strings.HasPrefix(string(refusal), "OOM") {
			err = nil
		}
		for err == nil && len(f.unanswered) > 0 {
			var reply []byte
			if reply, err = w.line(); err == nil {
				l.sort(f, f.unanswered[0], reply)
				f.unanswered = f.unanswered[1:]
			}
		}
		return err
	})

	l.mutex.Lock()
	defer l.mutex.Unlock()
	delete(l.flights, f)
	l.addLocked(&l.pending, f.unanswered, f.since)
	l.addLocked(&l.putOff, f.putOff, f.since)
	l.addLocked(&l.refused, f.refused, f.since)
	if l.sent, l.unshared = l.sent+f.sent, l.unshared+f.unshared; err == nil {
		l.answered = time.Now()
	}
	if count > 0 {
		l.noteCount(f, count)
	}
	return err
}

// sort files a key by the reply to its report.
func (l *link) sort(f *flight, key string, reply []byte) {
	switch {
	case reply[0] == '+':
		f.sent++
		if id, found := bytes.CutPrefix(reply[1:], []byte(tally.Unshared)); found && l.noteUnshared(key, string(id)) {
			f.unshared++
		}
	case bytes.HasPrefix(reply, []byte("-TRYAGAIN")), bytes.HasPrefix(reply, []byte("-UNKNOWN")):
		f.putOff = append(f.putOff, key)
	default:
		f.refused = append(f.refused, key)
		l.complain("a region refuses usage", cause(replyError(reply[1:])))
	}
}

// noteUnshared reports whether a limit that the region lacks is one that this node
// has. If not, its totals are only left over from before an edit.
func (l *link) noteUnshared(key, id string) bool {
	name, _, subject, _ := policy.ParseKey([]byte(key))
	p := l.config.Policies().Find(name)
	if p == nil {
		return false
	}
	limits := slices.Clone(p.LimitsFor(subject))
	for _, plan := range p.Plans {
		limits = append(limits, plan.Limits...)
	}
	for _, limit := range limits {
		if strconv.FormatUint(tally.LimitID(limit.Name, limit.Rule), 10) == id {
			l.complain("a region does not count a limit, because its policy has none of that period, zone and kind",
				slog.String("policy", p.Name), slog.Any("limit", limit.Rule))
			return true
		}
	}
	return false
}

// noteCount takes in the count to which a flight raised the witness.
func (l *link) noteCount(f *flight, count int64) {
	if count > f.witnessed {
		l.witnessed = max(l.witnessed, count)
		return
	}
	l.log.Warn("a region has lost state, and is sent all live usage again")
	l.witnessed, l.lost = count, time.Now()
	l.resyncLocked(l.lost)
}
