// Package middleware limits the requests to a net/http handler.
//
// A denied request gets 429 with a JSON body, or 503 if the limit failed closed.
// A mistake, such as a wrong password, gives 500 and is logged. Under a leaky
// rule, an allowed request waits for its turn.
package middleware

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluicedb/sluice/caller"
	"github.com/sluicedb/sluice/client"
	"github.com/sluicedb/sluice/client/internal/pause"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/limitheader"
)

type middleware struct {
	Config
	client *client.Client
	tiers  []tier
	prices *priceList
}

// New returns a function that puts the limits before a handler.
func New(sluice *client.Client, config Config) (func(http.Handler) http.Handler, error) {
	config.TrustedProxies = slices.Clone(config.TrustedProxies)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	m := &middleware{Config: config, client: sluice}
	var err error
	if m.tiers, err = config.tiers(); err == nil {
		m.prices, err = newPriceList(config.Costs)
	}
	if err != nil {
		return nil, fmt.Errorf("rate-limit middleware: %w", err)
	}
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if m.admit(w, r) {
				next.ServeHTTP(w, r)
			}
		})
	}, nil
}

// admit reports whether a request may go on to the handler. If not, it has written the response.
func (m *middleware) admit(w http.ResponseWriter, r *http.Request) bool {
	route, cost := m.price(r)
	if cost == 0 || r.Method == http.MethodOptions && caller.AsksForPermission(r) {
		return true
	}
	d, fields, err := m.decide(Request{r, m.callerIP(r), route}, client.Cost(cost))
	if err == nil && d.Allowed {
		err = pause.For(r.Context(), d.Wait)
	}
	switch {
	case err != nil && r.Context().Err() != nil:
		refuse(w, http.StatusServiceUnavailable, errorBody{"the request ended before its turn"})
	case err != nil:
		m.Logger.ErrorContext(r.Context(), "cannot limit a request", "error", err)
		refuse(w, http.StatusInternalServerError, errorBody{"the rate limiter is misconfigured"})
	case d.Source == client.FailedClosed:
		w.Header().Set("Retry-After", strconv.FormatInt(int64((d.Wait+time.Second-1)/time.Second), 10))
		refuse(w, http.StatusServiceUnavailable, errorBody{"the rate limiter is unavailable"})
	default:
		fields.Allowed, fields.Limit, fields.Remaining = d.Allowed, d.Limit, d.Remaining
		fields.Wait, fields.Reset = milliseconds(d.Wait), milliseconds(d.Reset)
		fields.Set(w.Header(), time.Now())
		if !d.Allowed {
			refuse(w, http.StatusTooManyRequests, denialBody{errorBody{"too many requests"}, false, d.Limit, d.Remaining, fields.Wait, fields.Reset})
		}
		return d.Allowed
	}
	return false
}

func (m *middleware) price(r *http.Request) (route string, cost int64) {
	found := defaultPrice
	if m.prices != nil {
		found = m.prices.find(r)
	}
	return cmp.Or(found.route, r.Pattern, "other"), found.cost
}

func (m *middleware) callerIP(r *http.Request) string {
	peer, _ := caller.ParseAddress(r.RemoteAddr) // a Unix socket has none
	return caller.Proxies{Networks: m.TrustedProxies}.Trace(peer, strings.Join(r.Header["X-Forwarded-For"], ",")).String()
}

// decide asks for a decision. It also returns the name and quota that the headers give for the
// limit that binds.
func (m *middleware) decide(r Request, cost client.Option) (client.Decision, limitheader.Decision, error) {
	if m.Policy != nil {
		chosen := m.Policy(r.Request)
		d, err := m.client.Check(r.Context(), m.subject(r), chosen, cost)
		return d, describeLimits(chosen.Name, d), err
	}
	if len(m.tiers) == 1 {
		// Only a take from one limit can use a lease.
		t := &m.tiers[0]
		d, err := m.client.Take(r.Context(), t.key(r), t.Limit, cost)
		return d, t.describe(d), err
	}
	requests := make([]client.Request, len(m.tiers))
	for i, t := range m.tiers {
		requests[i] = client.Request{Key: t.key(r), Limit: t.Limit}
	}
	all, err := m.client.TakeAll(r.Context(), requests, cost)
	return all.Decision, m.tiers[all.Binding].describe(all.Decision), err
}

func (m *middleware) subject(r Request) string {
	if m.Subject != nil {
		if subject := m.Subject(r); subject != "" {
			return shorten(subject)
		}
	}
	return policy.AddressPrefix + r.IP
}

// key returns the limiter's key for a request. A request without a key of its own is counted by its
// IP, after another separator, so that it cannot share a quota with a key that looks like an
// address.
func (t *tier) key(r Request) string {
	if key := t.Key(r); key != "" {
		return t.Name + ":" + shorten(key)
	}
	return t.Name + "/" + r.IP
}

func (t *tier) describe(d client.Decision) limitheader.Decision {
	if d.Limit != t.rule.Capacity { // a share of the rule decided
		return limitheader.Decision{Policy: t.Name}
	}
	return limitheader.Decision{Policy: t.Name, Quota: t.rule.Limit, Period: t.rule.Period}
}

// describeLimits lists a policy's limits by name for the headers. If the policy has only one limit,
// that goes by the policy's name.
func describeLimits(policy string, d client.Decision) limitheader.Decision {
	described := limitheader.Decision{Policy: policy}
	for _, limit := range d.Limits() {
		if limit.Name != d.Name {
			described.Policy = d.Name
			described.Others = append(described.Others, limitheader.Decision{
				Policy: limit.Name, Allowed: limit.Allowed || d.Allowed, Limit: limit.Limit, Remaining: limit.Remaining,
				Wait: milliseconds(limit.Wait), Reset: milliseconds(limit.Reset),
			})
		}
	}
	return described
}

type errorBody struct {
	Error string `json:"error"`
}

type denialBody struct {
	errorBody
	Allowed   bool  `json:"allowed"`
	Limit     int64 `json:"limit"`
	Remaining int64 `json:"remaining"`
	Wait      int64 `json:"wait_ms"`
	Reset     int64 `json:"reset_ms"`
}

func refuse[Body errorBody | denialBody](w http.ResponseWriter, status int, body Body) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the caller has gone
}

func milliseconds(wait time.Duration) int64 {
	if wait == client.Never {
		return -1
	}
	return int64((wait + time.Millisecond - 1) / time.Millisecond)
}
