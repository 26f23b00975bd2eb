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
	// Ticket is for [Client.Settle], and is empty if there is nothing to settle. Any
	// process may settle the server's ticket, but only this client one from an outage.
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
// concurrent limits, and reports the estimate and its settlement to the server later.
func (c *Client) Reserve(ctx context.Context, subjects []Subject, options ...Option) (Reservation, error) {
	opts, err := parseOptions(options, withUnits|withTTL)
	if len(subjects) == 0 {
		err = errors.New("sluice: a reservation needs a subject")
	}
	c.catchUpOnPolicies(ctx)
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
	request := sent.call(subjects[0].Key, words...)
	if opts.id != "" {
		if earlier, found := c.fallback.recallReservation(request); found {
			return earlier, nil
		}
	}
	reply, err := c.ask(ctx, request, claims...)
	if errors.Is(err, ErrUnavailable) {
		return c.reserveLocally(err, request, subjects, opts)
	}
	if err != nil {
		return Reservation{}, err
	}
	r, err := readReservation(reply)
	if r.Allowed {
		c.fallback.rememberTicket(r, subjects, opts)
	}
	c.observe(ctx, subjects...)
	return r, err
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

func (c *Client) reserveLocally(outage error, request call, subjects []Subject, opts callOptions) (Reservation, error) {
	var counted []claim
	var payers []Subject
	for _, s := range subjects {
		cached := c.policies.find(s.Policy.Name)
		claims := c.claimsOf(s, opts)
		switch mode := c.modeFor(s, cached, claims); {
		case mode == FailClosed:
			c.outages.note(outage)
			return Reservation{Wait: c.fallback.retryAfter, DeniedBy: LimitOf{Key: s.Key, Policy: strings.ToLower(s.Policy.Name)}, Outage: outage}, nil
		case s.Policy.OnFailure == FailLocal && (cached == nil || !cached.Shadow):
			counted = append(counted, claims...)
			payers = append(payers, s)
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
	if r.Allowed && !mayHaveRun(outage) {
		for _, s := range payers {
			c.noteIfUnlearnt(s, opts)
		}
		r.Ticket = localTicket(request)
		c.fallback.rememberTicket(r, payers, opts)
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
	if strings.HasPrefix(ticket, localTicketPrefix) {
		return c.settleLocally(ticket, opts.units), nil
	}
	opts.id = ""
	request := opts.call(ticket, "RL.SETTLE", ticket)
	request.repeatable = true
	reply, err := c.router.do(ctx, request)
	if err != nil {
		return false, err
	}
	if open, isOpen := c.fallback.closeTicket(ticket); isOpen && len(opts.units) > 0 {
		c.observe(ctx, open.subjects...)
	}
	return replyAllows(reply), nil
}
