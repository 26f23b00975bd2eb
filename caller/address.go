// Package caller reads who sent an HTTP request: its address, and the keys in
// its header. Forward auth and the middleware both use it, so that they agree.
//
// A caller can write one address or key in many ways. Each way is read to the
// same value here, because a new value would get a new quota.
package caller

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/sluicedb/sluice/engine/policy"
)

// An Address is where a request came from. The zero Address stands for all
// callers that have no IP address, such as those on a Unix socket.
type Address struct{ ip netip.Addr }

// ParseAddress reads an IP address, which may have brackets, a zone and a port.
func ParseAddress(text string) (_ Address, valid bool) {
	text = strings.TrimSpace(text)
	if inside, bracketed := strings.CutPrefix(text, "["); bracketed {
		text, _, _ = strings.Cut(inside, "]")
	} else if strings.Count(text, ":") == 1 {
		text, _, _ = strings.Cut(text, ":")
	}
	ip, err := netip.ParseAddr(text)
	return Address{ip.Unmap().WithZone("")}, err == nil
}

// Proxies says which hops are trusted to name the hop before them.
type Proxies struct {
	// Hops is how many of the nearest hops are trusted, whatever their addresses.
	Hops int
	// Networks has the addresses of any further trusted hops.
	Networks []netip.Prefix
}

// Trace returns the caller behind a peer. It reads X-Forwarded-For from its end,
// and only for as long as the hop that wrote each entry is trusted. The caller
// may have made up all that comes before.
func (p Proxies) Trace(peer Address, forwardedFor string) Address {
	isProxy := func(network netip.Prefix) bool { return network.Contains(peer.ip) }
	for hops := 0; hops < p.Hops || slices.ContainsFunc(p.Networks, isProxy); hops++ {
		earlier, last := CutLastHop(forwardedFor)
		hop, valid := ParseAddress(last)
		if !valid {
			break
		}
		peer, forwardedFor = hop, earlier
	}
	return peer
}

// CutLastHop splits a value of X-Forwarded-For before its last entry.
func CutLastHop(forwardedFor string) (earlier, last string) {
	comma := strings.LastIndexByte(forwardedFor, ',')
	return forwardedFor[:max(0, comma)], strings.TrimSpace(forwardedFor[comma+1:])
}

// AppendTo appends the name that all the addresses of one subscriber share: an
// IPv4 address, an IPv6 /64, or "unknown".
func (a Address) AppendTo(name []byte) []byte {
	if !a.ip.IsValid() {
		return append(name, "unknown"...)
	}
	return policy.AppendSubscriber(name, a.ip)
}

func (a Address) String() string {
	const longest = 40 // stays on the stack
	return string(a.AppendTo(make([]byte, 0, longest)))
}
