package ratelimit

import (
	"fmt"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/subject"
)

const maxSubjectSize = maxLimiterKeySize / 2

// A policyScratch holds the buffers that the commands under policies reuse from call to call.
type policyScratch struct {
	work    subject.Workspace
	options policyOptions
	// recent has the policies that were last found in set, the latest first.
	recent [4]*policy.Policy
	set    *policy.Set

	key        []byte
	ticket     subject.Ticket
	ticketText []byte
	// named has the ticket's subjects as the call names them. The ticket itself has the digest of each
	// secret, and digests is the buffer for those.
	named   []subject.Ref
	digests []byte
	// ticketPolicies has the policy of each of the ticket's subjects, or nil for one that has left the file.
	ticketPolicies []*policy.Policy
	records        []*subject.Record
}

// findPolicy returns the policy with a name, or nil. It remembers the last few, because a pipeline
// mostly repeats one policy, or the same few in each reservation.
func (c *Context) findPolicy(name []byte) *policy.Policy {
	m := &c.policies
	if m.set != c.Policies {
		m.set = c.Policies
		clear(m.recent[:])
	}
	for _, p := range &m.recent {
		if p != nil && p.Name == string(name) {
			return p
		}
	}
	p := m.set.Find(name)
	copy(m.recent[1:], m.recent[:])
	m.recent[0] = p
	return p
}

func unknownPolicy(name []byte) error {
	return fmt.Errorf("ERR unknown policy '%s'; policies come from the file that --policies names", command.Excerpt(name))
}

// policyFor returns the policy that a call names for a subject.
func (c *Context) policyFor(name, policyName []byte) (*policy.Policy, error) {
	p := c.findPolicy(policyName)
	switch {
	case p == nil:
		return nil, unknownPolicy(policyName)
	case len(name) > maxSubjectSize:
		return nil, fmt.Errorf("ERR a subject may have at most %d bytes", maxSubjectSize)
	case !p.Global:
	case c.Session.DB != 0:
		return nil, fmt.Errorf("ERR the policy '%s' is global, and regions share only database 0", p.Name)
	default:
		c.policies.work.Regions = c.Host.Regions()
	}
	return p, nil
}

// dbOf returns the database in the shard of one of the call's keys.
func (c *Context) dbOf(key []byte) *keyspace.DB {
	if c.Home != nil {
		return c.Home.DB(c.Session.DB)
	}
	return c.Shards.All[c.ShardOf(key)].DB(c.Session.DB)
}

// beginWork starts a call's work on subjects' records, and closes those of the call before.
func (c *Context) beginWork() {
	work := &c.policies.work
	if c.Events != nil && work.OnEvent == nil {
		work.OnEvent = c.LogEvent
	}
	work.Begin(c.Now)
}

// openSubject opens the first record of a call.
func (c *Context) openSubject(name, policyName []byte) (*subject.Record, error) {
	return c.openSubjectAt(name, policyName, keyspace.Probe{})
}

// openCalledSubject opens the record of an OnSubject call.
func (c *Context) openCalledSubject() (*subject.Record, error) {
	if c.SubjectsProbed && c.Home != nil {
		return c.openSubjectAt(c.Args[1], c.Args[2], c.Probe)
	}
	return c.openSubject(c.Args[1], c.Args[2])
}

func (c *Context) openSubjectAt(name, policyName []byte, probe keyspace.Probe) (*subject.Record, error) {
	p, err := c.policyFor(name, policyName)
	if err != nil {
		return nil, err
	}
	c.beginWork()
	r, err := c.policies.work.OpenAt(c.dbOf(name), p, name, probe)
	if err != nil {
		return nil, subjectError(err)
	}
	return r, nil
}

// openSecret opens the records under a secret's own name and under its digest.
func (c *Context) openSecret(secret, policyName []byte) (named, digest *subject.Record, err error) {
	if named, err = c.openSubject(secret, policyName); err != nil {
		return nil, nil, err
	}
	name := c.DigestOf(secret)
	digest, err = c.policies.work.OpenSecret(c.dbOf(name), named, secret, name)
	return named, digest, subjectError(err)
}

// openEither opens the subject of an RL.POLICY subcommand, which may be a secret that is given in
// clear. named is the record under the name as given. shown is the record under its digest if the
// policy is secret or the digest is known, and otherwise the same as named.
func (c *Context) openEither() (named, shown *subject.Record, err error) {
	named, digest, err := c.openSecret(c.Args[2], c.Args[3])
	if err != nil || named.IsHidden() || digest.IsKnown() {
		return named, digest, err
	}
	return named, named, nil
}

// recordToChange returns which of openEither's records takes a new block, assignment or grant. It is
// the named one only if that already has state that the policy does not hide, so that no secret is
// newly stored in clear.
func recordToChange(named, shown *subject.Record) *subject.Record {
	if named.Exists() && !named.IsHidden() {
		return named
	}
	return shown
}

// placeSubject decides where a subject that has no record is counted. See shared.go.
func (c *Context) placeSubject(r *subject.Record, charges bool) error {
	db := r.DB()
	placement := placementIn(db, db.Full(), c.Now)
	if placement == ownLimiter || r.Limits() == 0 {
		return nil
	}
	key := append(r.AppendLimitsID(append(c.policies.key[:0], command.SharedPrefix...)), ":{"...)
	key = append(append(key, c.sharedTag(r.Key())...), '}')
	c.policies.key = key
	if placement == inheritedLimiter {
		return subjectError(r.InheritShared(key))
	}
	err := r.Share(key)
	if err == nil && charges && !r.Exists() && !db.HasReserve() {
		return command.ErrOutOfMemory
	}
	return subjectError(err)
}

// SubjectProbe returns the probe of the record that an OnSubject call will open, so
// that it can be prefetched with those of other calls. It returns the zero probe if it cannot tell.
func (c *Context) SubjectProbe(args [][]byte) keyspace.Probe {
	p := c.findPolicy(args[2])
	if p == nil || len(args[1]) > policy.MaxPlainSubject {
		return keyspace.Probe{}
	}
	c.policies.key = policy.AppendKey(c.policies.key[:0], p.Name, args[1])
	return keyspace.ProbeFor(c.policies.key)
}
