package commit

import (
	"sync"
	"time"

	"github.com/sluicedb/sluice/internal/wakeup"
)

// maxLinger is the longest that a commit is put off so that more callers can share it.
const maxLinger = time.Millisecond

// A Queue has callers share commits. One commit is under way at a time, and the
// next takes all who came meanwhile, so a busy log needs no more commits than a
// calm one. One goroutine makes the commits: it calls Linger, Begin and End in
// turn whenever Wanted tells it to.
type Queue struct {
	wanted, filled wakeup.Signal

	mutex      sync.Mutex
	next, open round
	// expected is how many callers the next round should get by lingerUntil.
	expected    int
	lingerUntil time.Time
	closed      bool
}

// A round is the callers of one commit. Its ticket is nil until the first of them joins.
type round struct {
	ticket  *Ticket
	callers int
	// since is when the first caller joined, and began when the commit did.
	since, began time.Time
}

// NewQueue returns a queue with no callers.
func NewQueue() *Queue { return &Queue{wanted: wakeup.NewSignal(), filled: wakeup.NewSignal()} }

// Join adds callers to the next commit. It returns that commit's ticket, and how
// long the oldest caller has been waiting.
func (q *Queue) Join(callers int) (ticket *Ticket, backlog time.Duration) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if q.closed {
		return q.next.ticket, 0
	}
	now := time.Now()
	if q.next.ticket == nil {
		q.next.ticket, q.next.since = new(Ticket), now
		q.wanted.Send()
	}
	q.next.callers += callers
	if q.next.callers >= q.expected {
		q.filled.Send()
	}
	return q.next.ticket, q.backlog(now)
}

// Backlog returns how long the oldest caller has been waiting.
func (q *Queue) Backlog() time.Duration {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	return q.backlog(time.Now())
}

func (q *Queue) backlog(now time.Time) time.Duration {
	for _, r := range [...]*round{&q.open, &q.next} {
		if r.ticket != nil {
			return now.Sub(r.since)
		}
	}
	return 0
}

// Wanted receives a value when the next commit has its first caller.
func (q *Queue) Wanted() <-chan struct{} { return q.wanted }

// Linger waits a moment for the callers that the last commit answered to come back. Without that,
// callers would settle into two halves that alternate, and need twice as many commits.
func (q *Queue) Linger() {
	for left := q.lingerLeft(); left > 0; left = q.lingerLeft() {
		select {
		case <-q.filled:
		case <-time.After(left):
		}
	}
}

func (q *Queue) lingerLeft() time.Duration {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if q.next.callers >= q.expected {
		return 0
	}
	return time.Until(q.lingerUntil)
}

// Begin starts the commit for those who have joined so far.
func (q *Queue) Begin() {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if !q.closed {
		q.open, q.next = q.next, round{}
		q.open.began = time.Now()
	}
}

// End resolves the ticket of the commit that is under way.
func (q *Queue) End(err error) {
	q.mutex.Lock()
	ended, now := q.open, time.Now()
	// It expects one caller fewer than there were, so that two never wait for each other.
	q.open, q.expected = round{}, ended.callers+q.next.callers-1
	q.lingerUntil = now.Add(min(2*now.Sub(ended.began), maxLinger))
	q.mutex.Unlock()
	if ended.ticket != nil {
		ended.ticket.Resolve(err)
	}
}

// Fail resolves the tickets of all who are waiting, although their commits may yet
// be made. Whoever joins later gets a new one.
func (q *Queue) Fail(err error) { q.resolveAll(err, false) }

// Close gives the same outcome to all who are waiting, and to all who join later.
// Only the first call has any effect.
func (q *Queue) Close(err error) { q.resolveAll(err, true) }

func (q *Queue) resolveAll(err error, closing bool) {
	q.mutex.Lock()
	if q.closed {
		q.mutex.Unlock()
		return
	}
	if q.next.ticket == nil && closing {
		q.next.ticket = new(Ticket)
	}
	waiting := [...]*Ticket{q.open.ticket, q.next.ticket}
	q.closed = closing
	if !closing && q.next.ticket != nil {
		q.next.ticket = new(Ticket)
	}
	q.mutex.Unlock()
	for _, ticket := range waiting {
		if ticket != nil {
			ticket.Resolve(err)
		}
	}
}
