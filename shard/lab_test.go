package shard

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/record"
	"github.com/sluicedb/sluice/memory"
	"github.com/sluicedb/sluice/shard/commit"
)

var labStart = time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC).UnixMilli()

// A lab is a set of shards with one caller, and a clock that the test sets.
type lab struct {
	*Set
	*Group
	t      testing.TB
	now    int64
	batch  *Batch
	caller Caller
}

func newLab(t testing.TB, shards int, now int64) *lab {
	l := &lab{t: t, now: now}
	l.Set = NewSet(shards, memory.NewBudget(1<<30), func() time.Duration { return time.Duration(l.now) * time.Millisecond })
	l.Group = l.Lone()
	l.batch = l.NewBatch(nil, nil)
	l.caller.Start(&access.User{Name: "default", Role: access.Admin})
	t.Cleanup(l.Set.Close)
	return l
}

// run runs commands, whose arguments have no spaces, as one batch, and returns the replies.
func (l *lab) run(commands ...string) string {
	defer l.batch.Reset()
	l.add(commands...)
	l.batch.Run()
	return string(l.batch.Replies(0, len(commands)))
}

func (l *lab) add(commands ...string) {
	l.caller.Room = math.MaxInt32
	for _, command := range commands {
		var args [][]byte
		for arg := range strings.FieldsSeq(command) {
			args = append(args, []byte(arg))
		}
		l.batch.Add(&l.caller, args)
	}
}

// A memoryLog is a Log that keeps records for the test to see.
type memoryLog struct {
	records []byte
	failure error
}

func (l *lab) startLog() *memoryLog {
	log := new(memoryLog)
	l.Serve(log)
	return log
}

func (m *memoryLog) Append(records []byte, _ int64) { m.records = append(m.records, records...) }
func (m *memoryLog) Commit(int) *commit.Ticket      { return commit.Failed(m.failure) }
func (m *memoryLog) Err() error                     { return m.failure }

func decodeAll(t testing.TB, records []byte) (decoded []record.Record) {
	for len(records) > 0 {
		var r record.Record
		var err error
		if records, err = r.Decode(records); err != nil {
			require.NoError(t, err)
		}
		decoded = append(decoded, r)
	}
	return decoded
}

func (l *lab) scan() (all []byte) {
	require.NoError(l.t, l.Scan(l.t.Context(), func(records []byte, _ int64) error {
		all = append(all, records...)
		return nil
	}))
	return all
}

// state describes all that a lab holds, in an order that does not depend on its
// shards. Keys are read directly, so that a fault of the dump cannot hide itself.
func (l *lab) state() (lines []string) {
	for _, shard := range l.Set.keyspaces.All {
		for number := range keyspace.Databases {
			db := shard.DB(number)
			visit := func(name []byte, kind keyspace.Kind) {
				var key keyspace.Key
				key.Open(db, name, keyspace.ProbeFor(name), l.now)
				title := fmt.Sprintf("%d %q %v until %d:", number, name, kind, key.ExpiresAt())
				if key.Object() == nil {
					lines = append(lines, title+string(key.Value()))
					return
				}
				lines = append(lines, title)
				for member, value := range key.Object().Members() {
					lines = append(lines, title+string(member)+"="+string(value))
				}
			}
			for cursor := db.Scan(0, l.now, visit); cursor != 0; {
				cursor = db.Scan(cursor, l.now, visit)
			}
		}
	}
	for _, r := range decodeAll(l.t, l.scan()) {
		if r.Op == record.Receipt || r.Op == record.Script {
			lines = append(lines, string(r.AppendTo(nil)))
		}
	}
	slices.Sort(lines)
	return lines
}

func requireSameState(t testing.TB, want, got []string, what string) {
	t.Helper()
	for i := range min(len(want), len(got)) {
		if want[i] != got[i] {
			t.Fatalf("%s has\n%.300q, not\n%.300q", what, got[i], want[i])
		}
	}
	require.Equal(t, len(want), len(got), "lines of state in %s", what)
}
