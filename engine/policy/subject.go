package policy

import (
	"bytes"

	"github.com/sluicedb/sluice/protocol"
)

// MaxPlainSubject is the size of the longest subject that a key holds in full. Callers may choose
// their subjects, and a few calls with very long ones would otherwise fill memory.
const MaxPlainSubject = 256

// AppendShortSubject appends the name that replaces a subject longer than MaxPlainSubject in keys.
// It is made of the subject's start, a hash tag that keeps it in the same shard, and a digest. The
// result is short enough not to be shortened again.
func AppendShortSubject(short, subject []byte) []byte {
	const shownSize = 64
	shown, _, _ := bytes.Cut(subject[:shownSize], []byte("{"))
	short = append(append(append(append(short, shown...), '{'), protocol.ShortTag(subject)...), '}')
	return appendHash(short, subject, digestSize)
}
