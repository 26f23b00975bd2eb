package redis_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/command/catalog"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/memory"
)

// These tests cover what the differential test cannot ask of Redis: time that
// passes, limiters, the memory cap, and allocations.

const storeLimit = 1 << 30

type store struct {
	t *testing.T
	command.Context
	budget *memory.Budget
}

func newStore(t *testing.T) *store {
	s := &store{t: t, budget: memory.NewBudget(storeLimit)}
	catalog.Prepare(&s.Context)
	s.Session, s.Now = new(command.Session), 1_000_000
	for range 8 {
		shard := keyspace.New(s.budget)
		t.Cleanup(shard.Clear)
		s.Shards.All, s.Shards.End = append(s.Shards.All, shard), s.Shards.End+1
	}
	return s
}

func (s *store) send(args [][]byte) {
	spec, err := s.Lookup(args)
	if err != nil {
		s.t.Fatal(err)
	}
	s.Reply.Buffer = s.Reply.Buffer[:0]
	s.Run(spec, args)
}

// expect runs lines of "command => start of its reply". LONG is a value too long to pack.
func (s *store) expect(table string) {
	s.t.Helper()
	for line := range strings.Lines(strings.ReplaceAll(strings.TrimSpace(table), "LONG", strings.Repeat("x", 100))) {
		call, want, _ := strings.Cut(line, "=>")
		s.send(bytes.Fields([]byte(call)))
		got := strings.ReplaceAll(string(s.Reply.Buffer), "\r\n", " ")
		assert.True(s.t, strings.HasPrefix(got, strings.TrimSpace(want)+" "), "%s: got %s", strings.TrimSpace(line), got)
	}
}

func TestExpiredCollectionsStartAfresh(t *testing.T) {
	s := newStore(t)
	s.expect(`
		INCREX n PX 10 ENX  => *2 :1 :1
		HSET h a 1          => :1
		RPUSH l LONG        => :1
		PEXPIRE h 10        => :1
		PEXPIRE l 10        => :1
		RENAME l moved      => +OK`)
	s.Now += 9
	s.expect(`
		INCREX n PX 10 ENX  => *2 :2 :1
		PTTL n              => :1
		EXISTS h moved      => :2`)
	s.Now++
	s.expect(`
		KEYS *              => *0
		INCREX n PX 10 ENX  => *2 :1 :1
		HINCRBY h a 1       => :1
		PTTL h              => :-1
		SADD moved LONG     => :1
		SCARD moved         => :1
		DEL n h moved       => :3`)
	assert.Zero(t, s.budget.Used())
}

func TestLimitersOwnTheirExpiry(t *testing.T) {
	for _, take := range []string{"RL.TAKE KEY 1/m", "RL.ACQUIRE KEY 1 60000 holder-KEY"} {
		s := newStore(t)
		s.expect(strings.ReplaceAll(take, "KEY", "a") + ` => *5 :1
			EXPIRE a 1      => -WRONGTYPE
			PEXPIRE a 1 GT  => -WRONGTYPE
			PERSIST a       => -WRONGTYPE
			GETEX a PX 1    => -WRONGTYPE
			INCR a          => -WRONGTYPE
			ZCARD a         => -WRONGTYPE
			MGET a          => *1 $-1
			RENAME a b      => +OK
			EXISTS a        => :0
			PTTL b          => :60000
			` + strings.ReplaceAll(take, "KEY", "b") + ` => *5 :0
			EXPIRE b 0 GT   => :0
			EXPIRE b 0      => :1
			EXISTS b        => :0`)
	}
}

