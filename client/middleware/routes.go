package middleware

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/sluicedb/sluice/engine/rule"
)

// A price is what a request costs, and the pattern in Config.Costs that says so.
type price struct {
	route string
	cost  int64
}

// A priceList finds the price of a request by its route.
//
// The application's router may read a path more loosely than a ServeMux does, and
// serve /Reports/ or /static/%2e%2e/reports as /reports. So a request pays for
// the most expensive route that any reading of its path leads to.
type priceList struct {
	exact patterns
	// folded has the same patterns with their paths in lower case.
	folded    patterns
	foldsCase bool
}

// newPriceList returns nil if there are no costs.
func newPriceList(costs map[string]int64) (*priceList, error) {
	if len(costs) == 0 {
		return nil, nil
	}
	list := &priceList{exact: newPatterns(), folded: newPatterns()}
	highestFirst := func(a, b string) int { return cmp.Or(cmp.Compare(costs[b], costs[a]), cmp.Compare(a, b)) }
	for _, route := range slices.SortedFunc(maps.Keys(costs), highestFirst) {
		p := price{route, costs[route]}
		if p.cost < 0 || p.cost > rule.MaxAmount {
			return nil, fmt.Errorf("the cost of %q must be from 0 to %d", route, int64(rule.MaxAmount))
		}
		if err := list.exact.add(route, p); err != nil {
			return nil, fmt.Errorf("a route in Costs: %w", err)
		}
		pathStart := strings.IndexByte(route, '/')
		folded := route[:pathStart] + strings.ToLower(route[pathStart:])
		list.foldsCase = list.foldsCase || folded != route
		// If two patterns differ only in case, this fails for the cheaper one.
		_ = list.folded.add(folded, p)
	}
	return list, nil
}

// find returns a price with no route if the request is at none of the patterns.
func (l *priceList) find(r *http.Request) price {
	highest := l.exact.match(r)
	sent := r.URL.EscapedPath()
	// A final slash counts only where the pattern itself has it.
	keepSlash := strings.HasSuffix(sent, "/") && strings.Count(sent, "/") == strings.Count(highest.route, "/")
	decoded := normalizePath(r.URL.Path, keepSlash)
	if decoded == sent && !l.foldsCase {
		return highest
	}
	for _, reading := range []string{
		// A router may decode nothing, and take dots for names.
		normalizePath(strings.ReplaceAll(sent, ".", "%2e"), keepSlash),
		(&url.URL{Path: decoded}).EscapedPath(),
	} {
		p := l.folded.match(withPath(r, reading))
		if p.cost > highest.cost || p.cost == highest.cost && p.route != "" {
			highest = p
		}
	}
	return highest
}

// normalizePath removes everything that some router ignores in a path: letter case, the kind and
// number of slashes, dot segments, and the parameters after a semicolon.
func normalizePath(text string, keepSlash bool) string {
	text = strings.ToLower(strings.ReplaceAll(text, `\`, "/"))
	if strings.Contains(text, ";") {
		segments := strings.Split(text, "/")
		for i := range segments {
			segments[i], _, _ = strings.Cut(segments[i], ";")
		}
		text = strings.Join(segments, "/")
	}
	text = path.Clean(text)
	if keepSlash && text != "/" {
		return text + "/"
	}
	return text
}

// withPath returns as much of a request as a ServeMux looks at, with another path.
func withPath(r *http.Request, escaped string) *http.Request {
	decoded, _ := url.PathUnescape(escaped) // it comes from EscapedPath, and so is valid
	return &http.Request{Method: r.Method, Host: r.Host, URL: &url.URL{Path: decoded, RawPath: escaped}}
}

// patterns maps ServeMux patterns to prices. Its ServeMux only matches requests, and never serves
// them.
type patterns struct {
	mux    *http.ServeMux
	prices map[string]price
}

func newPatterns() patterns { return patterns{http.NewServeMux(), make(map[string]price)} }

func (p patterns) add(pattern string, price price) (err error) {
	// A ServeMux refuses a pattern by panicking.
	defer func() {
		if refusal := recover(); refusal != nil {
			err = fmt.Errorf("%v", refusal)
		}
	}()
	p.mux.Handle(pattern, http.NotFoundHandler())
	p.prices[pattern] = price
	return nil
}

func (p patterns) match(r *http.Request) price {
	_, pattern := p.mux.Handler(r)
	return cmp.Or(p.prices[pattern], defaultPrice)
}

var defaultPrice = price{cost: 1}
