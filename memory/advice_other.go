//go:build !linux

package memory

import "golang.org/x/sys/unix"

const (
	regionAdvice  = unix.MADV_RANDOM
	sparseAdvice  = regionAdvice
	releaseAdvice = unix.MADV_FREE
)
