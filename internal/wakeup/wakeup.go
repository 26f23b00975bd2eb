// Package wakeup lets one goroutine tell another that there is work, without waiting for it. It also
// lets periodic chores wake together.
package wakeup

// A Signal is a channel that holds at most one wake-up. The goroutine that does the work receives
// from it. Wake-ups that are sent while it is busy merge into one, so it must look for all the work
// that is waiting each time it wakes.
type Signal chan struct{}

// NewSignal returns a Signal with no wake-up pending.
func NewSignal() Signal { return make(Signal, 1) }

// Send leaves a wake-up for the receiver, unless one is pending already. It never blocks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}
