package table

import (
	"hash/maphash"
	"unsafe"
)

// The seed is random because end users choose the keys, and must not be able to make them collide.
var seed = maphash.MakeSeed()

// A Probe is a key's hash and perhaps its place in the table, computed ahead of the lookup.
type Probe struct {
	hash uint64
	// guess is where the record probably is. Find checks it, so it may be stale.
	guess ref
}

const noGuess = ^ref(0)

// ProbeFor returns the Probe for key.
func ProbeFor(key []byte) Probe { return Probe{maphash.Bytes(seed, key), noGuess} }

// Hash returns the key's hash.
func (p Probe) Hash() uint64 { return p.hash }

// Choose picks one of count tables for the key. It uses bits of the hash that a table ignores, so
// the keys of each table stay evenly spread.
func (p Probe) Choose(count int) int { return int(uint16(p.hash>>32)) * count >> 16 }

// Probe returns the Probe for the entry's key.
func (e *Entry) Probe() Probe { return Probe{e.hash, e.ref} }

// stride is how many lookups are prepared at a time. The processor can wait
// for about three times as many cache lines at once.
const stride = 8

// Prefetch speeds up a run of lookups. Call it before each one, with that lookup's index in probes.
// On its own a lookup waits for two cache misses in turn, one for its group and one for its record.
// Prefetch has the processor load both while earlier calls run.
func (t *Table) Prefetch(probes []Probe, next int) {
	if next%stride == 0 {
		t.prefetchAhead(probes, next)
	}
}

// PrefetchGroup starts to load the index group of one key, which is all that adding the key needs.
func (t *Table) PrefetchGroup(probe Probe) {
	if t.count > 0 {
		prefetch([]unsafe.Pointer{unsafe.Pointer(t.index.home(probe.hash))})
	}
}

// PrefetchRecord starts to load a key's record, and returns a Probe that points to it. Call it a
// while after PrefetchGroup, since it reads the group.
func (t *Table) PrefetchRecord(probe Probe) Probe {
	probes := [1]Probe{probe}
	if t.count > 0 {
		t.prefetchRecords(probes[:], false)
	}
	return probes[0]
}

// prefetchAhead runs a pipeline of three stages, each on its own stride of the coming lookups. It
// loads the home groups of the farthest, the records of the next, and the records in overflow
// groups of the nearest. The first call of a run fills the pipeline.
func (t *Table) prefetchAhead(probes []Probe, next int) {
	const fitsInCache = 1024 // records
	if t.count <= fitsInCache {
		return
	}
	probes = probes[next:]
	part := func(n int) []Probe { return probes[min(n*stride, len(probes)):min((n+1)*stride, len(probes))] }
	if next == 0 {
		t.prefetchGroups(probes[:min(3*stride, len(probes))])
		t.prefetchRecords(part(0), false)
		t.prefetchRecords(part(1), false)
		t.prefetchRecords(part(0), true)
	}
	t.prefetchRecords(part(1), true)
	t.prefetchRecords(part(2), false)
	t.prefetchGroups(part(3))
}

func (t *Table) prefetchGroups(probes []Probe) {
	var lines [3 * stride]unsafe.Pointer
	for i := range probes {
		lines[i] = unsafe.Pointer(t.index.home(probes[i].hash))
	}
	prefetch(lines[:len(probes)])
}

// prefetchRecords looks for each key's tag in its home group, or in the first overflow group if
// overflow is set. On a match it sets the probe's guess and prefetches that record. Otherwise it
// prefetches the next group of the chain.
func (t *Table) prefetchRecords(probes []Probe, overflow bool) {
	var lines [2 * stride]unsafe.Pointer
	count := 0
	for i := range probes {
		probe := &probes[i]
		if probe.guess != noGuess {
			continue
		}
		group := t.index.home(probe.hash)
		if overflow {
			group = t.index.next(group)
			if group == nil {
				continue
			}
		}
		if matches := group.match(tagOf(probe.hash)); matches != 0 {
			probe.guess = group.refs[matches.first()]
			if record := t.slabs.record(probe.guess); len(record) > cacheLine {
				record.prefetch()
			} else {
				lines[count], lines[count+1] = unsafe.Pointer(&record[0]), unsafe.Pointer(&record[len(record)-1])
				count += 2
			}
		} else {
			lines[count] = unsafe.Pointer(t.index.next(group))
			count++
		}
	}
	prefetch(lines[:count])
}

const cacheLine = 64

// prefetch starts to load a record, or the first kilobyte of a large one. One cache line would not
// do, because a lookup compares the whole key.
func (r record) prefetch() {
	var lines [16]unsafe.Pointer
	count := min(len(lines), (len(r)+2*cacheLine-2)/cacheLine)
	for i := range count {
		lines[i] = unsafe.Pointer(&r[min(i*cacheLine, len(r)-1)])
	}
	prefetch(lines[:count])
}
