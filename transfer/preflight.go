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
func (f facts) checkSynced() error {
	switch {
	case f["loading"] == "1" || f["async_loading"] == "1":
		return errors.New("it is still loading its data")
	case f["role"] == "slave" && f["master_link_status"] != "up":
		return errors.New("it is a replica that is not in sync with its primary; " +
			"import from the primary, or if that is lost, run REPLICAOF NO ONE here first")
	}
	return nil
}

// checkAccess makes sure that the source will run each command that copying a database needs.
func (l link) checkAccess(ctx context.Context, db database) error {
	if err := l.probe(ctx, [][]string{{"SELECT", decimal(db.number)}, {"SCAN", "0", "COUNT", "1"}, {"TYPE", probeKey}, {"PTTL", probeKey}}); err != nil {
		return err
	}
	for name, kind := range kinds {
		requests := [][]string{(&key{name: probeKey, kind: kind}).pageRequest()}
		switch {
		case kind == stringKind:
			requests = append(requests, []string{"STRLEN", probeKey}, []string{"GET", probeKey})
		case kind == hashKind && db.expiresFields:
			requests = append(requests, fieldTTLRequest(probeKey, "field"))
		}
		// A user need not be able to read a type that the database does not have.
		if err := l.probe(ctx, requests); err != nil && l.mayHaveType(ctx, name) {
			return err
		}
	}
	return nil
}

// probe returns the first error that is about a command, and not about its key.
func (l link) probe(ctx context.Context, requests [][]string) error {
	for _, request := range requests {
		if err := l.do(ctx, request...).Error(); err != nil && !rueidis.IsRedisNil(err) && reasonToSkip(err) == "" {
			return fmt.Errorf("import needs %s: %w", request[0], err)
		}
	}
	return nil
}

func (l link) mayHaveType(ctx context.Context, name string) bool {
	for cursor := uint64(0); ; {
		scanned, err := l.do(ctx, "SCAN", fmt.Sprint(cursor), "COUNT", decimal(scanCount), "TYPE", name).AsScanEntry()
		if err != nil || len(scanned.Elements) > 0 {
			return true
		}
		if cursor = scanned.Cursor; cursor == 0 {
			return false
		}
	}
}

// hasFieldTTLs reports whether the server can expire the fields of a hash.
func (l link) hasFieldTTLs(ctx context.Context) bool {
	refusal, refused := rueidis.IsRedisErr(l.do(ctx, fieldTTLRequest(probeKey, "field")...).Error())
	return !refused || !strings.Contains(refusal.Error(), "unknown command")
}

func fieldTTLRequest(key string, fields ...string) []string {
	return slices.Concat([]string{"HPTTL", key, "FIELDS", decimal(len(fields))}, fields)
}
