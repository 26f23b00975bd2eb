package region

import (
	"slices"
	"strings"
	"time"
)

// A keyQueue has the keys of the tallies that wait to be sent to a region, each once.
type keyQueue struct {
	keys []string
	// listed has the same keys as a set. It is made only when a second list is added,
	// which never happens to a link that keeps up.
	listed map[string]struct{}
	// since is the time of the oldest change.
	since time.Time
	// taken is when the queue was last emptied.
	taken time.Time
}

func (q *keyQueue) len() int { return len(q.keys) }

func (q *keyQueue) add(keys []string, since time.Time) {
	if len(keys) == 0 {
		return
	}
	if len(q.keys) == 0 {
		// Other links have the same list, so appending must copy it.
		q.keys, q.since = slices.Clip(keys), since
		return
	}
	if since.Before(q.since) {
		q.since = since
	}
	if q.listed == nil {
		q.listed = make(map[string]struct{}, len(q.keys)+len(keys))
		for _, key := range q.keys {
			q.listed[key] = struct{}{}
		}
	}
	for _, key := range keys {
		if _, found := q.listed[key]; !found {
			// A key that waits long must not keep alive the whole block that its stripe copied it to.
			key = strings.Clone(key)
			q.listed[key], q.keys = struct{}{}, append(q.keys, key)
		}
	}
}
