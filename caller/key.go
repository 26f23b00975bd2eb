package caller

import (
	"net/http"
	"net/url"
	"strings"
)

// A Key is a value in a header that identifies a caller, such as an API key.
type Key struct {
	// Scheme is the word before the token in an Authorization header, as it was
	// sent. It does not tell callers apart, since many applications ignore it.
	Scheme string
	Token  string
}

// AppendKeys appends the keys in a header, whose name must be in canonical form.
//
// A header that is repeated gives several keys, and so does a list with commas,
// because a proxy may join the repeats into one.
func AppendKeys(keys []Key, r *http.Request, header string) []Key {
	if header == "Host" {
		return appendKey(keys, Key{Token: HostName(r.Host)})
	}
	for _, list := range r.Header[header] {
		if HasScheme(header) {
			keys = appendCredentials(keys, list)
			continue
		}
		for item := range strings.SplitSeq(list, ",") {
			keys = appendKey(keys, Key{Token: strings.TrimSpace(item)})
		}
	}
	return keys
}

// HasScheme reports whether a header's values have the form "Bearer TOKEN".
func HasScheme(header string) bool {
	return header == "Authorization" || header == "Proxy-Authorization"
}

// HostName returns a Host in lower case, without its port or a final dot.
func HostName(host string) string {
	return strings.ToLower(strings.TrimSuffix((&url.URL{Host: host}).Hostname(), "."))
}

func appendKey(keys []Key, key Key) []Key {
	if key.Token == "" {
		return keys
	}
	return append(keys, key)
}

const spaces = " \t"

func appendCredentials(keys []Key, list string) []Key {
	for list != "" {
		var key Key
		key, list = cutCredentials(strings.TrimLeft(list, spaces))
		keys = appendKey(keys, key)
	}
	return keys
}

// cutCredentials reads the first credentials of a list. In RFC 9110, they are a
// scheme and then either a token or parameters, which have commas of their own.
func cutCredentials(list string) (_ Key, rest string) {
	item, rest, _ := strings.Cut(list, ",")
	item = strings.TrimRight(item, spaces)
	schemeEnd := strings.IndexAny(item, spaces)
	if schemeEnd < 0 {
		return Key{Token: item}, rest
	}
	scheme := item[:schemeEnd]
	if !startsWithParameter(item[schemeEnd:]) {
		return Key{scheme, item[strings.LastIndexAny(item, spaces)+1:]}, rest
	}
	for startsWithParameter(rest) {
		_, rest, _ = strings.Cut(rest, ",")
	}
	return Key{scheme, strings.Trim(list[schemeEnd:len(list)-len(rest)], spaces+",")}, rest
}

// startsWithParameter reports whether a list starts with name=value. A token differs from that in
// that it can have = only at its end.
func startsWithParameter(list string) bool {
	item, _, _ := strings.Cut(list, ",")
	name, value, _ := strings.Cut(strings.Trim(item, spaces), "=")
	return !strings.ContainsAny(name, spaces) && strings.Trim(value, "=") != ""
}
