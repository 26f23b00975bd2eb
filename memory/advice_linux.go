package memory

import "golang.org/x/sys/unix"

const (
	// Lookups land on random pages, so without huge pages most of them would miss the TLB.
	regionAdvice = unix.MADV_HUGEPAGE
	// The kernel turns a range into a huge page even if most of it was handed back, which takes
	// that memory again. So a region with holes must not have huge pages.
	sparseAdvice  = unix.MADV_NOHUGEPAGE
	releaseAdvice = unix.MADV_DONTNEED
)
