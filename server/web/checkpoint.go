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

// A checkpoint is what a proxy's URL asks of forward auth. Callers have no say in that URL.
type checkpoint struct {
	policyName, addressPolicyName string
	keyHeader, cost               string
	// showsKey is for keys that are no secret, and need no digest.
	showsKey bool
	// proxies are those in front of the proxy that asks.
	proxies caller.Proxies
	// timeout is how long a decision may take, or 0 for any time.
	timeout time.Duration
	// forbids denies with 403, for nginx, which knows no other denial.
	forbids bool
	// holds lets an answer wait for its turn in a leaky queue. A proxy with a short
	// timeout clears it, and asks again with a long one if it is told to.
	holds bool
}

// checkpointOf keeps the last one parsed, for a proxy seldom has many.
func (x *exchange) checkpointOf(query string) (*checkpoint, error) {
	if x.lastCheckpoint != nil && query == x.query {
		return x.lastCheckpoint, nil
	}
	c, err := parseCheckpoint(query)
	if err == nil {
		x.query, x.lastCheckpoint = query, c
	}
	return c, err
}

func parseCheckpoint(query string) (*checkpoint, error) {
	parameters, err := url.ParseQuery(query)
	if err != nil {
		return nil, err
	}
	c := &checkpoint{holds: true}
	for name, values := range parameters {
		if len(values) > 1 || values[0] == "" {
			return nil, fmt.Errorf("give %.40q one value", name)
		}
		if err := c.set(name, values[0]); err != nil {
			return nil, fmt.Errorf("%.80q %w", name+"="+values[0], err)
		}
	}
	if c.policyName == "" {
		return nil, errors.New("name a policy, as in /v1/forward-auth?policy=free")
	}
	c.showsKey = c.showsKey || c.keyHeader == "Host"
	return c, nil
}

// set returns an error that reads on from "name=value".
func (c *checkpoint) set(name, value string) (err error) {
	switch name {
	case "policy":
		c.policyName = value
	case "address_policy":
		c.addressPolicyName = value
	case "cost":
		c.cost = value
	case "key_header":
		c.keyHeader = http.CanonicalHeaderKey(value)
		return must(httpguts.ValidHeaderFieldName(value), "the name of one header")
	case "show_key":
		c.showsKey, err = strconv.ParseBool(value)
		return must(err == nil, "true or false")
	case "trusted_hops":
		c.proxies.Hops, err = strconv.Atoi(value)
		return must(err == nil && c.proxies.Hops >= 0, "a number of proxies")
	case "trusted_proxies":
		c.proxies.Networks, err = parseNetworks(value)
		return must(err == nil, "addresses or ranges, such as 10.0.0.0/8,192.0.2.1")
	case "timeout":
		c.timeout, err = time.ParseDuration(value)
		return must(err == nil && c.timeout > 0, "a time, such as 200ms")
	case "deny_status":
		c.forbids = true
		return must(value == "403", "403")
	case "hold":
		c.holds, err = strconv.ParseBool(value)
		return must(err == nil, "true or false")
	default:
		return errors.New("is none of policy, address_policy, key_header, show_key, cost, trusted_hops, trusted_proxies, timeout, hold and deny_status")
	}
	return nil
}

func must(valid bool, expected string) error {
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

// denial returns the status with which the proxy is told to answer with status.
func (c *checkpoint) denial(w http.ResponseWriter, status int) int {
	if !c.forbids {
		return status
	}
	w.Header().Set(statusField, strconv.Itoa(status))
	return http.StatusForbidden
}

// isPreflight reports whether a browser is only asking if it may send a request
// to another origin.
func (c *checkpoint) isPreflight(r *http.Request) bool {
	// Caddy and Traefik set X-Forwarded-Method. Behind nginx, it could be the caller's.
	isOptions := r.Method == http.MethodOptions || !c.forbids && field(r, "X-Forwarded-Method") == http.MethodOptions
	return isOptions && caller.AsksForPermission(r)
}

var errNoAddress = errors.New("the proxy must put its caller's IP address last in X-Forwarded-For")

// addressOf returns the address of the proxy's caller.
func (c *checkpoint) addressOf(r *http.Request) (caller.Address, error) {
	earlier, last := caller.CutLastHop(strings.Join(r.Header["X-Forwarded-For"], ","))
	peer, valid := caller.ParseAddress(last)
	// For a caller on a Unix socket, nginx writes "unix:", and Caddy sends its other headers alone.
	hasNone := last == "unix:" || last == "unknown" || last == "" && field(r, "X-Forwarded-Method") != ""
	if !valid && !hasNone {
		return peer, errNoAddress
	}
	return c.proxies.Trace(peer, earlier), nil
}
