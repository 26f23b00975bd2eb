package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStatusShowsEachShardOfTheFirstReleaseAsAGroup(t *testing.T) {
	const status = `{"nodes": [{"id": "a-1", "name": "a"}, {"id": "b-1", "name": "b"}], "shards": [
		{"number": 0, GROUP "first_slot": 0, "last_slot": 8191, "leader": "a-1", "term": 2, "keys": 5},
		{"number": 1, GROUP "first_slot": 8192, "last_slot": 16383, "leader": "b-1", "term": 3, "keys": 7}]}`
	for group, want := range map[string]string{
		``:            "LAG 0 0-0 0-8191 a 2 5 1 1-1 8192-16383 b 3 7",
		`"group": 0,`: "LAG 0 0-1 0-16383 a 2 12",
	} {
		topology, err := decodeTopology([]byte(strings.ReplaceAll(status, "GROUP", group)))
		require.NoError(t, err)
		var table strings.Builder
		require.NoError(t, printTopology(&table, topology))
		assert.Contains(t, strings.Join(strings.Fields(table.String()), " "), want)
	}
}
