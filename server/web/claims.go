package web

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/sluicedb/sluice/caller"
	"github.com/sluicedb/sluice/engine/policy"
)

const (
	// maxKeys bounds the work that one request can cause by repeating its key's header.
	maxKeys = 8
	// maxSecretSize keeps a key within the size of a subject. A longer one is sent as its digest.
	maxSecretSize = 16 << 10
)

var errManyKeys = fmt.Errorf("a request may have at most %d keys", maxKeys)

// A claim is one subject, under one policy, whose limits a proxy's request must pass.
type claim struct {
	policy  *policy.Policy
	subject []byte
	// secret is set if the subject is to be stored as a digest. listedAs is the name under which
	// the policy's overrides would list it.
	secret   bool
	listedAs []byte
	// blockOnly is set for another spelling of a key. It is checked for a block, but not charged.
	blockOnly bool
}

func (c *claim) limits() []policy.Limit { return c.policy.LimitsFor(c.listedAs) }

func (c *claim) overridden() bool {
	return len(c.subject) > 0 && c.policy.OverrideFor(c.listedAs) != nil
}

// isExempt reports whether the operator has exempted a key from its address's limit, by listing it
// or by making it unlimited.
func (c *claim) isExempt() bool { return c.policy.Lists(c.listedAs) || len(c.limits()) == 0 }

// claims are those of one request. names is the buffer that their subjects point into.
type claims struct {
	list  []claim
	keys  []caller.Key
	names []byte
}

// gather finds the claims of a request. Under the policy p these are its keys, or its address if it
// has no key. Its address is also claimed under addressPolicy, if there is one, unless all of its
// keys are exempt.
func (cs *claims) gather(r *http.Request, options *authOptions, p, addressPolicy *policy.Policy) error {
	cs.list, cs.names = cs.list[:0], cs.names[:0]
	if err := cs.addKeys(r, options, p); err != nil {
		return err
	}
	hasKey := len(cs.list) > 0
	mayBeMadeUp := func(key claim) bool { return !key.blockOnly && !key.isExempt() }
	if hasKey && (addressPolicy == nil || !slices.ContainsFunc(cs.list, mayBeMadeUp)) {
		return nil
	}
	address, err := options.addressOf(r)
	if err != nil {
		return err
	}
	start := len(cs.names)
	cs.names = address.AppendTo(append(cs.names, policy.AddressPrefix...))
	subject := cs.names[start:]
	if !hasKey {
		cs.add(claim{policy: p, subject: subject, listedAs: subject})
	}
	if addressPolicy != nil {
		cs.add(claim{policy: addressPolicy, subject: subject, listedAs: subject})
	}
	return nil
}

// addKeys claims every key of a request, since any of them may be the one that the application reads.
func (cs *claims) addKeys(r *http.Request, options *authOptions, p *policy.Policy) error {
	if options.keyHeader == "Host" {
		host, err := options.hostOf(r)
		if err != nil {
			return err
		}
		r = &http.Request{Host: host}
	}
	cs.keys = caller.AppendKeys(cs.keys[:0], r, options.keyHeader)
	if len(cs.keys) > maxKeys {
		cs.keys = nil // or a long list would stay in memory
		return errManyKeys
	}
	for _, key := range cs.keys {
		if !caller.HasScheme(options.keyHeader) {
			cs.addKey(cs.keyClaim(options, p, key.Token))
			continue
		}
		// A token is charged as "Bearer TOKEN" whatever its scheme, unless only the spelling with
		// its own scheme has an override.
		usual, own := cs.keyClaim(options, p, bearer, key.Token), claim{policy: p}
		if prefix := schemePrefix(key.Scheme); prefix != bearer {
			own = cs.keyClaim(options, p, prefix, key.Token)
			if own.overridden() && !usual.overridden() {
				usual, own = own, usual
			}
		}
		own.blockOnly = true
		cs.addKey(usual)
		cs.addKey(own)
	}
	if lines := r.Header[options.keyHeader]; len(lines) == 1 && len(cs.list) > 0 && lines[0] != string(cs.list[0].subject) {
		cs.addAsSent(cs.keyClaim(options, p, lines[0]))
	}
	return nil
}

// addAsSent claims a header's whole value, where that differs from the key that was read from it.
// An override or a block may name the whole value, such as "Acme, Inc". If the policy lists it, it
// replaces the other claims.
func (cs *claims) addAsSent(sent claim) {
	if len(sent.subject) > 0 && sent.policy.Lists(sent.listedAs) {
		cs.list = cs.list[:0]
	} else {
		sent.blockOnly = true
	}
	cs.addKey(sent)
}

const bearer = "Bearer "

// schemePrefix returns what comes before a token, with a common scheme in its usual letter case.
func schemePrefix(scheme string) string {
	if scheme == "" {
		return ""
	}
	for _, prefix := range [...]string{bearer, "Basic ", "Token "} {
		if strings.EqualFold(scheme, prefix[:len(prefix)-1]) {
			return prefix
		}
	}
	return scheme + " "
}

// keyClaim returns the claim of the key that is made of these parts. It has no
// subject if the key does not count.
func (cs *claims) keyClaim(options *authOptions, p *policy.Policy, parts ...string) claim {
	start := len(cs.names)
	for _, part := range parts {
		cs.names = append(cs.names, part...)
	}
	key := cs.names[start:]
	made := claim{policy: p, subject: key, listedAs: key, secret: p.Secret || !options.showsKey || len(key) > maxSecretSize}
	// A key that looks like an address or a digest does not count, or a caller
	// could claim another's limits.
	if bytes.HasPrefix(key, []byte(policy.AddressPrefix)) || policy.IsDigest(key) {
		return claim{policy: p}
	}
	if made.secret && (p.ListsDigests() || len(key) > maxSecretSize) {
		start = len(cs.names)
		cs.names = policy.AppendDigest(cs.names, key)
		digest := cs.names[start:]
		made.listedAs = p.ListedAs(key, digest)
		if len(key) > maxSecretSize {
			made.subject, made.listedAs = digest, digest
			made.secret = false // it is a digest already
		}
	}
	return made
}

func (c claim) sameSubject(other claim) bool {
	return c.policy == other.policy && bytes.Equal(c.subject, other.subject)
}

func (cs *claims) addKey(c claim) {
	if len(c.subject) > 0 {
		cs.add(c)
	}
}

// add adds a claim. A subject that is claimed several times is charged once.
func (cs *claims) add(c claim) {
	if i := slices.IndexFunc(cs.list, c.sameSubject); i >= 0 {
		cs.list[i].blockOnly = cs.list[i].blockOnly && c.blockOnly
	} else {
		cs.list = append(cs.list, c)
	}
}
