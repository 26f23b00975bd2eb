package client

import "github.com/tidwall/btree"

// holders are the slots of one key, as far as this client knows them.
type holders struct {
	// ends and byEnd have the slots of this client's own holders.
	ends  map[string]moment
	byEnd *btree.BTreeG[hold]
	// others is how many more were taken when the server last spoke. They count
	// as taken until othersEnd, when the last of them would free itself.
	others    int64
	othersEnd moment
}

type hold struct {
	end    moment
	holder string
}

func (a hold) less(b hold) bool { return a.end < b.end || a.end == b.end && a.holder < b.holder }

// remove returns the end of the holder's slot, or 0.
func (h *holders) remove(holder string) moment {
	end := h.ends[holder]
	delete(h.ends, holder)
	h.byEnd.Delete(hold{end, holder})
	return end
}

func (h *holders) give(holder string, end moment) {
	h.remove(holder)
	h.ends[holder] = end
	h.byEnd.Set(hold{end, holder})
}

// count frees the slots that have ended, and returns how many are still taken.
func (h *holders) count(now moment) int64 {
	for first, taken := h.byEnd.Min(); taken && first.end <= now; first, taken = h.byEnd.Min() {
		h.remove(first.holder)
	}
	if h.othersEnd <= now {
		h.others = 0
	}
	return int64(len(h.ends)) + h.others
}

// span returns when the first and the last of the taken slots end.
func (h *holders) span() (first, last moment) {
	first = Never
	if h.others > 0 {
		first, last = h.othersEnd, h.othersEnd
	}
	if earliest, taken := h.byEnd.Min(); taken {
		latest, _ := h.byEnd.Max()
		first, last = min(first, earliest.end), max(last, latest.end)
	}
	return first, last
}

// holdersOf needs the mutex.
func (f *fallback) holdersOf(key uint64) *holders {
	held, found := f.slots.Get(key)
	if !found {
		held = &holders{ends: map[string]moment{}, byEnd: btree.NewBTreeGOptions(hold.less, btree.Options{NoLocks: true})}
		f.slots.Add(key, held)
	}
	return held
}

// rememberSlots keeps the server's decision on an Acquire.
func (f *fallback) rememberSlots(key uint64, slots Slots, holder string, d Decision) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	held, now := f.holdersOf(key), clock()
	if held.remove(holder); d.Allowed {
		held.give(holder, now+slots.Lifetime)
	}
	held.count(now)
	held.others, held.othersEnd = max(0, d.Limit-d.Remaining-int64(len(held.ends))), after(now, d.Reset)
}

// acquire decides on a slot. If it gives one, the server will be sent request.
func (f *fallback) acquire(key uint64, slots Slots, holder string, request call, outage error) Decision {
	if slots.OnFailure != FailLocal {
		return f.uncounted(slots.OnFailure, outage)
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	held, now := f.holdersOf(key), clock()
	d := Decision{Source: FailedLocal, Limit: shareOf(slots.Max, slots.Share), Outage: outage}
	free := func() int64 {
		inAll := slots.Max - held.count(now)
		return max(0, min(inAll, d.Limit-int64(len(held.ends))))
	}
	if d.Allowed = free() > 0 || held.ends[holder] != 0; d.Allowed {
		held.give(holder, now+slots.Lifetime)
		f.debtOf(key).queue(holder, request, unixMilliseconds(now+slots.Lifetime))
	}
	first, last := held.span()
	if d.Remaining, d.Reset = free(), timeLeft(last, now); !d.Allowed {
		d.Wait = timeLeft(first, now)
	}
	return d
}

// release reports whether the holder had a slot.
func (f *fallback) release(key uint64, holder string) bool {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	held, found := f.slots.Peek(key)
	if !found {
		return false
	}
	end, now := held.remove(holder), clock()
	if held.count(now) == 0 {
		f.slots.Remove(key)
	}
	return end > now
}
