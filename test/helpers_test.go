package test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

// fileWith writes a file into a new temporary folder, and returns its path.
func fileWith(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func contentOf(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

// say sends a command whose arguments have no spaces, and returns the reply as one line.
func say(c *harness.Client, command string) string { return c.Do(strings.Fields(command)...).String() }

// converse checks lines of the form "COMMAND -> start of the reply".
func converse(t *testing.T, c *harness.Client, lines string) {
	t.Helper()
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		command, want, found := strings.Cut(strings.TrimSpace(line), " -> ")
		require.True(t, found, "%q expects no reply", command)
		got := say(c, command)
		assert.True(t, harness.StartsAs(got, want), "%s gave %s, not %s", command, got, want)
	}
}

// splitCommands returns the commands of a text, in which semicolons or line breaks separate them.
func splitCommands(text string) []string {
	return strings.Split(strings.ReplaceAll(strings.TrimSpace(text), "\n", ";"), ";")
}

// answersLikeRedis sends each command of a text to both servers, and compares their replies.
func answersLikeRedis(t *testing.T, redis, sluice *harness.Client, commands string) {
	t.Helper()
	for _, command := range splitCommands(commands) {
		assert.Equal(t, say(redis, command), say(sluice, command), command)
	}
}

// pipeline sends all the commands of a text before it reads their replies.
func pipeline(c *harness.Client, text string) []harness.Reply {
	var commands [][]string
	for _, command := range splitCommands(text) {
		commands = append(commands, strings.Fields(command))
	}
	return c.Pipeline(commands...)
}

func texts(replies []harness.Reply) (all []string) {
	for _, reply := range replies {
		all = append(all, reply.Text)
	}
	return all
}

// awaitReply repeats a command until its reply contains part.
func awaitReply(t *testing.T, c *harness.Client, command, part string) {
	t.Helper()
	harness.Eventually(t, command+" gives "+part, func() bool { return strings.Contains(say(c, command), part) })
}
