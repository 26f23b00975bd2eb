package web

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/sluicedb/sluice/caller"
)

// authOptions are the parameters in a proxy's URL for forward auth. The proxy's callers cannot
// change that URL.
type authOptions struct {
	policyName, addressPolicyName string
	keyHeader, cost               string
	// showsKey is set if keys are not secret, and so are stored as they are instead of as digests.
	showsKey bool
	// proxies are the trusted proxies in front of the one that asks.
	proxies caller.Proxies
	// trustsMethod and trustsHost are set if the proxy writes X-Forwarded-Method and X-Forwarded-Host
	// itself. Many proxies pass on their callers' headers, so neither is believed by default.
	trustsMethod, trustsHost bool
	// timeout is how long a decision may take, or 0 for no limit.
	timeout time.Duration
	// deniesWith403 is for nginx, which takes only 401 and 403 for a denial.
	deniesWith403 bool
	// mayWait lets the answer be delayed until the request's turn in a leaky queue. A proxy with a
	// short timeout clears it, and asks again with a long timeout if it gets 425.
	mayWait bool
}

// authOptionsOf parses a query. It keeps the last result, because a proxy seldom uses many URLs.
func (x *exchange) authOptionsOf(query string) (*authOptions, error) {
	if x.lastAuthOptions != nil && query == x.query {
		return x.lastAuthOptions, nil
	}
	o, err := parseAuthOptions(query)
	if err == nil {
		x.query, x.lastAuthOptions = query, o
	}
	return o, err
}

func parseAuthOptions(query string) (*authOptions, error) {
	parameters, err := url.ParseQuery(query)
	if err != nil {
		return nil, err
	}
	o := &authOptions{mayWait: true}
	for name, values := range parameters {
		if len(values) > 1 || values[0] == "" {
			return nil, fmt.Errorf("give %.40q one value", name)
		}
		if err := o.set(name, values[0]); err != nil {
			return nil, fmt.Errorf("%.80q %w", name+"="+values[0], err)
		}
	}
	if o.policyName == "" {
		return nil, errors.New("name a policy, as in /v1/forward-auth?policy=free")
	}
	o.showsKey = o.showsKey || o.keyHeader == "Host"
	return o, nil
}

// set applies one parameter. Its error continues a sentence that starts with "name=value".
func (o *authOptions) set(name, value string) (err error) {
	switch name {
	case "policy":
		o.policyName = value
	case "address_policy":
		o.addressPolicyName = value
	case "cost":
		o.cost = value
	case "key_header":
		o.keyHeader = http.CanonicalHeaderKey(value)
		return expect(httpguts.ValidHeaderFieldName(value), "the name of one header")
	case "show_key":
		o.showsKey, err = strconv.ParseBool(value)
		return expect(err == nil, "true or false")
	case "trusted_hops":
		o.proxies.Hops, err = strconv.Atoi(value)
		return expect(err == nil && o.proxies.Hops >= 0, "a number of proxies")
	case "trusted_proxies":
		o.proxies.Networks, err = parseNetworks(value)
		return expect(err == nil, "addresses or ranges, such as 10.0.0.0/8,192.0.2.1")
	case "trusted_headers":
		return o.trustHeaders(value)
	case "timeout":
		o.timeout, err = time.ParseDuration(value)
		return expect(err == nil && o.timeout > 0, "a time, such as 200ms")
	case "deny_status":
		o.deniesWith403 = true
		return expect(value == "403", "403")
	case "hold":
		o.mayWait, err = strconv.ParseBool(value)
		return expect(err == nil, "true or false")
	default:
		return errors.New("is none of policy, address_policy, key_header, show_key, cost, trusted_hops, trusted_proxies, trusted_headers, timeout, hold and deny_status")
	}
	return nil
}

func (o *authOptions) trustHeaders(list string) error {
	for name := range strings.SplitSeq(list, ",") {
		switch http.CanonicalHeaderKey(strings.TrimSpace(name)) {
		case forwardedMethod:
			o.trustsMethod = true
		case forwardedHost:
			o.trustsHost = true
		default:
			return errors.New("must give " + forwardedMethod + ", " + forwardedHost + ", or both with a comma between")
		}
	}
	return nil
}

func expect(valid bool, expected string) error {
	if valid {
		return nil
	}
	return errors.New("must give " + expected)
}

func parseNetworks(list string) (networks []netip.Prefix, _ error) {
	for text := range strings.SplitSeq(list, ",") {
		text = strings.TrimSpace(text)
		if address, err := netip.ParseAddr(text); err == nil {
			text += "/" + strconv.Itoa(address.BitLen())
		}
		network, err := netip.ParsePrefix(text)
		if err != nil {
			return nil, err
		}
		networks = append(networks, network)
	}
	return networks, nil
}

// denialStatus returns the status that tells the proxy to refuse its caller. For nginx that is 403,
// and the status for the caller goes in a header.
func (o *authOptions) denialStatus(w http.ResponseWriter, status int) int {
	if !o.deniesWith403 {
		return status
	}
	w.Header().Set(statusField, strconv.Itoa(status))
	return http.StatusForbidden
}
