package replay_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/collection"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/record"
	"github.com/sluicedb/sluice/engine/replay"
	"github.com/sluicedb/sluice/engine/rule"
	"github.com/sluicedb/sluice/memory"
)

const now = 1_800_000_000_000

var errBadScript = errors.New("the script does not compile")

// A node is a target with two shards and a memory budget of nothing, which replay must ignore.
type node struct {
	replay.Target
	t       *testing.T
	scripts []string
}

func newNode(t *testing.T) *node {
	n := &node{t: t}
	n.Scripts = n
	budget := memory.NewBudget(0)
	for range 2 {
		shard := keyspace.New(budget)
		t.Cleanup(shard.Clear)
		n.Shards.All = append(n.Shards.All, shard)
	}
	n.Shards.End = len(n.Shards.All)
	return n
}

func (n *node) Load(source []byte) (string, error) {
	if string(source) == "bad" {
		return "", errBadScript
	}
	n.scripts = append(n.scripts, string(source))
	return "", nil
}

func (n *node) Flush() { n.scripts = nil }

func (n *node) apply(records ...record.Record) {
	n.t.Helper()
	require.NoError(n.t, n.Apply(encode(records...)))
}

// open returns a key of database 0, even if it has expired.
func (n *node) open(name string) *keyspace.Key {
	number, probe := n.Shards.Locate([]byte(name))
	key := new(keyspace.Key)
	key.Open(n.Shards.All[number].DB(0), []byte(name), probe, 0)
	return key
}

func (n *node) members(name string) map[string]string {
	members := make(map[string]string)
	for member, value := range n.open(name).Object().Members() {
		members[string(member)] = string(value)
	}
	return members
}

func encode(records ...record.Record) (data []byte) {
	for _, r := range records {
		data = r.AppendTo(data)
	}
	return data
}

func change(op record.Op, kind keyspace.Kind, key, member, value string) record.Record {
	return record.Record{Op: op, Kind: uint8(kind), ExpiresAt: keyspace.Never, Key: []byte(key), Member: []byte(member), Value: []byte(value)}
}

func put(key, value string) record.Record { return change(record.Put, keyspace.String, key, "", value) }

func newHash(key string) record.Record { return change(record.NewObject, keyspace.Hash, key, "", "") }

func putField(key, field, value string) record.Record {
	return change(record.PutMember, keyspace.Hash, key, field, value)
}

func patch(key string, size, offset int, part string) record.Record {
	r := change(record.Patch, keyspace.String, key, "", part)
	r.Size, r.Offset = size, offset
	return r
}

func expiring(r record.Record, at int64) record.Record {
	r.ExpiresAt = at
	return r
}

func score(number float64) string {
	return string(binary.LittleEndian.AppendUint64(nil, math.Float64bits(number)))
}

// chargedBucket returns the record of a limiter from which tokens were taken at now, and its rule.
func chargedBucket(t *testing.T, key string, tokens int64) (record.Record, *limiter.Rule) {
	r, err := new(limiter.Rules).Bucket(10, rule.Minute, 10)
	require.NoError(t, err)
	decision, value := new(limiter.Limiter).Admit(nil, 0, r, now, tokens)
	require.NotNil(t, value)
	return expiring(change(record.Put, keyspace.Limiter, key, "", string(value)), now+decision.Reset), r
}

func TestApplyingRecordsAgainChangesNothing(t *testing.T) {
	n := newNode(t)
	for range 2 {
		n.apply(
			put("text", "hello"), patch("text", 7, 4, "ish"),
			put("gone", "x"), change(record.Delete, keyspace.None, "gone", "", ""),
			expiring(put("expired", "x"), 1),
			newHash("hash"), putField("hash", "a", "1"),
			// The hash is empty for a moment, and must outlive that.
			change(record.RemoveMember, keyspace.Hash, "hash", "a", ""), putField("hash", "b", "2"),
			expiring(change(record.Expire, keyspace.Hash, "hash", "", ""), now),
		)
		assert.Equal(t, "hellish", string(n.open("text").Value()))
		assert.False(t, n.open("gone").Exists())
		assert.EqualValues(t, 1, n.open("expired").ExpiresAt())
		assert.Equal(t, map[string]string{"b": "2"}, n.members("hash"))
		assert.EqualValues(t, now, n.open("hash").ExpiresAt())
	}
}

func TestRecordsApplyInOrderWhileTheTableGrows(t *testing.T) {
	const keys = 500
	var records []record.Record
	for i := range keys {
		// The second value is longer, so the key moves after its place was guessed.
		records = append(records, put(fmt.Sprint(i), "old"), put(fmt.Sprint(i), fmt.Sprint("the value of ", i)))
	}
	n := newNode(t)
	n.apply(records...)
	for i := range keys {
		require.Equal(t, fmt.Sprint("the value of ", i), string(n.open(fmt.Sprint(i)).Value()))
	}
}

func TestARecordThatMeetsANewerValueIsSkipped(t *testing.T) {
	n := newNode(t)
	n.apply(put("text", "new"), newHash("hash"), putField("hash", "a", "1"))
	n.apply(
		putField("text", "a", "1"), putField("absent", "a", "1"), patch("absent", 1, 0, "x"),
		patch("text", len("new")+keyspace.TailSize+1, 0, "old"),
		patch("hash", 1, 0, "x"), change(record.RemoveMember, keyspace.Set, "hash", "a", ""),
	)
	assert.Equal(t, "new", string(n.open("text").Value()))
	assert.False(t, n.open("absent").Exists())
	assert.Equal(t, map[string]string{"a": "1"}, n.members("hash"))
}

