package transfer

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/redis/rueidis"
)

// A link is one connection to a server. A client would quietly replace a broken
// one, and lose the selected database or the backup that is under way.
type link struct{ client rueidis.DedicatedClient }

func newLink(client rueidis.Client) link {
	dedicated, _ := client.Dedicate()
	return link{dedicated}
}

func (l link) close() { l.client.Close() }

func (l link) command(args ...string) rueidis.Completed {
	return l.client.B().Arbitrary(args...).Build()
}

func (l link) do(ctx context.Context, args ...string) rueidis.RedisResult {
	return l.client.Do(ctx, l.command(args...))
}

// facts are the fields of INFO.
type facts map[string]string

func (l link) info(ctx context.Context) (facts, error) {
	text, err := l.do(ctx, "INFO").ToString()
	if err != nil {
		return nil, fmt.Errorf("INFO: %w", err)
	}
	found := make(facts)
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			found[name] = value
		}
	}
	return found, nil
}

func (f facts) isSluice() bool { return f["sluice_version"] != "" }

// A database is one that has keys.
type database struct {
	number, keys int
	// expiresFields is set if a hash may have a field with a TTL. INFO tells that only if countsFieldTTLs is set.
	expiresFields, countsFieldTTLs bool
}

// hashesWithFieldTTLs finds their count under Redis's name for it, or Valkey's.
var hashesWithFieldTTLs = regexp.MustCompile(`,(?:subexpiry|keys_with_volatile_items)=(\d+)`)

func (f facts) databases() (found []database) {
	for name, value := range f {
		var db database
		if _, err := fmt.Sscanf(name+":"+value, "db%d:keys=%d", &db.number, &db.keys); err == nil {
			if hashes := hashesWithFieldTTLs.FindStringSubmatch(value); hashes != nil {
				db.expiresFields, db.countsFieldTTLs = hashes[1] != "0", true
			}
			found = append(found, db)
		}
	}
	return found
}

func (f facts) keys() (count int) {
	for _, db := range f.databases() {
		count += db.keys
	}
	return count
}

func decimal[Integer int | int64 | uint8](number Integer) string {
	return strconv.FormatInt(int64(number), 10)
}
