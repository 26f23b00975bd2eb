package tally

import (
	"encoding/binary"
	"errors"

	"github.com/sluicedb/sluice/engine/limiter"
)

// Stored is a tally as it is kept and sent: its mark, and then its entries, each
// six little-endian words in the order of Entry.
type Stored []byte

const (
	markSize      = 8
	entrySize     = 48
	chargedOffset = 32
)

// ErrMalformed reports bytes that are not a tally.
var ErrMalformed = errors.New("not a tally of regions' usage")

var le = binary.LittleEndian

// Load reads a stored tally, or starts one if stored is empty. It leaves out
// the entries that have expired.
func (t *Tally) Load(stored Stored, now int64) error {
	if t.Clear(); len(stored) == 0 {
		return nil
	}
	if len(stored)%entrySize != markSize || len(stored) > markSize+maxEntries*entrySize {
		return ErrMalformed
	}
	t.Mark = le.Uint64(stored)
	for stored = stored[markSize:]; len(stored) > 0; stored = stored[entrySize:] {
		t.Entries = append(t.Entries, Entry{})
		e := &t.Entries[len(t.Entries)-1]
		e.load((*[entrySize]byte)(stored))
		if e.Start < 0 || e.End <= e.Start || e.End > 1<<60 || uint64(e.Charged) > limiter.MaxUsage || uint64(e.Refunded) > limiter.MaxUsage {
			return ErrMalformed
		}
		if e.expiresAt() <= now {
			t.Entries = t.Entries[:len(t.Entries)-1]
		}
	}
	return nil
}

// Size returns the size of the stored form.
func (t *Tally) Size() int { return markSize + entrySize*len(t.Entries) }

// CopyTo writes the stored form.
func (t *Tally) CopyTo(stored Stored) {
	le.PutUint64(stored, t.Mark)
	for i := range t.Entries {
		e, out := &t.Entries[i], (*[entrySize]byte)(stored[markSize+i*entrySize:])
		le.PutUint64(out[0:], e.Source)
		le.PutUint64(out[8:], e.Limit)
		le.PutUint64(out[16:], uint64(e.Start))
		le.PutUint64(out[24:], uint64(e.End))
		le.PutUint64(out[chargedOffset:], uint64(e.Charged))
		le.PutUint64(out[40:], uint64(e.Refunded))
	}
}

func (e *Entry) load(in *[entrySize]byte) {
	e.Source, e.Limit = le.Uint64(in[0:]), le.Uint64(in[8:])
	e.Start, e.End = int64(le.Uint64(in[16:])), int64(le.Uint64(in[24:]))
	e.Charged, e.Refunded = int64(le.Uint64(in[chargedOffset:])), int64(le.Uint64(in[40:]))
}

// ReportSize returns the size of what AppendReport appends, and the number of its entries.
func (s Stored) ReportSize(mode Mode) (size, entries int) {
	for at := markSize; at+entrySize <= len(s); at += entrySize {
		if mode.includes(originOf(le.Uint64(s[at:]))) {
			entries++
		}
	}
	return markSize + entries*entrySize, entries
}

// AppendReport appends what another region is told of the tally, in the stored form.
func (s Stored) AppendReport(report []byte, mode Mode) []byte {
	report = le.AppendUint64(report, uint64(mode))
	for at := markSize; at+entrySize <= len(s); at += entrySize {
		if mode.includes(originOf(le.Uint64(s[at:]))) {
			report = append(report, s[at:at+entrySize]...)
		}
	}
	return report
}

// Charge does in place what Add does in the usual case, where this region has an entry
// for the window and no entry has more refunds than charges. Otherwise it reports false,
// and changes nothing.
func (s Stored) Charge(limit uint64, now, tokens int64) bool {
	var own Stored
	var total int64
	for at := markSize; at+entrySize <= len(s); at += entrySize {
		var e Entry
		switch e.load((*[entrySize]byte)(s[at:])); {
		case e.Limit != limit || !e.Contains(now):
		case e.Refunded > e.Charged:
			return false
		case own == nil && e.Origin() == Here:
			own, total = s[at:], e.Charged+tokens
		}
	}
	if own == nil || uint64(total) > limiter.MaxUsage {
		return false
	}
	le.PutUint64(own[chargedOffset:], uint64(total))
	return true
}

// Mark returns Tally.Mark. The stored form must not be empty.
func (s Stored) Mark() uint64 { return le.Uint64(s) }

// SetMark replaces the mark.
func (s Stored) SetMark(mark uint64) { le.PutUint64(s, mark) }
