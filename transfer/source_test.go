package transfer

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseSource(t *testing.T) {
	type parts struct {
		address, user, password string
		tls, oneDatabase        bool
	}
	for url, want := range map[string]parts{
		"redis://cache":                  {address: "cache:6379"},
		"redis://cache:7000/":            {address: "cache:7000"},
		"redis://cache/0":                {address: "cache:6379", oneDatabase: true},
		"redis://secret@cache":           {address: "cache:6379", password: "secret"},
		"rediss://ann:se%2Fcret@cache:1": {address: "cache:1", user: "ann", password: "se/cret", tls: true},
	} {
		s, err := ParseSource(url)
		require.NoError(t, err, url)
		assert.Equal(t, want, parts{s.Address, s.Option.Username, s.Option.Password, s.Option.TLSConfig != nil, s.OneDatabase}, url)
	}
	for _, url := range []string{"", "cache:6379", "http://cache", "redis://ann:12#secret@cache", "redis://ann:se/cret@cache"} {
		_, err := ParseSource(url)
		assert.Equal(t, errSourceURL, err, url)
	}
}

func TestDatabasesOfInfo(t *testing.T) {
	info := serverInfo{
		"db0":  "keys=5,expires=1,avg_ttl=0",
		"db1":  "keys=6,expires=0,avg_ttl=0,subexpiry=0",
		"db12": "keys=7,expires=0,avg_ttl=0,keys_with_volatile_items=2",
		"role": "master",
	}
	assert.ElementsMatch(t, []database{
		{number: 0, keys: 5},
		{number: 1, keys: 6, reportsFieldTTLs: true},
		{number: 12, keys: 7, reportsFieldTTLs: true, mayHaveFieldTTLs: true},
	}, info.databases())
	assert.Equal(t, 18, info.keys())
}

func TestASourceMustHaveAllOfItsData(t *testing.T) {
	assert.NoError(t, serverInfo{"role": "slave", "master_link_status": "up"}.checkSynced())
	assert.ErrorContains(t, serverInfo{"role": "slave", "master_link_status": "down"}.checkSynced(), "not in sync")
	assert.ErrorContains(t, serverInfo{"role": "master", "loading": "1"}.checkSynced(), "still loading")
}
