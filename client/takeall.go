package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/redis/rueidis"

	"github.com/sluicedb/sluice/engine/rule"
)

// maxRequests is the server's bound on the limits that are taken together.
const maxRequests = 1024

// A Request asks one limit for tokens.
type Request struct {
	Key   string
	Limit Limit
	// Cost is the number of tokens. The default is the call's [Cost], or else 1.
	Cost int64
}

// Decisions answer a TakeAll.
type Decisions struct {
	// Decision is that of the limit that binds, with the longest wait of all.
	Decision
	// Binding is that limit's index: the one that denies for longest, or else the
	// one with the least remaining.
	Binding int
	// Each has a decision for each request. If any denies, none was charged.
	Each []Decision
}

// TakeAll takes from all limits or from none. It always asks the server, and
// the keys may lie on different nodes.
func (c *Client) TakeAll(ctx context.Context, requests []Request, options ...Option) (Decisions, error) {
	shared, err := parseOptions(options, withCost)
	if err != nil {
		return Decisions{}, err
	}
	if requests, err = completeRequests(requests, shared.cost); err != nil {
		return Decisions{}, err
	}
	words := []string{"RL.TAKEALL"}
	claims := make([]claim, len(requests))
	for i, r := range requests {
		if c.fallback.hasCharged(r.claim().limiterID, shared.id, taking) {
			r.Cost = 0
		}
		words = append(words, r.Key, r.Limit.Rule, decimal(r.Cost))
		claims[i] = r.claim()
	}
	// The first key's node takes the call, and reaches the others.
	request := callOptions{cost: 1, id: shared.id}.call(requests[0].Key, words...)
	sent := clock()
	reply, err := c.ask(ctx, request, claims...)
	if errors.Is(err, ErrUnavailable) {
		each, err := c.decideLocally(err, request, taking, shared.id, claims)
		if err != nil {
			return Decisions{}, err
		}
		return combine(each), nil
	}
	if err != nil {
		return Decisions{}, err
	}
	all, err := readDecisions(reply, len(requests))
	for i, d := range all.Each {
		c.fallback.remember(claims[i].limiterID, claims[i].cost, d, sent)
	}
	return all, err
}

// completeRequests checks the requests, and returns a copy in which each has its cost.
func completeRequests(requests []Request, usualCost int64) ([]Request, error) {
	if len(requests) == 0 || len(requests) > maxRequests {
		return nil, fmt.Errorf("sluice: TakeAll needs 1 to %d requests", maxRequests)
	}
	completed, seen := make([]Request, len(requests)), make(map[string]bool, len(requests))
	for i, r := range requests {
		switch {
		case r.Cost < 0 || r.Cost > rule.MaxAmount:
			return nil, errCost
		case seen[r.Key]:
			return nil, fmt.Errorf("sluice: the key %.64q is given twice", r.Key)
		case r.Cost == 0:
			r.Cost = usualCost
		}
		if err := validateFailure(r.Limit.OnFailure, r.Limit.Share); err != nil {
			return nil, err
		}
		completed[i], seen[r.Key] = r, true
	}
	return completed, nil
}

// readDecisions reads [allowed, wait_ms, [decision ...]].
func readDecisions(reply rueidis.RedisMessage, count int) (Decisions, error) {
	parts, err := reply.ToArray()
	if err != nil || len(parts) != 3 {
		return Decisions{}, unexpectedReply(reply)
	}
	allowed, _ := parts[0].ToInt64()
	replies, err := parts[2].ToArray()
	if err != nil || len(replies) != count {
		return Decisions{}, unexpectedReply(reply)
	}
	each := make([]Decision, count)
	for i := range each {
		if each[i], err = readDecision(replies[i]); err != nil {
			return Decisions{}, err
		}
	}
	all := combine(each)
	// A cluster reads the limits at different times, so only this flag says whether they were charged.
	all.Allowed = allowed == 1
	return all, nil
}

// combine finds the limit that binds among the decisions of several.
func combine(each []Decision) Decisions {
	all := Decisions{Decision: each[0], Each: each}
	longest := all.Wait
	for i, d := range each {
		if d.bindsMoreThan(all.Decision) {
			all.Decision, all.Binding = d, i
		}
		longest = max(longest, d.Wait)
	}
	all.Wait = longest
	return all
}

func (d Decision) bindsMoreThan(other Decision) bool {
	switch {
	case d.Allowed != other.Allowed:
		return !d.Allowed
	case !d.Allowed:
		return d.Wait > other.Wait
	}
	// A limit that counted nothing has -1 remaining. As an unsigned number that is the largest, so
	// it binds least.
	return uint64(d.Remaining) < uint64(other.Remaining)
}
