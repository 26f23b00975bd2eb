package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

const (
	// stallLimit is how long a server may stay silent before the run fails.
	stallLimit = 30 * time.Second
	// sleepLimit is how soon a sleeping generator notices an interrupt.
	sleepLimit = 100 * time.Millisecond

	readSize      = 64 << 10
	latencyDigits = 3
)

// A Generator sends traffic to one server.
type Generator struct {
	Addr netip.AddrPort
	// Spin polls for replies instead of sleeping, which spares the server the
	// cost of waking the generator. It needs a core of its own.
	Spin bool
}

// Traffic is a group of connections that all make the same call.
type Traffic struct {
	Call        Call
	Keys        Keys
	Connections int
	Pipeline    int
	// Addr is set for traffic that goes to another server than the generator's.
	Addr netip.AddrPort
	// Outlasts is set for one connection that must go on until all others have their last replies.
	Outlasts bool
}

// A Result is what one Traffic achieved.
type Result struct {
	Decisions int
	Elapsed   time.Duration
	// roundTrips run from the write of a pipeline to the read of its last reply.
	roundTrips *hdrhistogram.Histogram
}

// Latency returns a percentile of the pipelines' round trips; 100 is the longest.
func (r Result) Latency(percentile float64) time.Duration {
	return time.Duration(r.roundTrips.ValueAtPercentile(percentile))
}

// Total merges the results of one run into its first.
func Total(results []Result) Result {
	total := results[0]
	for _, result := range results[1:] {
		total.Decisions += result.Decisions
		total.Elapsed = max(total.Elapsed, result.Elapsed)
		total.roundTrips.Merge(result.roundTrips)
	}
	return total
}

// An Until reports whether a run should stop. It is called after every poll.
type Until func(elapsed time.Duration) bool

// For stops a run after the given time.
func For(duration time.Duration) Until {
	return func(elapsed time.Duration) bool { return elapsed >= duration }
}

// KeysRunOut never stops a run, which then ends when its keys run out.
func KeysRunOut(time.Duration) bool { return false }

// Run sends all the traffic at once, until told to stop or until any of it runs
// out of keys, and then collects the replies that are still due. The results
// are in the order of the traffic.
func (g Generator) Run(ctx context.Context, until Until, traffic ...Traffic) ([]Result, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	poller, err := newPoller()
	if err != nil {
		return nil, err
	}
	r := &run{poller: poller, buffer: make([]byte, readSize)}
	defer r.close()
	if !g.Spin {
		r.sleep = sleepLimit
	}

	results := make([]Result, len(traffic))
	for i, t := range traffic {
		results[i].roundTrips = hdrhistogram.New(1, int64(2*stallLimit), latencyDigits)
		if err := r.connect(cmp.Or(t.Addr, g.Addr), t, &results[i]); err != nil {
			return nil, err
		}
	}
	runtime.GC() // now, so that a collection is not mistaken for latency later
	return results, r.loop(ctx, until)
}

type run struct {
	poller      *poller
	sleep       time.Duration
	connections []connection
	buffer      []byte // shared by all connections, so that it stays in cache
	joined      []byte // a pipeline and its barrier
	start       time.Time
	waiting     int // connections with replies due
	stopping    bool
}

type connection struct {
	socket     socket
	traffic    *Traffic
	template   *Template
	result     *Result
	sentAt     time.Duration
	barrier    []byte
	due        int
	barrierDue bool
	followUp   *followUp
	// followUps are the follow-up requests for the replies so far, and followUpsDue counts the
	// replies to those.
	followUps    []byte
	followUpsDue int
	partial      []byte // the start of a reply that a read cut short
}

