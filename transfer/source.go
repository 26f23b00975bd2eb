package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/redis/rueidis"
)

// A Source says how to reach a Redis, or any one node of a Redis Cluster.
type Source struct {
	Address string
	Option  rueidis.ClientOption
	// OneDatabase limits the import to Option.SelectDB.
	OneDatabase bool
	Envoy       Envoy
}

// errSourceURL does not quote the URL, because any part of a malformed one may be its password.
var errSourceURL = errors.New("expected redis://[USER:PASSWORD@]HOST[:PORT][/DB], or rediss:// for TLS, with any / ? # or % in the password percent-encoded")

// ParseSource reads a redis:// or rediss:// URL.
func ParseSource(text string) (Source, error) {
	parsed, err := url.Parse(text)
	// | parsed.Host | An @ after the host means that the password has an unescaped / ? or #, and
	// that its start was taken for the host.
	if err != nil || parsed.Host == "" || strings.Contains(parsed.Path+parsed.RawQuery+parsed.Fragment, "@") {
		return Source{}, errSourceURL
	}
	option, err := rueidis.ParseURL(text)
	if err != nil || parsed.Scheme == "unix" || option.Sentinel.MasterSet != "" {
		return Source{}, errSourceURL
	}
	// redis-cli reads redis://WORD@HOST as a password.
	if _, given := parsed.User.Password(); !given {
		option.Username, option.Password = "", option.Username
	}
	return Source{Address: option.InitAddress[0], Option: option, OneDatabase: len(parsed.Path) > len("/") || parsed.Query().Has("db")}, nil
}

// A primary is a Redis process whose keys are to be copied.
type primary struct {
	connection
	address string
	owner   rueidis.Client
	info    serverInfo
}

func (p primary) close() {
	p.connection.close()
	p.owner.Close()
}

func (s Source) open(ctx context.Context, address string) (p primary, err error) {
	client, err := Dial(address, s.Option)
	if err != nil {
		return p, err
	}
	p = primary{connection: newConnection(client), address: address, owner: client}
	p.info, err = p.readInfo(ctx)
	if err == nil && p.info.isSluice() {
		err = errors.New("this is Sluice, not Redis; use sluice backup and sluice restore")
	}
	if err == nil {
		err = p.info.checkSynced()
	}
	if err != nil {
		p.close()
		return p, fmt.Errorf("%s: %w", address, err)
	}
	return p, nil
}

// openAll returns primaries that the caller closes, even after an error.
func (s Source) openAll(ctx context.Context) (primaries []primary, err error) {
	first, err := s.open(ctx, s.Address)
	if err != nil {
		return nil, err
	}
	if first.info["cluster_enabled"] != "1" {
		return []primary{first}, nil
	}
	defer first.close()
	addresses, err := first.clusterPrimaries(ctx)
	if err != nil {
		return nil, fmt.Errorf("%s: CLUSTER SLOTS: %w", s.Address, err)
	}
	for _, address := range addresses {
		p, err := s.open(ctx, address)
		if err != nil {
			return primaries, err
		}
		primaries = append(primaries, p)
	}
	return primaries, nil
}

func (p primary) clusterPrimaries(ctx context.Context) (addresses []string, err error) {
	ranges, err := p.do(ctx, "CLUSTER", "SLOTS").ToArray()
	if err != nil {
		return nil, err
	}
	ownHost, _, _ := net.SplitHostPort(p.address)
	for _, slots := range ranges {
		// The fields are the first slot, the last, the primary, and its replicas.
		var endpoint []rueidis.RedisMessage
		if fields, _ := slots.ToArray(); len(fields) >= 3 {
			endpoint, _ = fields[2].ToArray()
		}
		if len(endpoint) < 2 {
			return nil, errors.New("a range of slots has no primary")
		}
		host, _ := endpoint[0].ToString() // empty or null for the host that was asked
		port, _ := endpoint[1].AsInt64()
		addresses = append(addresses, net.JoinHostPort(cmp.Or(host, ownHost), decimal(port)))
	}
	if len(addresses) == 0 {
		return nil, errors.New("no node serves any slot")
	}
	slices.Sort(addresses)
	return slices.Compact(addresses), nil
}
