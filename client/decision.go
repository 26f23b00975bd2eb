package client

import (
	"fmt"
	"math"
	"time"

	"github.com/redis/rueidis"
)

// Never is a wait that does not end.
const Never = time.Duration(math.MaxInt64)

// A Source is who made a decision.
type Source uint8

const (
	// FromServer is a decision of the server.
	FromServer Source = iota
	// FromMemory is a decision that spent leased tokens, or repeated a denial of a moment ago. Its
	// Remaining and Reset do not show what other clients have done since.
	FromMemory
	// FailedLocal is a decision of this process's own limiter, in an outage.
	FailedLocal
	// FailedOpen allowed without counting, in an outage.
	FailedOpen
	// FailedClosed denied without counting, in an outage.
	FailedClosed
)

// A Decision answers a request for tokens.
type Decision struct {
	Allowed bool
	Source  Source
	// Limit is the capacity, and Remaining what could still be taken now. Both
	// are -1 if nothing was counted: for an unlimited subject, and after
	// failing open or closed.
	Limit, Remaining int64
	// Wait is the time until a denied call would pass, or Never. For an allowed
	// call it is the time to wait before acting, which is 0 unless the rule is leaky.
	Wait time.Duration
	// Reset is the time until the limiter is fully restored, or Never.
	Reset time.Duration
	// Outage is why the server did not decide, or nil. It wraps ErrUnavailable.
	Outage error

	// Name is the name of the limit that binds, if the call was under a policy.
	Name string
	// limits is a pointer so that decisions can be compared.
	limits *[]Decision
}

// Limits returns the decision of each limit, if the server has decided under a policy.
func (d Decision) Limits() []Decision {
	if d.limits == nil {
		return nil
	}
	return *d.limits
}

// Degraded reports whether a failure mode decided in the server's place.
func (d Decision) Degraded() bool { return d.Outage != nil }

// readGrant reads a decision, and also returns its first field. That is the number of tokens
// granted for RL.LEASE, and 1 or 0 for the other commands.
func readGrant(reply rueidis.RedisMessage) (granted int64, _ Decision, _ error) {
	var numbers [5]int64
	fields, err := reply.ToArray()
	if err != nil || len(fields) != len(numbers) {
		return 0, Decision{}, unexpectedReply(reply)
	}
	for i := range fields {
		if numbers[i], err = fields[i].ToInt64(); err != nil {
			return 0, Decision{}, unexpectedReply(reply)
		}
	}
	return numbers[0], Decision{
		Allowed: numbers[0] > 0, Limit: numbers[1], Remaining: numbers[2],
		Wait: duration(numbers[3]), Reset: duration(numbers[4]),
	}, nil
}

func readDecision(reply rueidis.RedisMessage) (Decision, error) {
	_, d, err := readGrant(reply)
	return d, err
}

func unexpectedReply(reply rueidis.RedisMessage) error {
	return fmt.Errorf("sluice: the reply is not a decision: %.200s", reply.String())
}

// duration converts a time from a reply. It returns Never for -1, and for a time that a Duration
// cannot hold.
func duration(milliseconds int64) time.Duration {
	if milliseconds < 0 || milliseconds > Never.Milliseconds() {
		return Never
	}
	return time.Duration(milliseconds) * time.Millisecond
}
