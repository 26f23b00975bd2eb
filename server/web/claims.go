package web

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/sluicedb/sluice/caller"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/rule"
)

const (
	// maxKeys bounds the work that one request can cause by repeating its key's header.
	maxKeys = 8
	// maxSecretSize keeps a key within the size of a subject. A longer one is sent as its digest.
	maxSecretSize = 16 << 10
)

var errManyKeys = fmt.Errorf("a request may have at most %d keys", maxKeys)

// A claim is one subject that a proxy's request must pass.
type claim struct {
	policy  *policy.Policy
	subject []byte
	// secret has the subject stored as a digest. Overrides then know it as listedAs.
	secret   bool
	listedAs []byte
	// free is for another spelling of a key. It is checked for a block, and not charged.
	free bool
}

func (c *claim) limits() []policy.Limit { return c.policy.LimitsFor(c.listedAs) }

func (c *claim) overridden() bool {
	return len(c.subject) > 0 && c.policy.OverrideFor(c.listedAs) != nil
}

// vouchedFor reports whether the operator has exempted a key from its address's
// limit, by listing it or by making it unlimited.
func (c *claim) vouchedFor() bool { return c.policy.Lists(c.listedAs) || len(c.limits()) == 0 }

// claims is the reused memory of one request's claims.
type claims struct {
	list  []claim
	keys  []caller.Key
	names []byte
}

// gather finds the claims of a request: those of its keys under p, or else that
// of its address, and that of its address under addressPolicy if there is one.
func (cs *claims) gather(r *http.Request, c *checkpoint, p, addressPolicy *policy.Policy) error {
	cs.list, cs.names = cs.list[:0], cs.names[:0]
	if err := cs.addKeys(r, c, p); err != nil {
		return err
	}
	hasKey := len(cs.list) > 0
	mayBeMadeUp := func(key claim) bool { return !key.free && !key.vouchedFor() }
	if hasKey && (addressPolicy == nil || !slices.ContainsFunc(cs.list, mayBeMadeUp)) {
		return nil
	}
	address, err := c.addressOf(r)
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
func (cs *claims) addKeys(r *http.Request, c *checkpoint, p *policy.Policy) error {
	if host := field(r, "X-Forwarded-Host"); c.keyHeader == "Host" && host != "" {
		_, host = caller.CutLastHop(host)
		r = &http.Request{Host: host}
	}
	if cs.keys = caller.AppendKeys(cs.keys[:0], r, c.keyHeader); len(cs.keys) > maxKeys {
		cs.keys = nil // or a long list would stay in memory
		return errManyKeys
	}
	for _, key := range cs.keys {
		if !caller.HasScheme(c.keyHeader) {
			cs.addKey(cs.keyClaim(c, p, key.Token))
			continue
		}
		// All schemes share the quota of Bearer, unless only the key's own has an override.
		usual, own := cs.keyClaim(c, p, bearer, key.Token), claim{policy: p}
		if prefix := schemePrefix(key.Scheme); prefix != bearer {
			if own = cs.keyClaim(c, p, prefix, key.Token); own.overridden() && !usual.overridden() {
				usual, own = own, usual
			}
		}
		own.free = true
		cs.addKey(usual)
		cs.addKey(own)
	}
	if lines := r.Header[c.keyHeader]; len(lines) == 1 && len(cs.list) > 0 && lines[0] != string(cs.list[0].subject) {
		cs.addAsSent(cs.keyClaim(c, p, lines[0]))
	}
	return nil
}

// addAsSent is for a header's whole value, where that is not a key in its usual
// spelling. An override or a block may name it all the same, as with "Acme, Inc".
func (cs *claims) addAsSent(sent claim) {
	if len(sent.subject) > 0 && sent.policy.Lists(sent.listedAs) {
		cs.list = cs.list[:0]
	} else {
		sent.free = true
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
func (cs *claims) keyClaim(c *checkpoint, p *policy.Policy, parts ...string) claim {
	start := len(cs.names)
	for _, part := range parts {
		cs.names = append(cs.names, part...)
	}
	key := cs.names[start:]
	made := claim{policy: p, subject: key, listedAs: key, secret: !c.showsKey || len(key) > maxSecretSize}
	// A key that looks like an address or a digest does not count, or a caller
	// could claim another's limits.
	if bytes.HasPrefix(key, []byte(policy.AddressPrefix)) || policy.IsDigest(key) {
		return claim{policy: p}
	}
	if made.secret && (len(p.Overrides) > 0 || len(key) > maxSecretSize) {
		start = len(cs.names)
		cs.names = policy.AppendDigest(cs.names, key)
		if made.listedAs = p.ListedAs(key, cs.names[start:]); len(key) > maxSecretSize {
			made.subject, made.listedAs, made.secret = cs.names[start:], cs.names[start:], false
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

// add has a subject charged once, however often it is claimed.
func (cs *claims) add(c claim) {
	if i := slices.IndexFunc(cs.list, c.sameSubject); i >= 0 {
		cs.list[i].free = cs.list[i].free && c.free
	} else {
		cs.list = append(cs.list, c)
	}
}

// mayQueue reports whether a claim has a leaky limit, or may be assigned to a plan that has one.
// A request may then have to wait.
func (cs *claims) mayQueue() bool {
	isLeaky := func(limit policy.Limit) bool { return limit.Algorithm == rule.Leaky }
	hasLeaky := func(plan *policy.Plan) bool { return slices.ContainsFunc(plan.Limits, isLeaky) }
	return slices.ContainsFunc(cs.list, func(c claim) bool {
		return !c.free && !c.policy.Shadow && (slices.ContainsFunc(c.limits(), isLeaky) || slices.ContainsFunc(c.policy.Plans, hasLeaky))
	})
}
