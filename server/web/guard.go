package web

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/server"
	"github.com/sluicedb/sluice/server/gateway"
)

// maxBodySize has room for the longest key.
const maxBodySize = 128 << 10

// A guard refuses requests without valid credentials, and those that the pages of other sites send.
type guard struct {
	users   func() *access.Users
	origins http.CrossOriginProtection
	// checksHost defends against DNS rebinding. A page whose name is rebound to this node has
	// neither the node's password nor its certificate. If the node uses neither, only the Host
	// header gives the page away.
	checksHost bool
	hosts      []string
	// known is the last Host that passed. Nearly all requests have the same one.
	known atomic.Pointer[string]
}

func newGuard(node *server.Server, hosts []string) *guard {
	return &guard{
		users:      node.Users,
		checksHost: node.Users().Guest() != nil && node.Config().TLS == nil,
		hosts:      append([]string{"localhost"}, hosts...),
	}
}

func (g *guard) userOf(r *http.Request) *access.User {
	return gateway.Authenticate(g.users(), headerValue(r, "Authorization"))
}

// headerValue is Header.Get for a name that is already in canonical form.
func headerValue(r *http.Request, name string) string {
	if values := r.Header[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// admit returns the request's user, or else answers it and returns nil.
func (g *guard) admit(w http.ResponseWriter, r *http.Request) *access.User {
	if g.checksHost && !g.knowsHost(r.Host) {
		rejectAndClose(w, r, http.StatusForbidden, "this node has no password, so it answers only to localhost, IP addresses and the names in --http-hosts")
		return nil
	}
	if g.origins.Check(r) != nil {
		rejectAndClose(w, r, http.StatusForbidden, "a page of another origin may not use this node")
		return nil
	}
	user := g.userOf(r)
	if user == nil {
		w.Header().Set("WWW-Authenticate", `Basic realm="Sluice", charset="UTF-8"`)
		rejectAndClose(w, r, http.StatusUnauthorized, "give a user's name and password as Basic, or the default user's password as Bearer")
	}
	return user
}

func (g *guard) knowsHost(hostAndPort string) bool {
	if known := g.known.Load(); known != nil && *known == hostAndPort {
		return true
	}
	host := (&url.URL{Host: hostAndPort}).Hostname()
	if !slices.ContainsFunc(g.hosts, func(known string) bool { return strings.EqualFold(known, host) }) {
		if _, err := netip.ParseAddr(host); err != nil {
			return false
		}
	}
	g.known.Store(new(hostAndPort))
	return true
}

// page guards what a browser can GET, which no other site may frame or embed.
func (g *guard) page(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("X-Frame-Options", "DENY")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		switch user := g.admit(w, r); {
		case user == nil:
		case !user.Role.MayMonitor():
			rejectAndClose(w, r, http.StatusForbidden, "the role decide may not see metrics or the console")
		default:
			http.MaxBytesHandler(next, maxBodySize).ServeHTTP(w, r)
		}
	})
}
