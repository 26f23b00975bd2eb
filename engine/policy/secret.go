package policy

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"

	"github.com/sluicedb/sluice/protocol"
)

const (
	digestPrefix   = "key:"
	digestSize     = 16
	overrideIDSize = 8
)

// AppendDigest appends the subject that stands for a secret, such as an API key,
// wherever its state is stored or shown. The form is key:HASH{TAG}. The tag puts
// it in the secret's own slot, so that one call can reach both in a cluster.
func AppendDigest(subject, secret []byte) []byte {
	subject = appendHash(append(subject, digestPrefix...), secret, digestSize)
	return append(append(append(subject, '{'), protocol.TagOfSlot(protocol.Slot(secret))...), '}')
}

func appendHash(text, data []byte, size int) []byte {
	sum := sha256.Sum256(data)
	return hex.AppendEncode(text, sum[:size])
}

// IsDigest reports whether a subject starts as a result of AppendDigest does.
func IsDigest(subject []byte) bool {
	const tagStart = len(digestPrefix) + 2*digestSize
	return len(subject) > tagStart && subject[tagStart] == '{' && bytes.HasPrefix(subject, []byte(digestPrefix))
}

// Lists reports whether an override names exactly this subject.
func (p *Policy) Lists(subject []byte) bool { return p.exact[string(subject)] != nil }

// ListedAs returns the name by which overrides are looked up for a secret: its
// digest if the file lists that, and else the secret itself.
func (p *Policy) ListedAs(secret, digest []byte) []byte {
	if p.Lists(digest) {
		return digest
	}
	return secret
}

// AppendOverrideID appends the ID by which regions tell each other of a subject's override. They
// need it because another region sees only the digest of a secret or of a long subject, and cannot
// match that with the overrides.
func AppendOverrideID(id []byte, override *Override) []byte {
	return appendHash(id, []byte(override.Subject), overrideIDSize)
}

// OverrideByID returns an override of a global policy, or nil.
func (p *Policy) OverrideByID(id []byte) *Override { return p.overridesByID[string(id)] }

func (p *Policy) indexOverrideIDs() {
	if !p.Global {
		return
	}
	p.overridesByID = make(map[string]*Override, len(p.Overrides))
	for i := range p.Overrides {
		p.overridesByID[string(AppendOverrideID(nil, &p.Overrides[i]))] = &p.Overrides[i]
	}
}
