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

// counterSeconds is how long a link's counter lasts after the link has stopped.
const counterSeconds = "86400"

// A delivery is one request to a region, with the reports of up to chunkSize
// tallies. One that has none only tests the link.
type delivery struct {
	// A delivery starts with either prepared or keys.
	prepared *preparedReports
	keys     []string
	// size is the number of tallies, and since the time of their oldest change.
	size  int
	since time.Time
	mode  tally.Mode
	// counted is a value that the link's counter had reached before the delivery began.
	counted int64

	// Of the reports in the request, the first answered have had their replies.
	reports, answered int
	// These have the keys that must be sent again, after the pause that suits their reply.
	postponed, refused []string
	sent, unshared     int64
}

// reportedKeys returns the key of each report in the request.
func (d *delivery) reportedKeys() []string {
	if d.keys == nil && d.prepared != nil {
		d.keys = d.prepared.keys()
	}
	return d.keys
}

// probe begins a delivery that only tests the link.
func (l *regionLink) probe() *delivery {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.beginLocked(&delivery{since: time.Now()})
}

func (l *regionLink) beginLocked(d *delivery) *delivery {
	if !d.since.After(l.lost) || l.resyncing() && !l.resyncSince.After(l.lost) {
		d.mode = tally.Restoring
	}
	d.counted, l.deliveries[d] = l.counted, struct{}{}
	return d
}

// beginDue begins the deliveries of all that is due.
func (l *regionLink) beginDue() (due []*delivery) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	now := time.Now()
	for _, d := range l.prepared {
		due = append(due, l.beginLocked(d))
	}
	l.prepared = nil
	take := func(queue *keyQueue, pause time.Duration) {
		if now.Sub(queue.taken) >= pause {
			for keys := range slices.Chunk(queue.keys, chunkSize) {
				due = append(due, l.beginLocked(&delivery{keys: keys, size: len(keys), since: queue.since}))
			}
			*queue = keyQueue{taken: now}
		}
	}
	take(&l.pending, 0)
	take(&l.postponed, interval)
	take(&l.refused, refusedPause)
	if len(l.deliveries) == 0 && now.Sub(l.answered) > cutOffAfter/4 {
		due = append(due, l.beginLocked(&delivery{since: now}))
	}
	return due
}

// send writes a request that raises the link's counter, and then has the reports.
func (d *delivery) send(node Node, conn *linkConn, counter string) sentRequest {
	raise := appendCommand(nil, "INCREX", counter, "EX", counterSeconds)
	if p := d.prepared; p != nil && d.mode == tally.Ordinary && p.areCommitted(node) {
		d.reports = p.count
		return conn.send(raise, p.request)
	}
	r, _ := idleReporters.Get().(*reporter)
	defer idleReporters.Put(r)
	d.keys, d.postponed = r.readReports(node, d.reportedKeys(), d.mode)
	d.reports = len(d.keys)
	return conn.send(raise, r.request)
}

// finish reads a delivery's replies, and queues again whatever was not accepted.
// An error means that the region's next address should be tried.
func (l *regionLink) finish(d *delivery, conn *linkConn, request sentRequest) error {
	var count int64
	err := conn.receive(request, func() (err error) {
		count, err = conn.count()
		// A region that has no room for the counter still hears of the subjects that it has.
		if refusal, is := errors.AsType[replyError](err); is && strings.HasPrefix(string(refusal), "OOM") {
			err = nil
		}
		for err == nil && d.answered < d.reports {
			err = l.readReplies(d, conn)
		}
		return err
	})
	var unanswered []string
	if d.answered < d.reports {
		unanswered = d.reportedKeys()[d.answered:]
	}
	if d.prepared != nil {
		d.prepared.release()
	}

	l.mutex.Lock()
	defer l.mutex.Unlock()
	delete(l.deliveries, d)
	l.addLocked(&l.pending, unanswered, d.since)
	l.addLocked(&l.postponed, d.postponed, d.since)
	l.addLocked(&l.refused, d.refused, d.since)
	if l.sent, l.unshared = l.sent+d.sent, l.unshared+d.unshared; err == nil {
		l.answered = time.Now()
	}
	if count > 0 {
		l.noteCount(d, count)
	}
	return err
}

// readReplies reads the replies to one or more of a delivery's reports.
func (l *regionLink) readReplies(d *delivery, conn *linkConn) error {
	if accepted := conn.skipOKs(d.reports - d.answered); accepted > 0 {
		d.answered, d.sent = d.answered+accepted, d.sent+int64(accepted)
		return nil
	}
	reply, err := conn.line()
	if err != nil {
		return err
	}
	l.noteReply(d, reply)
	d.answered++
	return nil
}

// noteReply acts on the reply to the first report that has had none.
func (l *regionLink) noteReply(d *delivery, reply []byte) {
	key := func() string { return d.reportedKeys()[d.answered] }
	switch {
	case reply[0] == '+':
		d.sent++
		if id, found := bytes.CutPrefix(reply[1:], []byte(tally.Unshared)); found && l.noteUnshared(key(), string(id)) {
			d.unshared++
		}
	case bytes.HasPrefix(reply, []byte("-TRYAGAIN")), bytes.HasPrefix(reply, []byte("-UNKNOWN")):
		d.postponed = append(d.postponed, key())
	default:
		d.refused = append(d.refused, key())
		l.warn("a region refuses usage", cause(replyError(reply[1:])))
	}
}

// noteUnshared reports whether a limit that the region lacks is one that this node
// has. If not, its totals are only left over from before an edit.
func (l *regionLink) noteUnshared(key, id string) bool {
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
			l.warn("a region does not count a limit, because its policy has none of that period, zone and kind",
				slog.String("policy", p.Name), slog.Any("limit", limit.Rule))
			return true
		}
	}
	return false
}

// noteCount acts on the value to which a delivery raised the link's counter. If that
// is no higher than before, the region has lost state.
func (l *regionLink) noteCount(d *delivery, count int64) {
	if count > d.counted {
		l.counted = max(l.counted, count)
		return
	}
	l.log.Warn("a region has lost state, and is sent all live usage again")
	l.counted, l.lost = count, time.Now()
	l.resyncLocked(l.lost)
}
