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

// The IPv6 networks whose addresses stand for IPv4 callers.
var (
	nat64      = netip.MustParsePrefix("64:ff9b::/96")    // RFC 6052
	localNAT64 = netip.MustParsePrefix("64:ff9b:1::/48")  // RFC 8215
	translated = netip.MustParsePrefix("::ffff:0:0:0/96") // RFC 2765
	sixToFour  = netip.MustParsePrefix("2002::/16")       // RFC 3056
	teredo     = netip.MustParsePrefix("2001::/32")       // RFC 4380
)

// AppendTo appends the name that all the addresses of one subscriber share: an
// IPv4 address, an IPv6 /64, or "unknown".
func (a Address) AppendTo(name []byte) []byte {
	switch ip := unwrapIPv4(a.ip); {
	case !ip.IsValid():
		return append(name, "unknown"...)
	case ip.Is4(), localNAT64.Contains(ip):
		// Each site chooses where its own NAT64 puts the IPv4 address, so all bits count.
		return ip.AppendTo(name)
	default:
		return netip.PrefixFrom(ip, policy.SubscriberBits).Masked().AppendTo(name)
	}
}

func (a Address) String() string {
	const longest = 40 // stays on the stack
	return string(a.AppendTo(make([]byte, 0, longest)))
}

// unwrapIPv4 returns the IPv4 address that an address stands for, or else the address itself.
func unwrapIPv4(ip netip.Addr) netip.Addr {
	switch b := ip.As16(); {
	case !ip.Is6():
		return ip
	case nat64.Contains(ip), translated.Contains(ip):
		return netip.AddrFrom4([4]byte(b[12:]))
	case sixToFour.Contains(ip):
		return netip.AddrFrom4([4]byte(b[2:6]))
	case teredo.Contains(ip):
		return netip.AddrFrom4([4]byte{^b[12], ^b[13], ^b[14], ^b[15]})
	}
	return ip
}
