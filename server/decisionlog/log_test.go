package decisionlog

import (
	"bufio"
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/event"
	"github.com/sluicedb/sluice/test/harness"
)

var silent = slog.New(slog.DiscardHandler)

func buffered(events ...event.Event) *event.Buffer {
	var b event.Buffer
	for i := range events {
		b.Add(&events[i])
	}
	return &b
}

func denial(key string) event.Event { return event.Event{Key: []byte(key)} }

func contentOf(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

func TestUsersTextStaysText(t *testing.T) {
	type line struct {
		Key    string
		Base64 []byte `json:"key_base64"`
	}
	for key, want := range map[string]line{
		"":                            {},
		"a\"}\n{\\ 東京 \ufffd":         {Key: "a\"}\n{\\ 東京 \ufffd"},
		"\x1b\u009b\u202e\U000e0001|": {Key: "\x1b\u009b\u202e\U000e0001|"},
		"caf\xe9":                     {`caf\xe9`, []byte("caf\xe9")},
	} {
		text := appendLine(nil, buffered(denial(key)).Records)
		var got line
		require.NoError(t, json.Unmarshal(text, &got), string(text))
		assert.Equal(t, want, got)
		assert.NotRegexp(t, `[\p{Cc}\p{Cf}]`, strings.TrimSuffix(string(text), "\n"))
	}
}

func TestDenialsAreSummedAndChangesAreNot(t *testing.T) {
	s, grant := newSums(), event.Event{Kind: event.Granted, Key: []byte("a"), Value: 5}
	for range 2 {
		assert.Zero(t, s.add(buffered(denial("a"), denial("b"), denial("a"), grant).Records))
	}
	var lines []byte
	for record := range event.Each(s.records) {
		lines = appendLine(lines, record)
	}
	assert.Equal(t, `"denied","key":"a","count":4}
"denied","key":"b","count":2}
"granted","key":"a","amount":5}
"granted","key":"a","amount":5}
`, strings.ReplaceAll(string(lines), `{"time":"1970-01-01T00:00:00.000Z","event":`, ""))
}

func TestAFloodOnAHangingFileIsCountedAndLeavesRoomForChanges(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "pipe")
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	reader, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	require.NoError(t, err)
	defer func() { _ = reader.Close() }()
	l, err := Open(path, silent)
	require.NoError(t, err)

	const subjects = 1_000_000
	var b event.Buffer
	for i := range subjects {
		if b.Add(new(denial(strconv.Itoa(i)))); i%100 == 99 {
			l.Add(&b)
			b.Reset()
			b.ShedsDenials = l.ShedsDenials()
		}
	}
	l.Add(buffered(event.Event{Kind: event.Reset, Key: []byte("last")}))
	l.mutex.Lock()
	assert.LessOrEqual(t, len(l.queue), queueSize(event.Reset))
	l.mutex.Unlock()

	l.stop()
	var lines int64
	var last string
	for scanner := bufio.NewScanner(reader); scanner.Scan(); lines++ {
		last = scanner.Text()
	}
	<-l.stopped
	written, dropped := l.Counts()
	assert.Contains(t, last, `"event":"reset"`)
	assert.Equal(t, lines, written)
	assert.Positive(t, dropped)
	assert.EqualValues(t, subjects+1, written+dropped)
}

func TestDenialsAreLoggedAgainAfterAFlood(t *testing.T) {
	t.Parallel()
	l, err := Open(os.DevNull, silent)
	require.NoError(t, err)
	defer l.Close()
	var flood event.Buffer
	for i := range 2 * maxDenialLines {
		flood.Add(new(denial(strconv.Itoa(i))))
	}
	harness.Eventually(t, "the log sheds the flood", func() bool {
		l.Add(&flood)
		return l.ShedsDenials()
	})
	harness.Eventually(t, "it takes denials again", func() bool { return !l.ShedsDenials() })
}

// The limit on a file's size holds for the whole process, so this test is not parallel.
func TestAFullDiskLeavesNoBrokenLine(t *testing.T) {
	f := &file{path: filepath.Join(t.TempDir(), "log"), log: silent}
	require.NoError(t, f.open())
	defer f.close()
	var usual syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 100, Max: usual.Max}))
	written, dropped := f.write(buffered(denial("a"), denial("b"), denial("c"), denial("c")).Records)
	_, droppedLater := f.write(buffered(denial("d")).Records)
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual))
	assert.Equal(t, []int64{2, 2, 1}, []int64{written, dropped, droppedLater})

	f.write(buffered(denial("e")).Records)
	var keys []string
	for text := range strings.Lines(contentOf(t, f.path)) {
		var line struct{ Key string }
		require.NoError(t, json.Unmarshal([]byte(text), &line), text)
		keys = append(keys, line.Key)
	}
	assert.Equal(t, []string{"a", "b", "e"}, keys)
}

func TestARenamedFileIsLeftBehind(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "log")
	l, err := Open(path, silent)
	require.NoError(t, err)
	require.NoError(t, os.Rename(path, path+".1"))
	harness.Eventually(t, "there is a new file", func() bool {
		_, err := os.Stat(path)
		return err == nil
	})
	l.Add(buffered(denial("a")))
	l.Close()
	assert.Contains(t, contentOf(t, path), `"key":"a"`)
	assert.Empty(t, contentOf(t, path+".1"))
}
