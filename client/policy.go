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
	details, err := gatherFor(options, withCost|withUnits)
	// A bad stand-in must show now, and not in the first outage.
	if err = errors.Join(err, policy.Validate()); err != nil {
		return Decision{}, err
	}
	learnt := c.policies.find(policy.Name)
	claims := c.claimsOf(Subject{subject, policy}, details)
	if len(claims) > 0 && c.fallback.hasCharged(claims[0].account, details.id, taking) {
		details.cost, details.units = 0, nil
	}
	request := details.call(subject, "RL.CHECK", subject, policy.Name)
	// A server that cannot describe its policies does not know DETAILS either.
	each := c.policies.current.Load() != nil
	if each {
		request.words = append(request.words, "DETAILS")
	}
	whole, sent := Subject{subject, policy}.account(), clock()
	// A stand-in's charges from before the policy was learnt are reported first too.
	reply, err := c.ask(ctx, request, append(claims, claim{account: whole})...)
	switch {
	case errors.Is(err, ErrUnavailable):
		return c.checkAlone(err, Subject{subject, policy}, learnt, details.id, claims)
	case err != nil:
		return Decision{}, err
	case each:
		return c.readEach(reply, whole, learnt, details, sent)
	}
	return readDecision(reply)
}

// account returns that of the subject as a whole. An address has one, however it is written.
func (s Subject) account() account {
	return account{key: string(policy.Canonical([]byte(s.Key))), policy: strings.ToLower(s.Policy.Name)}
}

// limitsOf returns a subject's limits as far as the client knows them. learnt may be nil.
func (c *Client) limitsOf(subject account, learnt *policy.Policy) []policy.Limit {
	if assigned, found := c.fallback.assigned.Get(subject.digest()); found || learnt == nil {
		return assigned
	}
	return learnt.LimitsFor([]byte(subject.key))
}

// claimsOf returns what a call asks of each limit that the client can apply by itself.
func (c *Client) claimsOf(s Subject, details details) (claims []claim) {
	whole, learnt := s.account(), c.policies.find(s.Policy.Name)
	limits := c.limitsOf(whole, learnt)
	for _, limit := range limits {
		if !limit.Concurrent {
			made := claim{account: whole, limit: Limit{Rule: string(limit.Text)}, cost: details.costIn(limit.Unit), needsRoom: limit.Unit != ""}
			made.limitName = limit.Name
			claims = append(claims, made)
		}
	}
	if unlimited := learnt != nil && len(limits) == 0; s.Policy.StandIn != "" && !unlimited {
		claims = append(claims, claim{account: whole, limit: Limit{Rule: s.Policy.StandIn}, cost: details.cost, localOnly: learnt != nil})
	}
	return claims
}

// readEach reads [decision, {name: decision ...}, name, {name: rule ...} or null],
// and remembers each limit's. The one that binds would not do: it says nothing of
// a monthly quota while a limit for each second has less left.
func (c *Client) readEach(reply rueidis.RedisMessage, subject account, learnt *policy.Policy, details details, sent moment) (Decision, error) {
	parts, _ := reply.ToArray()
	if len(parts) != 4 {
		return Decision{}, unexpected(reply)
	}
	units := unitsOf(learnt)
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
		c.fallback.remember(subject, details.costIn(units[name]), d, sent)
		limits = append(limits, d)
	}
	whole, err := readDecision(parts[0])
	whole.Name, _ = parts[2].ToString()
	whole.limits = &limits
	return whole, err
}

// unitsOf returns the units of a policy's limits, by their names. The policy may be nil.
func unitsOf(p *policy.Policy) (units map[string]string) {
	for i := 0; p != nil && i < len(p.Limits); i++ {
		if limit := &p.Limits[i]; limit.Unit != "" {
			if units == nil {
				units = make(map[string]string)
			}
			units[limit.Name] = limit.Unit
		}
	}
	return units
}

// modeFor returns how a subject with these claims is decided in an outage. learnt may be nil.
func (c *Client) modeFor(s Subject, learnt *policy.Policy, claims []claim) FailureMode {
	switch {
	case s.Policy.OnFailure != FailLocal:
		return s.Policy.OnFailure
	case learnt != nil && learnt.FailClosed && !learnt.Shadow && len(c.limitsOf(s.account(), learnt)) > 0:
		return FailClosed
	case len(claims) == 0: // the policy is unknown, or the subject has no limit that can be counted here
		return FailOpen
	}
	return FailLocal
}

func (c *Client) checkAlone(outage error, s Subject, learnt *policy.Policy, id string, claims []claim) (Decision, error) {
	mode := c.modeFor(s, learnt, claims)
	if mode != FailLocal {
		c.outages.note(outage)
		return c.fallback.uncounted(mode, outage), nil
	}
	each, err := c.decideAlone(outage, taking, id, claims)
	if err != nil {
		return Decision{}, err
	}
	for i := range each {
		each[i].Name = claims[i].limitName
	}
	d := combine(each).Decision
	if learnt != nil && learnt.Shadow {
		d.Allowed, d.Wait = true, 0
	}
	return d, nil
}
