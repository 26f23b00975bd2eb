package client

// A limiterCache holds the local limiters by their digests. It keeps at least the maxFallbackKeys
// that were used last, and at most twice as many.
//
// Every reply of the server updates it. The linked list of an LRU cache would take a quarter of a
// call's CPU time in cache misses, so this has two generations of plain maps instead.
type limiterCache struct{ newer, older generation }

type generation struct {
	limiters map[uint64]localLimiter
	// restoredAt is the time by which all of these limiters are restored.
	restoredAt int64
}

// find returns the zero localLimiter for a key that it does not have.
func (c *limiterCache) find(key uint64) localLimiter {
	if l, found := c.newer.limiters[key]; found {
		return l
	}
	return c.older.limiters[key]
}

// use is like find, but also counts the limiter as recently used.
func (c *limiterCache) use(key uint64) localLimiter {
	l := c.find(key)
	if l.expiresAt != 0 {
		c.store(key, l)
	}
	return l
}

func (c *limiterCache) store(key uint64, l localLimiter) {
	if len(c.newer.limiters) > maxFallbackKeys {
		c.newer, c.older = c.older, c.newer
		clear(c.newer.limiters)
		c.newer.restoredAt = 0
	}
	if c.newer.limiters == nil {
		c.newer.limiters = make(map[uint64]localLimiter)
	}
	c.newer.limiters[key] = l
	c.newer.restoredAt = max(c.newer.restoredAt, l.expiresAt)
}

// forgetRestored frees the generations that hold only restored limiters. The newer one has to wait
// for the older, whose outdated entries it hides.
func (c *limiterCache) forgetRestored(now int64) {
	if c.older.restoredAt > now {
		return
	}
	c.older = generation{}
	if c.newer.restoredAt <= now {
		c.newer = generation{}
	}
}
