package web

import (
	"errors"
	"net/http"
	"strings"

	"github.com/sluicedb/sluice/caller"
)

// These are the headers in which a proxy describes its caller's request.
const (
	forwardedFor    = "X-Forwarded-For"
	forwardedHost   = "X-Forwarded-Host"
	forwardedMethod = "X-Forwarded-Method"
)

// lastEntry returns the last entry of a header. If a proxy appends to what its caller sent, only
// that entry is the proxy's own.
func lastEntry(r *http.Request, name string) string {
	lines := r.Header[name]
	if len(lines) == 0 {
		return ""
	}
	_, last := caller.CutLastHop(lines[len(lines)-1])
	return last
}

// isPreflight reports whether a browser is only asking if it may send a request to another origin.
func (o *authOptions) isPreflight(r *http.Request) bool {
	method := r.Method
	if o.trustsMethod {
		method = lastEntry(r, forwardedMethod)
	}
	return method == http.MethodOptions && caller.AsksForPermission(r)
}

var errUntrustedHost = errors.New("Host and " + forwardedHost + " name different hosts; if the proxy always sets " + forwardedHost + //nolint:staticcheck // Host is a header's name
	" itself, add trusted_headers=" + forwardedHost + " to its URL, and otherwise have it remove that header")

// hostOf returns the host that the proxy's caller asked for.
func (o *authOptions) hostOf(r *http.Request) (string, error) {
	switch forwarded := lastEntry(r, forwardedHost); {
	case forwarded == "":
		return r.Host, nil
	case o.trustsHost || caller.HostName(forwarded) == caller.HostName(r.Host):
		return forwarded, nil
	}
	// Neither header is safe to use. The caller may have made up X-Forwarded-Host, and Host may be
	// this node's own name, which would put all callers under one limit.
	return "", errUntrustedHost
}

var errNoAddress = errors.New("the proxy must put its caller's IP address last in " + forwardedFor)

// addressOf returns the address of the proxy's caller.
func (o *authOptions) addressOf(r *http.Request) (caller.Address, error) {
	earlier, last := caller.CutLastHop(strings.Join(r.Header[forwardedFor], ","))
	peer, valid := caller.ParseAddress(last)
	// For a caller on a Unix socket, nginx writes "unix:", and Caddy sends its other headers alone.
	hasNone := last == "unix:" || last == "unknown" || last == "" && o.trustsMethod && lastEntry(r, forwardedMethod) != ""
	if !valid && !hasNone {
		return peer, errNoAddress
	}
	return o.proxies.Trace(peer, earlier), nil
}
