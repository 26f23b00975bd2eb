// Package memory hands out pages from outside the Go heap, and counts memory
// against a limit.
//
// Keys live in such pages for two reasons: the collector has nothing to scan,
// and it does not size its garbage allowance by them, which would let the
// process grow to twice its data.
package memory

import "sync/atomic"

// A Budget counts bytes against a limit. It is safe for concurrent use.
//
// It refuses nothing by itself. Callers that are about to need more memory ask Exhausted first, so
// work that must not fail can always go on.
type Budget struct {
	limit     int64
	used      atomic.Int64
	shortages atomic.Int64
}

// NewBudget returns an unused budget of limit bytes.
func NewBudget(limit int64) *Budget { return &Budget{limit: limit} }

// Limit returns the size of the budget.
func (b *Budget) Limit() int64 { return b.limit }

// Used returns the bytes that are charged.
func (b *Budget) Used() int64 { return b.used.Load() }

// Exhausted reports whether the limit is reached.
func (b *Budget) Exhausted() bool { return b.used.Load() >= b.limit }

// Charge counts bytes as used, or as freed when negative.
func (b *Budget) Charge(bytes int) { b.used.Add(int64(bytes)) }

// NoteShortage counts one occasion on which work went without the memory that it wanted.
func (b *Budget) NoteShortage() { b.shortages.Add(1) }

// Shortages returns how often NoteShortage has been called.
func (b *Budget) Shortages() int64 { return b.shortages.Load() }

// HeapCost returns what bytes on the Go heap cost the process: the collector
// lets the heap grow to twice what is live.
func HeapCost(bytes int) int { return 2 * bytes }
