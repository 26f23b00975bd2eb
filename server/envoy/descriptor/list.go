package descriptor

import (
	"cmp"
	"fmt"
	"slices"
)

// A Listed is a limit, and the descriptor that it is for.
type Listed struct {
	// Path is the domain and the entries, as in: edge "path"="/a/*" "user"
	Path  string
	Limit *Limit
	// Shared is set if values that match a wildcard on the path count together.
	Shared bool
}

// List returns all limits, in the order of their paths.
func (c *Config) List() (all []Listed) {
	var visit func(n *node, above Listed)
	visit = func(n *node, above Listed) {
		for _, same := range n.children {
			for _, child := range same.byValue {
				listed := Listed{fmt.Sprintf("%s %q", above.Path, child.key), child.limit, above.Shared || child.shared}
				if child.value != "" {
					listed.Path += fmt.Sprintf("=%q", child.value)
				}
				visit(child, listed)
				if child.limit != nil {
					all = append(all, listed)
				}
			}
		}
	}
	for name, domain := range c.domains {
		visit(domain, Listed{Path: name})
	}
	slices.SortFunc(all, func(a, b Listed) int { return cmp.Compare(a.Path, b.Path) })
	return all
}
