package client

import (
	"context"
	"errors"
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
// policy that the server does not know is an error.
func (c *Client) Check(ctx context.Context, subject string, policy Policy, options ...Option) (Decision, error) {
	details, err := gather(options)
	// A bad stand-in must show now, and not in the first outage.
	if err = errors.Join(err, policy.Validate()); err != nil {
		return Decision{}, err
	}
	learnt := c.policies.find(policy.Name)
	claims := policy.claims(learnt, subject, details.cost)
	if len(claims) > 0 && c.fallback.hasCharged(claims[0].account, details.id, taking) {
		details.cost = 0
	}
	request := details.call(subject, "RL.CHECK", subject, policy.Name)
	// A server that cannot describe its policies does not know EACH either.
	each := c.policies.current.Load() != nil
	if each {
		request.words = append(request.words, "EACH")
	}
	whole, sent := account{key: subject, policy: strings.ToLower(policy.Name)}, clock()
	// A stand-in's charges from before the policy was learnt are reported first too.
	reply, err := c.ask(ctx, request, append(claims, claim{account: whole})...)
	switch {
	case errors.Is(err, ErrUnavailable):
		return c.checkAlone(err, policy, learnt, details.id, claims)
	case err != nil:
		return Decision{}, err
	case each:
		return c.readEach(reply, whole, details.cost, sent)
	}
	return readDecision(reply)
}

// claims returns what a check asks of each of a subject's limits. learnt may be nil.
func (p Policy) claims(learnt *policy.Policy, subject string, cost int64) (claims []claim) {
	if learnt != nil {
		for _, limit := range learnt.LimitsFor([]byte(subject)) {
			claims = append(claims, claim{account: account{subject, learnt.Name, limit.ID}, limit: Limit{Rule: string(limit.Text)}, cost: cost})
		}
	}
	if unlimited := learnt != nil && len(claims) == 0; p.StandIn != "" && !unlimited {
		standIn := account{key: subject, policy: strings.ToLower(p.Name)}
		claims = append(claims, claim{account: standIn, limit: Limit{Rule: p.StandIn}, cost: cost, localOnly: learnt != nil})
	}
	return claims
}

// readEach reads [decision, {name: decision ...}], and remembers each limit's.
// The one that binds would not do: it says nothing of a monthly quota while a
// limit for each second has less left.
func (c *Client) readEach(reply rueidis.RedisMessage, subject account, cost int64, sent moment) (Decision, error) {
	parts, _ := reply.ToArray()
	if len(parts) != 2 {
		return Decision{}, unexpected(reply)
	}
	limits, _ := parts[1].AsMap()
	for name, part := range limits {
		d, err := readDecision(part)
		if err != nil {
			return Decision{}, err
		}
		subject.limitName = name
		c.fallback.remember(subject, cost, d, sent)
	}
	return readDecision(parts[0])
}

func (c *Client) checkAlone(outage error, p Policy, learnt *policy.Policy, id string, claims []claim) (Decision, error) {
	mode, shadow := p.OnFailure, learnt != nil && learnt.Shadow
	switch {
	case mode != FailLocal:
	case len(claims) == 0: // the policy is unknown, or the subject is unlimited
		mode = FailOpen
	case learnt != nil && learnt.FailClosed && !shadow:
		mode = FailClosed
	}
	if mode != FailLocal {
		c.outages.note(outage)
		return c.fallback.uncounted(mode, outage), nil
	}
	each, err := c.decideAlone(outage, taking, id, claims)
	if err != nil {
		return Decision{}, err
	}
	d := combine(each).Decision
	if shadow {
		d.Allowed, d.Wait = true, 0
	}
	return d, nil
}
