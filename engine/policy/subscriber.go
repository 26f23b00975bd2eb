package policy

import (
	"bytes"
	"net/netip"
)

// The IPv6 networks whose addresses stand for IPv4 callers.
var (
	nat64      = netip.MustParsePrefix("64:ff9b::/96")    // RFC 6052
	localNAT64 = netip.MustParsePrefix("64:ff9b:1::/48")  // RFC 8215
	translated = netip.MustParsePrefix("::ffff:0:0:0/96") // RFC 2765
	sixToFour  = netip.MustParsePrefix("2002::/16")       // RFC 3056
	teredo     = netip.MustParsePrefix("2001::/32")       // RFC 4380
)

// AppendSubscriber appends the name that all the addresses of one subscriber share: an IPv4 address, or an IPv6 /64.
func AppendSubscriber(name []byte, ip netip.Addr) []byte {
	// Each site chooses where its own NAT64 puts the IPv4 address, so such an address is kept
	// whole.
	ip = unwrapIPv4(ip.Unmap().WithZone(""))
	if ip.Is4() || localNAT64.Contains(ip) {
		return ip.AppendTo(name)
	}
	return netip.PrefixFrom(ip, SubscriberBits).Masked().AppendTo(name)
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

// Canonical returns a subject that is an address, with or without a port, as the gateways name
// that caller, so that it has one state on every interface. It returns any other subject as it is.
func Canonical(subject []byte) []byte {
	if len(subject) <= len(AddressPrefix) || string(subject[:len(AddressPrefix)]) != AddressPrefix {
		return subject
	}
	return canonicalAddress(subject)
}

// IsCanonical reports whether Canonical leaves a subject as it is.
func IsCanonical(subject []byte) bool { return bytes.Equal(subject, Canonical(subject)) }

func canonicalAddress(subject []byte) []byte {
	text := subject[len(AddressPrefix):]
	if len(text) > maxNetworkSize || !mayNeedRewriting(text) {
		return subject
	}
	network, valid := parseNetwork(string(text))
	if withPort, err := netip.ParseAddrPort(string(text)); err == nil {
		network, valid = netip.PrefixFrom(withPort.Addr(), withPort.Addr().BitLen()), true
	}
	if !valid || !network.IsSingleIP() && network.Bits() != SubscriberBits {
		return subject
	}
	return AppendSubscriber([]byte(AddressPrefix), network.Addr())
}

// mayNeedRewriting spares the usual subjects a parse: a bare IPv4 address, or one that is followed by a word or a path.
func mayNeedRewriting(text []byte) bool {
	_, rest, hasColon := bytes.Cut(text, []byte(":"))
	return hasColon && (bytes.IndexByte(rest, ':') >= 0 || len(rest) > 0 && '0' <= rest[0] && rest[0] <= '9')
}
