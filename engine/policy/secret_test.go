package policy

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The Go client has only the shown names, and applies them in an outage.
func TestASecretFindsItsOverrideByTheShownName(t *testing.T) {
	set, err := Parse([]byte("policies: {p: {secret: true, limits: [1/m], overrides: {k1: unlimited}}}"))
	require.NoError(t, err)
	p := set.Find([]byte("p"))
	shown := p.ShownName(&p.Overrides[0])
	assert.True(t, IsDigest([]byte(shown)))

	copied := &Policy{Secret: true, Limits: p.Limits}
	copied.SetOverrides([]Override{{Subject: shown}})
	assert.Empty(t, copied.LimitsFor([]byte("k1")))
	assert.Len(t, copied.LimitsFor([]byte("k2")), 1)
}

// A node logs the reason for which it refuses a file.
func TestASecretThatIsListedTwiceIsNamedByItsDigest(t *testing.T) {
	_, err := Parse([]byte("policies: {p: {limits: [1/m], overrides: {k1: unlimited, k1: [2/m]}, secret: true}}"))
	assert.ErrorContains(t, err, `line 1: the subject "key:6ab9f1eb8f7d3388f4f9d586f66e99fd{19644}" is given twice`)
}