func (r *run) connect(addr netip.AddrPort, traffic Traffic, result *Result) error {
	template := NewTemplate(traffic.Call.Commands, traffic.Pipeline)
	var barrier []byte
	if traffic.Call.Barrier != "" {
		barrier = NewTemplate([]string{traffic.Call.Barrier}, 1).pipeline
	}
	for range traffic.Connections {
		socket, err := dial(addr)
		if err != nil {
			return err
		}
		r.connections = append(r.connections, connection{socket: socket, traffic: &traffic, template: template, barrier: barrier, followUp: newFollowUp(traffic.Call.FollowUp), result: result})
		if err := r.poller.watch(socket, len(r.connections)-1); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) loop(ctx context.Context, until Until) error {
	r.start = time.Now()
	for i := range r.connections {
		if err := r.send(&r.connections[i]); err != nil {
			return err
		}
	}
	for heardAt := time.Duration(0); r.waiting > 0 && ctx.Err() == nil; {
		events, err := r.poller.wait(r.sleep)
		if err != nil {
			return err
		}
		for _, event := range events {
			if err := r.receive(&r.connections[event.Fd]); err != nil {
				return err
			}
		}
		now := time.Since(r.start)
		if len(events) > 0 {
			heardAt = now
		} else if now-heardAt > stallLimit {
			return fmt.Errorf("no reply for %s", stallLimit)
		}
		r.stopping = r.stopping || until(now)
	}
	return context.Cause(ctx)
}

func (r *run) send(c *connection) error {
	var pipeline []byte
	pipeline, c.due = c.template.Fill(c.traffic.Keys)
	if c.due == 0 {
		r.stopping = true
		return nil
	}
	c.barrierDue = c.barrier != nil
	if c.barrierDue {
		r.joined = append(append(r.joined[:0], pipeline...), c.barrier...)
		pipeline = r.joined
	}
	r.waiting++
	c.sentAt = time.Since(r.start)
	return c.socket.write(pipeline)
}

func (r *run) receive(c *connection) error {
	kept := copy(r.buffer, c.partial)
	n, err := c.socket.read(r.buffer[kept:])
	if err != nil {
		return err
	}
	if n == 0 {
		return nil
	}
	rest, err := c.countReplies(r.buffer[:kept+n])
	if err != nil {
		return err
	}
	done := c.due == 0 && !c.barrierDue && c.followUpsDue == 0
	if done && len(rest) > 0 || len(rest) == len(r.buffer) {
		return errors.New("the server sent more than was asked for")
	}
	c.partial = append(c.partial[:0], rest...)
	if !done {
		return nil
	}

	r.waiting--
	c.result.Elapsed = time.Since(r.start)
	if err := c.result.roundTrips.RecordValue(int64(c.result.Elapsed - c.sentAt)); err != nil {
		return err
	}
	if r.stopping && (!c.traffic.Outlasts || r.waiting == 0) {
		return nil
	}
	return r.send(c)
}

// countReplies checks the whole replies that have come, and returns what follows them.
func (c *connection) countReplies(received []byte) (rest []byte, _ error) {
	call := &c.traffic.Call
	if c.due == 0 && c.followUpsDue > 0 {
		replies, rest, err := call.FollowUpReply.Scan(c.followUpsDue, received)
		c.followUpsDue -= replies
		return rest, err
	}
	replies, rest, err := call.Admitted.Scan(c.due, received)
	if err != nil {
		return nil, err
	}
	c.result.Decisions += replies
	c.due -= replies
	switch {
	case c.followUp != nil:
		c.followUps = c.followUp.appendFor(c.followUps, received[:len(received)-len(rest)], call.Admitted.Lines)
		c.followUpsDue += replies
		if c.due == 0 {
			err = c.socket.write(c.followUps)
			c.followUps = c.followUps[:0]
		}
	case c.due == 0 && c.barrierDue:
		replies, rest, err = call.BarrierReply.Scan(1, rest)
		c.barrierDue = replies == 0
	}
	return rest, err
}

func (r *run) close() {
	for _, c := range r.connections {
		c.socket.close()
	}
	r.poller.close()
}
