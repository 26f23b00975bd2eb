package shard

import (
	"slices"
	"sync"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/shard/commit"
)

// A messageQueue holds a node's published messages until the writes before them are committed. Batches
// learn of their commits in any order, so this queue is what keeps the messages in the order in which
// their calls ran.
type messageQueue struct {
	mutex   sync.Mutex
	waiting []publication
	// last is the number of the latest publication.
	last uint64
}

// A publication is the messages of one call.
type publication struct {
	number   uint64
	part     *part
	log      commit.Log
	messages []*command.Message
}

// add is called while the call's shards are held, and after its records have been appended.
func (q *messageQueue) add(p *part, messages []*command.Message) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.last++
	q.waiting = append(q.waiting, publication{q.last, p, p.log, messages})
	p.lastPublished = q.last
}

// send publishes a part's messages once its commit has succeeded. That commit also covers what other
// batches appended to the same log earlier, so their messages leave first.
func (q *messageQueue) send(p *part, broker command.Broker) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	var messages []*command.Message
	q.waiting = slices.DeleteFunc(q.waiting, func(waiting publication) bool {
		isSafe := waiting.log == p.log && waiting.number <= p.lastPublished
		if isSafe {
			messages = append(messages, waiting.messages...)
		}
		return isSafe
	})
	broker.Publish(messages)
}

// discard drops the messages of a part whose commit has failed.
func (q *messageQueue) discard(p *part) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.waiting = slices.DeleteFunc(q.waiting, func(waiting publication) bool { return waiting.part == p })
}

// releaseMessages acts on the outcome of the commit of a part that has published.
func (b *Batch) releaseMessages(p *part, failure error) {
	if failure == nil {
		b.set.published.send(p, b.context.Host.Broker())
	} else {
		b.set.published.discard(p)
	}
	p.lastPublished = 0
}

// delayForwardedMessages has a PUBLISH that leaves from another group wait for
// the commits of its caller's earlier calls in this batch.
func (b *Batch) delayForwardedMessages() {
	for i := range b.remote {
		r := &b.remote[i]
		if !r.Holds || r.Requests[len(r.Requests)-1].Spec.Flags&command.Publishes == 0 {
			continue
		}
		for j := range b.calls {
			if call := &b.calls[j]; call.caller == r.Caller && call.part >= 0 {
				r.After = append(r.After, b.parts[call.part].ticket)
			}
		}
		r.After = slices.Compact(r.After)
	}
}
