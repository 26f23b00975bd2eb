package memory

import "sync"

// PageSize is the size of a Page in bytes.
const PageSize = 64 << 10

// A Page is memory that must hold no Go pointers.
type Page = [PageSize]byte

const (
	// Pages are mapped a region at a time, which keeps mappings few and lets
	// the kernel back them with huge pages.
	regionSize = 64 << 20

	// Trim keeps this many pages, so that a keyspace of steady size does not
	// hand the same memory back and forth.
	sparePages = 64
)

// pool is shared by the whole process: what one shard frees, another reuses.
var pool struct {
	sync.Mutex
	resident []*Page // freed, and still backed by memory
	regions  []*region
	unused   []byte // the rest of the newest region
	backed   int    // pages that are in use or resident
	total    int64  // as given to Confine, or 0
}

// NewPage returns a page with arbitrary contents.
func NewPage() *Page {
	pool.Lock()
	defer pool.Unlock()
	if len(pool.resident) > 0 {
		return pop(&pool.resident)
	}
	countPages(1)
	// Filling one region at a time lets each have huge pages again as soon as it can.
	for _, region := range pool.regions {
		if len(region.released) > 0 {
			return region.fillHole()
		}
	}
	if len(pool.unused) == 0 {
		added := mapRegion(regionSize)
		pool.regions, pool.unused = append(pool.regions, added), added.memory
	}
	page := (*Page)(pool.unused)
	pool.unused = pool.unused[PageSize:]
	return page
}

// FreePage makes a page available for reuse.
func FreePage(page *Page) {
	pool.Lock()
	defer pool.Unlock()
	pool.resident = append(pool.resident, page)
}

// Trim hands up to limit free pages back to the system.
func Trim(limit int) {
	for range limit {
		pool.Lock()
		if len(pool.resident) <= sparePages {
			pool.Unlock()
			return
		}
		page := pop(&pool.resident)
		region := regionOf(pool.regions, page)
		region.addHole()
		pool.Unlock()

		// A shard that needs a page must not wait for this system call.
		advise(page[:], releaseAdvice)

		pool.Lock()
		region.released = append(region.released, page)
		countPages(-1)
		pool.Unlock()
	}
}

func pop(pages *[]*Page) *Page {
	last := len(*pages) - 1
	page := (*pages)[last]
	*pages = (*pages)[:last]
	return page
}
