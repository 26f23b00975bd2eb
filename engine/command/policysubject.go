package command

import (
	"fmt"
	"slices"

	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/tally"
)

const maxSubjectSize = maxLimiterKeySize / 2

// A subject is someone under a policy. Its claims are in Context.claims: one for
// each of its limits, and while its region is cut off, one more for each share.
type subject struct {
	name []byte
	// short stands for a long name in keys. It is empty if the name serves.
	short  []byte
	policy *policy.Policy
	limits []policy.Limit

	// listedAs is what overrides are matched with, and tallyName is the subject of
	// the tally. They differ from name only for a secret, whose name is its digest.
	listedAs, tallyName []byte
	secret              bool
	digest              []byte

	// recent is the policy that was last found, in set.
	recent *policy.Policy
	set    *policy.Set
}

// findPolicy spares a pipeline the search, as it mostly repeats one policy.
func (c *Context) findPolicy(name []byte) *policy.Policy {
	s := &c.subject
	if set := c.Host.Policies(); set != s.set || s.recent == nil || s.recent.Name != string(name) {
		s.set, s.recent = set, set.Find(name)
	}
	return s.recent
}

func unknownPolicy(name []byte) error {
	return fmt.Errorf("ERR unknown policy '%s'; policies come from the file that --policies names", excerpt(name))
}

// openSubject makes the claims of a call whose subject and policy are the
// arguments from first on. options has their cost and ID.
func (c *Context) openSubject(first int, options *claim, writes bool) (*subject, error) {
	s := &c.subject
	s.name, s.policy = c.args[first], c.findPolicy(c.args[first+1])
	if s.policy == nil {
		return s, unknownPolicy(c.args[first+1])
	}
	if len(s.name) > maxSubjectSize {
		return s, fmt.Errorf("ERR a subject may have at most %d bytes", maxSubjectSize)
	}
	if s.policy.Global && c.Session.DB != 0 {
		return s, fmt.Errorf("ERR the policy '%s' is global, and regions share only database 0", s.policy.Name)
	}
	s.listedAs, s.tallyName, c.names, c.sameSlot = s.name, s.name, c.names[:0], true
	if s.secret {
		c.conceal(s, options, writes)
	} else {
		c.makeClaims(s, options, writes)
	}
	return s, nil
}

func (c *Context) makeClaims(s *subject, options *claim, writes bool) {
	s.limits, s.short, c.claims = s.policy.LimitsFor(s.listedAs), s.short[:0], c.claims[:0]
	if len(s.name) > policy.MaxPlainSubject && len(s.limits) > 0 {
		s.shorten()
	}
	for i := range s.limits {
		key := c.subjectKey(s, s.limits[i].ID)
		if s.policy.Edited() {
			key = c.followEdits(s, s.limits[i].ID, key, writes)
		}
		c.addClaim(key, s.limits[i].Text, options)
	}
	if s.policy.Share {
		c.addShareClaims(s, options)
	}
}

func (s *subject) shorten() {
	s.short = policy.AppendShortSubject(s.short, s.name)
	// Other regions learn a subject from its keys, and must find the same override by it.
	if limits := s.policy.LimitsFor(s.short); s.policy.Global && (len(limits) == 0 || &limits[0] != &s.limits[0]) {
		s.short = s.short[:0]
	}
}

// subjectKey may open a key. A long subject's state stays under its full name if it was stored so.
func (c *Context) subjectKey(s *subject, part string) []byte {
	start := len(c.names)
	c.names = s.policy.AppendKey(c.names, part, s.name)
	if len(s.short) > 0 && !c.open(c.names[start:]).Exists() {
		c.names = s.policy.AppendKey(c.names[:start], part, s.short)
	}
	return c.names[start:]
}

func (c *Context) addClaim(key, rule []byte, options *claim) {
	// As in newClaim, reusing one is quicker than building it.
	c.claims = slices.Grow(c.claims, 1)[:len(c.claims)+1]
	added := &c.claims[len(c.claims)-1]
	added.key, added.rule, added.cost, added.id, added.repeated = key, rule, options.cost, options.id, false
	added.makeshift = options.makeshift
}

// followEdits returns the key that has a limit's usage. If that is still under
// the period that the limit had before, a call that writes moves it.
func (c *Context) followEdits(s *subject, id string, key []byte, writes bool) []byte {
	if c.open(key).Exists() {
		return key
	}
	for _, formerID := range s.policy.FormerIDs(s.listedAs, id) {
		if former := c.subjectKey(s, formerID); c.open(former).Kind() == keyspace.Limiter {
			if !writes {
				return former
			}
			if _, err := c.move(former, key, false); err != nil {
				return former
			}
			break
		}
	}
	return key
}

// AppendProbes appends the probes of the keys that an OnSubject call will open,
// so that they can be prefetched with those of other calls.
func (c *Context) AppendProbes(probes []keyspace.Probe, args [][]byte) []keyspace.Probe {
	subject, p := args[1], c.findPolicy(args[2])
	if p == nil || len(subject) > policy.MaxPlainSubject {
		return probes
	}
	add := func(part string) {
		c.names = p.AppendKey(c.names[:0], part, subject)
		probes = append(probes, keyspace.ProbeFor(c.names))
	}
	limits := p.LimitsFor(subject)
	for i := range limits {
		add(limits[i].ID)
	}
	if p.Global {
		add(tally.Part)
	}
	return probes
}
