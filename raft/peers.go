package raft

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sluicedb/sluice/internal/wakeup"
	"github.com/sluicedb/sluice/raft/peer"
)

const (
	pollInterval = 200 * time.Millisecond
	// A direct link that has been silent for this long is given up for a relay, if some member can
	// relay.
	directLinkTimeout = pollInterval + 250*time.Millisecond
	// A node that has not answered on any route for this long counts as down.
	peerTimeout = time.Second
	// Refresh can ask for polls more often than the ticker does, but they stay this far apart.
	leastPollGap = 20 * time.Millisecond
)

// peers polls the other members, and keeps their latest reports and the routes to them.
type peers struct {
	node  *Node
	mutex sync.RWMutex
	byID  map[string]*contact
}

// A contact is what the node knows of one member. The node has one for itself too.
type contact struct {
	member Member
	// open is done once the member has left, or the node has stopped.
	open context.Context
	stop context.CancelFunc
	// These receive a value when it is time to ask for a report, directly or through relays.
	directDue, relayedDue wakeup.Signal

	// The peers' mutex guards the rest.
	route  *route
	report Report
	// heard is when the member last answered, and upSince when that run of answers began.
	heard, upSince time.Time
	// heardDirectly and directSince are the same for the direct link alone. A failure clears
	// heardDirectly.
	heardDirectly, directSince time.Time
	// loggedUp is whether the log last said that the member is up.
	loggedUp bool
}

func (c *contact) up() bool { return time.Since(c.heard) < peerTimeout }

func (c *contact) answersDirectly() bool { return time.Since(c.heardDirectly) < directLinkTimeout }

// follow starts to poll the roster's new members, and stops for those that have
// gone. Only one goroutine may call it.
func (p *peers) follow(ctx context.Context, members []Member, polls *sync.WaitGroup) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	former := p.byID
	p.byID = make(map[string]*contact)
	for _, member := range members {
		c := former[member.ID]
		if delete(former, member.ID); c == nil {
			c = &contact{member: member, directDue: wakeup.NewSignal(), relayedDue: wakeup.NewSignal()}
			c.open, c.stop = context.WithCancel(ctx)
			if c.route = p.newRoute(c, nil); member.ID != p.node.ID() {
				polls.Go(func() { p.pollDirectly(c) })
				polls.Go(func() { p.pollThroughRelays(c) })
			}
		}
		p.byID[member.ID] = c
	}
	for _, gone := range former {
		gone.stop()
	}
}

// poll has all other members asked for their reports. It does not wait for them.
func (p *peers) poll() {
	p.mutex.RLock()
	defer p.mutex.RUnlock()
	for _, c := range p.byID {
		c.directDue.Send()
		if len(c.route.via) > 0 || !c.answersDirectly() {
			c.relayedDue.Send()
		}
	}
}

// Refresh has the node ask its peers for their reports at once, as when a call has found no leader.
func (n *Node) Refresh() { n.peers.poll() }

// wait returns when a value arrives or ctx is done.
func wait[T time.Time | struct{}](ctx context.Context, tick <-chan T) {
	select {
	case <-ctx.Done():
	case <-tick:
	}
}

// every calls do now, and then whenever it is due, until ctx is done.
func every(ctx context.Context, due <-chan struct{}, do func()) {
	for ctx.Err() == nil {
		began := time.Now()
		do()
		wait(ctx, due)
		if time.Since(began) < leastPollGap {
			wait(ctx, time.After(leastPollGap))
		}
	}
}

// pollDirectly goes on while the member is reached through relays, to learn when that can end.
func (p *peers) pollDirectly(c *contact) {
	link := p.node.controlClient(c.member, nil)
	defer link.Close()
	every(c.open, c.directDue, func() {
		report, err := p.ask(c.open, c.member.ID, link)
		p.mutex.Lock()
		defer p.mutex.Unlock()
		if err != nil {
			c.heardDirectly = time.Time{}
			p.noteFailure(c, err)
			return
		}
		if !c.answersDirectly() {
			c.directSince = time.Now()
		}
		c.heardDirectly = time.Now()
		// A link that comes and goes is no better than a relay that works.
		if len(c.route.via) > 0 && (!c.up() || time.Since(c.directSince) > peerTimeout) {
			p.node.log.Info("a peer is reached directly again", "peer", c.member.Name)
			p.reroute(c, nil)
		}
		p.noteReport(c, *report)
	})
}

