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

// A kind says how to copy one of Redis's types.
type kind struct {
	// read returns a page, and add stores its items.
	read, add string
	// width is how many strings an item has.
	width  int
	stored keyspace.Kind
}

var (
	stringKind = &kind{read: "GETRANGE", stored: keyspace.String}
	hashKind   = &kind{"HSCAN", "HSET", 2, keyspace.Hash}
	listKind   = &kind{"LRANGE", "RPUSH", 1, keyspace.List}
	setKind    = &kind{"SSCAN", "SADD", 1, keyspace.Set}
	sortedKind = &kind{"ZSCAN", "ZADD", 2, keyspace.SortedSet}

	kinds = map[string]*kind{"string": stringKind, "hash": hashKind, "list": listKind, "set": setKind, "zset": sortedKind}
)

// A key is one of the source's. Its cursor is where its next page starts.
type key struct {
	name      string
	kind      *kind
	cursor    uint64
	expiresAt int64
	firstPage rueidis.RedisResult
	// err is why it cannot be copied.
	err error
}

func (k *key) pageRequest() []string {
	switch k.kind {
	case stringKind:
		return []string{k.kind.read, k.name, "0", decimal(pageBytes - 1)}
	case listKind:
		return []string{k.kind.read, k.name, fmt.Sprint(k.cursor), fmt.Sprint(k.cursor + pageItems - 1)}
	}
	return []string{k.kind.read, k.name, fmt.Sprint(k.cursor), "COUNT", decimal(pageItems)}
}

// turnPage returns the arguments that add a page's items. After the last page, the cursor is 0.
func (k *key) turnPage(page rueidis.RedisResult) ([]string, error) {
	if k.kind == listKind {
		items, err := page.AsStrSlice()
		if k.cursor += pageItems; len(items) < pageItems {
			k.cursor = 0
		}
		return items, err
	}
	scanned, err := page.AsScanEntry()
	if k.cursor = scanned.Cursor; k.kind == sortedKind {
		slices.Reverse(scanned.Elements) // ZADD takes each score before its member
	}
	return scanned.Elements, err
}

// A scanner reads the keys of the source's selected database.
type scanner struct {
	source link
	// now tells the time on the node's clock.
	now func() time.Duration
}

func (s scanner) scan(ctx context.Context, batches chan<- []key) error {
	for cursor := uint64(0); ; {
		scanned, err := s.source.do(ctx, "SCAN", fmt.Sprint(cursor), "COUNT", decimal(scanCount)).AsScanEntry()
		if err != nil {
			return err
		}
		keys := s.identify(ctx, scanned.Elements)
		s.readFirstPages(ctx, keys)
		select {
		case batches <- keys:
		case <-ctx.Done():
			return ctx.Err()
		}
		if cursor = scanned.Cursor; cursor == 0 {
			return nil
		}
	}
}

func (s scanner) identify(ctx context.Context, names []string) []key {
	keys, requests := make([]key, len(names)), make([]rueidis.Completed, len(names))
	for i, name := range names {
		requests[i] = s.source.command("TYPE", name)
	}
	for i, result := range s.source.client.DoMulti(ctx, requests...) {
		typeName, err := result.ToString()
		switch {
		case typeName == "none":
			err = errGone
		case kinds[typeName] == nil && err == nil:
			err = skipError(fmt.Sprintf("Sluice has no type %q", typeName))
		}
		keys[i] = key{name: names[i], kind: kinds[typeName], err: err}
	}
	return keys
}

func (s scanner) readFirstPages(ctx context.Context, keys []key) {
	requests := make([]rueidis.Completed, 0, 2*len(keys))
	for i := range keys {
		if k := &keys[i]; k.err == nil {
			requests = append(requests, s.source.command(k.pageRequest()...), s.source.command("PTTL", k.name))
		}
	}
	results := s.source.client.DoMulti(ctx, requests...)
	// Counting from after the reply, no key lives less long than it would have.
	now := s.now().Milliseconds()
	for i := range keys {
		if k := &keys[i]; k.err == nil {
			k.expiresAt, k.err = expiryTime(results[1], now)
			k.firstPage, results = results[0], results[2:]
		}
	}
}

// PTTL and HPTTL give these in place of a time.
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
