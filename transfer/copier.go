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
	errGone        skipError = "expired, deleted or replaced during the import"
	errTooLarge    skipError = "a value is too large for Sluice"
	errFieldExpiry skipError = "Sluice has no TTLs on the fields of a hash"
	errMoved       skipError = "moved to another node during the import"
	errForbidden   skipError = "the source's user may not read them"
)

// A copier copies one database of one primary.
type copier struct {
	source   link
	db       database
	node     *node
	packer   packer
	counters *counterCarrier
	tally    *tally
}

func (c copier) copyAll(parent context.Context) error {
	c.node.queue("SELECT", decimal(c.db.number))
	if err := c.source.do(parent, "SELECT", decimal(c.db.number)).Error(); err != nil {
		return err
	}
	// The next keys are read while these are written.
	group, ctx := errgroup.WithContext(parent)
	batches := make(chan []key, 1)
	group.Go(func() error {
		defer close(batches)
		return scanner{c.source, c.node.now}.scan(ctx, batches)
	})
	group.Go(func() error {
		for keys := range batches {
			if err := c.copyKeys(ctx, keys); err != nil {
				return err
			}
			c.tally.update()
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return err
	}
	// A replica that lost its primary meanwhile may have dropped its keys to sync anew.
	facts, err := c.source.info(parent)
	if err != nil {
		return err
	}
	return facts.checkSynced()
}

func (c copier) copyKeys(ctx context.Context, keys []key) error {
	for _, k := range keys {
		if err := c.copyKey(ctx, k); err == nil {
			c.tally.copied++
		} else if reason := reasonToSkip(err); reason != "" {
			c.tally.skip(reason, 1, k.name)
		} else {
			return err
		}
		if err := c.node.flushIfFull(); err != nil {
			return err
		}
	}
	return nil
}

// reasonToSkip returns "" for an error that is about more than one key.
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

func (c copier) copyKey(ctx context.Context, k key) error {
	switch {
	case k.err != nil:
		return k.err
	case len(k.name) > maxPayload:
		return errTooLarge
	case k.kind == stringKind:
		return c.copyString(ctx, k)
	}
	for page, started := k.firstPage, false; ; page, started = c.source.do(ctx, k.pageRequest()...), true {
		items, err := k.turnPage(page)
		if err == nil {
			err = vet(k, items)
		}
		if err == nil && k.kind == hashKind && c.db.expiresFields {
			items, err = c.lastingFields(ctx, k, items)
		}
		if err == nil && !started && k.cursor == 0 {
			if value, fits := c.packer.pack(k.kind, items); fits && c.queueWhole(k, value) {
				return nil
			}
		}
		// A copy starts from nothing, as SCAN may repeat a key, and a failed one leaves nothing.
		if starts, fails := !started && err == nil, started && err != nil; starts || fails {
			c.node.queue("DEL", k.name)
		}
		if err != nil {
			return err
		}
		c.queueItems(k, items)
		if err := c.node.flushIfFull(); err != nil || k.cursor == 0 {
			return err
		}
		c.tally.update()
	}
}

func (c copier) copyString(ctx context.Context, k key) error {
	value, err := k.firstPage.ToString()
	if len(value) == pageBytes {
		// It is read anew and whole, so that no write can tear it.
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
	return c.counters.carry(k.name, value)
}

// queueWhole queues a small key as one record, and reports whether it was small.
// Many records share a command, which in a cluster shares its commits too.
func (c copier) queueWhole(k key, value []byte) bool {
	if len(k.name)+len(value) > pageBytes {
		return false
	}
	c.node.queueRecord(&record.Record{
		Op: record.Put, DB: uint8(c.db.number), Kind: uint8(k.kind.stored), ExpiresAt: k.expiresAt, Key: []byte(k.name), Value: value,
	})
	return true
}

// vet refuses a page that is too large for Sluice.
func vet(k key, items []string) error {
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

// lastingFields refuses a page of a hash if a field has a TTL. It drops the
// fields that are gone by now, since those may have had one.
func (c copier) lastingFields(ctx context.Context, k key, items []string) (lasting []string, err error) {
	var fields []string
	for item := range slices.Chunk(items, hashKind.width) {
		fields = append(fields, item[0])
	}
	if len(fields) == 0 {
		return nil, nil
	}
	ttls, err := c.source.do(ctx, fieldTTLRequest(k.name, fields...)...).AsIntSlice()
	for i, left := range ttls[:min(len(ttls), len(fields))] {
		switch left {
		case persistent:
			lasting = append(lasting, fields[i], items[hashKind.width*i+1])
		case missing:
		default:
			return nil, errFieldExpiry
		}
	}
	return lasting, err
}

func (c copier) queueItems(k key, items []string) {
	for len(items) > 0 {
		end, size := 0, 0
		for item := range slices.Chunk(items, k.kind.width) {
			if size += sizeOfItem(item); size > pieceSize && end > 0 {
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
