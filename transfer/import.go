package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/redis/rueidis"

	"github.com/sluicedb/sluice/engine/keyspace"
)

// Import copies the live keys of a Redis into a node, with their TTLs, and logs
// what it had to skip. It only ever reads the source, and leaves the node alone
// until it has a key to write.
func Import(ctx context.Context, client rueidis.Client, source Source, existing Existing, log io.Writer) error {
	node, err := openNode(ctx, client)
	if err != nil {
		return err
	}
	defer node.close()
	counters, err := newCounterCarrier(ctx, node, source.Envoy)
	if err != nil {
		return err
	}
	tally := &tally{progress: newProgress(log), skips: make(map[skipError]skipped)}
	primaries, err := source.openAll(ctx)
	for _, p := range primaries {
		defer p.close()
	}
	var databases []sourceDatabase
	if err == nil {
		databases, err = source.plan(ctx, primaries, tally)
	}
	if err != nil {
		return fmt.Errorf("the source: %w", err)
	}

	packer := newPacker()
	defer packer.close()
	tally.progress.say("importing about %s from %s", countOfKeys(tally.expected), source.Address)
	err = node.fill(ctx, existing, func() error {
		for _, p := range databases {
			if err := (copier{p.link, p.db, node, packer, counters, tally}).copyAll(ctx); err != nil {
				return fmt.Errorf("copy database %d of %s: %w", p.db.number, p.address, err)
			}
		}
		return tally.checkCopied(existing == Replace && node.facts.keys() > 0)
	})
	if err == nil {
		tally.progress.say("imported %s in %s", countOfKeys(tally.copied), tally.progress.elapsed())
		counters.report(tally.progress)
	}
	tally.reportSkips()
	return err
}

// A sourceDatabase is one database of one primary.
type sourceDatabase struct {
	primary
	db database
}

// plan returns the databases to copy, once it is sure that the source will let them be read.
func (s Source) plan(ctx context.Context, primaries []primary, tally *tally) (databases []sourceDatabase, err error) {
	for _, p := range primaries {
		tally.expected += p.facts.keys()
		for _, db := range p.facts.databases() {
			if reason := s.excludes(db); reason != "" {
				tally.skip(reason, db.keys, "")
				continue
			}
			if !db.countsFieldTTLs {
				db.expiresFields = p.hasFieldTTLs(ctx)
			}
			if err := p.checkAccess(ctx, db); err != nil {
				return nil, fmt.Errorf("%s: %w", p.address, err)
			}
			databases = append(databases, sourceDatabase{p, db})
		}
	}
	return databases, nil
}

func (s Source) excludes(db database) skipError {
	switch {
	case s.OneDatabase && db.number != s.Option.SelectDB:
		return skipError(fmt.Sprintf("the URL names database %d", s.Option.SelectDB))
	case db.number >= keyspace.Databases:
		return skipError(fmt.Sprintf("Sluice has only the databases 0 to %d", keyspace.Databases-1))
	}
	return ""
}

// A skipError is why a key is left out. The import goes on.
type skipError string

func (s skipError) Error() string { return string(s) }

type skipped struct {
	keys    int
	example string
}

// A tally counts what became of the source's keys.
type tally struct {
	progress         *progress
	expected, copied int
	skips            map[skipError]skipped
}

func (t *tally) skip(reason skipError, keys int, example string) {
	t.skips[reason] = skipped{t.skips[reason].keys + keys, example}
}

func (t *tally) update() {
	t.progress.update("imported %s of about %s", countOfKeys(t.copied), countOfKeys(t.expected))
}

// checkCopied refuses an import that copied nothing, if keys would be lost by it.
// That is mostly the wrong server, database or user.
func (t *tally) checkCopied(replacesKeys bool) error {
	if t.copied == 0 && (replacesKeys || t.skips[errForbidden].keys > 0) {
		return errors.New("the source has no key that can be copied")
	}
	return nil
}

func (t *tally) reportSkips() {
	for _, reason := range slices.Sorted(maps.Keys(t.skips)) {
		if s := t.skips[reason]; s.example == "" {
			t.progress.say("skipped %s: %s", countOfKeys(s.keys), reason)
		} else {
			t.progress.say("skipped %s: %s (such as %.64q)", countOfKeys(s.keys), reason, s.example)
		}
	}
}