func TestCountersCountAtTheMemoryCap(t *testing.T) {
	s := newStore(t)
	s.expect(`
		SET n 9             => +OK
		HSET h a 9          => :1
		HSET big a 9 b LONG => :2
		ZADD z 1 a          => :1
		RPUSH l a b         => :2
		SADD m a            => :1`)
	s.budget.Charge(storeLimit)
	s.expect(`
		INCR n                     => :10
		INCREX n BYINT 90 EX 5     => *2 :100 :90
		INCRBYFLOAT n 0.5          => $5 100.5
		EXPIRE h 5                 => :1
		HINCRBY h a 1              => :10
		HINCRBY big a 1            => :10
		HSET h a 1700000000.123456 => :0
		ZINCRBY z 1 a              => $1 2
		ZADD z XX 1 b              => :0
		SADD m a                   => :0
		LSET l 0 100               => +OK
		INCREX new UBOUND 0        => *2 :0 :0
		INCR new                   => -OOM
		INCREX new                 => -OOM
		SET n LONG                 => -OOM
		APPEND n LONG              => -OOM
		MSET n 1 new 1             => -OOM
		HSET h a 1 b 2             => -OOM
		HSET h a LONG              => -OOM
		HINCRBY h b 1              => -OOM
		ZADD z 5 a 1 b             => -OOM
		LPUSH l c                  => -OOM
		LSET l 0 LONG              => -OOM
		SADD m a b                 => -OOM
		RENAME n LONG              => -OOM
		MGET n new                 => *2 $5 100.5 $-1
		HGETALL h                  => *2 $1 a $17 1700000000.123456
		ZRANGE z 0 -1 WITHSCORES   => *2 $1 a $1 2
		LPOP l                     => $3 100
		RENAME n o                 => +OK`)
}

func TestCallsThatChangeNothingWriteNothing(t *testing.T) {
	s := newStore(t)
	s.expect(`
		SET n 5      => +OK
		HSET h a 1   => :1
		ZADD z 1 a   => :1
		RPUSH l a    => :1
		SADD m a     => :1
		WATCH n h z l m none => +OK
		INCRBY n 0                   => :5
		INCREX n UBOUND 5 EX 1       => *2 :5 :0
		INCREX n UBOUND 5 SATURATE   => *2 :5 :0
		SET n 1 NX                   => $-1
		SET none 1 PXAT 1            => +OK
		GETEX n PERSIST              => $1 5
		PERSIST n                    => :0
		EXPIRE n 1 XX                => :0
		RENAME n n                   => +OK
		HINCRBY h a 0                => :1
		HDEL h b                     => :0
		ZADD z 1 a                   => :0
		ZREMRANGEBYSCORE z 2 3       => :0
		ZPOPMIN none                 => *0
		LTRIM l 0 -1                 => +OK
		LTRIM none 1 0               => +OK
		LPOP l 0                     => *0
		SADD m a                     => :0
		MULTI => +OK
		EXEC  => *0`)
}

func TestFloatDigitsAreThoseOfLongDoubles(t *testing.T) {
	newStore(t).expect(`
		INCRBYFLOAT a 0.1                 => $3 0.1
		INCRBYFLOAT a 0.2                 => $3 0.3
		INCRBYFLOAT b 1000.1              => $22 1000.09999999999999998
		INCRBYFLOAT c -1e-4900            => $1 0
		INCRBYFLOAT c 1e999999999         => -ERR value is not a valid float
		INCRBYFLOAT c 1e-999999999        => -ERR value is not a valid float
		INCRBYFLOAT c 1e99999999999999999 => -ERR value is not a valid float`)
}

func TestLimiterCallsAllocateNothing(t *testing.T) {
	s := newStore(t)
	// A shard allocates once for each size of record that it meets, as a list grows.
	s.expect("LPUSH l" + strings.Repeat(" 1", 64) + " => :64\nLTRIM l 0 0 => +OK")
	for _, line := range []string{
		"INCR n", "INCRBY n 5", "EXPIRE n 60", "PTTL n", "GET n", "SET n 1 PX 1000", "INCREX n BYINT 2 UBOUND 100 EX 60 ENX",
		"HMSET h tokens 9.5 at 1700000000.123", "HMGET h tokens at", "HINCRBY h count 1", "HGETALL h",
		"ZADD z 1700000000.123 a 5 b", "ZINCRBY z 0.5 a", "ZCARD z", "ZCOUNT z (1.5 +inf", "ZRANGE z 0 -1 WITHSCORES",
		"ZREVRANGEBYSCORE z +inf -inf LIMIT 0 1", "ZREMRANGEBYSCORE z 0 1.5",
		"LPUSH l 1", "LINDEX l -1", "LRANGE l 0 -1", "LTRIM l 0 4", "SADD m 1", "SREM m 2", "HDEL h none", "ZREM z none", "SISMEMBER m 1",
	} {
		args := bytes.Fields([]byte(line))
		assert.Zero(t, testing.AllocsPerRun(20, func() { s.send(args) }), line)
		require.NotEqual(t, byte('-'), s.Reply.Buffer[0], line)
	}
}
