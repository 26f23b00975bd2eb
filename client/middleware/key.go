package middleware

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strconv"

	"github.com/sluicedb/sluice/caller"
)

// A Request is an HTTP request, with what the middleware has worked out about it.
type Request struct {
	*http.Request
	// IP is the caller's IPv4 address, or the /64 of its IPv6 address.
	IP string
	// Route is the pattern that matches in Config.Costs, or else in a ServeMux
	// that the request has passed, or else "other".
	Route string
}

// A Key says whose quota a request uses. It returns "" if the request does not
// tell, and the caller's IP then stands in, so that nobody escapes a limit by
// leaving a header out.
type Key func(Request) string

// ByIP gives each address a quota.
func ByIP(r Request) string { return r.IP }

// ByRoute gives each route a quota, which all callers share.
func ByRoute(r Request) string { return r.Route }

// ByUser gives each user a quota. The function names the user that the
// application has authenticated, or returns "".
func ByUser(user func(*http.Request) string) Key {
	return func(r Request) string { return user(r.Request) }
}

// ByAPIKey gives each value of a header a quota. Only a hash of it leaves the
// process. Made-up values get quotas too, so authenticate first or add a tier by IP.
// Of several values the first counts, as it does for Header.Get.
func ByAPIKey(header string) Key {
	header = http.CanonicalHeaderKey(header)
	return func(r Request) string {
		keys := caller.AppendKeys(make([]caller.Key, 0, 1), r.Request, header)
		if len(keys) == 0 {
			return ""
		}
		return hash(keys[0].Token)
	}
}

// Join gives each combination of keys a quota, such as each user on each route.
func Join(keys ...Key) Key {
	return func(r Request) string {
		var joined []byte
		for _, key := range keys {
			part := key(r)
			if part == "" {
				return ""
			}
			joined = strconv.AppendQuote(joined, part)
		}
		return string(joined)
	}
}

// maxKeySize bounds what one caller's key costs the server.
const maxKeySize = 256

func shorten(key string) string {
	if len(key) > maxKeySize {
		return hash(key)
	}
	return key
}

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}
