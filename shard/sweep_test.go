package shard

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// A later leader's clock may be as far back as the log's, so it could still need what has expired here.
func TestAReplicaReclaimsKeysByLoggedTimeAlone(t *testing.T) {
	const keys = 5000
	l, logged := newLab(t, 1, labStart), labStart
	l.Group.logged = func() time.Duration { return time.Duration(logged) * time.Millisecond }
	fill := func(prefix string) {
		var commands []string
		for i := range keys {
			commands = append(commands, fmt.Sprint("SET ", prefix, i, " v PX 1000"))
		}
		l.run(commands...)
	}
	sweep := func() {
		for more := true; more; {
			more = l.shards[0].sweep()
		}
	}
	fill("early")
	l.now += 2000
	assert.Equal(t, "$-1\r\n", l.run("GET early0"))
	// Adding keys pays for sweeping too.
	fill("late")
	sweep()
	assert.Equal(t, 2*keys, l.Keys())
	assert.Len(t, decodeAll(t, l.scan()), 2*keys, "a snapshot has them too")
	assert.True(t, l.Due())

	logged = l.now
	for range keys {
		sweep()
	}
	assert.Equal(t, keys, l.Keys())
	assert.False(t, l.Due())
}
