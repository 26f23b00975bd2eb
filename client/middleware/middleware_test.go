package middleware

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/client"
	"github.com/sluicedb/sluice/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

type site struct {
	t       *testing.T
	server  *harness.Process
	handler http.Handler
}

func newSite(t *testing.T, config Config, flags ...string) site {
	server := harness.Sluice(t, append(flags, "--ephemeral")...)
	config.Logger = slog.New(slog.DiscardHandler)
	sluice, err := client.New(client.Options{Addresses: []string{server.Address}, Timeout: harness.Patience, Logger: config.Logger})
	require.NoError(t, err)
	t.Cleanup(sluice.Close)
	limited, err := New(sluice, config)
	require.NoError(t, err)
	return site{t, server, limited(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }))}
}

// get takes the names and values of headers in turn.
func (s site) get(status int, path string, headers ...string) *httptest.ResponseRecorder {
	s.t.Helper()
	request, response := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	s.handler.ServeHTTP(response, request)
	assert.Equal(s.t, status, response.Code)
	return response
}

func (s site) keys() (keys []string) {
	for _, key := range s.server.Dial(s.t).Do("KEYS", "*").Items {
		keys = append(keys, key.Text)
	}
	return keys
}

func user(r *http.Request) string { return r.Header.Get("User") }

func TestCostsHeadersAndDenial(t *testing.T) {
	s := newSite(t, Config{
		Tiers: []Tier{{Limit: client.Limit{Rule: "5/d"}}},
		Costs: map[string]int64{"GET /report/{id}": 3, "/health": 0},
	})
	header := s.get(204, "/report/7").Header()
	assert.Equal(t, `"default";a=2;w=51840`, header.Get("RateLimit"))
	assert.Equal(t, `"default";q=5;w=86400`, header.Get("RateLimit-Policy"))
	assert.Empty(t, s.get(204, "/health").Header())

	denied := s.get(429, "/x/../report/8")
	s.get(429, "/health/%2e%2e/report/8/")
	assert.Regexp(t, `^17\d{3}$`, denied.Header().Get("Retry-After"))
	assert.Equal(t, "application/json", denied.Header().Get("Content-Type"))
	assert.Regexp(t, `^{"error":"too many requests","allowed":false,"limit":5,"remaining":2,"wait_ms":\d+,"reset_ms":\d+}\n$`, denied.Body.String())
	assert.Equal(t, "1", s.get(204, "/").Header().Get("X-RateLimit-Remaining"))
}

func TestAPreflightIsNotCharged(t *testing.T) {
	t.Parallel()
	s := newSite(t, Config{Tiers: []Tier{{Name: "ip", Key: ByIP, Limit: client.Limit{Rule: "0/d"}}}})
	s.get(http.StatusTooManyRequests, "/", "Origin", "https://app.example", "Access-Control-Request-Method", "PUT")
	for method, status := range map[string]int{"PUT": http.StatusNoContent, "": http.StatusTooManyRequests} {
		request, response := httptest.NewRequest(http.MethodOptions, "/", nil), httptest.NewRecorder()
		request.Header = http.Header{"Origin": {"https://app.example"}, "Access-Control-Request-Method": {method}}
		s.handler.ServeHTTP(response, request)
		assert.Equal(t, status, response.Code)
	}
}

func TestTiersAreTakenTogether(t *testing.T) {
	s := newSite(t, Config{Tiers: []Tier{
		{Name: "route", Key: ByRoute, Limit: client.Limit{Rule: "3/d"}},
		{Name: "user", Key: ByUser(user), Limit: client.Limit{Rule: "1/d"}},
	}})
	s.get(204, "/", "User", "ann")
	assert.Regexp(t, `^"user";a=0`, s.get(429, "/", "User", "ann").Header().Get("RateLimit"))
	s.get(204, "/", "User", "192.0.2.1")
	s.get(204, "/")
	assert.Regexp(t, `^"route";a=0`, s.get(429, "/", "User", "bob").Header().Get("RateLimit"))
	assert.ElementsMatch(t, []string{"route:other", "user:ann", "user:192.0.2.1", "user/192.0.2.1"}, s.keys())
}

func TestSecretsAndLongKeysAreHashed(t *testing.T) {
	s := newSite(t, Config{Tiers: []Tier{{Key: ByAPIKey("authorization"), Limit: client.Limit{Rule: "1/d"}}}})
	s.get(204, "/", "Authorization", "Bearer abc")
	s.get(429, "/", "Authorization", "bEARER   abc")
	s.get(429, "/", "Authorization", "Bearer abc, Bearer other")
	assert.Equal(t, []string{"default:ba7816bf8f01cfea414140de5dae2223"}, s.keys(), "half of the SHA-256 of abc")
	assert.Len(t, shorten(strings.Repeat("x", 100_000)), 32)

	both := Join(ByIP, ByRoute)
	assert.NotEqual(t, both(Request{IP: "a", Route: `b""c`}), both(Request{IP: `a""b`, Route: "c"}))
	assert.Empty(t, both(Request{IP: "a"}))
}

