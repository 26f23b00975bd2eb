package client

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/redis/rueidis"

	"github.com/sluicedb/sluice/engine/policy"
)

// A policyCache is the client's copy of the server's policies, which it applies in an outage.
type policyCache struct{ current atomic.Pointer[policySet] }

type policySet struct {
	digest string
	byName map[string]*policy.Policy
}

// find returns a policy by its name in any letter case, or nil.
func (p *policyCache) find(name string) *policy.Policy {
	if set := p.current.Load(); set != nil {
		return set.byName[strings.ToLower(name)]
	}
	return nil
}

// refresh reads the policies if they have changed. If that fails, the old copy
// stays until the next refresh. If they change while they are read, the digest
// that is kept is the older one, so the next refresh reads them again.
func (p *policyCache) refresh(ctx context.Context, r *router) error {
	reply, err := askAboutPolicies(ctx, r, "DIGEST")
	digest, _ := reply.ToString()
	if known := p.current.Load(); err != nil || known != nil && known.digest == digest {
		return err
	}
	if reply, err = askAboutPolicies(ctx, r, "LIST"); err != nil {
		return err
	}
	names, _ := reply.AsMap()
	set := &policySet{digest, make(map[string]*policy.Policy, len(names))}
	for name := range names {
		if set.byName[name], err = fetchPolicy(ctx, r, name); err != nil {
			return err
		}
	}
	p.current.Store(set)
	return nil
}

func askAboutPolicies(ctx context.Context, r *router, words ...string) (rueidis.RedisMessage, error) {
	return r.do(ctx, call{words: slices.Concat([]string{"RL.POLICY"}, words), repeatable: true})
}

// fetchPolicy reads one policy, whose overrides come a page at a time.
func fetchPolicy(ctx context.Context, r *router, name string) (*policy.Policy, error) {
	var overrides []policy.Override
	for {
		reply, err := askAboutPolicies(ctx, r, "DESCRIBE", name, "FROM", decimal(int64(len(overrides))))
		if err != nil {
			return nil, err
		}
		p, page, err := readPolicy(name, reply)
		if err != nil {
			return nil, err
		}
		overrides = append(overrides, page...)
		if len(page) == 0 {
			p.SetOverrides(overrides)
			return p, nil
		}
	}
}

// readPolicy reads a reply of RL.POLICY DESCRIBE.
func readPolicy(name string, reply rueidis.RedisMessage) (*policy.Policy, []policy.Override, error) {
	fields, err := reply.AsMap()
	onFailure, shadow, overrides := fields["on_failure"], fields["shadow"], fields["overrides"]
	mode, modeErr := onFailure.ToString()
	isShadow, shadowErr := shadow.AsBool()
	pairs, pairsErr := overrides.ToArray()
	if err = errors.Join(err, modeErr, shadowErr, pairsErr); err != nil {
		return nil, nil, err
	}
	secret := fields["secret"]
	isSecret, _ := secret.AsBool()
	unitsField := fields["units"]
	units, _ := unitsField.AsStrMap()
	page := make([]policy.Override, len(pairs))
	for i := range pairs {
		pair, _ := pairs[i].ToArray()
		if len(pair) != 2 {
			return nil, nil, unexpectedReply(pairs[i])
		}
		page[i].Subject, _ = pair[0].ToString()
		page[i].Limits = readLimits(pair[1], units)
	}
	return &policy.Policy{Name: name, FailClosed: mode == "closed", Secret: isSecret, Shadow: isShadow, Limits: readLimits(fields["limits"], units)}, page, nil
}

// readLimits keeps only each limit's name, unit and rule text. The rule is parsed when it is
// needed.
func readLimits(reply rueidis.RedisMessage, units map[string]string) (limits []policy.Limit) {
	rules, _ := reply.AsStrMap()
	for _, name := range slices.Sorted(maps.Keys(rules)) {
		limits = append(limits, policy.Limit{Name: name, Unit: units[name], Text: []byte(rules[name]), Concurrent: strings.HasPrefix(rules[name], policy.ConcurrentPrefix)})
	}
	return limits
}
