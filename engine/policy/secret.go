package policy

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/sluicedb/sluice/protocol"
)

const (
	digestPrefix = "key:"
	digestSize   = 16
	// overrideMark parts a digest from the ID of its override, in a tally's name.
	overrideMark   = '~'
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

// EveryLimitID returns the IDs of the policy's limits and of all its overrides'
// limits, or nothing if it has no overrides.
func (p *Policy) EveryLimitID() []string { return p.limitIDs }

// AppendOverrideID completes the name of a secret's tally, which starts with its
// digest. Other regions never see the secret, so they need this to find its override.
func (p *Policy) AppendOverrideID(tallyName, listedAs []byte) []byte {
	override := p.OverrideFor(listedAs)
	if override == nil {
		return tallyName
	}
	return appendHash(append(tallyName, overrideMark), []byte(override.Subject), overrideIDSize)
}

// CutOverrideID is the reverse of AppendOverrideID. The override is nil if the
// name has no ID, or one that this region's file lacks.
func (p *Policy) CutOverrideID(tallyName []byte) (digest []byte, override *Override) {
	digest, id, _ := bytes.Cut(tallyName, []byte{overrideMark})
	return digest, p.overridesByID[string(id)]
}

// indexForDigests gathers what is needed for a digest, which cannot be matched
// with an override that names its secret.
func (p *Policy) indexForDigests() {
	addIDs := func(limits []Limit) {
		for i := range limits {
			p.limitIDs = append(p.limitIDs, limits[i].ID)
		}
	}
	addIDs(p.Limits)
	if p.Global {
		p.overridesByID = make(map[string]*Override, len(p.Overrides))
	}
	for i := range p.Overrides {
		override := &p.Overrides[i]
		if addIDs(override.Limits); p.Global {
			p.overridesByID[string(appendHash(nil, []byte(override.Subject), overrideIDSize))] = override
		}
	}
	slices.Sort(p.limitIDs)
	p.limitIDs = slices.Clone(slices.Compact(p.limitIDs))
}
