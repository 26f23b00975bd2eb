// Package descriptor finds the limit of an Envoy descriptor in the
// configuration files of envoyproxy/ratelimit, and names its limiter.
package descriptor

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"strings"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"

	"github.com/sluicedb/sluice/engine/wildcard"
	"github.com/sluicedb/sluice/server/reload"
)

// A Config is the limits of all domains. It does not change once it is in use.
type Config struct {
	// Digest tells different files apart.
	Digest string
	// Files are those that it was read from.
	Files []reload.File
	// Warnings say what was given and has no effect.
	Warnings []string

	domains map[string]*node
}

// A node is a domain, or one entry of a descriptor.
type node struct {
	entry
	limit *Limit
	// label is a domain's name as the metrics give it. It is empty for other nodes.
	label string
	// shared is set if all that match the value's wildcard count together.
	shared bool

	// children has the nodes below this one, by their key.
	children map[string]*siblings
	// keyWildcards has the children whose key is a pattern.
	keyWildcards  *wildcard.List[*node]
	wildcardCount int
}

// siblings are the children of one node that have the same key.
type siblings struct {
	// bare is the one that has no value, or nil.
	bare    *node
	byValue map[string]*node
	// wildcards has those whose value is a pattern, and is nil if there are none.
	wildcards *wildcard.List[*node]
}

// An entry with no value stands for any.
type entry struct{ key, value string }

func (e entry) hasKeyPattern() bool { return e.value == "" && strings.HasSuffix(e.key, "*") }

func (e entry) isPattern() bool { return e.hasKeyPattern() || wildcard.IsPattern(e.value) }

func (n *node) hasChild(e entry) bool {
	same := n.children[e.key]
	return same != nil && same.byValue[e.value] != nil
}

func (n *node) addChild(child *node) {
	if n.children == nil {
		n.children = make(map[string]*siblings)
	}
	same := n.children[child.key]
	if same == nil {
		same = &siblings{byValue: make(map[string]*node)}
		n.children[child.key] = same
	}
	same.byValue[child.value] = child
	if child.value == "" {
		same.bare = child
	}
	switch {
	case child.hasKeyPattern():
		n.keyWildcards = n.addWildcard(n.keyWildcards, child.key, child)
	case child.isPattern():
		same.wildcards = n.addWildcard(same.wildcards, child.value, child)
	}
}

func (n *node) addWildcard(list *wildcard.List[*node], pattern string, child *node) *wildcard.List[*node] {
	n.wildcardCount++
	if list == nil {
		list = new(wildcard.List[*node])
	}
	list.Add(pattern, child)
	return list
}

func (n *node) mayHaveChild(key string) bool {
	return n.children[key] != nil || n.keyWildcards != nil
}

// noSiblings stands for a key that no child has.
var noSiblings = new(siblings)

// child prefers the exact value, then the first wildcard that matches, then the bare key.
func (n *node) child(key, value string) *node {
	same := cmp.Or(n.children[key], noSiblings)
	if exact := same.byValue[value]; exact != nil && value != "" {
		return exact
	}
	if same.wildcards != nil {
		if match := same.wildcards.Find([]byte(value)); match != nil {
			return match
		}
	}
	// envoyproxy/ratelimit compares a key's pattern with the key and the value, joined.
	if n.keyWildcards != nil {
		if match := n.keyWildcards.Find([]byte(key + "_" + value)); match != nil {
			return match
		}
	}
	return same.bare
}

// Match returns a descriptor's limit, or nil, and appends the key of its limiter:
//
//	envoy:DOMAIN|KEY=VALUE|KEY=VALUE|PERIOD
//
// The config may be nil.
func (c *Config) Match(key []byte, domain string, d *common.RateLimitDescriptor) (*Limit, []byte, error) {
	if c == nil {
		return nil, key, nil
	}
	at := c.domains[domain]
	if at == nil {
		return nil, key, nil
	}
	start := len(key)
	override := d.GetLimit()
	key = appendEscaped(append(key, "envoy:"...), domain)
	for _, e := range d.GetEntries() {
		value := e.GetValue()
		if override == nil {
			if at = at.child(e.GetKey(), value); at == nil {
				return nil, key[:start], nil
			}
			if at.shared {
				value = at.value
			}
		}
		key = appendEscaped(append(key, '|'), e.GetKey())
		key = appendEscaped(append(key, '='), value)
	}
	limit := at.limit
	var err error
	if override != nil {
		limit, err = overridingLimit(at.label, override)
	}
	if limit == nil {
		return nil, key[:start], err
	}
	return limit, Shorten(append(append(key, '|'), limit.period...), start), nil
}

// appendEscaped percent-encodes the separators, so that one text cannot pass for several, and
// braces, so that it cannot choose a slot with a hash tag.
func appendEscaped(key []byte, text string) []byte {
	start := 0
	for i := range len(text) {
		if isEscaped[text[i]] {
			key = hex.AppendEncode(append(append(key, text[start:i]...), '%'), []byte{text[i]})
			start = i + 1
		}
	}
	return append(key, text[start:]...)
}

var isEscaped = [256]bool{'%': true, '|': true, '=': true, '{': true, '}': true}

// maxPlainKey bounds the memory of a key, whose values may come from any caller's headers.
const maxPlainKey = 1024

// Shorten replaces the end of a long key, which begins at start, with a digest.
// Refusing the key would let its caller through a proxy that fails open. The
// result is longer than any plain key, and so equal to none.
func Shorten(key []byte, start int) []byte {
	if len(key)-start <= maxPlainKey {
		return key
	}
	digest := sha256.Sum256(key[start:])
	return hex.AppendEncode(key[:start+maxPlainKey], digest[:])
}
