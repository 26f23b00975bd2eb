package client

import "hash/maphash"

// digestCall keeps an adjustment's ID apart from a take's, as the server does.
func digestCall(a account, id string, action action) uint64 {
	type callID struct {
		account
		id       string
		settling bool
	}
	return maphash.Comparable(digestSeed, callID{a, id, action == adjusting})
}

// remembersCall reports whether a call with this ID was charged here a short while ago. It needs the mutex.
func (f *fallback) remembersCall(a account, id string, action action, now int64) bool {
	if id == "" {
		return false
	}
	until, _ := f.repeatableUntil.Peek(digestCall(a, id, action))
	return until > now
}

// hasCharged reports whether a call repeats one that was charged in an outage.
// The server hears of those in a sum, without their IDs, so it must be asked for
// no tokens or it would charge the call again.
func (f *fallback) hasCharged(a account, id string, action action) bool {
	if id == "" {
		return false
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.remembersCall(a, id, action, unixMilliseconds(clock()))
}
