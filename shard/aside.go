package shard

// A caller's scripts run in their order, so one that waited for a busy shard would
// keep its core idle. On a lone node it steps aside instead, with the rest of its
// caller's calls, and is tried again after the batch's other callers.

// A span is the calls from first up to, but not including, end.
type span struct {
	first, end int
	// ranAlone is the batch's count when the span stepped aside.
	ranAlone int
}

// mayStepAside is false for a call that has done so, if nothing has run since. It then waits for its shard.
func (s *span) mayStepAside(index, ranAlone int) bool {
	return index > s.first || ranAlone != s.ranAlone
}

// stepAside queues a call and those of its caller after it, and returns where they end.
func (b *Batch) stepAside(index, limit int) (end int) {
	caller := b.calls[index].caller
	if end = limit; b.calls[limit-1].caller != caller {
		for end = index; b.calls[end].caller == caller; {
			end++
		}
	}
	b.aside = append(b.aside, span{index, end, b.ranAlone})
	return end
}
