package replica

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluicedb/sluice/shard"
)

// ReadingLifetime is how long a reading of another node's wall clock may be used.
const ReadingLifetime = time.Second

// Agree returns the times that no majority of the members rules out, or false if too few have
// been heard. That is the median when all three of three have answered, and the range between
// their clocks when two have. The readings must be as of one instant.
func Agree(readings []shard.Span, members int) (agreed shard.Span, found bool) {
	majority := members/2 + 1
	if len(readings) < majority {
		return agreed, false
	}
	sorted := slices.Clone(readings)
	slices.SortFunc(sorted, func(a, b shard.Span) int { return cmp.Compare(b.Earliest, a.Earliest) })
	agreed = sorted[majority-1]
	slices.SortFunc(sorted, func(a, b shard.Span) int { return cmp.Compare(a.Latest, b.Latest) })
	agreed.Latest = sorted[majority-1].Latest
	return agreed, true
}

// resumeAt returns the time from which a group goes on when no running node knows its time, as after a
// restart of all nodes. Everything since the recorded time counts as downtime and refills quotas, so
// no single clock may choose the result. While patient is set, it waits for a majority that agrees
// closely.
func resumeAt(recorded time.Duration, readings []shard.Span, members int, patient bool) (at time.Duration, found bool) {
	// A clock that is this far behind the log is known to be wrong.
	const clearlyBehind = time.Minute
	agreed, found := Agree(readings, members)
	switch {
	case found && agreed.Latest-agreed.Earliest <= shard.MostSlewed:
		return max(recorded, agreed.Earliest), true
	case patient:
		return 0, false
	case len(readings) == 1 && recorded != 0:
		return recorded, true
	case !found:
		agreed, _ = Agree(readings, len(readings))
	}
	if agreed.Earliest < recorded-clearlyBehind {
		return max(recorded, agreed.Latest), true
	}
	return max(recorded, agreed.Earliest), true
}
