package shard

// A caller's scripts must run in their order, so one that waited for a busy shard would keep its core
// idle. On a lone node it is deferred instead, with the rest of its caller's calls, and is tried again
// after the batch's other callers.

// A callRange is a batch's calls from first up to, but not including, end.
type callRange struct {
	first, end int
	// ranAlone is the value that Batch.ranAlone had when the range was deferred.
	ranAlone int
}

// mayDefer reports whether the call at index may be deferred. A call that has been deferred once may
// be so again only if another has run since. Otherwise it waits for its shard, so that the batch makes
// progress.
func (s *callRange) mayDefer(index, ranAlone int) bool {
	return index > s.first || ranAlone != s.ranAlone
}

// deferCalls defers a call and the later calls of its caller, up to limit. It returns the index after
// them.
func (b *Batch) deferCalls(index, limit int) (end int) {
	caller := b.calls[index].caller
	end = limit
	if b.calls[limit-1].caller != caller {
		end = index
		for b.calls[end].caller == caller {
			end++
		}
	}
	b.deferred = append(b.deferred, callRange{index, end, b.ranAlone})
	return end
}
