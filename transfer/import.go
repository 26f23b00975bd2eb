package transfer

import (
	"context"
	"fmt"
	"io"

	"github.com/redis/rueidis"

	"github.com/sluicedb/sluice/engine/keyspace"
)

// Import copies the live keys of a Redis into a node, with their TTLs, and logs
// what it had to skip. It only ever reads the source, and leaves the node alone
// until it has a key to write. If only some keys cannot be copied, it returns an IncompleteError.
func Import(ctx context.Context, client rueidis.Client, source Source, existing Existing, log io.Writer) error {
	node, err := openNode(ctx, client)
	if err != nil {
		return err
	}
	defer node.close()
	counters, err := newCounterConverter(ctx, node, source.Envoy)
	if err != nil {
		return err
	}
	stats := &importStats{progress: newProgress(log), skips: make(map[skipError]skipped)}
	primaries, err := source.openAll(ctx)
	for _, p := range primaries {
		defer p.close()
	}
	var databases []sourceDatabase
	if err == nil {
		databases, err = source.plan(ctx, primaries, stats)
	}
	if err != nil {
		return fmt.Errorf("the source: %w", err)
	}

	packer := newPacker()
	defer packer.close()
	stats.progress.printf("importing about %s from %s", countOfKeys(stats.expected), source.Address)
	err = node.fill(ctx, existing, func() error {
		for _, p := range databases {
			c := copier{source: p.connection, db: p.db, node: node, packer: packer, counters: counters, stats: stats}
			if err := c.copyAll(ctx); err != nil {
				return fmt.Errorf("copy database %d of %s: %w", p.db.number, p.address, err)
			}
		}
		return stats.checkCopied(existing == Replace && node.info.keys() > 0)
	})
	if err == nil {
		stats.progress.printf("imported %s in %s", countOfKeys(stats.copied), stats.progress.elapsed())
		counters.report(stats.progress)
		err = stats.checkComplete()
	}
	stats.reportSkips()
	return err
}

// A sourceDatabase is one database of one primary.
type sourceDatabase struct {
	primary
	db database
}

// plan returns the databases to copy, once it is sure that the source will let them be read.
func (s Source) plan(ctx context.Context, primaries []primary, stats *importStats) (databases []sourceDatabase, err error) {
	for _, p := range primaries {
		stats.expected += p.info.keys()
		for _, db := range p.info.databases() {
			if reason := s.excludes(db); reason != "" {
				stats.skip(reason, db.keys, "")
				continue
			}
			if !db.reportsFieldTTLs {
				db.mayHaveFieldTTLs = p.hasFieldTTLs(ctx)
			}
			if err := p.checkAccess(ctx, db); err != nil {
				return nil, fmt.Errorf("%s: %w", p.address, err)
			}
			databases = append(databases, sourceDatabase{p, db})
		}
	}
	return databases, nil
}

// excludes returns why a database is not copied, or "" if it is.
func (s Source) excludes(db database) skipError {
	switch {
	case s.OneDatabase && db.number != s.Option.SelectDB:
		return errOtherDatabase
	case db.number >= keyspace.Databases:
		return skipError(fmt.Sprintf("Sluice has only the databases 0 to %d", keyspace.Databases-1))
	}
	return ""
}