func TestALeakyRuleDelays(t *testing.T) {
	s := newSite(t, Config{Tiers: []Tier{{Limit: client.Limit{Rule: "leaky:1/50ms,burst=5"}}}})
	start := time.Now()
	for range 3 {
		s.get(204, "/")
	}
	assert.Greater(t, time.Since(start), 95*time.Millisecond)

	s = newSite(t, Config{Tiers: []Tier{{Limit: client.Limit{Rule: "leaky:1/h,burst=5"}}}})
	s.get(204, "/")
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	response := httptest.NewRecorder()
	s.handler.ServeHTTP(response, httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
	assert.Equal(t, 503, response.Code)
}

func TestPoliciesAndOutages(t *testing.T) {
	file := filepath.Join(t.TempDir(), "policies.yaml")
	require.NoError(t, os.WriteFile(file, []byte("policies: {free: {limits: [1/d], overrides: {root: unlimited}}}"), 0o600))
	policies := map[string]client.Policy{
		"/":        {Name: "free"},
		"/closed":  {Name: "free", OnFailure: client.FailClosed},
		"/local":   {Name: "free", StandIn: "1/d"},
		"/unknown": {Name: "gold"},
	}
	s := newSite(t, Config{Policy: func(r *http.Request) client.Policy { return policies[r.URL.Path] }, Subject: ByUser(user)}, "--policies", file)
	assert.Equal(t, `"free";q=1`, s.get(204, "/", "User", "ann").Header().Get("RateLimit-Policy"))
	s.get(429, "/", "User", "ann")
	s.get(204, "/")
	s.get(429, "/")
	assert.Empty(t, s.get(204, "/", "User", "root").Header())
	s.get(500, "/unknown")

	s.server.Kill()
	s.get(429, "/")
	assert.Equal(t, "1", s.get(503, "/closed").Header().Get("Retry-After"))
	s.get(204, "/local", "User", "bob")
	s.get(429, "/local", "User", "bob")
	assert.Empty(t, s.get(204, "/unknown").Header())
}

func TestOnlyTrustedProxiesNameTheCaller(t *testing.T) {
	m := middleware{Config: Config{TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}}}
	header := http.Header{"X-Forwarded-For": {"203.0.113.9", "[64:ff9b::198.51.100.1]:77", "10.0.0.2"}}
	for peer, want := range map[string]string{"10.0.0.1:5": "198.51.100.1", "192.0.2.1:5": "192.0.2.1", "@": "unknown"} {
		assert.Equal(t, want, m.callerIP(&http.Request{RemoteAddr: peer, Header: header}), peer)
	}
}

func TestNoSpellingOfAPathIsCheaper(t *testing.T) {
	costs := map[string]int64{
		"/static/": 0, "GET /health": 0, "/export": 50, "/reports": 10, "GET /reports/{id}": 3, "/files/": 7,
		"/Admin": 9, "/both": 8, "/both/": 2, "/plain": 1,
	}
	for _, catchAll := range []string{"", "/"} {
		if catchAll != "" {
			costs[catchAll] = 1
		}
		prices, err := newPriceList(costs)
		require.NoError(t, err)
		for route, paths := range map[string]string{
			"/export": `/export /static/../export /static/%2e%2e/export /static/.%2E/export /static/..%2fexport /static/..%5cexport
				/static/..;/export /static/a/%2e%2e/%2e%2e/export/ //export /%65xport /export/. /EXPORT /export;a=b /%2fexport`,
			"/reports":          "/reports /reports/ /reports// /reports%2f /reports/?a=b",
			"GET /reports/{id}": "/reports/7 /reports/7/ /reports/a%2Fb /Reports/a%2Fb/",
			"/files/":           "/files /files/ /files/a/b/ /files/../static/a /files/%2e%2e/health",
			"/static/":          "/static/ /static/App.js /static/a/ /static/a%20b.css /static/%C3%A9",
			"GET /health":       "/health",
			"/Admin":            "/Admin /admin /Admin/",
			"/both":             "/both /both//",
			"/both/":            "/both/ /both/a",
			"/plain":            "/plain /plain/ /static/%2e%2e/plain",
			catchAll:            "/ /other /health/ /static/%2e%2e/other",
		} {
			want := defaultPrice
			if route != "" {
				want = price{route, costs[route]}
			}
			for path := range strings.FieldsSeq(paths) {
				assert.Equal(t, want, prices.find(httptest.NewRequest(http.MethodGet, path, nil)), path)
			}
		}
	}
}

func TestBadConfigs(t *testing.T) {
	good := Tier{Limit: client.Limit{Rule: "1/s"}}
	for cause, config := range map[string]Config{
		"either Tiers or a Policy": {},
		"is for a Policy":          {Tiers: []Tier{good}, Subject: ByIP},
		"a name of its own":        {Tiers: []Tier{good, good}},
		"invalid rule":             {Tiers: []Tier{{}}},
		"a route in Costs":         {Tiers: []Tier{good}, Costs: map[string]int64{"report": 2}},
		"the cost of":              {Tiers: []Tier{good}, Costs: map[string]int64{"/": -1}},
	} {
		_, err := New(nil, config)
		assert.ErrorContains(t, err, cause)
	}
}
