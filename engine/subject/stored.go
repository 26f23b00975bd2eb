package subject

import (
	"encoding/binary"

	"github.com/sluicedb/sluice/engine/field"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/rule"
)

// A record is stored as:
//
//	time of writing (48 bits) and two flags and the number of entries (8 bits)
//	extras, if that flag is set, in the order of encodeExtras
//	when reservations end (64 bits) and their list after its size, if that flag is set
//	entries
//
// An entry starts with a word of 32 bits: the code of its name, its kind and its
// form. Its running total follows if there are reservations, and then what its form has.
// So a usual limit takes 12 bytes.
const (
	headerSize = 7
	hasExtras  = 1 << 7
	hasHolds   = 1 << 6
	countMask  = hasHolds - 1

	formBits = 3
	kindBits = 32 - policy.CodeBits - formBits
)

// The forms of an entry.
const (
	unusedForm = iota
	// oneWordForm and twoWordForm hold a compact limiter of 8 or 16 bytes, which was charged at the
	// time of writing.
	oneWordForm
	twoWordForm
	// generalForm holds an expiry time, and then the size and bytes of any limiter.
	generalForm
	// spilledForm has an expiry time, and the number of the limiter's own key.
	spilledForm
)

var le = binary.LittleEndian

// encode appends the stored form, and returns when it may be forgotten.
func (r *Record) encode(out []byte) (_ []byte, expiresAt int64) {
	first := byte(len(r.entries))
	expiresAt = r.extrasUntil()
	if expiresAt > r.now || len(r.overrideID) > 0 {
		first |= hasExtras
	}
	if r.holdsUntil > r.now {
		first |= hasHolds
	}
	out = le.AppendUint64(out, uint64(r.now)<<8|uint64(first))[:len(out)+headerSize]
	if first&hasExtras != 0 {
		out = r.encodeExtras(out)
	}
	if first&hasHolds != 0 {
		out = field.AppendBytes(le.AppendUint64(out, uint64(r.holdsUntil)), r.inlineHolds)
		expiresAt = max(expiresAt, r.heldUntil())
	}
	for i := range r.entries {
		e := &r.entries[i]
		form := r.formOf(e)
		out = le.AppendUint32(out, (e.code<<kindBits|uint32(e.kind))<<formBits|form)
		if first&hasHolds != 0 {
			out = le.AppendUint64(out, uint64(e.total))
		}
		expiresAt = max(expiresAt, e.expiresAt)
		switch form {
		case oneWordForm:
			out = le.AppendUint64(out, le.Uint64(e.value))
		case twoWordForm:
			out = append(out, e.value...)
		case generalForm:
			out = field.AppendBytes(field.AppendNumbers(out, e.expiresAt), e.value)
		case spilledForm:
			out = field.AppendNumbers(out, e.expiresAt, int64(e.spill))
		}
	}
	return out, expiresAt
}

func (r *Record) formOf(e *entry) uint32 {
	switch {
	case e.expiresAt <= r.now:
		return unusedForm
	case e.spill != 0:
		return spilledForm
	case e.chargedAt != r.now:
		return generalForm
	}
	return uint32(len(e.value) / 8)
}

// extrasUntil returns when the last of the extras stops mattering.
func (r *Record) extrasUntil() int64 {
	until := max(r.blockedUntil, r.strikesUntil, r.receiptsUntil, r.tallyUntil, r.assignment.keptUntil)
	if len(r.grants) > 0 {
		until = max(until, r.grants[len(r.grants)-1].expiresAt)
	}
	return until
}

// Most subjects of a global policy have no extras but a tally. These are then the bytes
// before and after its expiry time, which are written and read in one step.
const (
	noFacts     = "\x00\x00"
	nothingElse = "\x00\x00\x00\x00\x00\x00"
)

func (x *extras) hasOnlyTally() bool {
	return x.assignment.keptUntil|x.blockedUntil|x.strikes|x.strikesUntil|x.receiptsUntil|int64(x.epoch) == 0 && len(x.overrideID)+len(x.grants) == 0
}

// encodeExtras appends the extras. The tally and the facts come first, so that ReadReport need read
// no further.
func (r *Record) encodeExtras(out []byte) []byte {
	out = field.AppendBytes(out, r.tally)
	if r.hasOnlyTally() {
		return append(binary.AppendUvarint(append(out, noFacts...), uint64(r.tallyUntil)), nothingElse...)
	}
	out = r.encodeFacts(out)
	out = field.AppendNumbers(out, r.tallyUntil, r.blockedUntil, r.strikes, r.strikesUntil, int64(r.epoch), r.receiptsUntil, int64(len(r.grants)))
	for _, g := range r.grants {
		out = field.AppendNumbers(out, int64(g.code), g.amount, g.expiresAt)
	}
	return out
}

