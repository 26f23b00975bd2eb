package test

import (
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

func TestUnixSocket(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "s.sock")
	node := harness.PlanLoneNode(t, "--unix-socket", path)
	node.Options.Env = []string{"SLUICE_PASSWORD=s3cr3t"}
	refusal := func(path string) string {
		output, exitCode := harness.Run(t, harness.Binary(t), harness.Options{Args: []string{"serve", "--ephemeral", "--listen", "127.0.0.1:0", "--unix-socket", path}})
		assert.NotZero(t, exitCode)
		return output
	}

	node.Start()
	node.Kill()
	require.FileExists(t, path)
	node.Start()
	assert.Contains(t, refusal(path), "another process is listening there")
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, fs.ModeSocket|0o660, info.Mode())

	conn, err := net.Dial("unix", path)
	require.NoError(t, err)
	c := harness.NewClient(t, conn)
	converse(t, c, `
		INCR n -> -NOAUTH
		AUTH s3cr3t -> +OK
		INCR n -> 1`)
	assert.Contains(t, c.Do("CLIENT", "INFO").Text, "addr="+path+":0 ")
	converse(t, node.Dial(t), "AUTH s3cr3t -> +OK\nINCR n -> 2")
	converse(t, c, "QUIT -> +OK")
	assert.Empty(t, c.ReceiveAll())
	node.Stop()
	assert.NoFileExists(t, path)

	file := fileWith(t, "precious")
	assert.Contains(t, refusal(file), "not a socket")
	assert.FileExists(t, file)
	assert.Contains(t, refusal(strings.Repeat("x", 200)), "path may have at most")
	assert.Contains(t, refusal(filepath.Join(path, "s.sock")), "no such file or directory")
}
