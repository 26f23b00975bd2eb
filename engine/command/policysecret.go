package command

import (
	"bytes"
	"slices"

	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/policy"
)

// A secret is a subject that must not be stored or shown, such as an API key. Its
// state is kept under its digest.
//
// There may also be state under the secret's own name, from a command that could
// not know it for a secret. The digest inherits that state and leaves it in place.
// Were it moved, a caller could clear any subject by giving its name as a secret.

func checkSecret(c *Context) error { return c.runAsSecret(check) }

// runAsSecret runs a command under a policy, with its subject taken for a secret.
func (c *Context) runAsSecret(run func(*Context) error) error {
	args := c.args
	c.subject.secret = true
	err := run(c)
	c.subject.secret, c.args = false, args
	return err
}

// nameUse says when a command acts on its subject's own name as well as on its digest.
type nameUse uint8

const (
	nameIfNoDigest nameUse = iota
	nameIfStored
	nameAlways
)

// withDigest has a subcommand of RL.POLICY reach the state of a secret that it
// is given in clear. The reply is then the digest's.
func withDigest(run func(*Context) error, use nameUse) func(*Context) error {
	return func(c *Context) error {
		name, p := c.args[2], c.findPolicy(c.args[3])
		if p == nil || len(name) > maxSubjectSize {
			return run(c)
		}
		digest := c.digestOf(name)
		if !p.Lists(digest) && !c.hasState(p, digest, name) {
			return run(c)
		}
		alsoName := use == nameAlways && len(p.LimitsFor(name)) > 0 || use == nameIfStored && c.hasState(p, name, name)
		start := len(c.Reply.Buffer)
		if err := c.runAsSecret(run); err != nil || !alsoName {
			return err
		}
		end := len(c.Reply.Buffer)
		err := run(c)
		if err != nil {
			end = start
		}
		c.Reply.Buffer = c.Reply.Buffer[:min(end, len(c.Reply.Buffer))]
		return err
	}
}

// digestOf returns a digest that is valid until the next one.
func (c *Context) digestOf(secret []byte) []byte {
	c.subject.digest = policy.AppendDigest(c.subject.digest[:0], secret)
	return c.subject.digest
}

func (c *Context) hasState(p *policy.Policy, name, listedAs []byte) bool {
	s := &c.subject
	s.policy, s.name, s.listedAs, c.names = p, name, listedAs, c.names[:0]
	c.makeClaims(s, c.newClaim(nil, nil), false)
	for i := range c.claims {
		if c.open(c.claims[i].key).Exists() {
			return true
		}
	}
	return false
}

// conceal makes the claims of a secret, on the keys of its digest.
func (c *Context) conceal(s *subject, options *claim, writes bool) {
	secret, digest := s.name, c.digestOf(s.name)
	s.listedAs = s.policy.ListedAs(secret, digest)
	c.makeClaims(s, options, writes)
	const usualLimits = 8 // their keys stay on the stack
	clearKeys := make([][]byte, 0, usualLimits)
	for i := range s.limits {
		clearKeys = append(clearKeys, c.claims[i].key)
	}
	if s.name = digest; s.policy.Global {
		s.digest = s.policy.AppendOverrideID(digest, s.listedAs)
		s.tallyName = s.digest
	}
	c.makeClaims(s, options, writes)
	for i, key := range clearKeys {
		if c.open(key).Kind() == keyspace.Limiter {
			c.inherit(&c.claims[i], key, writes)
		}
	}
}

// inherit makes a claim's limiter at least as used and as blocked as that at clearKey.
func (c *Context) inherit(heir *claim, clearKey []byte, writes bool) {
	if key := c.open(heir.key); !key.Exists() {
		if !writes || checkRoom(key) != nil {
			heir.key = clearKey
			return
		}
		source := c.open(clearKey)
		expiresAt, value := source.ExpiresAt(), bytes.Clone(source.Value())
		c.open(heir.key).Put(keyspace.Limiter, expiresAt, value)
		return
	}
	if !writes || c.openClaim(&claim{key: clearKey, rule: heir.rule}) != nil {
		return
	}
	used, blockedUntil := c.limiter.Used(), c.limiter.Describe(c.Now).BlockedUntil
	if c.openClaim(heir) != nil {
		return // the call itself will meet the error
	}
	if used > c.limiter.Used() {
		c.limiter.Charge(used - c.limiter.Used())
	}
	if blockedUntil > c.limiter.Describe(c.Now).BlockedUntil {
		c.limiter.Block(blockedUntil)
	}
	c.storeLimiter()
}

// claimEveryLimit adds claims for a digest on the limits of all overrides, since
// any of them may name its secret. They have keys but no rules.
func (c *Context) claimEveryLimit(s *subject) {
	if !policy.IsDigest(s.name) {
		return
	}
	for _, id := range s.policy.EveryLimitID() {
		if !slices.ContainsFunc(s.limits, func(limit policy.Limit) bool { return limit.ID == id }) {
			c.addClaim(c.subjectKey(s, id), nil, &c.claim)
		}
	}
}

// followOverrideID gives a digest the limits that another region found for its secret.
func (c *Context) followOverrideID(s *subject) {
	if !policy.IsDigest(s.name) {
		return
	}
	var override *policy.Override
	if s.name, override = s.policy.CutOverrideID(s.name); override != nil {
		s.listedAs = []byte(override.Subject)
	}
	c.makeClaims(s, &c.claim, true)
}