func (p *peers) pollThroughRelays(c *contact) {
	var via []Member
	link := p.node.controlClient(c.member, via)
	defer func() { link.Close() }()
	every(c.open, c.relayedDue, func() {
		found := p.chooseRelays(c)
		if len(found) == 0 {
			return
		}
		if !slices.Equal(found, via) {
			link.Close()
			via, link = found, p.node.controlClient(c.member, found)
		}
		report, err := p.ask(c.open, c.member.ID, link)
		p.mutex.Lock()
		defer p.mutex.Unlock()
		if err != nil {
			return
		}
		// The member answers here but not on the present route, so the fault is in that route.
		if old := c.route; !c.answersDirectly() && !slices.Equal(old.via, via) {
			p.node.log.Warn("a peer cannot be reached directly, so other nodes relay to it", "peer", c.member.Name, "through", namesOf(via))
			p.reroute(c, via)
			old.cut()
		}
		p.noteReport(c, *report)
	})
}

// chooseRelays returns none if the member needs none, or if no member can help.
func (p *peers) chooseRelays(c *contact) (via []Member) {
	seen := p.view()
	p.mutex.RLock()
	defer p.mutex.RUnlock()
	if len(c.route.via) == 0 && c.answersDirectly() {
		return nil
	}
	for _, id := range seen.relays(p.node.ID(), c.member.ID) {
		if p.byID[id] == nil {
			return nil
		}
		via = append(via, p.byID[id].member)
	}
	return via
}

func namesOf(members []Member) (names []string) {
	for _, member := range members {
		names = append(names, member.Name)
	}
	return names
}

// noteReport and noteFailure need the mutex.
func (p *peers) noteReport(c *contact, report Report) {
	if !c.up() || c.report.Stopping || c.report.DiskFailure != "" {
		c.upSince = time.Now()
	}
	c.report, c.heard = report, time.Now()
	if !c.loggedUp && c.member.ID != p.node.ID() {
		c.loggedUp = true
		p.node.log.Info("a peer is up", "peer", c.member.Name)
	}
}

func (p *peers) noteFailure(c *contact, err error) {
	if !c.loggedUp || c.up() || c.open.Err() != nil {
		return
	}
	c.loggedUp = false
	p.node.log.Warn("a peer is down", "peer", c.member.Name, "cause", err)
	// A connection from before the outage may be dead without knowing, and would stall the first calls after it.
	p.reroute(c, nil)
}

func (p *peers) noteOwnReport(report Report) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if c := p.byID[p.node.ID()]; c != nil {
		c.heardDirectly = time.Now()
		p.noteReport(c, report)
	}
}

// ownReportAge returns how long ago noteOwnReport was last called, or 0 before the node follows itself.
func (p *peers) ownReportAge() time.Duration {
	p.mutex.RLock()
	defer p.mutex.RUnlock()
	if c := p.byID[p.node.ID()]; c != nil {
		return time.Since(c.heard)
	}
	return 0
}

func (p *peers) ask(ctx context.Context, id string, link *peer.Client) (*Report, error) {
	n := p.node
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	asked, h := time.Now(), n.host.Load()
	report, err := peer.Call[Report](ctx, link, controlServiceName+".Report", n.ID())
	if errors.Is(err, errCallerRemoved) || err == nil && report.CallerRemoved {
		n.noteRemoval()
	}
	if err == nil {
		n.learnFrom(report)
		n.wallReadings.note(id, report.Wall, asked)
		n.peerProgress.note(id, report.Progress)
		// If the store has been opened anew meanwhile, the answer may be about a later run than h's.
		if h != nil && h == n.host.Load() {
			_ = h.checkProgress(report.CallerProgress) // the supervisor takes it from there
		}
	}
	return report, err
}

// answers asks a member at once whether it is running, and whether it is about to stop.
func (p *peers) answers(ctx context.Context, id string) (running, stopping bool) {
	r := p.routeTo(id)
	if r == nil {
		return false, false
	}
	report, err := p.ask(ctx, id, r.control)
	return err == nil, err == nil && report.Stopping
}

// reaches returns the members that answer this node directly, in order.
func (p *peers) reaches() (ids []string) {
	p.mutex.RLock()
	defer p.mutex.RUnlock()
	for id, c := range p.byID {
		if c.answersDirectly() {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

func (p *peers) view() view {
	p.mutex.RLock()
	defer p.mutex.RUnlock()
	seen := make(view)
	for id, c := range p.byID {
		seen[id] = memberState{c.report, c.up(), time.Since(c.upSince)}
	}
	return seen
}
