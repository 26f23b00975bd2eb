package shard

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const uptimeClock = unix.CLOCK_BOOTTIME

func bootID() string {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return ""
	}
	// A container can have an uptime of its own. Most kernels that lack this file have no such containers.
	offsets, _ := os.ReadFile("/proc/self/timens_offsets")
	return strings.Join(strings.Fields(string(id)+string(offsets)), " ")
}

// isUnsynchronized goes by the kernel's bound on the clock's error, as timedatectl does. The bound stays
// at its maximum until an NTP daemon has set the clock. With no modes, adjtimex only reads.
func isUnsynchronized() bool {
	const unknownErrorMicros = 16_000_000
	var state unix.Timex
	_, err := unix.Adjtimex(&state)
	return err == nil && state.Maxerror >= unknownErrorMicros
}
