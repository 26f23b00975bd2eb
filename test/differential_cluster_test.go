package test

import (
	"crypto/sha1"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluicedb/sluice/test/harness"
)

// These commands need all keys in one group. Their keys lie on different shards.
const oneGroupCommands = `
	FLUSHALL; SCRIPT FLUSH; SCAN 0 COUNT; MSET $a 1 $b 2; MSETNX $a 5 $c 5; RENAME $a $c; RENAMENX $c $a
	EVAL return(redis.call('incr',KEYS[1])+redis.call('incr',KEYS[2])) 2 $a $b
	EVAL return{redis.call('incr','$b'),redis.call('set','$c',KEYS[1])} 1 $a; MGET $a $b $c
	EVAL return(redis.call('rename','$c','moved')) 0; EVAL return(#redis.call('keys','*')) 1 $a
	EVAL return{redis.call('dbsize'),#redis.call('scan',0,'count',1000)[2]} 0; EVAL_RO return(redis.call('keys','mov*')) 0
	SELECT 3; SET $a three; EVAL redis.call('select',4)redis.call('set','$b','four') 1 $a; GET $b; SELECT 4; GET $b
	MULTI; SELECT 3; GET $a; DBSIZE; FLUSHDB; SELECT 0; KEYS mov*; EXEC; GET $a; SELECT 3; DBSIZE; SELECT 0
	MULTI; SCRIPT LOAD $good; EVALSHA $goodSHA 1 $b; SCRIPT EXISTS $goodSHA; EXEC; EVALSHA $goodSHA 0
	MULTI; SCRIPT FLUSH; EVALSHA $goodSHA 0; EVAL $good 0; EVALSHA $goodSHA 0; EXEC; SCRIPT FLUSH; EVALSHA $goodSHA 0
	EVAL $bad 0; EVALSHA $badSHA 0; SCRIPT LOAD $bad; SCRIPT EXISTS $badSHA; MULTI; EVAL $bad 1 $a; EXEC; EVALSHA $badSHA 1 $a
	WATCH $a $b; WATCH $c; MULTI; INCR $a; INCR $b; EXEC
	WATCH $a $b; INCR $b; MULTI; INCR $c; EXEC; GET $c
	WATCH $b; EVAL return(redis.call('incr','$b')) 1 $a; MULTI; INCR $c; EXEC
	WATCH $a; SELECT 1; SET $a 1; MULTI; INCR $a; EXEC; SELECT 0
	WATCH $a; INCR $a; UNWATCH; MULTI; INCR $b; EXEC; WATCH $a; FLUSHALL; MULTI; DBSIZE; EXEC`

// Redis has none of these, so a lone node stands in for it.
const oneGroupLimits = `
	RL.TAKEALL $a log:5/366d 2 $b log:3/366d 2; RL.TAKEALL $a log:5/366d 2 $b log:3/366d 2; RL.PEEK $a log:5/366d
	MULTI; RL.TAKEALL $a log:5/366d 1 $c log:5/366d 1 ID once; RL.TAKEALL $a log:5/366d 1 $c log:5/366d 1 ID once; EXEC
	EVAL return(redis.call('rl.takeall','$b','log:3/366d',1,'$c','log:5/366d',5)) 0; RL.PEEK $b log:3/366d`

// transcript returns each command with its reply. It leaves out the text of a compiler's error, and
// rounds long times to days, because those differ between servers.
func transcript(client *harness.Client, commands string) (lines []string) {
	const good, bad = "return(7)", "return+"
	nameOf := func(script string) string { return fmt.Sprintf("%x", sha1.Sum([]byte(script))) }
	commands = strings.NewReplacer("$goodSHA", nameOf(good), "$good", good, "$badSHA", nameOf(bad), "$bad", bad).Replace(commands)
	commands = acrossShards(commands)
	replies := pipeline(client, commands)
	for i, command := range splitCommands(commands) {
		reply, _, _ := strings.Cut(inDays(replies[i]).String(), "(new function)")
		lines = append(lines, strings.TrimSpace(command)+" -> "+reply)
	}
	return lines
}

func everyNodeAgreesWithRedis(t *testing.T, c *harness.Cluster) {
	redis, lone := harness.Redis(t), harness.Sluice(t, "--ephemeral", "--shards=4")
	limits := transcript(lone.Dial(t), oneGroupLimits)
	assert.Contains(t, limits[0], "-> [1 0 [[1 5 3 0 365] [1 3 1 0 365]]]")
	nodes := map[string]*harness.Process{"a lone node": lone, "a leader": c.Leader(0).Process, "a follower": c.Follower(0).Process}
	for name, node := range nodes {
		for i, version := range []string{"2", "3"} {
			t.Run(name+" in RESP"+version, func(t *testing.T) {
				want, got := redis.Dial(t), node.Dial(t)
				compareRun(t, want, got, version, newGenerator(uint64(1+i), i == 0))
				want.Do("SELECT", "0")
				got.Do("SELECT", "0")
				assert.Equal(t, transcript(want, oneGroupCommands), transcript(got, oneGroupCommands))
				assert.Equal(t, limits, transcript(node.Dial(t), oneGroupLimits))
			})
		}
	}
}
