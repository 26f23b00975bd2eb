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
