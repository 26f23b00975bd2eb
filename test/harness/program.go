// Package harness runs real Sluice and Redis processes for tests, and talks
// RESP to them. Everything that it starts ends with the test that asked for it.
//
// A package that starts Sluice needs:
//
//	func TestMain(m *testing.M) { harness.Main(m) }
package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Patience is the deadline of every wait. It can be long, because only a failing test reaches it.
const Patience = time.Minute

// RequirePeers names the variable that turns a skip for a missing peer into a failure.
const RequirePeers = "REQUIRE_PEERS"

const mainPackage = "github.com/sluicedb/sluice/cmd/sluice"

var buildFolder string

// Main runs a package's tests, and removes the binary that they built.
func Main(m *testing.M) {
	var err error
	if buildFolder, err = os.MkdirTemp("", "sluice-test-"); err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(buildFolder) }()
	m.Run()
}

// Binary returns the path of the sluice program. It is built once, with the race detector if the
// tests use that.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	require.NoError(t, err)
	return path
}

var build = sync.OnceValues(func() (string, error) {
	if buildFolder == "" {
		return "", errors.New("TestMain must call harness.Main")
	}
	path := filepath.Join(buildFolder, "sluice")
	output, err := exec.Command("go", "build", "-buildvcs=false", "-pgo=off", fmt.Sprint("-race=", Race()), "-o", path, mainPackage).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("build sluice: %w\n%s", err, output)
	}
	return path, dependOnSources()
})

// dependOnSources reads the binary's source folders. go test drops a cached result when something that
// the test has read changes, and would otherwise not notice a change to the server.
func dependOnSources() error {
	folders, err := exec.Command("go", "list", "-deps", "-f", "{{if and .Module .Module.Main}}{{.Dir}}{{end}}", mainPackage).Output()
	if err != nil {
		return fmt.Errorf("list the sources of sluice: %w", err)
	}
	for folder := range strings.Lines(string(folders)) {
		if _, err := os.ReadDir(strings.TrimSpace(folder)); err != nil {
			return err
		}
	}
	return nil
}

// Race reports whether the tests run under the race detector.
func Race() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// Program returns the path of a program on PATH, without which the test cannot run.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name+" is not on PATH")
	}
	return path
}

// Missing skips a test whose peer is not installed, or fails it under RequirePeers.
func Missing(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv(RequirePeers) != "" {
		t.Fatalf("%s, and $%s is set", reason, RequirePeers)
	}
	t.Skip(reason)
}

// Eventually waits until done reports true. Unlike testify's, it calls done on
// the test's goroutine, so done may fail the test.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	const interval = 5 * time.Millisecond
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(interval) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
