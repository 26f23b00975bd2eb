package policyfile

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/server/reload"
)

func writePolicy(t *testing.T, path, rule string) {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte("policies: {api: {limits: {calls: "+rule+"}}}"), 0o600))
}

func ruleInUse(f *File) string { return string(f.Policies().Find([]byte("api")).Limits[0].Text) }

func TestTheLastGoodVersionIsInUse(t *testing.T) {
	const deadline, interval = time.Minute, 10 * time.Millisecond
	path := filepath.Join(t.TempDir(), "policies.yaml")
	writePolicy(t, path, "10/m")
	f, err := Open(path)
	require.NoError(t, err)
	f.WatchIn(reload.NewSet(t.Context(), nil, slog.New(slog.DiscardHandler)))
	first := f.Digest()

	writePolicy(t, path, "ten/m")
	require.Eventually(t, func() bool { return f.Status().Problem != "" }, deadline, interval)
	assert.Contains(t, f.Status().Problem, path)
	assert.Equal(t, "10/m", ruleInUse(f))
	assert.Equal(t, first, f.Digest())

	writePolicy(t, path, "20/m")
	require.Eventually(t, func() bool { return f.Status().Problem == "" }, deadline, interval)
	assert.Equal(t, "20/m", ruleInUse(f))
	assert.NotEqual(t, first, f.Digest())
}

func TestOpenNamesTheFileThatItRefuses(t *testing.T) {
	path := filepath.Join(t.TempDir(), "policies.yaml")
	_, err := Open(path)
	require.ErrorIs(t, err, os.ErrNotExist)

	writePolicy(t, path, "ten/m")
	_, err = Open(path)
	assert.ErrorContains(t, err, path)
}

func TestANilFileHasNoPolicies(t *testing.T) {
	var f *File
	assert.Nil(t, f.Policies())
	assert.Empty(t, f.Digest())
}
