package transfer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/rueidis"
)

// probeKey is the key of the calls that find out what a source allows. It need not exist.
const probeKey = "sluice-import-probe"

// checkSynced refuses a server that may hold only some of its data, or old data.
func (info serverInfo) checkSynced() error {
	switch {
	case info["loading"] == "1" || info["async_loading"] == "1":
		return errors.New("it is still loading its data")
	case info["role"] == "slave" && info["master_link_status"] != "up":
		return errors.New("it is a replica that is not in sync with its primary; " +
			"import from the primary, or if that is lost, run REPLICAOF NO ONE here first")
	}
	return nil
}

// checkAccess makes sure that the source will run each command that copying a database needs.
func (c connection) checkAccess(ctx context.Context, db database) error {
	if err := c.probe(ctx, [][]string{{"SELECT", decimal(db.number)}, {"SCAN", "0", "COUNT", "1"}, {"TYPE", probeKey}, {"PTTL", probeKey}}); err != nil {
		return err
	}
	for name, kind := range redisTypes {
		requests := [][]string{(&sourceKey{name: probeKey, kind: kind}).pageRequest()}
		switch {
		case kind == stringType:
			requests = append(requests, []string{"STRLEN", probeKey}, []string{"GET", probeKey})
		case kind == hashType && db.mayHaveFieldTTLs:
			requests = append(requests, fieldTTLRequest(probeKey, "field"))
		}
		// A user need not be able to read a type that the database does not have.
		if err := c.probe(ctx, requests); err != nil && c.mayHaveType(ctx, name) {
			return err
		}
	}
	return nil
}

// probe sends requests, and returns the first error that is about a command and not about its key.
func (c connection) probe(ctx context.Context, requests [][]string) error {
	for _, request := range requests {
		if err := c.do(ctx, request...).Error(); err != nil && !rueidis.IsRedisNil(err) && reasonToSkip(err) == "" {
			return fmt.Errorf("import needs %s: %w", request[0], err)
		}
	}
	return nil
}

// mayHaveType reports false only if the selected database surely has no key of a type.
func (c connection) mayHaveType(ctx context.Context, name string) bool {
	for cursor := uint64(0); ; {
		scanned, err := c.do(ctx, "SCAN", fmt.Sprint(cursor), "COUNT", decimal(scanCount), "TYPE", name).AsScanEntry()
		if err != nil || len(scanned.Elements) > 0 {
			return true
		}
		cursor = scanned.Cursor
		if cursor == 0 {
			return false
		}
	}
}

// hasFieldTTLs reports whether the server can expire the fields of a hash.
func (c connection) hasFieldTTLs(ctx context.Context) bool {
	refusal, refused := rueidis.IsRedisErr(c.do(ctx, fieldTTLRequest(probeKey, "field")...).Error())
	return !refused || !strings.Contains(refusal.Error(), "unknown command")
}

func fieldTTLRequest(key string, fields ...string) []string {
	return slices.Concat([]string{"HPTTL", key, "FIELDS", decimal(len(fields))}, fields)
}
