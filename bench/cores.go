//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluicedb/sluice/bench/load"
	"github.com/sluicedb/sluice/bench/process"
	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/memory"
	"github.com/sluicedb/sluice/protocol"
	"github.com/sluicedb/sluice/shard"
	"github.com/sluicedb/sluice/shard/journal"
)

// A coresCase runs calls in this process, without sockets, on one core and on two.
type coresCase struct {
	name string
	call call
	keys int
	// gain is the target: the rate on two cores over that on one.
	gain float64
}

// A batch has this many pipelines of this many calls, which is what an event loop reads in one
// round under the usual load.
const batchCallers, batchPipeline = connections / 2, 16

func coresJobs() (jobs []job) {
	for _, c := range []coresCase{
		{"scaling/spread-keys", bucket, manyKeys, 1.7},
		{"scaling/script", luaBucket, manyKeys, 1.7},
		{"scaling/hot-key", hotBucket, 1, 1},
	} {
		jobs = append(jobs, newJob(c.name, c, (*lab).measureCores, (*report).addCores))
	}
	return jobs
}

var coresHeader = row{"Case", "Call", "Decisions/s on one core", "On two", "Busy on two", "Gain", "Target"}

func (r *report) addCores(c coresCase, figures []speed) {
	one, two := figures[0], figures[1]
	gain := two.perSecond / one.perSecond
	r.cores = append(r.cores, row{
		c.name, c.call.name, count(one.perSecond), count(two.perSecond), fmt.Sprintf("%.0f%%", 100*two.busy),
		fmt.Sprintf("%.2f ×", gain), describeGoal(fmt.Sprintf("%g ×", c.gain), gain >= c.gain),
	})
}

func (l *lab) measureCores(ctx context.Context, c coresCase) (medians []speed, err error) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	defer runtime.KeepAlive(memory.Ballast())
	var nodes [2]*inProcessNode
	for i := range nodes {
		if nodes[i], err = l.openInProcessNode(i + 1); err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, nodes[i].close()) }()
		if _, err := nodes[i].loop(c.call, load.EachKey(c.keys), new(atomic.Bool)); err != nil {
			return nil, err
		}
	}
	return l.interleave(c.name, len(nodes), func(i int) (speed, error) {
		runtime.GOMAXPROCS(nodes[i].loops + 1) // as the server has it
		if err := process.Confine(l.cores[:nodes[i].loops]); err != nil {
			return speed{}, err
		}
		return nodes[i].timeRun(ctx, c, l.Duration)
	})
}

// An inProcessNode is the shards and the journal of a lone node with this many event loops.
type inProcessNode struct {
	loops   int
	shards  *shard.Set
	journal *journal.Journal
}

func (l *lab) openInProcessNode(loops int) (*inProcessNode, error) {
	dir, err := os.MkdirTemp(l.buildDir, "node-")
	if err != nil {
		return nil, err
	}
	n := &inProcessNode{loops: loops, shards: shard.NewSet(shard.LoneShards(loops), memory.NewBudget(math.MaxInt64), shard.NewSteadyClock(nil).Now)}
	if n.journal, err = journal.Open(journal.Options{Dir: dir, Log: slog.New(slog.DiscardHandler)}, n.shards.Lone().Replay); err != nil {
		return nil, err
	}
	n.shards.Lone().Serve(n.journal)
	return n, nil
}

func (n *inProcessNode) close() error {
	defer n.shards.Close()
	return n.journal.Close()
}

// timeRun runs the loops for a time. Meanwhile the journal is synced and snapshots are taken, as in
// a server.
func (n *inProcessNode) timeRun(ctx context.Context, c coresCase, duration time.Duration) (speed, error) {
	// Nothing has synced the journal since this node's last run, so its first commit would wait for that.
	if err := n.journal.Maintain(); err != nil {
		return speed{}, err
	}
	var upkeep sync.WaitGroup
	defer upkeep.Wait()
	ctx, cancel := context.WithTimeout(ctx, duration)
	defer cancel()
	upkeep.Go(func() { n.journal.Run(ctx, n.shards.Lone().Scan) })

	var loops errgroup.Group
	var stop atomic.Bool
	var total atomic.Int64
	context.AfterFunc(ctx, func() { stop.Store(true) })
	started, cpuBefore := time.Now(), process.OwnCPUTime()
	for range n.loops {
		loops.Go(func() error {
			decisions, err := n.loop(c.call, load.RandomKeys(c.keys), &stop)
			total.Add(int64(decisions))
			return err
		})
	}
	err := loops.Wait()
	elapsed, cpu := time.Since(started).Seconds(), (process.OwnCPUTime() - cpuBefore).Seconds()
	return speed{perSecond: float64(total.Load()) / elapsed, busy: cpu / elapsed}, err
}

// loop does what an event loop does, except for the system calls on its sockets.
func (n *inProcessNode) loop(c call, keys load.Keys, stop *atomic.Bool) (decisions int, err error) {
	batch, parser := n.shards.NewBatch(nil, nil), protocol.Parser{Limits: protocol.DefaultLimits}
	var callers [batchCallers]shard.Caller
	var pipelines [batchCallers]*load.Template
	for i := range callers {
		callers[i].Start(new(access.Users).Guest())
		pipelines[i] = load.NewTemplate(c.Commands, batchPipeline)
	}
	for _, script := range c.scripts {
		batch.Add(&callers[0], [][]byte{[]byte("SCRIPT"), []byte("LOAD"), []byte(script)})
		callers[0].Room = math.MaxInt32
		batch.Run()
		batch.Reset()
	}
	var args [][]byte
	var ends [batchCallers + 1]int
	for ; !stop.Load(); batch.Reset() {
		args = args[:0]
		for i := range callers {
			callers[i].Room = math.MaxInt32
			for input, _ := pipelines[i].Fill(keys); len(input) > 0; {
				start := len(args)
				var size int
				if args, size, err = parser.Next(input, args); err != nil {
					return 0, err
				}
				batch.Add(&callers[i], args[start:])
				input = input[size:]
			}
			ends[i+1] = batch.Len()
		}
		if batch.Len() == 0 {
			break
		}
		batch.Run()
		for i := range callers {
			admitted, _, err := c.Admitted.Scan(batchPipeline, batch.Replies(ends[i], ends[i+1]))
			decisions += admitted
			if err != nil {
				return 0, err
			}
		}
	}
	return decisions, nil
}
