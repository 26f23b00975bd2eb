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
	// A key is hot once it has so many calls in one tick.
	hotCalls = 10
	hotTick  = 100 * time.Millisecond

	maxHotKeys    = 4096
	maxHotKeySize = 1024
	tallies       = 16384
)

// hotKeys finds the keys that are worth deciding in memory, and holds them.
type hotKeys struct {
	client  *Client
	closing <-chan struct{}
	keys    *xsync.Map[string, *hotKey]
	// A tally has a count in its low byte, under a mark of the key and the tick.
	// So a cold key takes no memory, and a race or a collision only loses a count.
	tallies [tallies]atomic.Uint64

	// starting keeps a lease from starting while its end is awaited.
	starting sync.Mutex
	leases   sync.WaitGroup
}

func newHotKeys(client *Client, closing <-chan struct{}) *hotKeys {
	return &hotKeys{client: client, closing: closing, keys: xsync.NewMap[string, *hotKey]()}
}

// find counts a call, and returns its key if that is hot under this rule.
func (h *hotKeys) find(key, ruleText string, now moment) *hotKey {
	hot, found := h.keys.Load(key)
	if !found && h.tally(key, now) {
		hot = h.add(key, ruleText, now)
	}
	if hot == nil || hot.ruleText != ruleText {
		return nil
	}
	return hot
}

func (h *hotKeys) tally(key string, now moment) (isHot bool) {
	const countBits = 8
	hash := maphash.String(digestSeed, key)
	tally, mark := &h.tallies[hash%tallies], (hash/tallies+uint64(now/hotTick))<<countBits
	count := tally.Load() - mark
	if count >= hotCalls {
		count = 0
	}
	tally.Store(mark + count + 1)
	return count+1 == hotCalls
}

func (h *hotKeys) add(key, ruleText string, now moment) *hotKey {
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

// forgetIdle leaves a forgotten key's leases to end by themselves.
func (h *hotKeys) forgetIdle() {
	for key, hot := range h.keys.All() {
		if hot.hasCooled() {
			h.keys.Delete(key)
		}
	}
}

func (h *hotKeys) start(lease func()) {
	h.starting.Lock()
	defer h.starting.Unlock()
	if !isClosed(h.closing) {
		h.leases.Go(lease)
	}
}

// awaitReturns follows the closing.
func (h *hotKeys) awaitReturns() {
	h.starting.Lock()
	h.keys.Clear()
	h.starting.Unlock()
	h.leases.Wait()
}
