package caller

import "net/http"

// AsksForPermission reports whether a request has the headers that make an OPTIONS request a CORS
// preflight. A browser sends one by itself and without the caller's key, so it is not charged.
func AsksForPermission(r *http.Request) bool {
	return r.Header.Get("Origin") != "" && r.Header.Get("Access-Control-Request-Method") != ""
}
