// Package commit is the contract between the shards and a log, be that a lone
// node's journal or a Raft group: append records, and get a ticket that says
// when replies may leave.
package commit

import "sync"

// A Log keeps the records of changes. A batch runs its calls, appends their
// records, and holds their replies until the ticket of its Commit is resolved.
type Log interface {
	// Append is called while the changed shards are held. The records of one call
	// to it are kept all or not at all.
	Append(records []byte, now int64)
	// Commit returns the ticket for all that has been appended, or nil if there is
	// nothing to wait for. callers is how many connections the calls came from.
	Commit(callers int) *Ticket
	// Err returns why changes cannot be kept at present, or nil.
	Err() error
}

// A Ticket stands for one commit. It is safe for concurrent use, and a nil one
// is a commit that has succeeded.
type Ticket struct {
	mutex    sync.Mutex
	resolved bool
	err      error
	waiters  []func()
}

// Failed returns a ticket that is resolved with err, or nil if err is.
func Failed(err error) *Ticket {
	if err == nil {
		return nil
	}
	return &Ticket{resolved: true, err: err}
}

// Resolve gives the ticket its outcome, unless it has one already.
func (t *Ticket) Resolve(err error) {
	t.mutex.Lock()
	waiters := t.waiters
	if !t.resolved {
		t.resolved, t.err, t.waiters = true, err, nil
	}
	t.mutex.Unlock()
	for _, waiter := range waiters {
		waiter()
	}
}

// Outcome reports whether the ticket is resolved, and if so how.
func (t *Ticket) Outcome() (resolved bool, err error) {
	if t == nil {
		return true, nil
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.resolved, t.err
}

// Then calls waiter once the ticket is resolved. The log's own goroutine may
// make that call, so waiter must not block.
func (t *Ticket) Then(waiter func()) {
	if t == nil || !t.addWaiter(waiter) {
		waiter()
	}
}

func (t *Ticket) addWaiter(waiter func()) (added bool) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if !t.resolved {
		t.waiters = append(t.waiters, waiter)
	}
	return !t.resolved
}

// Wait returns the ticket's outcome once it has one.
func (t *Ticket) Wait() error {
	resolved := make(chan struct{})
	t.Then(func() { close(resolved) })
	<-resolved
	_, err := t.Outcome()
	return err
}
