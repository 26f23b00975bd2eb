package policy

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"

	"github.com/sluicedb/sluice/protocol"
)

// MaxPlainSubject is the size of the longest subject that keys hold in full.
// Callers may choose their subjects, and long ones would fill memory in few calls.
const MaxPlainSubject = 256

// AppendShortSubject appends what stands for a longer subject in keys: its start,
// a hash tag that keeps it in its shard, and a digest. That is a plain subject itself.
func AppendShortSubject(short, subject []byte) []byte {
	const shownSize, digestSize = 64, 16
	shown, _, _ := bytes.Cut(subject[:shownSize], []byte("{"))
	short = append(append(append(append(short, shown...), '{'), protocol.ShortTag(subject)...), '}')
	digest := sha256.Sum256(subject)
	return hex.AppendEncode(short, digest[:digestSize])
}
