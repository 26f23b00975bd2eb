// Package spin has an event loop wait for a lock without sleeping.
//
// A shard or the journal is mostly held for a few microseconds. A goroutine that
// sleeps on a lock takes ten times as long to wake, and its core does nothing
// meanwhile. sync.Mutex spins too, but gives up too soon for that.
package spin

import (
	"runtime"
	"sync"
)

// tries is how often Until polls, which takes about 40 microseconds. A holder that needs longer is
// doing something slow or has lost its core, so spinning would be wasted. With a single core the
// holder cannot run meanwhile, so there is only one try.
var tries = 1 + 20_000*min(runtime.NumCPU()-1, 1)

// Until calls done again and again for a moment, and reports whether it became true.
func Until(done func() bool) bool {
	for range tries {
		if done() {
			return true
		}
	}
	return false
}

// Lock takes a mutex, and sleeps only if it stays held for long.
func Lock(mutex *sync.Mutex) {
	if !mutex.TryLock() && !Until(mutex.TryLock) {
		mutex.Lock()
	}
}
