package shard

import "golang.org/x/sys/unix"

// On macOS this clock goes on while the machine sleeps, unlike the one that Go reads.
const uptimeClock = unix.CLOCK_MONOTONIC_RAW

func bootID() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid")
	return id
}

// On macOS, Go has no system call that tells whether the wall clock is synchronized.
func isUnsynchronized() bool { return false }
