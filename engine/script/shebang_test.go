package script

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestUpstashsFlagChangesNothing(t *testing.T) {
	found, body, err := cutShebang("#!lua flags=allow-key-locking\nreturn 1")
	require.NoError(t, err)
	assert.Equal(t, flags{declared: true}, found)
	assert.Equal(t, "\nreturn 1", body)
}
