package client

import "time"

// clockOrigin is the zero of the client's clock. Measuring from it reads only the monotonic clock,
// which takes half as long as time.Now.
var clockOrigin = time.Now()

// A clockTime is an instant on the client's monotonic clock, given as the time since clockOrigin.
type clockTime = time.Duration

func clock() clockTime { return time.Since(clockOrigin) }

// timeAfter returns the instant at which a wait ends, which is Never for an endless one.
func timeAfter(now clockTime, wait time.Duration) clockTime { return now + min(wait, Never-now) }

func timeLeft(until, now clockTime) time.Duration {
	if until == Never {
		return Never
	}
	return max(0, until-now)
}

// unixMilliseconds converts to the time that the algorithms take. Unlike the wall clock it never
// runs backwards, which they require.
func unixMilliseconds(at clockTime) int64 { return clockOrigin.Add(at).UnixMilli() }
