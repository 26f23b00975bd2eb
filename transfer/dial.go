// Package transfer moves state in and out of a running node, as one of its
// clients: to a backup, from a backup, and from Redis.
package transfer

import (
	"errors"
	"fmt"
	"strings"

	"github.com/redis/rueidis"
)

// Dial connects to one server, with the credentials and TLS of option. The
// client caches nothing, retries nothing and follows no redirection.
func Dial(address string, option rueidis.ClientOption) (rueidis.Client, error) {
	if strings.ContainsAny(address, "@/") {
		return nil, errors.New("an address is HOST:PORT, not a URL") // not quoted, since it may hold a password
	}
	option.InitAddress = []string{address}
	option.PipelineMultiplex = -1 // one connection
	option.ForceSingleClient, option.DisableCache, option.DisableRetry = true, true, true
	client, err := rueidis.NewClient(option)
	if err == nil {
		return client, nil
	}
	reason := err.Error()
	refusal, refused := rueidis.IsRedisErr(err)
	switch {
	case refused && strings.HasPrefix(refusal.Error(), "NOAUTH"):
		reason = "it needs a password"
	case refused && option.Password != "":
		// A server that does not know a command quotes its arguments.
		reason = strings.ReplaceAll(reason, option.Password, "***")
	case !refused && option.TLSConfig == nil && !strings.HasPrefix(reason, "dial "):
		reason += " (does it expect TLS?)"
	}
	return nil, fmt.Errorf("connect to %s: %s", address, reason)
}