// encodeFacts appends what tells another region which limits the subject has.
func (x *extras) encodeFacts(out []byte) []byte {
	a := &x.assignment
	out = field.AppendNumbers(field.AppendBytes(out, x.overrideID), a.keptUntil)
	if a.keptUntil == 0 {
		return out
	}
	out = field.AppendBytes(field.AppendBytes(field.AppendNumbers(out, a.madeAt, a.until), a.plan), a.limits)
	if !a.anchor.Set {
		return append(out, 0)
	}
	return binary.AppendVarint(field.AppendNumbers(out, 1, a.anchor.At), int64(a.anchor.Offset))
}

func (x *extras) decodeFacts(in *field.Reader, now int64) {
	x.overrideID = in.Bytes()
	a := assignment{keptUntil: in.Amount(limiter.Never)}
	if a.keptUntil == 0 {
		return
	}
	a.madeAt, a.until, a.plan, a.limits = in.Amount(maxTime), in.Amount(limiter.Never), in.Bytes(), in.Bytes()
	if in.Amount(1) == 1 {
		a.anchor = rule.Anchor{At: in.Amount(maxTime), Offset: int32(in.Signed()), Set: true}
	}
	if a.keptUntil > now {
		x.assignment = a
	}
}

// maxTime is the latest time that a header has room for, in the year 10889.
const maxTime = 1<<48 - 1

// writtenAt returns the time in a record's header, or 0 if it has none.
func writtenAt(value []byte) int64 {
	if len(value) < headerSize {
		return 0
	}
	return int64(le.Uint16(value[1:])) | int64(le.Uint32(value[3:]))<<16
}

// decode reads a stored record, and reports false if value is not one. It leaves out the extras
// that have expired.
func (r *Record) decode(value []byte) bool {
	if len(value) < headerSize || value[0] == holdsMark {
		return false
	}
	first, writtenAt := value[0], writtenAt(value)
	in := field.Reader{Rest: value[headerSize:]}
	if first&hasExtras != 0 {
		r.decodeExtras(&in)
	}
	if first&hasHolds != 0 && !r.decodeHolds(&in) {
		return false
	}
	for range first & countMask {
		word := in.Word32()
		r.entries = append(r.entries, entry{})
		e := &r.entries[len(r.entries)-1]
		e.code, e.kind = word>>(kindBits+formBits), limitKind(word>>formBits)&(1<<kindBits-1)
		if first&hasHolds != 0 {
			e.total = int64(in.Word64())
		}
		switch form := word & (1<<formBits - 1); form {
		case unusedForm:
		case oneWordForm, twoWordForm:
			// The expiry time follows from the limiter. match works it out, because that is faster
			// once the rule is known.
			e.value, e.chargedAt = in.Take(8*int(form)), writtenAt
		case generalForm:
			e.expiresAt, e.value = in.Amount(limiter.Never), in.Bytes()
		case spilledForm:
			e.expiresAt, e.spill = in.Amount(limiter.Never), uint8(in.Amount(countMask))
		default:
			return false
		}
	}
	return !in.Failed && len(in.Rest) == 0
}

func (r *Record) decodeHolds(in *field.Reader) bool {
	until, list := int64(in.Word64()), holdList(in.Bytes())
	if len(list) == 0 {
		list = nil
	}
	if until > r.now {
		r.holdsUntil, r.inlineHolds = until, list
	}
	return list == nil || list.wellFormed()
}

func (r *Record) decodeExtras(in *field.Reader) {
	live := func() int64 {
		if until := in.Amount(limiter.Never); until > r.now {
			return until
		}
		return 0
	}
	r.tally = in.Bytes()
	if !in.Skip(noFacts) {
		r.decodeFacts(in, r.now)
	}
	r.tallyUntil = live()
	if r.tallyUntil == 0 {
		r.tally = nil
	}
	if in.Skip(nothingElse) {
		return
	}
	r.blockedUntil, r.strikes = live(), in.Amount(maxStrikes)
	r.strikesUntil = live()
	if r.strikesUntil == 0 {
		r.strikes = 0
	}
	r.epoch = in.Number()
	r.receiptsUntil = live()
	if r.receiptsUntil == 0 {
		r.epoch = 0
	}
	for count := in.Count(); count > 0; count-- {
		if g := (grant{uint32(in.Number()), in.Amount(limiter.MaxUsage), live()}); g.expiresAt != 0 {
			r.grants = append(r.grants, g)
		}
	}
}
