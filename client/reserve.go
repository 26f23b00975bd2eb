package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"github.com/redis/rueidis"
)

// A Subject is someone under a policy: an API key, its organisation, or a model.
type Subject struct {
	Key    string
	Policy Policy
}

// A Reservation is the answer to [Client.Reserve].
type Reservation struct {
	Allowed bool
	// Ticket is for [Client.Settle], which any process may call. It is empty if
	// the reservation is denied, or was decided without the server.
	Ticket string
	// Wait is as in a [Decision].
	Wait time.Duration
	// DeniedBy is the denying limit with the longest wait.
	DeniedBy LimitOf
	// Outage is why the server did not decide, or nil. It wraps ErrUnavailable.
	Outage error
}

// LimitOf names one limit of one subject.
type LimitOf struct{ Key, Policy, Name string }

// Reserve takes one call, a slot of each concurrent limit and an estimate of each
// [Unit] from all the subjects, or from none. Settle its ticket within its [TTL],
// which is ten minutes by default. After that its slots are free, and its estimate stands.
//
// In an outage each policy's OnFailure decides. FailLocal then applies all but the
// concurrent limits, and reports the estimate to the server later, where it stands.
func (c *Client) Reserve(ctx context.Context, subjects []Subject, options ...Option) (Reservation, error) {
	opts, err := parseOptions(options, withUnits|withTTL)
	if len(subjects) == 0 {
		err = errors.New("sluice: a reservation needs a subject")
	}
	words := []string{"RL.RESERVE", decimal(int64(len(subjects)))}
	var claims []claim
	for _, s := range subjects {
		err = errors.Join(err, s.Policy.Validate())
		words = append(words, s.Key, s.Policy.Name)
		claims = append(claims, c.claimsOf(s, opts)...)
	}
	if err != nil {
		return Reservation{}, err
	}
	// The call always has an ID, so that it can be retried if a failover loses its reply.
	sent := opts
	sent.id = cmp.Or(opts.id, rand.Text())
	reply, err := c.ask(ctx, sent.call(subjects[0].Key, words...), claims...)
	if errors.Is(err, ErrUnavailable) {
		return c.reserveLocally(err, subjects, opts)
	}
	if err != nil {
		return Reservation{}, err
	}
	return readReservation(reply)
}

func readReservation(reply rueidis.RedisMessage) (Reservation, error) {
	parts, _ := reply.ToArray()
	if len(parts) != 4 {
		return Reservation{}, unexpectedReply(reply)
	}
	wait, err := parts[2].ToInt64()
	r := Reservation{Allowed: replyAllows(reply), Wait: duration(wait)}
	r.Ticket, _ = parts[1].ToString()
	if denier, _ := parts[3].AsStrSlice(); len(denier) == 3 {
		r.DeniedBy = LimitOf{denier[0], denier[1], denier[2]}
	}
	return r, err
}

func (c *Client) reserveLocally(outage error, subjects []Subject, opts callOptions) (Reservation, error) {
	var counted []claim
	for _, s := range subjects {
		cached := c.policies.find(s.Policy.Name)
		claims := c.claimsOf(s, opts)
		switch mode := c.modeFor(s, cached, claims); {
		case mode == FailClosed:
			c.outages.note(outage)
			return Reservation{Wait: c.fallback.retryAfter, DeniedBy: LimitOf{Key: s.Key, Policy: strings.ToLower(s.Policy.Name)}, Outage: outage}, nil
		case mode == FailLocal && (cached == nil || !cached.Shadow):
			counted = append(counted, claims...)
		}
	}
	// The request is not offered for a later repeat, which would take slots that no one frees.
	each, err := c.decideLocally(outage, call{}, taking, opts.id, counted)
	r := Reservation{Allowed: err == nil, Outage: outage}
	for i, d := range each {
		if !d.Allowed && (r.Allowed || d.Wait > r.Wait) {
			r.Allowed, r.Wait = false, d.Wait
			r.DeniedBy = LimitOf{counted[i].key, counted[i].policy, counted[i].limitName}
		} else if r.Allowed {
			r.Wait = max(r.Wait, d.Wait)
		}
	}
	return r, err
}

// Settle replaces a reservation's estimates by the actual cost of each [Unit] that
// is given, and frees its slots. It reports false, and changes nothing, for a ticket
// that is settled already, has expired or is empty. After an error that wraps
// ErrUnavailable, call it again: a ticket is settled only once.
func (c *Client) Settle(ctx context.Context, ticket string, actual ...Option) (settled bool, _ error) {
	opts, err := parseOptions(actual, withUnits)
	if err != nil || ticket == "" {
		return false, err
	}
	opts.id = ""
	request := opts.call(ticket, "RL.SETTLE", ticket)
	request.repeatable = true
	reply, err := c.router.do(ctx, request)
	return err == nil && replyAllows(reply), err
}
