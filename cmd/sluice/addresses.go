package main

import (
	"fmt"
	"net"
	"strings"
)

type namedAddress struct{ name, address string }

// parseAddresses reads a list such as a=HOST:PORT,b=HOST:PORT.
func parseAddresses(flag, list string) (entries []namedAddress, err error) {
	for text := range strings.SplitSeq(list, ",") {
		name, address, _ := strings.Cut(text, "=")
		entry := namedAddress{strings.TrimSpace(name), strings.TrimSpace(address)}
		switch {
		case entry == namedAddress{}: // a stray comma
		case !nodeName.MatchString(entry.name) || !isReachable(entry.address):
			return nil, fmt.Errorf("%s: %q is not NAME=HOST:PORT, with an address that other nodes can connect to", flag, text)
		default:
			entries = append(entries, entry)
		}
	}
	return entries, nil
}

// isReachable reports whether an address names one host and port.
func isReachable(address string) bool {
	host, port, err := net.SplitHostPort(address)
	return err == nil && host != "" && !net.ParseIP(host).IsUnspecified() && port != "" && port != "0"
}
