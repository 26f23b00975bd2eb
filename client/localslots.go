package client

import "github.com/tidwall/btree"

// localSlots are the taken slots of one concurrency limit, as far as this client knows them.
type localSlots struct {
	// ends and byEnd have the slots of this client's own holders, by holder and in the order in
	// which they end.
	ends  map[string]clockTime
	byEnd *btree.BTreeG[heldSlot]
	// others is how many slots other clients had when the server last answered. They count as taken
	// until othersEnd, when the last of them would expire.
	others    int64
	othersEnd clockTime
}

type heldSlot struct {
	end    clockTime
	holder string
}

func (a heldSlot) less(b heldSlot) bool {
	return a.end < b.end || a.end == b.end && a.holder < b.holder
}

// remove frees a holder's slot. It returns when the slot would have ended, or 0 if there was none.
func (s *localSlots) remove(holder string) clockTime {
	end := s.ends[holder]
	delete(s.ends, holder)
	s.byEnd.Delete(heldSlot{end, holder})
	return end
}

func (s *localSlots) give(holder string, end clockTime) {
	s.remove(holder)
	s.ends[holder] = end
	s.byEnd.Set(heldSlot{end, holder})
}

// count frees the slots that have ended, and returns how many are still taken.
func (s *localSlots) count(now clockTime) int64 {
	for {
		first, found := s.byEnd.Min()
		if !found || first.end > now {
			break
		}
		s.remove(first.holder)
	}
	if s.othersEnd <= now {
		s.others = 0
	}
	return int64(len(s.ends)) + s.others
}

// span returns when the first and the last of the taken slots end.
func (s *localSlots) span() (first, last clockTime) {
	first = Never
	if s.others > 0 {
		first, last = s.othersEnd, s.othersEnd
	}
	if earliest, taken := s.byEnd.Min(); taken {
		latest, _ := s.byEnd.Max()
		first, last = min(first, earliest.end), max(last, latest.end)
	}
	return first, last
}

// slotsOf returns a key's slots, and adds an entry if there is none. The caller holds the mutex.
func (f *fallback) slotsOf(key uint64) *localSlots {
	held, found := f.slots.Get(key)
	if !found {
		held = &localSlots{ends: map[string]clockTime{}, byEnd: btree.NewBTreeGOptions(heldSlot.less, btree.Options{NoLocks: true})}
		f.slots.Add(key, held)
	}
	return held
}

// rememberSlots keeps the server's decision on an Acquire.
func (f *fallback) rememberSlots(key uint64, slots Slots, holder string, d Decision) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	held, now := f.slotsOf(key), clock()
	held.remove(holder)
	if d.Allowed {
		held.give(holder, now+slots.Lifetime)
	}
	held.count(now) // frees the slots that have ended
	held.others = max(0, d.Limit-d.Remaining-int64(len(held.ends)))
	held.othersEnd = timeAfter(now, d.Reset)
}

// acquire decides on a slot in an outage. If it gives one, it queues request to be sent when the
// server is back.
func (f *fallback) acquire(key uint64, slots Slots, holder string, request call, outage error) Decision {
	if slots.OnFailure != FailLocal {
		return f.uncounted(slots.OnFailure, outage)
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	held, now := f.slotsOf(key), clock()
	d := Decision{Source: FailedLocal, Limit: shareOf(slots.Max, slots.Share), Outage: outage}
	free := func() int64 {
		inAll := slots.Max - held.count(now)
		return max(0, min(inAll, d.Limit-int64(len(held.ends))))
	}
	d.Allowed = free() > 0 || held.ends[holder] != 0
	if d.Allowed {
		held.give(holder, now+slots.Lifetime)
		f.unreportedFor(key).queue(holder, request, unixMilliseconds(now+slots.Lifetime))
	}
	first, last := held.span()
	d.Remaining = free()
	d.Reset = timeLeft(last, now)
	if !d.Allowed {
		d.Wait = timeLeft(first, now)
	}
	return d
}

// release frees a holder's slot, and reports whether it had one.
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
