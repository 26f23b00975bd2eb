// Package console serves the operator's web page and the data that it shows.
//
// The page is embedded, and loads nothing from elsewhere. Whoever mounts the
// handler authenticates its requests, and checks their Host and origin.
package console

import (
	"context"
	"embed"
	"io/fs"
	"net/http"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/server"
	"github.com/sluicedb/sluice/server/console/workbench"
)

//go:embed assets
var embedded embed.FS

// With Trusted Types and no policy for them, no script can turn text into markup.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Handler serves the page at /, and its assets and data under /console/. Its
// commands run as the user that userOf returns; nil refuses the request.
func Handler(srv *server.Server, userOf func(*http.Request) *access.User) http.Handler {
	assets, _ := fs.Sub(embedded, "assets") // the name is valid
	simulating := make(turns, 1)

	mux := http.NewServeMux()
	mux.Handle("GET /{$}", http.FileServerFS(assets))
	mux.Handle("GET /console/assets/{file}", http.StripPrefix("/console/assets", http.FileServerFS(assets)))
	mux.Handle("GET /console/status", get(sessionOf, session.status))
	mux.Handle("GET /console/top", get(sessionOf, session.top))
	mux.Handle("GET /console/policies", get(sessionOf, session.policyNames))
	mux.Handle("POST /console/blocked", post(sessionOf, session.blocked))
	// A look-up is a POST too, which keeps keys out of URLs and so out of proxies' logs.
	mux.Handle("POST /console/key", post(sessionOf, session.inspect))
	mux.Handle("POST /console/key/reset", post(sessionOf, session.reset))
	mux.Handle("POST /console/key/block", post(sessionOf, session.block))
	mux.Handle("POST /console/key/assign", post(sessionOf, session.assign))
	mux.Handle("POST /console/key/grant", post(sessionOf, session.grant))
	mux.Handle("POST /console/workbench/algorithms", simulate(simulating, workbench.CompareAlgorithms))
	mux.Handle("POST /console/workbench/race", simulate(simulating, workbench.Race))
	mux.Handle("POST /console/workbench/outage", simulate(simulating, workbench.Outage))

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentSecurityPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		user := userOf(r)
		if user == nil {
			writeError(w, statusError{http.StatusUnauthorized, "authentication is required"})
			return
		}
		mux.ServeHTTP(w, withSession(r, srv, user))
	})
}

// turns bound the simulations that run at once, and so the CPU that they take from real calls.
type turns chan struct{}

func simulate[Setup, Result any](running turns, scene func(Setup) (Result, error)) http.Handler {
	return post((*http.Request).Context, func(ctx context.Context, setup Setup) (result Result, err error) {
		select {
		case running <- struct{}{}:
			defer func() { <-running }()
			return scene(setup)
		case <-ctx.Done():
			return result, ctx.Err()
		}
	})
}
