package memory

import (
	"fmt"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A region is one mapping of pages. It may use huge pages only while none of its pages has been
// handed back to the system.
type region struct {
	memory []byte
	// released are its pages that were freed, and handed back to the system.
	released []*Page
	// holes counts the released pages, and those that Trim is about to release.
	holes int
}

func mapRegion(size int) *region {
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		panic(fmt.Errorf("memory: map %d bytes: %w", size, err))
	}
	advise(memory, regionAdvice)
	return &region{memory: memory}
}

func regionOf(regions []*region, page *Page) *region {
	return regions[slices.IndexFunc(regions, func(r *region) bool {
		return uintptr(unsafe.Pointer(page))-uintptr(unsafe.Pointer(&r.memory[0])) < uintptr(len(r.memory))
	})]
}

// addHole must be called before one of the region's pages is handed back to the system.
func (r *region) addHole() {
	r.holes++
	if r.holes == 1 {
		advise(r.memory, sparseAdvice)
	}
}

// fillHole returns one of the released pages.
func (r *region) fillHole() *Page {
	r.holes--
	if r.holes == 0 {
		advise(r.memory, regionAdvice)
	}
	return pop(&r.released)
}

func advise(memory []byte, advice int) {
	// A kernel may refuse advice. The memory then stays as it is, and is still usable.
	_ = unix.Madvise(memory, advice)
}
