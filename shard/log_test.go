package shard

import (
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/record"
	"github.com/sluicedb/sluice/engine/replay"
	"github.com/sluicedb/sluice/shard/commit"
)

func TestReplayGivesTheLiveState(t *testing.T) {
	const seeds, dumps = 12, 8
	seen := map[record.Op]bool{}
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := newWorkload(seed)
			live := newLab(t, 1+w.IntN(4), labStart)
			log, follower := live.startLog(), newLab(t, 5, labStart)
			for range dumps {
				log.records = nil
				// A snapshot is followed by the changes, and a backup has them mixed in.
				var dumped, mixed []byte
				for d := live.newScan(); !d.done(); {
					part, logged := d.step(nil, 1+w.IntN(600), live.now), len(log.records)
					for range w.IntN(4) {
						live.now += w.wait()
						live.run(w.batch()...)
					}
					dumped, mixed = append(dumped, part...), append(append(mixed, part...), log.records[logged:]...)
					live.shards[w.IntN(live.Len())].sweep()
				}
				want := live.state()

				follower.now = live.now
				require.NoError(t, follower.Replay(log.records, live.now))
				requireSameState(t, want, follower.state(), "a replay of all records")

				backup := newLab(t, 6, live.now)
				require.NoError(t, backup.Replay(mixed, live.now))
				requireSameState(t, want, backup.state(), "a replay of a dump with the records mixed in")

				restored := newLab(t, 7, live.now)
				require.NoError(t, restored.Replay(dumped, live.now))
				for range 2 {
					require.NoError(t, restored.Replay(log.records, live.now))
					requireSameState(t, want, restored.state(), "a replay of a dump and the records since")
				}
				require.NoError(t, replay.Validate(live.scan(), live.now), "what commands made must pass as valid")
				for _, r := range decodeAll(t, log.records) {
					seen[r.Op] = true
				}
			}
		})
	}
	for op := record.Put; op <= record.FlushScripts; op++ {
		assert.True(t, seen[op], "no command made a record of operation %d", op)
	}
}

func TestADumpDropsACollectionThatIsReplacedMeanwhile(t *testing.T) {
	live, large := newLab(t, 1, labStart), strings.Repeat("x", 70)
	live.run("SADD k 1 2 3 " + large)
	d := live.newScan()
	mixed := d.step(nil, 1, live.now)
	mixed = append(mixed, live.logged("DEL k", "SADD k new "+large)...)
	for !d.done() {
		mixed = d.step(mixed, 1, live.now)
	}
	backup := newLab(t, 1, live.now)
	require.NoError(t, backup.Replay(mixed, live.now))
	requireSameState(t, live.state(), backup.state(), "the backup")
}

// logged returns the records of one batch.
func (l *lab) logged(commands ...string) []byte {
	log := l.startLog()
	require.NotRegexp(l.t, `(?m)^-`, l.run(commands...))
	return log.records
}

func TestADenialLogsNothing(t *testing.T) {
	l := newLab(t, 2, labStart)
	for _, command := range []string{
		"RL.TAKE a 1/h", "RL.TAKE b leaky:1/h", "RL.TAKE c fixed:1/h", "RL.TAKE d sliding:1/h", "RL.TAKE e log:1/h",
		"RL.TAKE f 1/h ID $n$n$n", "RL.TAKEALL g 9/h 1 h 1/h 1", "RL.LEASE i 1/h 5", "RL.ACQUIRE j 1 9999 $n$n$n",
		"CL.THROTTLE k 0 1 3600", "INCREX l UBOUND 1", "SET m 1 NX",
	} {
		w := newWorkload(0)
		assert.NotEmpty(t, l.logged(w.expand(command)), command)
		l.now++
		assert.Empty(t, l.logged(w.expand(command)), command)
	}
}

func TestAHotKeyLogsOneRecordEachTimeItsShardIsHeld(t *testing.T) {
	const hits = 1000
	for _, command := range []string{"RL.TAKE k 9999/h", "RL.TAKE k log:9999/h", "INCR k"} {
		l, commands := newLab(t, 2, labStart), slices.Repeat([]string{command}, hits)
		l.logged(command)
		assert.Len(t, decodeAll(t, l.logged(commands...)), (hits+maxLane-1)/maxLane, command)
		assert.Len(t, decodeAll(t, l.logged(slices.Concat([]string{"MULTI"}, commands, []string{"EXEC"})...)), 1, command)
	}
}

func TestASmallChangeToALargeValueLogsLittle(t *testing.T) {
	const size, changes, mostBytes = 5000, 100, 300
	for grow, others := range map[string][]string{
		"RL.TAKE k log:99999/h":        {"RL.ADJUST k log:99999/h -1", "RL.BLOCK k #"},
		"RL.TAKE k 99999/h ID #":       {"RL.TAKE k 99999/h"},
		"RL.ACQUIRE k 99999 999999 h#": {"RL.RELEASE k h#"},
		"APPEND k #":                   {"EXPIRE k 9#"},
		"HSET k # v":                   {"HDEL k #", "EXPIRE k 9#"},
		"ZADD k 1 #":                   {"ZINCRBY k 1 #", "ZREM k #"},
		"SADD k #":                     {"SREM k #"},
		"LPUSH k #":                    {"LSET k 7 #", "RPOP k"},
	} {
		l := newLab(t, 1, labStart)
		logged := func(command string, number int) int {
			l.now++
			return len(l.logged(strings.ReplaceAll(command, "#", strconv.Itoa(number))))
		}
		for number := range size {
			logged(grow, changes+1+number)
		}
		for _, command := range append([]string{grow}, others...) {
			for number := range changes {
				require.InDelta(t, mostBytes/2+1, logged(command, 1+number), mostBytes/2, command)
			}
		}
	}
}

// A failingLog fails when it is asked to commit.
type failingLog struct{ memoryLog }

func (f *failingLog) Commit(int) *commit.Ticket {
	f.failure = &fs.PathError{Op: "write", Path: "/private/journal", Err: syscall.ENOSPC}
	return commit.Failed(f.failure)
}

func TestAChangeThatIsNotSafeIsNotAcknowledged(t *testing.T) {
	const (
		unknown = "-UNKNOWN the change may or may not last, because the disk has failed: no space left on device\r\n"
		refused = "-MISCONF not executed, because the disk has failed: no space left on device\r\n"
	)
	l := newLab(t, 2, labStart)
	l.run("SET old 1")
	l.Serve(new(failingLog))
	assert.Equal(t, unknown+"$1\r\n1\r\n+OK\r\n+QUEUED\r\n"+unknown, l.run("RL.TAKE a 1/h", "GET old", "MULTI", "INCR b", "EXEC"))
	assert.Equal(t, refused+"$1\r\n1\r\n", l.run("INCR old", "GET old"))
}

func TestALoggedScriptThatNoLongerCompilesDoesNotStopTheReplay(t *testing.T) {
	source, copied := newLab(t, 1, labStart), newLab(t, 1, labStart)
	log := source.startLog()
	log.records = (&record.Record{Op: record.Script, Value: []byte("return +")}).AppendTo(nil)
	source.run("SET key kept")
	require.NoError(t, copied.Replay(log.records, labStart))
	requireSameState(t, source.state(), copied.state(), "the replay")
}
