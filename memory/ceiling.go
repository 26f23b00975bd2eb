package memory

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Confine sets the collector's limit so that the Go heap and the pages together stay within total
// bytes. Without it, the collector would let garbage grow to the size of the live heap, even if the
// process were killed for that.
func Confine(total int64) {
	pool.Lock()
	defer pool.Unlock()
	pool.total = total
	limitHeap()
}

// HeapHasRoom reports whether the heap can hold so many more bytes within its
// limit. It may wait for a collection, so it is not for the path of a call.
func HeapHasRoom(bytes int) bool {
	fits := func() bool {
		held := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		metrics.Read(held)
		return int64(held[0].Value.Uint64())+int64(bytes) <= debug.SetMemoryLimit(-1)
	}
	if fits() {
		return true
	}
	runtime.GC()
	return fits()
}

// countPages notes pages that have come from the system, or gone back to it. The pool must be locked.
func countPages(change int) {
	const pagesPerUpdate = 16
	pool.backed += change
	if pool.total > 0 && pool.backed%pagesPerUpdate == 0 {
		limitHeap()
	}
}

func limitHeap() {
	// The margin is for the program's code, the kernel's buffers, and what is allocated during a
	// collection. The heap's limit is never less than the margin, or the collector would run all
	// the time.
	margin := pool.total / 8
	debug.SetMemoryLimit(max(margin, pool.total-margin-int64(pool.backed)*PageSize))
}
