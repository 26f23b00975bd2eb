package middleware

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"regexp"
	"strings"

	"github.com/sluicedb/sluice/client"
	"github.com/sluicedb/sluice/engine/rule"
)

// A Config needs either Tiers or a Policy.
type Config struct {
	// Tiers are limits that a request must all pass. A denied one spends from none.
	Tiers []Tier

	// Policy chooses the server's policy for a request, and Subject whose usage
	// it counts. The subject of a request without one is "ip:" and its IP.
	Policy  func(*http.Request) client.Policy
	Subject Key

	// Costs gives the tokens that a route takes, by http.ServeMux pattern. Other
	// routes take 1, and a route that takes 0 is not limited. A path that routers
	// read in different ways takes the most that any of them would.
	Costs map[string]int64
	// TrustedProxies are the only peers whose X-Forwarded-For is believed.
	TrustedProxies []netip.Prefix
	// Logger is told of mistakes, such as a wrong password. The default is slog's.
	Logger *slog.Logger
}

// A Tier is one limit, with a quota for each key.
type Tier struct {
	// Name starts the tier's keys, and names it in the headers. Tiers of one
	// name share their quotas, also across services. The default is "default".
	Name string
	// Key is ByIP by default.
	Key   Key
	Limit client.Limit
}

// tier is a Tier with its defaults and its parsed rule.
type tier struct {
	Tier
	rule rule.Rule
}

var tierName = regexp.MustCompile(`^[\w.-]{1,64}$`)

func (c Config) tiers() ([]tier, error) {
	switch {
	case (len(c.Tiers) == 0) == (c.Policy == nil):
		return nil, errors.New("give either Tiers or a Policy")
	case c.Policy == nil && c.Subject != nil:
		return nil, errors.New("a Subject is for a Policy; each tier has a Key")
	}
	tiers, names := make([]tier, len(c.Tiers)), map[string]bool{}
	for i, t := range c.Tiers {
		t.Name = cmp.Or(t.Name, "default")
		if !tierName.MatchString(t.Name) || names[strings.ToLower(t.Name)] {
			return nil, fmt.Errorf("tier %q needs a name of its own, of up to 64 letters, digits and _.-", t.Name)
		}
		names[strings.ToLower(t.Name)] = true
		if err := t.Limit.Validate(); err != nil {
			return nil, fmt.Errorf("tier %q: %w", t.Name, err)
		}
		if t.Key == nil {
			t.Key = ByIP
		}
		tiers[i].Tier = t
		tiers[i].rule, _ = rule.Parse(t.Limit.Rule)
	}
	return tiers, nil
}
