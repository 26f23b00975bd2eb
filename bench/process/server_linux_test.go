package process

import (
	"net"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/redcon"
)

// serve answers each command in this process, until the test ends.
func serve(t *testing.T, answer func(redcon.Conn, redcon.Command)) netip.AddrPort {
	t.Helper()
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() { _ = redcon.Serve(listener, answer, nil, nil) }()
	return netip.MustParseAddrPort(listener.Addr().String())
}

func TestAServerThatEndsEarlyIsReportedWithItsOutput(t *testing.T) {
	addr := serve(t, func(conn redcon.Conn, _ redcon.Command) { conn.WriteError("LOADING not yet") })
	_, err := Start(t.Context(), addr, "/bin/sh", []string{"-c", "echo no such flag; exit 3"})
	assert.ErrorContains(t, err, "PING: LOADING not yet")
	assert.ErrorContains(t, err, "ended early (exit status 3):\nno such flag")
}

func TestStopEndsAServerAndRemovesItsDirectory(t *testing.T) {
	addr := serve(t, func(conn redcon.Conn, _ redcon.Command) { conn.WriteInt(42) })
	s, err := Start(t.Context(), addr, "sleep", []string{"600"})
	require.NoError(t, err)
	keys, err := s.KeyCount()
	assert.NoError(t, err)
	assert.Equal(t, 42, keys)
	assert.DirExists(t, s.command.Dir)

	require.NoError(t, s.Stop())
	assert.NoDirExists(t, s.command.Dir)
}
