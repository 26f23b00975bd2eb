package sdk

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluicedb/sluice/client"
	"github.com/sluicedb/sluice/client/middleware"
)

func TestTheCasesInGo(t *testing.T) {
	t.Parallel()
	var handlers sync.Map
	application := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		encoded := r.Header.Get("X-Setup")
		build, _ := handlers.LoadOrStore(encoded, sync.OnceValues(func() (http.Handler, error) { return goHandler(t, encoded) }))
		if handler, err := build.(func() (http.Handler, error))(); assert.NoError(t, err) {
			handler.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(application.Close)
	runCases(t, application.Listener.Addr().String())
}

func goHandler(t *testing.T, encoded string) (http.Handler, error) {
	var s setup
	if err := json.Unmarshal([]byte(encoded), &s); err != nil {
		return nil, err
	}
	config := middleware.Config{Costs: s.Costs, Logger: slog.New(slog.DiscardHandler)}
	sluice, err := client.New(client.Options{Addresses: s.Addresses, Timeout: time.Duration(s.TimeoutMs) * time.Millisecond, Logger: config.Logger})
	if err != nil {
		return nil, err
	}
	t.Cleanup(sluice.Close)
	mode := map[string]client.FailureMode{"open": client.FailOpen, "closed": client.FailClosed}[s.OnFailure]
	for _, tier := range s.Tiers {
		// The cases read what each request has spent, which a lease would blur.
		made := middleware.Tier{Name: tier.Name, Limit: client.Limit{Rule: tier.Rule, OnFailure: mode, AlwaysAsk: true}}
		if tier.Header != "" {
			made.Key = middleware.ByAPIKey(tier.Header)
		}
		config.Tiers = append(config.Tiers, made)
	}
	if s.Policy != "" {
		config.Policy = func(*http.Request) client.Policy { return client.Policy{Name: s.Policy, OnFailure: mode} }
	}
	for _, network := range s.TrustedProxies {
		config.TrustedProxies = append(config.TrustedProxies, netip.MustParsePrefix(network))
	}
	limited, err := middleware.New(sluice, config)
	if err != nil {
		return nil, err
	}
	return limited(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})), nil
}
