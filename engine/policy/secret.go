package policy

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"

	"github.com/sluicedb/sluice/engine/wildcard"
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

// Hides reports whether a subject is a secret under the policy, and so must be stored and shown only
// as its digest. Addresses are not secret, so that one policy can limit both keys and addresses.
func (p *Policy) Hides(subject []byte) bool {
	return p.Secret && !IsDigest(subject) && !bytes.HasPrefix(subject, []byte(AddressPrefix))
}

// HasSecrets reports whether any of the policies is secret. The set may be nil.
func (s *Set) HasSecrets() bool { return s != nil && s.hasSecrets }

// Hides is Policy.Hides for the policy with a name, which the set need not have.
func (s *Set) Hides(subject, policyName []byte) bool {
	p := s.Find(policyName)
	return p != nil && p.Hides(subject)
}

// ShownName returns the name under which users see an override. That is the digest if the override
// names one secret.
func (p *Policy) ShownName(override *Override) string {
	if name := []byte(override.Subject); p.Hides(name) && !wildcard.IsPattern(override.Subject) {
		return string(AppendDigest(nil, name))
	}
	return override.Subject
}

// Lists reports whether an override names exactly this subject.
func (p *Policy) Lists(subject []byte) bool { return p.exact[string(subject)] != nil }

// ListsDigests reports whether any override names a digest.
func (p *Policy) ListsDigests() bool { return p.listsDigests }

// ListedAs returns the name by which overrides are looked up for a secret: its
// digest if the file lists that, and else the secret itself.
func (p *Policy) ListedAs(secret, digest []byte) []byte {
	if p.listsDigests && p.Lists(digest) {
		return digest
	}
	return secret
}

// An OverrideID is the start of the hash of an override's subject. The state of a secret or of a
// long subject holds the ID of its override. That lets a call or another region find the override
// when it has only the digest, which no pattern can match.
type OverrideID [2 * overrideIDSize]byte

// OverrideByID returns the override with an ID, or nil.
func (p *Policy) OverrideByID(id []byte) *Override {
	if len(id) != len(OverrideID{}) {
		return nil
	}
	return p.overridesByID[OverrideID(id)]
}

// ExactOverride returns the override that names a subject, or the secret whose digest the subject
// is. It returns nil if there is none.
func (p *Policy) ExactOverride(subject []byte) *Override {
	if override := p.exact[string(subject)]; override != nil || !IsDigest(subject) {
		return override
	}
	// A digest starts with the same hash as the ID of an override that names its secret.
	return p.OverrideByID(subject[len(digestPrefix):][:len(OverrideID{})])
}
