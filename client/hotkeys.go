package client

import (
	"hash/maphash"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/sluicedb/sluice/engine/rule"
)

const (
	// A key is hot once it has had hotCalls calls in one hotTick.
	hotCalls = 10
	hotTick  = 100 * time.Millisecond

	maxHotKeys    = 4096
	maxHotKeySize = 1024
	counterCount  = 16384
)

// hotKeys finds the keys that are worth deciding in memory, and holds them.
type hotKeys struct {
	client  *Client
	closing <-chan struct{}
	keys    *xsync.Map[string, *hotKey]
	// counters count the calls on keys that are not hot. Each has a count in its low byte, and
	// above that a tag made of the key's hash and the tick. So a cold key takes no memory, and a
	// race or a collision only loses a count.
	counters [counterCount]atomic.Uint64

	// starting keeps a new lease from starting while awaitReturns waits for the others.
	starting sync.Mutex
	leases   sync.WaitGroup
}

func newHotKeys(client *Client, closing <-chan struct{}) *hotKeys {
	return &hotKeys{client: client, closing: closing, keys: xsync.NewMap[string, *hotKey]()}
}

// find counts a call, and returns the key's hotKey if the key is hot under this rule.
func (h *hotKeys) find(key, ruleText string, now clockTime) *hotKey {
	hot, found := h.keys.Load(key)
	if !found && h.countCall(key, now) {
		hot = h.add(key, ruleText, now)
	}
	if hot == nil || hot.ruleText != ruleText {
		return nil
	}
	return hot
}

func (h *hotKeys) countCall(key string, now clockTime) (isHot bool) {
	const countBits = 8
	hash := maphash.String(digestSeed, key)
	tick := uint64(now / hotTick)
	// Each key moves through the counters at its own stride. Two busy keys that kept sharing a
	// counter would keep resetting it, and neither would ever become hot.
	stride := hash >> 32
	counter := &h.counters[(hash+tick*stride)%counterCount]
	tag := (hash/counterCount + tick) << countBits
	// Under another key's or tick's tag the difference is large, so the count starts again.
	count := counter.Load() - tag
	if count >= hotCalls {
		count = 0
	}
	counter.Store(tag + count + 1)
	return count+1 == hotCalls
}

func (h *hotKeys) add(key, ruleText string, now clockTime) *hotKey {
	if len(key) > maxHotKeySize || h.keys.Size() >= maxHotKeys || isClosed(h.closing) {
		return nil
	}
	r, err := rule.Parse(ruleText)
	if err != nil {
		return nil // the call will report it
	}
	key = strings.Clone(key) // it may be part of a large string
	hot, _ := h.keys.LoadOrStore(key, newHotKey(h, key, ruleText, r, now))
	return hot
}

func (h *hotKeys) forgetDenial(key string) {
	if hot, found := h.keys.Load(key); found {
		hot.forgetDenial()
	}
}

// forgetIdle drops the keys that are no longer hot. Their leases end by themselves.
func (h *hotKeys) forgetIdle() {
	for key, hot := range h.keys.All() {
		if hot.hasCooled() {
			h.keys.Delete(key)
		}
	}
}

// start runs a lease in the background, unless the client is closing.
func (h *hotKeys) start(lease func()) {
	h.starting.Lock()
	defer h.starting.Unlock()
	if !isClosed(h.closing) {
		h.leases.Go(lease)
	}
}

// awaitReturns waits until every lease has been given back. The caller has closed the channel
// closing.
func (h *hotKeys) awaitReturns() {
	h.starting.Lock()
	h.keys.Clear()
	h.starting.Unlock()
	h.leases.Wait()
}