func TestOnlyTheGroupsOwnShardsChange(t *testing.T) {
	// The key b is in slot 3300, of the first shard. The keys a and d are in slots 15495 and 11298.
	n := newNode(t)
	n.Shards.BySlot = true
	n.apply(put("a", "1"))
	n.Shards.End = 1
	n.apply(put("b", "2"), put("d", "3"))
	assert.True(t, n.open("b").Exists())
	assert.False(t, n.open("d").Exists())

	n.apply(record.Record{Op: record.Clear, DB: 1})
	assert.True(t, n.open("b").Exists(), "another database was cleared")
	n.apply(record.Record{Op: record.Clear})
	assert.False(t, n.open("b").Exists())
	assert.True(t, n.open("a").Exists())
}

func TestScriptsAreLoadedAndRecorded(t *testing.T) {
	script := func(source string) record.Record { return record.Record{Op: record.Script, Value: []byte(source)} }
	records := []record.Record{script("one"), {Op: record.FlushScripts}, script("two")}
	n := newNode(t)
	n.Recorder = new(keyspace.Recorder)
	n.apply(records...)
	require.ErrorIs(t, n.Apply(encode(script("bad"))), errBadScript)
	assert.Equal(t, []string{"two"}, n.scripts)
	assert.Equal(t, encode(records...), n.Recorder.Finish())
}

func TestAStepOfTheClockMovesEveryStoredTime(t *testing.T) {
	for _, distance := range []int64{rule.Hour, -rule.Hour} {
		n := newNode(t)
		var steps []limiter.Step
		n.OnStep = func(s limiter.Step) { steps = append(steps, s) }
		bucket, r := chargedBucket(t, "bucket", 4)
		n.apply(bucket, put("lasting", "x"), expiring(put("text", "x"), now+5),
			expiring(change(record.NewObject, keyspace.Concurrency, "slots", "", ""), now+9),
			change(record.PutMember, keyspace.Concurrency, "slots", "holder", score(now+9)))

		step := limiter.Step{From: now, To: now + distance}
		require.NoError(t, n.Apply(replay.AppendStep(nil, step)))

		assert.Equal(t, []limiter.Step{step}, steps)
		assert.EqualValues(t, keyspace.Never, n.open("lasting").ExpiresAt())
		assert.Equal(t, step.To+5, n.open("text").ExpiresAt())
		assert.Equal(t, step.To+9, n.open("slots").ExpiresAt())
		until, _ := collection.OpenSortedSet(n.open("slots"), keyspace.Concurrency).Score([]byte("holder"))
		assert.Equal(t, step.To+9, int64(until))

		var l limiter.Limiter
		l.Load(n.open("bucket").Value(), n.open("bucket").ExpiresAt(), r)
		l.Apply(r, step.To)
		assert.EqualValues(t, 4, l.Used())
	}
}

func malformedRecords() map[string][]byte {
	return map[string][]byte{
		"a record that is cut short":   bytes.TrimSuffix(encode(put("k", "value")), []byte("ue")),
		"an unknown kind":              encode(change(record.Put, 99, "k", "", "")),
		"a string as an object":        encode(change(record.NewObject, keyspace.String, "k", "", "")),
		"a score that is not a number": encode(change(record.PutMember, keyspace.SortedSet, "k", "m", score(math.NaN()))),
		"a short position in a list":   encode(change(record.RemoveMember, keyspace.List, "k", "m", "")),
		"a short receipt":              encode(change(record.Receipt, keyspace.None, "k", "id", "x")),
		"a short step":                 encode(record.Record{Op: record.Step}),
		"a short watch":                encode(change(record.Watch, keyspace.None, "k", "", "x")),
	}
}

func TestApplyRefusesMalformedRecords(t *testing.T) {
	n := newNode(t)
	for name, records := range malformedRecords() {
		assert.Error(t, n.Apply(records), name)
		assert.False(t, n.open("k").Exists(), name)
	}
}

func TestValidateAcceptsOnlyWhatADumpWrites(t *testing.T) {
	bucket, _ := chargedBucket(t, "bucket", 1)
	require.NoError(t, replay.Validate(encode(put("k", "v"), bucket, newHash("h"), putField("h", "a", "1")), now))
	require.Error(t, replay.Validate(encode(bucket), now-1), "a limiter that was charged in the future")

	refused := map[string][]byte{
		"an empty object":              encode(newHash("h")),
		"an object whose member lags":  encode(newHash("h"), putField("other", "a", "1"), putField("h", "a", "1")),
		"a limiter of arbitrary bytes": encode(change(record.Put, keyspace.Limiter, "k", "", "junk")),
		"a hash of arbitrary bytes":    encode(change(record.Put, keyspace.Hash, "k", "", "junk")),
		"a patch":                      encode(patch("k", 1, 0, "x")),
		"the clearing of a database":   encode(record.Record{Op: record.Clear}),
		"a step of the clock":          replay.AppendStep(nil, limiter.Step{From: now, To: now + 1}),
	}
	maps.Copy(refused, malformedRecords())
	for name, records := range refused {
		assert.Error(t, replay.Validate(records, now), name)
	}
}
