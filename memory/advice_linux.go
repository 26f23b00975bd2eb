package memory

import "golang.org/x/sys/unix"

const (
	// Lookups land on random pages, so with small ones most would miss the TLB.
	regionAdvice = unix.MADV_HUGEPAGE
	// The kernel makes a huge page of a range even if most of it was handed back, which takes that memory again.
	sparseAdvice  = unix.MADV_NOHUGEPAGE
	releaseAdvice = unix.MADV_DONTNEED
)
