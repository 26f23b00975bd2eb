package policy

import (
	"bytes"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// A gateway names a caller that has no key by this prefix and its address. For
// IPv6 that is the network of SubscriberBits, all of which one subscriber has.
const (
	AddressPrefix  = "ip:"
	SubscriberBits = 64
)

// maxNetworkSize is more than the text of any address or range takes.
const maxNetworkSize = 64

// networks finds the override of a subject that is an address.
type networks struct {
	overrides map[netip.Prefix]*Override
	// lengths are those of the networks, longest first.
	lengths []int
	// within has, for a subscriber's network, the first override of a part of it.
	within map[netip.Prefix]*Override
}

// likeNetwork matches what was surely meant as an address or a range of them.
var likeNetwork = regexp.MustCompile(`^(\d+\.){2}[\d.]*(\s*[/-][\s\d.]*)?$|^[\da-f]*:[\da-f]*:[\da-f:.]*[/-]`)

// networkText returns an override's subject without the prefix, which a range need not have.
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
	return !valid && likeNetwork.MatchString(text)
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
	// The subject does not tell a subscriber's addresses apart, so an override of one is for all.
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
