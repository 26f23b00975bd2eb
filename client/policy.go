package client

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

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
	// outage. Without one, the client fails open until then.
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
	cached := c.policies.find(policy.Name)
	claims := c.claimsOf(Subject{subject, policy}, opts)
	if len(claims) > 0 && c.fallback.hasCharged(claims[0].limiterID, opts.id, taking) {
		opts.cost, opts.units = 0, nil
	}
	request := opts.call(subject, "RL.CHECK", subject, policy.Name)
	// A server that cannot describe its policies does not know DETAILS either.
	withDetails := c.policies.current.Load() != nil
	if withDetails {
		request.words = append(request.words, "DETAILS")
	}
	whole := Subject{subject, policy}.limiterID()
	sent := clock()
	// The extra claim has ask also report what the StandIn rule admitted before the policy was
	// known.
	reply, err := c.ask(ctx, request, append(claims, claim{limiterID: whole})...)
	switch {
	case errors.Is(err, ErrUnavailable):
		return c.checkLocally(err, request, Subject{subject, policy}, cached, opts.id, claims)
	case err != nil:
		return Decision{}, err
	case withDetails:
		return c.readDetails(reply, whole, cached, opts, sent)
	}
	return readDecision(reply)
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
		claims = append(claims, claim{limiterID: whole, limit: Limit{Rule: s.Policy.StandIn}, cost: opts.cost, localOnly: cached != nil})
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
