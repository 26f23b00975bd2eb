package process

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// Cores is a set of CPU numbers.
type Cores []int

// AllowedCores returns the first count cores that this program may run on.
func AllowedCores(count int) (Cores, error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return nil, os.NewSyscallError("sched_getaffinity", err)
	}
	if allowed.Count() < count {
		return nil, fmt.Errorf("%d cores are needed, but only %d can be used", count, allowed.Count())
	}
	var cores Cores
	for core := 0; len(cores) < count; core++ {
		if allowed.IsSet(core) {
			cores = append(cores, core)
		}
	}
	return cores, nil
}

// Confine moves every thread of this program to the given cores. Threads and
// children that it starts afterwards inherit them.
func Confine(cores Cores) error {
	var set unix.CPUSet
	for _, core := range cores {
		set.Set(core)
	}
	threads, err := os.ReadDir("/proc/self/task")
	if err != nil {
		return err
	}
	for _, thread := range threads {
		id, err := strconv.Atoi(thread.Name())
		if err != nil {
			return err
		}
		if err := unix.SchedSetaffinity(id, &set); err != nil && !errors.Is(err, unix.ESRCH) {
			return os.NewSyscallError("sched_setaffinity", err)
		}
	}
	return nil
}

// OwnCPUTime returns the user and system time of all this program's threads.
func OwnCPUTime() time.Duration {
	var spent unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &spent) // every Linux has this clock
	return time.Duration(spent.Nano())
}
