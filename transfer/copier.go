package transfer

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/redis/rueidis"
	"golang.org/x/sync/errgroup"

	"github.com/sluicedb/sluice/engine/record"
)

const (
	errGone          skipError = "expired, deleted or replaced during the import"
	errTooLarge      skipError = "a value is too large for Sluice"
	errFieldExpiry   skipError = "Sluice has no TTLs on the fields of a hash"
	errMoved         skipError = "moved to another node during the import"
	errForbidden     skipError = "the source's user may not read them"
	errOtherDatabase skipError = "the URL names another database"
)

// A copier copies one database of one primary.
type copier struct {
	source   connection
	db       database
	node     *node
	packer   packer
	counters *counterConverter
	stats    *importStats
}

func (c copier) copyAll(parent context.Context) error {
	c.node.queue("SELECT", decimal(c.db.number))
	if err := c.source.do(parent, "SELECT", decimal(c.db.number)).Error(); err != nil {
		return err
	}
	// The next keys are read while these are written.
	group, ctx := errgroup.WithContext(parent)
	batches := make(chan []sourceKey, 1)
	group.Go(func() error {
		defer close(batches)
		return scanner{c.source, c.node.now}.scan(ctx, batches)
	})
	group.Go(func() error {
		for keys := range batches {
			if err := c.copyKeys(ctx, keys); err != nil {
				return err
			}
			c.stats.update()
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return err
	}
	// A replica that lost its primary during the scan may have dropped its keys to sync again.
	info, err := c.source.readInfo(parent)
	if err != nil {
		return err
	}
	return info.checkSynced()
}

func (c copier) copyKeys(ctx context.Context, keys []sourceKey) error {
	for _, k := range keys {
		err := c.copyKey(ctx, k)
		switch reason := reasonToSkip(err); {
		case err == nil:
			c.stats.copied++
		case reason != "":
			c.stats.skip(reason, 1, k.name)
		default:
			return err
		}
		if err := c.node.flushIfFull(); err != nil {
			return err
		}
	}
	return nil
}

// reasonToSkip returns why an error leaves one key out. It returns "" for an error that is not
// about one key, and must end the import.
func reasonToSkip(err error) skipError {
	refusal, refused := rueidis.IsRedisErr(err)
	if !refused {
		reason, _ := errors.AsType[skipError](err)
		return reason
	}
	switch code, message, _ := strings.Cut(refusal.Error(), " "); {
	case code == "WRONGTYPE":
		return errGone
	case code == "MOVED", code == "ASK":
		return errMoved
	// Only the wording tells a forbidden key from a forbidden command.
	case code == "NOPERM" && !strings.Contains(message, "permissions to run"):
		return errForbidden
	}
	return ""
}

func (c copier) copyKey(ctx context.Context, k sourceKey) error {
	switch {
	case k.err != nil:
		return k.err
	case len(k.name) > maxPayload:
		return errTooLarge
	case k.kind == stringType:
		return c.copyString(ctx, k)
	}
	return c.copyCollection(ctx, k)
}

// copyCollection copies a hash, list, set or sorted set, a page at a time.
func (c copier) copyCollection(ctx context.Context, k sourceKey) error {
	items, err := c.readItems(ctx, &k, k.firstPage)
	if err != nil {
		return err
	}
	if k.cursor == 0 {
		if value, fits := c.packer.pack(k.kind, items); fits && c.queueWhole(k, value) {
			return nil
		}
	}
	// SCAN may return a key twice, and the second copy must not add to the first.
	c.node.queue("DEL", k.name)
	for {
		c.queueItems(k, items)
		if err := c.node.flushIfFull(); err != nil || k.cursor == 0 {
			return err
		}
		c.stats.update()
		items, err = c.readItems(ctx, &k, c.source.do(ctx, k.pageRequest()...))
		if err != nil {
			c.node.queue("DEL", k.name) // a key that is skipped must not be left half copied
			return err
		}
	}
}

// readItems returns the items of a page if Sluice can store them, and moves the key's cursor on.
func (c copier) readItems(ctx context.Context, k *sourceKey, page rueidis.RedisResult) ([]string, error) {
	items, err := k.parsePage(page)
	if err != nil {
		return nil, err
	}
	if err := checkItemSizes(*k, items); err != nil {
		return nil, err
	}
	if k.kind == hashType && c.db.mayHaveFieldTTLs {
		return c.persistentFields(ctx, *k, items)
	}
	return items, nil
}

func (c copier) copyString(ctx context.Context, k sourceKey) error {
	value, err := k.firstPage.ToString()
	if len(value) == pageBytes {
		// The first page may not be all of the string. It is read again in one command, because a
		// write between two pages would give a mix of two values.
		if size, _ := c.source.do(ctx, "STRLEN", k.name).AsInt64(); !fitsAsString(k.name, int(size)) {
			return errTooLarge
		}
		value, err = c.source.do(ctx, "GET", k.name).ToString()
	}
	switch {
	case rueidis.IsRedisNil(err):
		return errGone
	case !fitsAsString(k.name, len(value)):
		return errTooLarge
	case err != nil:
		return err
	case !c.queueWhole(k, []byte(value)):
		c.node.queueString(k.name, value, k.expiresAt)
	}
	return c.counters.convert(k.name, value)
}

// queueWhole queues a key as one record if it is small, and reports whether it did. Many records
// share one command, and so in a cluster they share its commits too.
func (c copier) queueWhole(k sourceKey, value []byte) bool {
	if len(k.name)+len(value) > pageBytes {
		return false
	}
	c.node.queueRecord(&record.Record{
		Op: record.Put, DB: uint8(c.db.number), Kind: uint8(k.kind.stored), ExpiresAt: k.expiresAt, Key: []byte(k.name), Value: value,
	})
	return true
}

// checkItemSizes refuses a page that is too large for Sluice.
func checkItemSizes(k sourceKey, items []string) error {
	if !record.MayRepeat(len(k.name), len(items)) {
		return errTooLarge
	}
	for item := range slices.Chunk(items, k.kind.width) {
		if len(k.name)+sizeOfItem(item) > maxPayload {
			return errTooLarge
		}
	}
	return nil
}

// persistentFields returns the items of a hash's page, or an error if one of its fields has a TTL.
// It drops the fields that are gone by now, since those may have had one.
func (c copier) persistentFields(ctx context.Context, k sourceKey, items []string) (kept []string, err error) {
	var fields []string
	for item := range slices.Chunk(items, hashType.width) {
		fields = append(fields, item[0])
	}
	if len(fields) == 0 {
		return nil, nil
	}
	ttls, err := c.source.do(ctx, fieldTTLRequest(k.name, fields...)...).AsIntSlice()
	for i, left := range ttls[:min(len(ttls), len(fields))] {
		switch left {
		case persistent:
			kept = append(kept, fields[i], items[hashType.width*i+1])
		case missing:
		default:
			return nil, errFieldExpiry
		}
	}
	return kept, err
}

// queueItems queues the commands that add items to a collection, each of about pieceSize bytes.
func (c copier) queueItems(k sourceKey, items []string) {
	for len(items) > 0 {
		end, size := 0, 0
		for item := range slices.Chunk(items, k.kind.width) {
			size += sizeOfItem(item)
			if size > pieceSize && end > 0 {
				break
			}
			end += len(item)
		}
		c.node.queue(append([]string{k.kind.add, k.name}, items[:end]...)...)
		c.node.queueExpiry(k.name, k.expiresAt)
		items = items[end:]
	}
}

func sizeOfItem(item []string) (size int) {
	const framing = len("$12345678\r\n\r\n")
	for _, text := range item {
		size += framing + len(text)
	}
	return size
}
