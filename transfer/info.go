package transfer

import (
	"context"
	"fmt"
	"regexp"
	"strings"
)

// serverInfo holds the fields of INFO.
type serverInfo map[string]string

func (c connection) readInfo(ctx context.Context) (serverInfo, error) {
	text, err := c.do(ctx, "INFO").ToString()
	if err != nil {
		return nil, fmt.Errorf("INFO: %w", err)
	}
	found := make(serverInfo)
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			found[name] = value
		}
	}
	return found, nil
}

func (info serverInfo) isSluice() bool { return info["sluice_version"] != "" }

// A database is one of a server's numbered databases that has keys.
type database struct {
	number, keys int
	// mayHaveFieldTTLs is set if a hash may have a field with a TTL. reportsFieldTTLs is set if
	// INFO says whether one does, which older servers do not.
	mayHaveFieldTTLs, reportsFieldTTLs bool
}

// hashesWithFieldTTLs matches the count of such hashes in a line of INFO, under Redis's name for it
// or Valkey's.
var hashesWithFieldTTLs = regexp.MustCompile(`,(?:subexpiry|keys_with_volatile_items)=(\d+)`)

func (info serverInfo) databases() (found []database) {
	for name, value := range info {
		var db database
		if _, err := fmt.Sscanf(name+":"+value, "db%d:keys=%d", &db.number, &db.keys); err == nil {
			if hashes := hashesWithFieldTTLs.FindStringSubmatch(value); hashes != nil {
				db.mayHaveFieldTTLs, db.reportsFieldTTLs = hashes[1] != "0", true
			}
			found = append(found, db)
		}
	}
	return found
}

func (info serverInfo) keys() (count int) {
	for _, db := range info.databases() {
		count += db.keys
	}
	return count
}
