// Package workbench plays scenes on the real engine, with a simulated clock.
//
// Each scene makes shards of its own and frees them, so it neither sees nor
// changes a node's keys. It makes a bounded number of calls, and the same setup
// always gives the same result. Times are milliseconds since the scene began.
package workbench

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/tidwall/redcon"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/memory"
	"github.com/sluicedb/sluice/shard"
)

// maxMemory is far more than a scene's few keys need.
const maxMemory = 16 << 20

// someMonday is a midnight in UTC, near which all scenes take place.
const someMonday = 1_799_020_800_000

// An engine is a lone node without a network. Its clock cannot go back.
type engine struct {
	start, now int64
	shards     *shard.Set
	batch      *shard.Batch
	caller     shard.Caller
	// err is the first error reply. The calls after it do nothing.
	err error
}

func newEngine(start int64) *engine {
	e := &engine{start: start}
	e.shards = shard.NewSet(1, memory.NewBudget(maxMemory), func() time.Duration { return time.Duration(e.start+e.now) * time.Millisecond })
	e.batch = e.shards.NewBatch(nil, nil) // no command of a scene asks about its host
	e.caller.Start(&access.User{Name: "workbench"})
	return e
}

// close frees the engine, and returns its first error.
func (e *engine) close() error {
	e.shards.End(&e.caller)
	e.shards.Close()
	return e.err
}

func (e *engine) call(words ...string) redcon.RESP {
	if e.err != nil {
		return redcon.RESP{}
	}
	args := make([][]byte, len(words))
	for i, word := range words {
		args[i] = []byte(word)
	}
	defer e.batch.Reset()
	e.caller.Room = math.MaxInt32
	e.batch.Add(&e.caller, args)
	e.batch.Run()
	_, reply := redcon.ReadNextRESP(slices.Clone(e.batch.Replies(0, 1)))
	if reply.Type == redcon.Error {
		e.err = errors.New(reply.String())
	}
	return reply
}

// A Decision is the answer to one request.
type Decision struct {
	At        int64 `json:"at"`
	Allowed   bool  `json:"allowed"`
	Remaining int64 `json:"remaining"`
	// Wait is wait_ms, as RL.TAKE gives it.
	Wait int64 `json:"wait"`
}

// decide runs RL.TAKE or RL.PEEK.
func (e *engine) decide(command, key, rule string, cost int64) Decision {
	reply := e.call(command, key, rule, "cost", strconv.FormatInt(cost, 10))
	if e.err != nil {
		return Decision{}
	}
	fields := slices.Collect(reply.ForEach)
	return Decision{At: e.now, Allowed: fields[0].Int() == 1, Remaining: fields[2].Int(), Wait: fields[3].Int()}
}
