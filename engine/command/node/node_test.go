package node_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluicedb/sluice/test/commandtest"
)

// The commands that need real connections or a cluster are tested through a server.

func TestAConnectionKeepsItsProfileUntilItChangesIt(t *testing.T) {
	n := commandtest.NewNode(t, 4, commandtest.AmpleMemory)
	assert.Equal(t, "nil", n.Do("CLIENT GETNAME"))
	assert.Contains(t, n.Do("HELLO 3 SETNAME gateway"), `"proto" 3`)
	assert.Contains(t, n.Do(`HELLO 2 SETNAME "two words"`), "-ERR Client names cannot contain spaces")
	assert.Equal(t, `"gateway"`, n.Do("CLIENT GETNAME"))
	assert.Contains(t, n.Do("HELLO"), `"proto" 3`, "a refused HELLO changes nothing")
	assert.Equal(t, "-NOPROTO unsupported protocol version", n.Do("HELLO 4"))
}

func TestInfoCountsTheKeysOfEachDatabase(t *testing.T) {
	n := commandtest.NewNode(t, 4, commandtest.AmpleMemory)
	for _, call := range []string{"SET a 1", "SET b 1 PX 10", "SELECT 15", "SET a 1"} {
		assert.Equal(t, "+OK", n.Do("%s", call))
	}
	assert.Equal(t, "-ERR DB index is out of range", n.Do("SELECT 16"))
	assert.Equal(t, `"# Keyspace\r\ndb0:keys=2,expires=1,avg_ttl=0\r\ndb15:keys=1,expires=0,avg_ttl=0\r\n"`, n.Do("INFO keyspace"))
}

func TestRefusedCachingFailsTheNextCommandOnly(t *testing.T) {
	n := commandtest.NewNode(t, 1, commandtest.AmpleMemory)
	for _, call := range []string{"CLIENT CACHING YES", "GET a"} {
		assert.Contains(t, n.Do("%s", call), "client-side caching is not supported")
	}
	assert.Equal(t, "nil", n.Do("GET a"))
}

func TestALoneNodeIsAMasterWithoutACluster(t *testing.T) {
	n := commandtest.NewNode(t, 1, commandtest.AmpleMemory)
	for _, call := range []string{"CLUSTER SLOTS", "CLUSTER NODES", "CLUSTER KEYSLOT a", "CLUSTER SPLIT 0", "READONLY"} {
		assert.Equal(t, "-ERR This instance has cluster support disabled", n.Do("%s", call), call)
	}
	assert.Contains(t, n.Do("SENTINEL MASTERS"), "-ERR SENTINEL needs a cluster")
	assert.Equal(t, `["master" 0 []]`, n.Do("ROLE"))
	assert.Equal(t, "0", n.Do("WAIT 1 0"))
}
