package limiter

import (
	"encoding/binary"
	"math"

	"github.com/sluicedb/sluice/engine/rule"
)

// A limiter is stored as a value and an expiry time. Most fit one of the
// compact forms in compact.go, which set the top bit of the value's last byte.
// Any limiter fits the general form:
//
//	ring of hits | earlier usages | trailer of uvarints | size of the trailer (1 byte, below 128)
//
// The trailer's fields are listed in packTrailer; zeros at its end are left
// out. The ring comes first so that a call can change it in place, whatever the
// trailer's size.
const maxTrailerSize = 127

// Load sets the limiter to a stored one, or to a new one if value is empty. The limiter keeps using
// value, and writes to it when it is charged. expected is the rule that probably stored it, or nil.
// A right guess saves work, and a wrong one does no harm.
func (l *Limiter) Load(value []byte, expiresAt int64, expected *Rule) {
	l.state, l.rule, l.changed = state{}, nil, false
	l.earlier, l.earlierChanged = l.earlier[:0], false
	switch {
	case len(value) == 0:
	case IsCompact(value):
		l.loadCompact(unpack(value, expected), expiresAt)
	default:
		l.loadGeneral(value)
	}
}

// Detach copies what the limiter still shares with the loaded value, so that it can be stored under
// another key.
func (l *Limiter) Detach() {
	if l.hits.capacity() > 0 {
		l.resizeRing(l.hits.capacity())
	}
}

// Pack works out the stored form, and returns its size.
func (l *Limiter) Pack() int {
	l.packEarlier()
	if l.algorithm != rule.Log && l.receipts.until == 0 {
		l.hits.ring = nil
		if l.rule != nil && l.blockedUntil <= l.now && len(l.earlier) == 0 && l.packUsage() {
			return l.packedSize
		}
		l.hits, l.withoutID = hits{}, 0
	}
	if l.hits.count < l.hits.capacity()/4 {
		l.resizeRing(2 * l.hits.count)
	}
	l.packTrailer()
	return len(l.hits.ring) + len(l.packedEarlier) + l.packedSize
}

// CopyTo writes the stored form that Pack has prepared. value may be at a new address, but must
// start with as many of the loaded bytes as fit.
func (l *Limiter) CopyTo(value []byte) {
	if l.hits.detached {
		copy(value, l.hits.ring)
	}
	rest := value[len(l.hits.ring):]
	copy(rest[copy(rest, l.packedEarlier):], l.packed[:l.packedSize])
}

// Written returns the span of the packed value that may differ from the loaded value, not counting
// the trailer. If only the trailer differs, from is greater than to.
func (l *Limiter) Written() (from, to int) {
	switch h := &l.hits; {
	case h.detached || len(h.ring) == 0 || l.earlierChanged:
		return 0, math.MaxInt
	case h.writtenTo == 0:
		return len(h.ring), 0
	default:
		return h.writtenFrom, h.writtenTo
	}
}

func (l *Limiter) packTrailer() {
	trailer := appendUvarints(l.packed[:0], uint64(l.algorithm), uint64(l.period),
		uint64(l.chargedAt), uint64(l.restoredAt-l.chargedAt))
	if l.algorithm == rule.Bucket {
		trailer = appendUvarints(trailer, l.level.high, l.level.low)
	} else {
		trailer = appendUvarints(trailer, uint64(l.previous), uint64(l.current))
	}
	rest := [...]uint64{
		uint64(l.hits.head), uint64(l.hits.count), l.hits.base,
		uint64(l.blockedUntil), l.receipts.epoch, uint64(l.receipts.until), uint64(l.withoutID), uint64(len(l.packedEarlier)),
	}
	used := len(rest)
	for used > 0 && rest[used-1] == 0 {
		used--
	}
	trailer = appendUvarints(trailer, rest[:used]...)
	for len(trailer) > 0 && trailer[len(trailer)-1] == 0 {
		trailer = trailer[:len(trailer)-1]
	}
	l.packedSize = len(append(trailer, byte(len(trailer))))
}

func (l *Limiter) loadGeneral(value []byte) {
	end := len(value) - 1
	start := end - int(value[end])
	trailer := uvarints{data: value[start:end]}
	l.algorithm, l.period, l.chargedAt = rule.Algorithm(trailer.next()), trailer.nextInt(), trailer.nextInt()
	l.restoredAt = l.chargedAt + trailer.nextInt()
	if l.algorithm == rule.Bucket {
		l.level = uint128{trailer.next(), trailer.next()}
	} else {
		l.previous, l.current = trailer.nextInt(), trailer.nextInt()
	}
	l.hits = hits{ring: value[:start], head: int(trailer.next()), count: int(trailer.next()), base: trailer.next()}
	l.blockedUntil = trailer.nextInt()
	l.receipts = receipts{trailer.next(), trailer.nextInt()}
	l.withoutID = trailer.nextInt()
	if size := min(trailer.next(), uint64(start)); size > 0 {
		l.hits.ring = value[:start-int(size)]
		l.loadEarlier(value[len(l.hits.ring):start])
	}
}

func appendUvarints(to []byte, values ...uint64) []byte {
	for _, value := range values {
		to = binary.AppendUvarint(to, value)
	}
	return to
}

// uvarints reads one number after another from data. Past its end, it reads zeros.
type uvarints struct {
	data []byte
	at   int
}

func (u *uvarints) next() (value uint64) {
	// Unlike binary.Uvarint, this loop is short enough to inline. It does not check for overflow,
	// which Valid has ruled out.
	for shift := uint(0); u.at < len(u.data); shift += 7 {
		part := u.data[u.at]
		u.at++
		value |= uint64(part&0x7f) << (shift % 64)
		if part < 0x80 {
			break
		}
	}
	return value
}

func (u *uvarints) nextInt() int64 { return int64(u.next()) }
