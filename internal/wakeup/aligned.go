package wakeup

import "time"

// UntilNext returns the time until the wall clock next shows a multiple of interval. Waking a process
// costs more than most periodic chores do. Chores that sleep for this long share one wake-up, with each
// other and with the messages that such chores on other nodes send.
func UntilNext(interval time.Duration) time.Duration {
	return interval - time.Duration(time.Now().UnixNano())%interval
}
