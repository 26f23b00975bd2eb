package ratelimit_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/commandtest"
)

// TestCases runs the text tables in testdata, whose lines are:
//
//	# a comment
//	case NAME                    starts with no keys, at 2027-01-01T00:00:00Z
//	start TIME                   starts the case at this RFC 3339 time instead
//	MS COMMAND -> REPLY          a call, MS milliseconds after the start
//
// A command is quoted as in redis-cli. A reply is one of 42, "bulk" (quoted as
// in Go), nil, +STATUS, -ERROR or [an array]; in RESP3 also {a map}, ~[a set],
// or a line as it is sent, such as ,1.5. A reply that ends in ... is a prefix.
func TestCases(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		for _, c := range readCases(t, path) {
			for _, shards := range []int{1, 8} {
				t.Run(fmt.Sprintf("%s/%s/%d shards", filepath.Base(path), c.name, shards), func(t *testing.T) {
					c.run(t, commandtest.NewNode(t, shards, commandtest.AmpleMemory))
				})
			}
		}
	}
}

type textCase struct {
	name  string
	start int64
	steps []textStep
}

type textStep struct {
	place          string
	elapsed        int64
	command, reply string
}

func (c textCase) run(t *testing.T, n *commandtest.Node) {
	require.NotEmpty(t, c.steps)
	for _, step := range c.steps {
		n.Now = c.start + step.elapsed
		reply := n.Do("%s", step.command)
		if prefix, open := strings.CutSuffix(step.reply, "..."); !open || !strings.HasPrefix(reply, prefix) {
			assert.Equal(t, step.reply, reply, "%s: %s", step.place, step.command)
		}
	}
}

func readCases(t *testing.T, path string) (cases []textCase) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	for i, line := range strings.Split(string(text), "\n") {
		place := fmt.Sprintf("%s:%d", path, i+1)
		word, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		if word == "" || word[0] == '#' {
			continue
		}
		if word == "case" {
			cases = append(cases, textCase{name: rest, start: commandtest.DefaultStart})
			continue
		}
		require.NotEmpty(t, cases, "%s: a line before the first case", place)
		c := &cases[len(cases)-1]
		if word == "start" {
			start, err := time.Parse(time.RFC3339, rest)
			require.NoError(t, err, place)
			c.start = start.UnixMilli()
			continue
		}
		elapsed, err := strconv.ParseInt(word, 10, 64)
		require.NoError(t, err, place)
		command, reply, found := strings.Cut(rest, " -> ")
		require.True(t, found, "%s: no reply", place)
		c.steps = append(c.steps, textStep{place, elapsed, strings.TrimSpace(command), strings.TrimSpace(reply)})
	}
	return cases
}
