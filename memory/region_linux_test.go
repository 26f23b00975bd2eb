package memory

import (
	"bytes"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// MADV_COLLAPSE does at once what the kernel's khugepaged does in time.
func TestFreedPagesDoNotComeBackAsHugePages(t *testing.T) {
	// This takes all free pages, and all those of one more region.
	var pages []*Page
	for mapped := len(pool.regions); len(pool.regions) == mapped || len(pool.unused) > 0; {
		pages = append(pages, NewPage())
	}
	defer func() {
		for _, page := range pages {
			FreePage(page)
		}
	}()
	const size, keepEvery = 16 << 20, 32
	region := pool.regions[len(pool.regions)-1]
	memory := region.memory[:size]
	copy(memory, bytes.Repeat([]byte{1}, size))
	collapse := func() error { return unix.Madvise(memory, unix.MADV_COLLAPSE) }
	if err := collapse(); err != nil {
		t.Skip("this kernel makes no huge pages on request:", err)
	}

	var freed []*Page
	for i := range size / PageSize {
		if page := (*Page)(memory[i*PageSize:]); i%keepEvery != 0 {
			freed = append(freed, page)
			FreePage(page)
		}
	}
	pages = slices.DeleteFunc(pages, func(page *Page) bool { return slices.Contains(freed, page) })
	Trim(len(freed))
	_ = collapse() // which the kernel should refuse
	assert.LessOrEqual(t, residentSize(t, memory), size/keepEvery+sparePages*PageSize)

	for range freed {
		pages = append(pages, NewPage())
	}
	assert.NotErrorIs(t, collapse(), unix.EINVAL, "a region that is in use again may have no huge pages")
}

func residentSize(t *testing.T, memory []byte) (size int) {
	states := make([]byte, len(memory)/unix.Getpagesize())
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&memory[0])), uintptr(len(memory)), uintptr(unsafe.Pointer(&states[0])))
	require.Zero(t, errno)
	for _, state := range states {
		size += int(state&1) * unix.Getpagesize()
	}
	return size
}
