package client

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/redis/rueidis"

	"github.com/sluicedb/sluice/engine/policy"
)

// A Policy names limits that are kept in the server's policy file. The client
// learns them when it connects and as they change, so the name is usually enough.
type Policy struct {
	Name string
	// OnFailure decides in an outage. FailLocal applies the policy's limits in this
	// process, or denies if the file says on_failure: closed.
	OnFailure FailureMode
	// StandIn is a further rule that FailLocal applies to each subject. It is the
	// only one until the client has learnt the policy, as when it starts during an
	// outage. Without one, the client allows every call until then. Either way, it
	// reports those calls to the server afterwards.
	StandIn string
}

// Validate reports what is wrong with the policy, as far as the client can tell.
func (p Policy) Validate() error {
	switch {
	case p.Name == "":
		return errors.New("sluice: a policy needs a name")
	case p.StandIn == "":
		return validateFailure(p.OnFailure, 0)
	}
	return Limit{Rule: p.StandIn, OnFailure: p.OnFailure}.Validate()
}

// Check takes from all of a policy's limits for a subject, or from none, and
// returns the decision of the limit that binds. It always asks the server. A
// policy that the server does not know is an error. Give a [Unit] for each cost that
// is not counted in calls.
func (c *Client) Check(ctx context.Context, subject string, policy Policy, options ...Option) (Decision, error) {
	opts, err := parseOptions(options, withCost|withUnits)
	// A bad stand-in must show now, and not in the first outage.
	if err = errors.Join(err, policy.Validate()); err != nil {
		return Decision{}, err
	}
	c.catchUpOnPolicies(ctx)
	s, cached := Subject{subject, policy}, c.policies.find(policy.Name)
	claims := c.claimsOf(s, opts)
	if opts.id != "" && c.hasAdmitted(s, claims, opts.id) {
		opts.cost, opts.units = 0, nil
	}
	request := opts.call(subject, "RL.CHECK", subject, policy.Name)
	// A server that cannot describe its policies does not know DETAILS either.
	withDetails := c.policies.current.Load() != nil
	if withDetails {
		request.words = append(request.words, "DETAILS")
	}
	sent := clock()
	reply, err := c.ask(ctx, request, claims...)
	switch {
	case errors.Is(err, ErrUnavailable):
		d, err := c.checkLocally(err, request, s, cached, opts.id, claims)
		if d.Allowed && !mayHaveRun(d.Outage) {
			c.noteIfUnlearnt(s, opts)
		}
		return d, err
	case err != nil:
		return Decision{}, err
	case withDetails:
		return c.readDetails(reply, s.limiterID(), cached, opts, sent)
	}
	return readDecision(reply)
}

// hasAdmitted reports whether a check with this ID was admitted in an outage.
func (c *Client) hasAdmitted(s Subject, claims []claim, id string) bool {
	charged := func(claim claim) bool { return c.fallback.hasCharged(claim.limiterID, id, taking) }
	return slices.ContainsFunc(claims, charged) || c.fallback.hasCharged(s.allLimits(), id, taking)
}

// observe learns what some subjects have left, after a reply that does not say. An outage would
// start from that. If it fails, the client keeps what it knew.
func (c *Client) observe(ctx context.Context, subjects ...Subject) {
	var peeks sync.WaitGroup
	for _, s := range subjects {
		peeks.Go(func() {
			peek := call{key: s.Key, words: []string{"RL.POLICY", "PEEK", s.Key, s.Policy.Name, "DETAILS"}, repeatable: true}
			sent := clock()
			if reply, err := c.router.do(ctx, peek); err == nil {
				_, _ = c.readDetails(reply, s.limiterID(), c.policies.find(s.Policy.Name), callOptions{cost: 1}, sent)
			}
		})
	}
	peeks.Wait()
}

// limiterID names the subject as a whole, without a limit. All ways to write an address give the
// same ID.
func (s Subject) limiterID() limiterID {
	return limiterID{key: string(policy.Canonical([]byte(s.Key))), policy: strings.ToLower(s.Policy.Name)}
}

