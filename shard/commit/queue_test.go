package commit

import (
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var errDisk = errors.New("the disk has failed")

func isResolved(ticket *Ticket) bool {
	resolved, _ := ticket.Outcome()
	return resolved
}

func join(q *Queue) *Ticket {
	ticket, _ := q.Join(1)
	return ticket
}

func TestATicketKeepsItsFirstOutcomeAndCallsEachWaiterOnce(t *testing.T) {
	ticket, calls := new(Ticket), 0
	ticket.Then(func() { calls++ })
	assert.Zero(t, calls)
	ticket.Resolve(errDisk)
	ticket.Resolve(nil)
	ticket.Then(func() { calls++ })
	assert.Equal(t, 2, calls)
	require.ErrorIs(t, ticket.Wait(), errDisk)
	require.ErrorIs(t, Failed(errDisk).Wait(), errDisk)
	require.NoError(t, Failed(nil).Wait())
}

func TestThoseWhoJoinDuringACommitShareTheNext(t *testing.T) {
	q := NewQueue()
	first := join(q)
	<-q.Wanted()
	q.Begin()
	second, third := join(q), join(q)
	q.End(nil)
	require.NoError(t, first.Wait())
	assert.Same(t, second, third)
	assert.False(t, isResolved(second))
	<-q.Wanted()
	q.Begin()
	q.End(errDisk)
	require.ErrorIs(t, second.Wait(), errDisk)
	assert.Zero(t, q.Backlog())
}

func TestFailAnswersThoseWhoWaitAndNoOneElse(t *testing.T) {
	q := NewQueue()
	committing := join(q)
	q.Begin()
	waiting := join(q)
	q.Fail(errDisk)
	later := join(q)
	q.End(nil)
	require.ErrorIs(t, committing.Wait(), errDisk)
	require.ErrorIs(t, waiting.Wait(), errDisk)
	assert.False(t, isResolved(later))
	q.Begin()
	q.End(nil)
	require.NoError(t, later.Wait())
}

func TestAClosedQueueGivesAllItsFirstOutcome(t *testing.T) {
	q := NewQueue()
	committing := join(q)
	q.Begin()
	q.Close(errDisk)
	q.Close(nil)
	q.End(nil)
	q.Begin()
	require.ErrorIs(t, committing.Wait(), errDisk)
	require.ErrorIs(t, join(q).Wait(), errDisk)
}

// Each caller appends a change and joins. Its ticket may succeed only through a
// commit that began after that, and must be resolved whatever fails meanwhile.
func TestNoTicketSucceedsBeforeItsChangeIsCommitted(t *testing.T) {
	q, stop := NewQueue(), make(chan struct{})
	var appended, committed, succeeded atomic.Int64
	var committer, callers sync.WaitGroup
	committer.Go(func() {
		for random := rand.New(rand.NewPCG(1, 0)); ; {
			select {
			case <-stop:
				return
			case <-q.Wanted():
			}
			q.Linger()
			q.Begin()
			covered := appended.Load()
			switch random.IntN(10) {
			case 0:
				q.End(errDisk)
				continue
			case 1:
				q.Fail(errDisk)
			}
			committed.Store(covered)
			q.End(nil)
		}
	})
	for range 16 {
		callers.Go(func() {
			for range 200 {
				if change := appended.Add(1); join(q).Wait() == nil {
					succeeded.Add(1)
					assert.GreaterOrEqual(t, committed.Load(), change)
				}
			}
		})
	}
	callers.Wait()
	close(stop)
	committer.Wait()
	assert.Positive(t, succeeded.Load())
}
