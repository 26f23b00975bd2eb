package client

import "hash/maphash"

// digestCall hashes a call's ID with its limiter. As on the server, an adjustment and a take may
// have the same ID without being repeats of each other.
func digestCall(target limiterID, id string, action action) uint64 {
	type callID struct {
		limiterID
		id       string
		settling bool
	}
	return maphash.Comparable(digestSeed, callID{target, id, action == adjusting})
}

// remembersCall reports whether a call with this ID was charged here a short while ago. The caller
// holds the mutex.
func (f *fallback) remembersCall(target limiterID, id string, action action, now int64) bool {
	if id == "" {
		return false
	}
	until, _ := f.chargedIDs.Peek(digestCall(target, id, action))
	return until > now
}

// hasCharged reports whether a call repeats one that was charged in an outage. Such charges are
// reported in a sum, without their IDs, so the server would not recognise the repeat. The caller
// must therefore ask it for no tokens.
func (f *fallback) hasCharged(target limiterID, id string, action action) bool {
	if id == "" {
		return false
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.remembersCall(target, id, action, unixMilliseconds(clock()))
}
