package policy

import (
	"bytes"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// A gateway names a caller that has no API key by AddressPrefix and its address. For IPv6 it uses
// the network of the first SubscriberBits bits, because one subscriber holds all addresses in it.
const (
	AddressPrefix  = "ip:"
	SubscriberBits = 64
)

// maxNetworkSize is more than the text of any address or range takes.
const maxNetworkSize = 64

// networks finds the override of a subject that is an address.
type networks struct {
	overrides map[netip.Prefix]*Override
	// lengths are the prefix lengths of the networks in overrides, longest first.
	lengths []int
	// within maps a subscriber's IPv6 network to the first override that names only a part of it.
	within map[netip.Prefix]*Override
}

// looksLikeNetwork matches what was surely meant as an address or a range of them.
var looksLikeNetwork = regexp.MustCompile(`^(\d+\.){2}[\d.]*(\s*[/-][\s\d.]*)?$|^[\da-f]*:[\da-f]*:[\da-f:.]*[/-]`)

// networkText returns an override's subject without AddressPrefix, which is optional for a range.
func networkText(subject string) (text string, hasPrefix bool) {
	text, hasPrefix = strings.CutPrefix(strings.ToLower(strings.TrimSpace(subject)), AddressPrefix)
	return strings.TrimSpace(text), hasPrefix
}

func isMistypedNetwork(subject string) bool {
	text, hasPrefix := networkText(subject)
	if !hasPrefix || strings.Contains(text, "*") {
		return false
	}
	_, valid := parseNetwork(text)
	return !valid && looksLikeNetwork.MatchString(text)
}

// add files an override under its network, if its subject is an address or a range.
func (n *networks) add(override *Override) {
	text, _ := networkText(override.Subject)
	network, valid := parseNetwork(text)
	if !valid {
		return
	}
	if n.overrides == nil {
		n.overrides, n.within = make(map[netip.Prefix]*Override), make(map[netip.Prefix]*Override)
	}
	// Of two spellings of one network, the earlier wins, as among patterns.
	if n.overrides[network] == nil {
		n.overrides[network] = override
	}
	if i, found := slices.BinarySearchFunc(n.lengths, network.Bits(), func(a, b int) int { return b - a }); !found {
		n.lengths = slices.Insert(n.lengths, i, network.Bits())
	}
	if subscriber, _ := network.Addr().Prefix(SubscriberBits); network.Bits() > SubscriberBits && n.within[subscriber] == nil {
		n.within[subscriber] = override
	}
}

// find returns the override of the narrowest network that has the subject, or nil.
func (n *networks) find(subject []byte) *Override {
	text, isAddress := bytes.CutPrefix(subject, []byte(AddressPrefix))
	if len(n.lengths) == 0 || !isAddress || len(text) > maxNetworkSize {
		return nil
	}
	caller, valid := parseNetwork(string(text))
	if !valid {
		return nil
	}
	// A subject stands for all of a subscriber's addresses, so an override of one of them applies
	// to all.
	if override := n.within[caller]; override != nil && n.overrides[caller] == nil {
		return override
	}
	for _, length := range n.lengths {
		if length <= caller.Bits() {
			if override := n.overrides[netip.PrefixFrom(caller.Addr(), length).Masked()]; override != nil {
				return override
			}
		}
	}
	return nil
}

// parseNetwork reads a range in CIDR notation, or an address as a range of one.
func parseNetwork(text string) (network netip.Prefix, valid bool) {
	if strings.Contains(text, "/") {
		network, _ = netip.ParsePrefix(text)
	} else if address, err := netip.ParseAddr(strings.Trim(text, "[]")); err == nil {
		network = netip.PrefixFrom(address, address.BitLen())
	}
	const mappedBits = 96
	if address := network.Addr(); address.Is4In6() && network.Bits() >= mappedBits {
		network = netip.PrefixFrom(address.Unmap(), network.Bits()-mappedBits)
	}
	return network.Masked(), network.IsValid()
}
