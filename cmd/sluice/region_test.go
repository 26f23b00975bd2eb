package main

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
)

// Links connect to nothing until they run.
func TestALinkBeyondLoopbackNeedsAPassword(t *testing.T) {
	flags := regionFlags{Region: "eu", Regions: "us=us.invalid:6379"}
	_, err := flags.links(nil, nil, slog.Default())
	assert.ErrorContains(t, err, "goes beyond loopback")

	t.Setenv(regionPasswordVariable, "secret")
	_, err = flags.links(nil, nil, slog.Default())
	assert.NoError(t, err)
}
