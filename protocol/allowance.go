package protocol

import "sync/atomic"

const (
	// A buffer is charged in steps of at least chargeStep bytes, so a buffer of the usual size is
	// never charged.
	chargeStep = 1 << 20
	// graceBytes is how much a reply may still take when the allowance is used up, so that a small
	// reply does not fail because of another client's large one.
	graceBytes = 64 << 10
)

// An Allowance bounds the buffers of several writers together. Each writer has an Allowance of its
// own, and all of those have the same Limit and share Used.
type Allowance struct {
	Limit int
	Used  *atomic.Int64

	charged int
}

// Left returns how much a writer whose buffer has this length may still add.
func (a *Allowance) Left(length int) int { return a.Limit - int(a.Used.Load()) - (length - a.charged) }

// Release gives back what the buffer was charged. Call it after emptying the buffer.
func (a *Allowance) Release() {
	if a.charged > 0 {
		a.Used.Add(-int64(a.charged))
		a.charged = 0
	}
}

// extend charges for a buffer of this length, and reports false if that would exceed the limit.
func (a *Allowance) extend(length int) bool {
	more := int64(length - a.charged)
	if more < chargeStep {
		return true
	}
	if a.Used.Add(more) > int64(a.Limit) {
		a.Used.Add(-more)
		return false
	}
	a.charged = length
	return true
}

// enlarge makes room for a large buffer to reach this length. If the allowance cannot cover that,
// it lowers the writer's limit instead.
func (w *Writer) enlarge(length int) {
	switch {
	case length > w.Limit:
	case !w.Allowance.extend(length):
		w.Limit = min(w.Limit, len(w.Buffer)+graceBytes)
	case length > cap(w.Buffer):
		// Doubling is needed because append grows a large slice in small steps, which would leave
		// four times its size as garbage.
		w.Buffer = append(make([]byte, 0, min(max(length, 2*len(w.Buffer)), w.Limit)+graceBytes), w.Buffer...)
	}
}
