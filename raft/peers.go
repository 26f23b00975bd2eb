package raft

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sluicedb/sluice/raft/peer"
)

const (
	pollInterval = 100 * time.Millisecond
	// A node that has not answered for this long counts as down.
	silence = time.Second
)

// peers keeps the links to the other members, and their latest reports.
type peers struct {
	node  *Node
	mutex sync.RWMutex
	byID  map[string]*contact
}

type contact struct {
	control *peer.Link
	stop    context.CancelFunc
	// due receives a value when it is time to ask for a report.
	due chan time.Time

	// The peers' mutex guards these.
	report Report
	heard  time.Time
	// upSince is when the present run of answers began.
	upSince time.Time
}

func (c *contact) up() bool { return time.Since(c.heard) < silence }

// watch polls the members, whoever they are at the time, until ctx is done. All
// the node's frequent chores go by its one ticker, so that an idle node seldom wakes.
func (p *peers) watch(ctx context.Context) {
	var polls sync.WaitGroup
	defer polls.Wait()
	defer p.replace(nil)
	n := p.node
	var known *roster
	for ticker := time.NewTicker(pollInterval); ctx.Err() == nil; wait(ctx, ticker.C) {
		if roster := n.roster.Load(); roster != known {
			known = roster
			p.follow(ctx, roster, &polls)
		}
		for _, hosted := range n.host.Load().hosted() {
			hosted.Upkeep()
		}
		// Only this goroutine replaces the map.
		for _, c := range p.byID {
			select {
			case c.due <- time.Now():
			default:
			}
		}
	}
}

// follow starts to poll the roster's new members, and stops for those that have gone.
func (p *peers) follow(ctx context.Context, roster *roster, polls *sync.WaitGroup) {
	n := p.node
	if roster.wasRemoved(n.ID()) {
		n.end(ErrRemoved)
	}
	members := make(map[string]*contact)
	for _, member := range roster.Members {
		if members[member.ID] = p.byID[member.ID]; members[member.ID] == nil {
			polling, stop := context.WithCancel(ctx)
			added := &contact{control: n.network.Link(member.Address, n.hello(peer.Control, member.ID)), stop: stop, due: make(chan time.Time)}
			members[member.ID] = added
			polls.Go(func() { p.poll(polling, member, added) })
		}
	}
	p.replace(members)
}

func (p *peers) replace(members map[string]*contact) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for id, old := range p.byID {
		if members[id] != nil {
			continue
		}
		old.stop()
		if h := p.node.host.Load(); h != nil {
			h.dropConnections()
		}
	}
	p.byID = members
}

func wait(ctx context.Context, tick <-chan time.Time) {
	select {
	case <-ctx.Done():
	case <-tick:
	}
}

func (p *peers) poll(ctx context.Context, member Member, c *contact) {
	defer c.control.Close()
	n := p.node
	for wasUp := false; ctx.Err() == nil; wait(ctx, c.due) {
		report, err := p.ask(ctx, member, c)
		if errors.Is(err, errCallerRemoved) || err == nil && report.CallerRemoved {
			n.end(ErrRemoved)
		}
		if err == nil {
			n.learnFrom(report)
		}
		p.mutex.Lock()
		if err == nil {
			if !c.up() || c.report.Stopping || c.report.DiskFailure != "" {
				c.upSince = time.Now()
			}
			c.report, c.heard = *report, time.Now()
		}
		up := c.up()
		p.mutex.Unlock()
		if up && !wasUp && member.ID != n.ID() {
			n.log.Info("a peer is up", "peer", member.Name)
		} else if !up && wasUp && ctx.Err() == nil {
			n.log.Warn("a peer is down", "peer", member.Name, "cause", err)
		}
		wasUp = up
	}
}

func (p *peers) ask(ctx context.Context, member Member, c *contact) (*Report, error) {
	if member.ID == p.node.ID() {
		return new(p.node.report()), nil
	}
	ctx, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	return peer.Call[Report](ctx, c.control, controlService+".Report", p.node.ID())
}

func (p *peers) contact(id string) *contact {
	p.mutex.RLock()
	defer p.mutex.RUnlock()
	return p.byID[id]
}

// answers asks a member at once whether it is running, and whether it is about to stop.
func (p *peers) answers(ctx context.Context, member Member) (running, stopping bool) {
	c := p.contact(member.ID)
	if c == nil {
		return false, false
	}
	report, err := p.ask(ctx, member, c)
	return err == nil, err == nil && report.Stopping
}

func (p *peers) view() view {
	p.mutex.RLock()
	defer p.mutex.RUnlock()
	seen := make(view)
	for id, c := range p.byID {
		seen[id] = sighting{c.report, c.up(), time.Since(c.upSince)}
	}
	return seen
}
