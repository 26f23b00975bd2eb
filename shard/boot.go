package shard

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A boot is one run of a machine, from its start to its shutdown.
type boot struct {
	// id is empty if the system does not tell it.
	id string
	// uptime counts sleep too, and no one can set it.
	uptime func() time.Duration
	// isUnsynchronized reports whether the system says that nothing, such as NTP, keeps its wall clock right.
	isUnsynchronized func() bool
}

var thisBoot = sync.OnceValue(func() *boot { return &boot{bootID(), uptime, isUnsynchronized} })

func uptime() time.Duration {
	var since unix.Timespec
	_ = unix.ClockGettime(uptimeClock, &since) // it fails only for a clock that the system lacks
	return time.Duration(since.Nano())
}
