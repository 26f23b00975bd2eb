package transfer

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/redis/rueidis"

	"github.com/sluicedb/sluice/engine/keyspace"
)

const (
	// scanCount is about how many keys are read in one pipeline.
	scanCount = 1000
	// The first page of each of those keys has about this many items or bytes.
	pageItems = 512
	pageBytes = 16 << 10
)

// A redisType says how to copy one of Redis's types.
type redisType struct {
	// read is the command that returns a page of items, and add is the one that stores them.
	read, add string
	// width is how many strings an item has.
	width  int
	stored keyspace.Kind
}

var (
	stringType    = &redisType{read: "GETRANGE", stored: keyspace.String}
	hashType      = &redisType{"HSCAN", "HSET", 2, keyspace.Hash}
	listType      = &redisType{"LRANGE", "RPUSH", 1, keyspace.List}
	setType       = &redisType{"SSCAN", "SADD", 1, keyspace.Set}
	sortedSetType = &redisType{"ZSCAN", "ZADD", 2, keyspace.SortedSet}

	redisTypes = map[string]*redisType{"string": stringType, "hash": hashType, "list": listType, "set": setType, "zset": sortedSetType}
)

// A sourceKey is a key that is being copied. Its cursor is where its next page starts.
type sourceKey struct {
	name      string
	kind      *redisType
	cursor    uint64
	expiresAt int64
	firstPage rueidis.RedisResult
	// err is why the key cannot be copied, or nil.
	err error
}

func (k *sourceKey) pageRequest() []string {
	switch k.kind {
	case stringType:
		return []string{k.kind.read, k.name, "0", decimal(pageBytes - 1)}
	case listType:
		return []string{k.kind.read, k.name, fmt.Sprint(k.cursor), fmt.Sprint(k.cursor + pageItems - 1)}
	}
	return []string{k.kind.read, k.name, fmt.Sprint(k.cursor), "COUNT", decimal(pageItems)}
}

// parsePage returns a page's items as the arguments of the add command, and moves the cursor on.
// After the last page, the cursor is 0.
func (k *sourceKey) parsePage(page rueidis.RedisResult) ([]string, error) {
	if k.kind == listType {
		items, err := page.AsStrSlice()
		k.cursor += pageItems
		if len(items) < pageItems {
			k.cursor = 0
		}
		return items, err
	}
	scanned, err := page.AsScanEntry()
	k.cursor = scanned.Cursor
	if k.kind == sortedSetType {
		slices.Reverse(scanned.Elements) // ZADD takes each score before its member
	}
	return scanned.Elements, err
}

// A scanner reads the keys of the source's selected database.
type scanner struct {
	source connection
	// now tells the time on the node's clock.
	now func() time.Duration
}

func (s scanner) scan(ctx context.Context, batches chan<- []sourceKey) error {
	for cursor := uint64(0); ; {
		scanned, err := s.source.do(ctx, "SCAN", fmt.Sprint(cursor), "COUNT", decimal(scanCount)).AsScanEntry()
		if err != nil {
			return err
		}
		keys := s.readTypes(ctx, scanned.Elements)
		s.readFirstPages(ctx, keys)
		select {
		case batches <- keys:
		case <-ctx.Done():
			return ctx.Err()
		}
		cursor = scanned.Cursor
		if cursor == 0 {
			return nil
		}
	}
}

func (s scanner) readTypes(ctx context.Context, names []string) []sourceKey {
	keys := make([]sourceKey, len(names))
	requests := make([]rueidis.Completed, len(names))
	for i, name := range names {
		requests[i] = s.source.command("TYPE", name)
	}
	for i, result := range s.source.client.DoMulti(ctx, requests...) {
		typeName, err := result.ToString()
		switch {
		case typeName == "none":
			err = errGone
		case redisTypes[typeName] == nil && err == nil:
			err = skipError(fmt.Sprintf("Sluice has no type %q", typeName))
		}
		keys[i] = sourceKey{name: names[i], kind: redisTypes[typeName], err: err}
	}
	return keys
}

func (s scanner) readFirstPages(ctx context.Context, keys []sourceKey) {
	requests := make([]rueidis.Completed, 0, 2*len(keys))
	for i := range keys {
		if k := &keys[i]; k.err == nil {
			requests = append(requests, s.source.command(k.pageRequest()...), s.source.command("PTTL", k.name))
		}
	}
	results := s.source.client.DoMulti(ctx, requests...)
	// The TTLs are counted from after the reply, so that no key expires earlier than it would have
	// in Redis.
	now := s.now().Milliseconds()
	for i := range keys {
		if k := &keys[i]; k.err == nil {
			k.expiresAt, k.err = expiryTime(results[1], now)
			k.firstPage, results = results[0], results[2:]
		}
	}
}

// PTTL and HPTTL reply with these in place of a time.
const persistent, missing = -1, -2

func expiryTime(pttl rueidis.RedisResult, now int64) (int64, error) {
	switch left, err := pttl.AsInt64(); left {
	case persistent:
		return keyspace.Never, nil
	case missing:
		return 0, errGone
	default:
		return now + min(left, keyspace.Never-1-now), err
	}
}
