package harness

import (
	"net"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// Sluice runs "sluice serve" with flags on a free loopback port, and waits until it serves.
func Sluice(t testing.TB, flags ...string) *Process {
	t.Helper()
	return SluiceWith(t, Options{Args: flags})
}

// SluiceWith is like Sluice, and also takes an environment and a folder.
func SluiceWith(t testing.TB, options Options) *Process {
	t.Helper()
	options.Args = slices.Concat([]string{"serve"}, options.Args)
	// The address is given as a variable, so that a flag or a variable in the options overrides it.
	options.Env = slices.Concat([]string{"SLUICE_LISTEN=" + anyLoopbackPort}, options.Env)
	p := Start(t, Binary(t), options)
	p.awaitAddress()
	return p
}

// awaitAddress waits until Sluice serves, and takes its Address from its log.
func (p *Process) awaitAddress() {
	p.t.Helper()
	match := p.AwaitLog(`msg=serving address=(\S+)\s`)
	require.NotNil(p.t, match, "%s exited before it served", p.command)
	p.Address = match[1]
}

// Redis runs redis-server with flags on a free loopback port, without
// persistence, and waits until it serves.
func Redis(t testing.TB, flags ...string) *Process {
	t.Helper()
	return startRedis(t, RedisProgram(t, "redis-server"), flags)
}

// Valkey is like Redis, but runs valkey-server.
func Valkey(t testing.TB, flags ...string) *Process {
	t.Helper()
	return startRedis(t, Program(t, "valkey-server"), flags)
}

func startRedis(t testing.TB, program string, flags []string) *Process {
	t.Helper()
	address := LastingAddress(t)
	host, port, _ := net.SplitHostPort(address)
	p := Start(t, program, Options{Args: slices.Concat([]string{"--bind", host, "--port", port, "--save", ""}, flags)})
	require.NotNil(t, p.AwaitLog("Ready to accept connections"), "%s exited before it served", program)
	p.Address = address
	return p
}

// RedisProgram is like Program, for redis-server and its tools. A version before 8.8 counts as
// missing, because Sluice follows the behaviour of that one.
func RedisProgram(t testing.TB, name string) string {
	t.Helper()
	program := Program(t, name)
	output, _ := Run(t, program, Options{Args: []string{"--version"}})
	version := regexp.MustCompile(`(\d+)\.(\d+)`).FindStringSubmatch(output)
	require.NotNil(t, version, "%s has no version", program)
	major, _ := strconv.Atoi(version[1])
	minor, _ := strconv.Atoi(version[2])
	if slices.Compare([]int{major, minor}, []int{8, 8}) < 0 {
		Missing(t, name+" "+version[0]+" is older than 8.8")
	}
	return program
}

// Dial connects to a server.
func (p *Process) Dial(t testing.TB) *Client {
	t.Helper()
	return Dial(t, p.Address)
}

// Port returns a server's port.
func (p *Process) Port() string {
	_, port, _ := net.SplitHostPort(p.Address)
	return port
}
