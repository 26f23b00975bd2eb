package redis_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluicedb/sluice/test/commandtest"
)

func TestALongKeyIsNotLoggedForVeryManyMembers(t *testing.T) {
	const members = 1024
	longest := strings.Repeat("k", 64+32<<20/members)
	var names []string
	for i := range members {
		names = append(names, strconv.Itoa(i))
	}
	n, all := commandtest.NewNode(t, 1, commandtest.AmpleMemory), strings.Join(names, " ")
	assert.Contains(t, n.Do("SADD %s+ %s", longest, all), "-ERR the key is too long for so many members")
	assert.Equal(t, "1024", n.Do("SADD %s %s", longest, all))
	assert.Equal(t, "+OK", n.Do("RENAME %s short", longest))
	assert.Contains(t, n.Do("RENAME short %s+", longest), "-ERR the key is too long for so many members")
	assert.Equal(t, "1024", n.Do("SCARD short"))
}

func TestALongKeyIsNotLoggedForVeryManyRemovals(t *testing.T) {
	const most = 1024
	n, longest := commandtest.NewNode(t, 1, commandtest.AmpleMemory), strings.Repeat("k", 63+32<<20/most)
	for i := range most + 2 {
		n.Do("ZADD z%s %d %d", longest, i, i)
		n.Do("RPUSH l%s %d", longest, i)
	}
	for _, removal := range []string{"ZREMRANGEBYRANK z%s 1 -1", "ZPOPMIN z%s 1025", "LTRIM l%s 0 0", "RPOP l%s 1025"} {
		assert.Contains(t, n.Do(removal, longest), "-ERR the key is too long for so many members", removal)
	}
	assert.Equal(t, "1024", n.Do("ZREMRANGEBYRANK z%s 2 -1", longest))
	assert.Equal(t, "+OK", n.Do("LTRIM l%s 1 0", longest))
}

func TestAReadUnderALongKeyMayNameAnyNumberOfMembers(t *testing.T) {
	const fields = 1000
	n, long := commandtest.NewNode(t, 1, commandtest.AmpleMemory), strings.Repeat("k", 40_000)
	n.Do("HSET %s f value", long)
	assert.Equal(t, fields, strings.Count(n.Do("HMGET %s%s", long, strings.Repeat(" f", fields)), "value"))
}