// limitsOf returns a subject's limits as far as the client knows them. cached is nil for a policy
// that it does not know.
func (c *Client) limitsOf(subject limiterID, cached *policy.Policy) []policy.Limit {
	if assigned, found := c.fallback.assigned.Get(subject.digest()); found || cached == nil {
		return assigned
	}
	return cached.LimitsFor([]byte(subject.key))
}

// claimsOf returns what a call asks of each limit that the client can apply by itself.
func (c *Client) claimsOf(s Subject, opts callOptions) (claims []claim) {
	whole := s.limiterID()
	cached := c.policies.find(s.Policy.Name)
	limits := c.limitsOf(whole, cached)
	for _, limit := range limits {
		if !limit.Concurrent {
			made := claim{limiterID: whole, limit: Limit{Rule: string(limit.Text)}, cost: opts.costIn(limit.Unit), needsRoom: limit.Unit != ""}
			made.limitName = limit.Name
			claims = append(claims, made)
		}
	}
	unlimited := cached != nil && len(limits) == 0
	if s.Policy.StandIn != "" && !unlimited {
		claims = append(claims, claim{limiterID: whole, limit: Limit{Rule: s.Policy.StandIn}, cost: opts.cost, localOnly: true})
	}
	return claims
}

// readDetails reads the reply of RL.CHECK with DETAILS, which is [decision, {name: decision ...},
// name, {name: rule ...} or null]. It has the fallback remember the decision of every limit. The
// one that binds would not be enough: it says nothing of a monthly quota while a limit per second
// has less left.
func (c *Client) readDetails(reply rueidis.RedisMessage, subject limiterID, cached *policy.Policy, opts callOptions, sent clockTime) (Decision, error) {
	parts, _ := reply.ToArray()
	if len(parts) != 4 {
		return Decision{}, unexpectedReply(reply)
	}
	units := unitsOf(cached)
	if parts[3].IsNil() {
		c.fallback.assigned.Remove(subject.digest())
	} else {
		c.fallback.assigned.Add(subject.digest(), readLimits(parts[3], units))
	}
	byName, _ := parts[1].AsMap()
	limits := make([]Decision, 0, len(byName))
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		d, err := readDecision(byName[name])
		if err != nil {
			return Decision{}, err
		}
		subject.limitName, d.Name = name, name
		c.fallback.remember(subject, opts.costIn(units[name]), d, sent)
		limits = append(limits, d)
	}
	whole, err := readDecision(parts[0])
	whole.Name, _ = parts[2].ToString()
	whole.limits = &limits
	return whole, err
}

// unitsOf returns the units of a policy's limits, by their names. The policy may be nil.
func unitsOf(p *policy.Policy) (units map[string]string) {
	if p == nil {
		return nil
	}
	for i := range p.Limits {
		if limit := &p.Limits[i]; limit.Unit != "" {
			if units == nil {
				units = make(map[string]string)
			}
			units[limit.Name] = limit.Unit
		}
	}
	return units
}

// modeFor returns how a subject with these claims is decided in an outage. cached may be nil.
func (c *Client) modeFor(s Subject, cached *policy.Policy, claims []claim) FailureMode {
	switch {
	case s.Policy.OnFailure != FailLocal:
		return s.Policy.OnFailure
	case cached != nil && cached.FailClosed && !cached.Shadow && len(c.limitsOf(s.limiterID(), cached)) > 0:
		return FailClosed
	case len(claims) == 0: // the policy is unknown, or the subject has no limit that can be counted here
		return FailOpen
	}
	return FailLocal
}

func (c *Client) checkLocally(outage error, request call, s Subject, cached *policy.Policy, id string, claims []claim) (Decision, error) {
	mode := c.modeFor(s, cached, claims)
	if mode != FailLocal {
		c.outages.note(outage)
		return c.fallback.uncounted(mode, outage), nil
	}
	each, err := c.decideLocally(outage, request, taking, id, claims)
	if err != nil {
		return Decision{}, err
	}
	for i := range each {
		each[i].Name = claims[i].limitName
	}
	d := combine(each).Decision
	if cached != nil && cached.Shadow {
		d.Allowed, d.Wait = true, 0
	}
	return d, nil
}
