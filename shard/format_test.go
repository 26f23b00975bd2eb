package shard

import (
	"bufio"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/record"
	"github.com/sluicedb/sluice/shard/frame"
	"github.com/sluicedb/sluice/shard/journal"
	"github.com/sluicedb/sluice/test/harness"
)

// Each testdata/formatN holds a data folder as the first version with that
// format wrote it. None may ever be changed or made again.
var makeFolder = flag.Bool("make-folder", false, "make the data folder of a new format from its make.txt")

func formatPath(version int, name string) string {
	return filepath.Join("testdata", fmt.Sprint("format", version), name)
}

// follow runs a file of "command -> reply" lines, where the reply is optional.
// "+N" moves the clock on, and "*N command" runs it once a millisecond with # counting up.
func (l *lab) follow(path string, db int) {
	text, err := os.ReadFile(path)
	require.NoError(l.t, err)
	l.run(fmt.Sprint("SELECT ", db))
	for line := range strings.Lines(strings.NewReplacer("$long", strings.Repeat("x", 65), "$db", strconv.Itoa(db)).Replace(string(text))) {
		command, want, checked := strings.Cut(strings.TrimSpace(line), " -> ")
		first, rest, _ := strings.Cut(command, " ")
		if first == "" || first == "#" {
			continue
		}
		switch number, _ := strconv.Atoi(first[1:]); first[0] {
		case '+':
			l.now += int64(number)
		case '*':
			for i := range number {
				l.run(strings.ReplaceAll(rest, "#", strconv.Itoa(i)))
				l.now++
			}
		default:
			reply, err := harness.ReadReply(bufio.NewReader(strings.NewReader(l.run(command))))
			require.NoError(l.t, err)
			if checked {
				assert.Equal(l.t, want, reply.String(), "%s in database %d", command, db)
			} else {
				assert.NotEqual(l.t, harness.Error, reply.Kind, "%s: %v", command, reply)
			}
		}
	}
}

func openFolder(t *testing.T, dir string, sink frame.Sink) *journal.Journal {
	opened, err := journal.Open(journal.Options{Dir: dir, Log: slog.New(slog.DiscardHandler)}, sink)
	require.NoError(t, err)
	return opened
}

// writeFolder runs make.txt twice from the same instant: in database 0 for the
// snapshot, and in database 1 for the journal.
func writeFolder(t *testing.T, dir string) {
	require.NoDirExists(t, dir)
	scanned, journaled := newLab(t, 2, labStart), newLab(t, 2, labStart)
	opened := openFolder(t, dir, journaled.Replay)
	journaled.Serve(opened)
	journaled.follow(formatPath(frame.Version, "make.txt"), 1)
	require.NoError(t, opened.Close())

	scanned.follow(formatPath(frame.Version, "make.txt"), 0)
	image, err := frame.CreateImage(filepath.Join(dir, "snapshot"), frame.Header{Type: frame.Snapshot})
	require.NoError(t, err)
	defer image.Close()
	require.NoError(t, scanned.Scan(t.Context(), image.Write))
	require.NoError(t, image.Publish(scanned.now))
}

// openFormat opens a copy of a format's folder, and returns its records too.
func openFormat(t *testing.T, version int) (l *lab, all []byte) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(formatPath(version, "data"))))
	l = newLab(t, 3, labStart)
	require.NoError(t, openFolder(t, dir, func(records []byte, at int64) error {
		all = append(all, records...)
		return l.Replay(records, at)
	}).Close())
	l.now = l.Replayed().Milliseconds()
	return l, all
}

func TestEveryFormatStillOpens(t *testing.T) {
	if *makeFolder {
		writeFolder(t, formatPath(frame.Version, "data"))
	}
	for version := 1; version <= frame.Version; version++ {
		for db := range 2 {
			l, _ := openFormat(t, version)
			l.follow(formatPath(version, "check.txt"), db)
		}
	}
}

func TestTheLatestFormatsFolderHasEveryKindOfRecord(t *testing.T) {
	_, all := openFormat(t, frame.Version)
	ops, packed, large := map[record.Op]bool{}, map[keyspace.Kind]bool{}, map[keyspace.Kind]bool{}
	for _, r := range decodeAll(t, all) {
		ops[r.Op] = true
		if kind := keyspace.Kind(r.Kind); r.Op == record.Put {
			packed[kind] = true
		} else if r.Op == record.NewObject {
			large[kind] = true
		}
	}
	for op := record.Put; op <= record.FlushScripts; op++ {
		assert.True(t, ops[op], "operation %d", op)
	}
	// Subjects came later, and engine/command/ratelimit has a sample of them.
	for kind := keyspace.String; kind < keyspace.Subject; kind++ {
		assert.True(t, packed[kind], kind)
		assert.Equal(t, kind > keyspace.Limiter, large[kind], kind)
	}
}
