package gateway

import (
	"cmp"
	"errors"
	"strings"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/command/ratelimit"
	"github.com/sluicedb/sluice/limitheader"
	"github.com/sluicedb/sluice/server"
)

// A ReplyError is an error reply.
type ReplyError struct {
	// Code is its first word, such as ERR or TRYAGAIN.
	Code, Message string
}

func (r *ReplyError) Error() string { return r.Code + " " + r.Message }

// Unavailable reports whether an error means that no decision can be had, and
// not that the call was wrong.
func Unavailable(err error) bool {
	refusal, ok := errors.AsType[*ReplyError](err)
	if !ok {
		return err != nil
	}
	switch refusal.Code {
	case "TRYAGAIN", "UNKNOWN", "MISCONF", "OOM":
		return true
	}
	return false
}

// Forbidden reports whether an error means that the user's role or scope does not allow the call.
func Forbidden(err error) bool {
	refusal, ok := errors.AsType[*ReplyError](err)
	return ok && refusal.Code == "NOPERM"
}

// Queued reports whether a call with NOQUEUE has failed because its subject has a leaky limit.
func Queued(err error) bool {
	refusal, ok := errors.AsType[*ReplyError](err)
	return ok && refusal.Code == ratelimit.QueuedCode
}

var errNotDecision = errors.New("the reply is not a decision")

// ReadRefusal returns a *ReplyError if a reply is an error, else nil.
func ReadRefusal(reply []byte) error {
	err := command.ErrorIn(reply)
	if err == nil {
		return nil
	}
	code, message, _ := strings.Cut(err.Error(), " ")
	return &ReplyError{code, message}
}

// Decision returns one of a call's decisions, or why there is none.
func Decision(outcome *server.Outcome, index int) (limitheader.Decision, error) {
	if index >= len(outcome.Decisions) {
		return limitheader.Decision{}, cmp.Or(ReadRefusal(outcome.Reply), errNotDecision)
	}
	return describe(outcome.Decisions[index]), nil
}

func describe(d ratelimit.Decision) limitheader.Decision {
	return limitheader.Decision{Allowed: d.Allowed(), Limit: d.Limit, Remaining: d.Remaining, Wait: d.Wait, Reset: d.Reset}
}

// PolicyDecision returns the decision of a call under a policy, with each of its
// limits. A policy's only limit goes by the policy's name, unless it has its own.
func PolicyDecision(outcome *server.Outcome, policy string) (limitheader.Decision, error) {
	whole, err := Decision(outcome, 0)
	whole.Policy = policy
	for _, limit := range outcome.Limits {
		if !limit.Binds {
			// Under a shadow policy the call is allowed even if this limit would deny it, and the
			// headers say so.
			other := describe(limit.Decision)
			other.Allowed = other.Allowed || whole.Allowed
			other.Policy, other.Quota, other.Period = limit.Name, limit.Quota, limit.Period
			whole.Others = append(whole.Others, other)
			continue
		}
		whole.Name = limit.Name
		// While a region is cut off, what binds may be its share of the limit, whose quota is not known here.
		if whole.Limit == limit.Limit {
			whole.Quota, whole.Period = limit.Quota, limit.Period
		}
		if len(outcome.Limits) > 1 || !limit.Unnamed {
			whole.Policy = limit.Name
		}
	}
	return whole, err
}
