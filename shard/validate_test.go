package shard

import (
	"encoding/binary"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/record"
	"github.com/sluicedb/sluice/engine/replay"
)

// useKey runs random commands of every kind on the key k.
func useKey(l *lab, seed uint64) {
	w := newWorkload(seed)
	for range 40 {
		command := strings.Fields(w.expand([]string{"$limit", "$limit", "$collection"}[w.IntN(3)]))
		command[1] = "k"
		l.run(strings.Join(command[:min(len(command), 8)], " "))
		l.now += w.wait()
	}
}

func FuzzValidRecordsAreSafeToUse(f *testing.F) {
	const now = 5 // so that few bytes change a time
	for _, commands := range [][]string{
		{"RL.TAKE k 500/s"}, {"RL.TAKE k fixed:5/s"}, {"RL.TAKE k sliding:5/s"}, {"RL.TAKE k log:5/s", "RL.TAKE k log:5/s ID 1"},
		{"RL.TAKE k 5/s ID 1", "RL.TAKE k 5/s", "RL.TAKE k 5/s ID 2"}, {"RL.BLOCK k 9"}, {"RL.TAKE k sliding:5/s", "RL.BLOCK k 9"},
		{"RL.ACQUIRE k 5 99 1", "RL.ACQUIRE k 5 99 2"}, {"RL.ACQUIRE k 5 99 $long"}, {"SET k v"},
		{"HSET k 1 2 3 4"}, {"HSET k 1 $long"}, {"ZADD k 1 2 3 4"}, {"ZADD k 1 $long"}, {"SADD k 1 2"}, {"SADD k $long"},
		{"RPUSH k 1 2"}, {"RPUSH k 1 $long"},
	} {
		l := newLab(f, 1, 0)
		for _, command := range commands {
			l.now++
			l.run(strings.Replace(command, "$long", strings.Repeat("x", 65), 1))
		}
		require.NoError(f, replay.Validate(l.scan(), now))
		f.Add(l.scan(), uint64(0))
	}
	f.Fuzz(func(t *testing.T, records []byte, seed uint64) {
		l, isValid := newLab(t, 1, now), replay.Validate(records, now) == nil
		// Any records may be replayed, though only valid ones have to leave a state that is fit for use.
		if l.Replay(records, now) == nil && isValid {
			useKey(l, seed)
			l.scan()
		}
	})
}

func TestValidateRefusesWhatCommandsCannotMake(t *testing.T) {
	le := binary.LittleEndian
	scored := func(score float64, member string) string {
		return string(le.AppendUint64(nil, math.Float64bits(score))) + member
	}
	put := func(kind keyspace.Kind, value []byte) record.Record {
		return record.Record{Op: record.Put, Kind: uint8(kind), ExpiresAt: keyspace.Never, Value: value}
	}
	packed := func(kind keyspace.Kind, items ...string) record.Record {
		value := le.AppendUint16(nil, uint16(len(items)))
		for _, item := range items {
			value = append(append(value, byte(len(item))), item...)
		}
		return put(kind, value)
	}
	var many []string
	for i := range 129 {
		many = append(many, scored(float64(i), string(rune(i))))
	}
	// This limiter is restored, but a block would store its fields again.
	trailer := binary.AppendUvarint([]byte{0}, math.MaxUint64)
	trailer = append(trailer, 0, 0, 0, 0)

	for name, r := range map[string]record.Record{
		"an empty collection":     packed(keyspace.Set),
		"a long packed set":       packed(keyspace.SortedSet, many...),
		"scores out of order":     packed(keyspace.SortedSet, scored(2, "a"), scored(1, "b")),
		"a member twice":          packed(keyspace.SortedSet, scored(1, "a"), scored(2, "a")),
		"a score that is NaN":     packed(keyspace.SortedSet, scored(math.NaN(), "a")),
		"an endless holder":       packed(keyspace.Concurrency, scored(math.Inf(1), "a")),
		"a field twice":           packed(keyspace.Hash, "a", "1", "a", "2"),
		"a field with no value":   packed(keyspace.Hash, "a"),
		"a negative period":       put(keyspace.Limiter, append(trailer, byte(len(trailer)))),
		"a list's last position":  {Op: record.PutMember, Kind: uint8(keyspace.List), Member: le.AppendUint64(nil, math.MaxInt64)},
		"a receipt from long ago": {Op: record.Receipt, Member: []byte("id"), Value: []byte(strings.Repeat("\xff", 40))},
		"an empty object":         {Op: record.NewObject, Kind: uint8(keyspace.Hash)},
		"a flush":                 {Op: record.Clear},
	} {
		assert.Error(t, replay.Validate(r.AppendTo(nil), labStart), name)
	}
}
