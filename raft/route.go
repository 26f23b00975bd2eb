package raft

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/sluicedb/sluice/raft/group"
	"github.com/sluicedb/sluice/raft/peer"
)

// A route is the way to a member: direct, or through members that relay the bytes
// of each connection. Raft, forwarded calls and control all take it, so a link
// that is cut between two nodes costs a hop and nothing else.
type route struct {
	via     []Member
	control *peer.Client
	// current is done once new messages should take another route. Those under way may finish.
	current context.Context
	retire  context.CancelFunc
	// open is done once the route's connections are to be closed.
	open context.Context
	cut  context.CancelFunc
}

// retirementTime is how long a retired route stays open. Only a snapshot takes longer, and is then sent again.
const retirementTime = 10 * time.Second

func (p *peers) newRoute(c *contact, via []Member) *route {
	r := &route{via: via, control: p.node.controlClient(c.member, via)}
	r.open, r.cut = context.WithCancel(c.open)
	r.current, r.retire = context.WithCancel(r.open)
	context.AfterFunc(r.open, r.control.Close)
	return r
}

// reroute needs the peers' mutex.
func (p *peers) reroute(c *contact, via []Member) {
	c.route.retire()
	time.AfterFunc(retirementTime, c.route.cut)
	c.route = p.newRoute(c, via)
}

// routeTo returns nil if the node knows of no such member.
func (p *peers) routeTo(id string) *route {
	p.mutex.RLock()
	defer p.mutex.RUnlock()
	if c := p.byID[id]; c != nil {
		return c.route
	}
	return nil
}

func (n *Node) hello(purpose peer.Purpose, to string) peer.Hello {
	self := n.identity.get()
	return peer.Hello{Purpose: purpose, Cluster: self.Cluster, From: self.ID, To: to}
}

// firstHop returns the address to dial for a member, and the Hello that takes the connection on from there.
func firstHop(address string, via []Member, hello peer.Hello) (string, peer.Hello) {
	if len(via) == 0 {
		return address, hello
	}
	hello.Origin = hello.From
	for _, relay := range via {
		hello.Via = append(hello.Via, relay.ID)
	}
	return via[0].Address, hello
}

func (n *Node) controlClient(to Member, via []Member) *peer.Client {
	return n.network.NewClient(firstHop(to.Address, via, n.hello(peer.Control, to.ID)))
}

// dial connects to the member that hello is for, on its present route.
func (n *Node) dial(ctx context.Context, address string, hello peer.Hello) (group.Conn, error) {
	r := n.peers.routeTo(hello.To)
	if r == nil {
		// A group can have a member before this node's roster does.
		r = &route{current: context.Background(), open: context.Background()}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.open, cancel)()
	address, hello = firstHop(address, r.via, hello)
	conn, err := n.network.Dial(ctx, address, hello)
	if err != nil {
		return nil, err
	}
	return routedConn{group.CloseWhenDone(r.open, conn), r}, nil
}

// Dial opens a connection to another member.
func (n *Node) Dial(ctx context.Context, purpose peer.Purpose, id string) (group.Conn, error) {
	member, known := n.roster.Load().member(id)
	if !known {
		return nil, errors.New("no such member")
	}
	return n.dial(ctx, member.Address, n.hello(purpose, id))
}

// A routedConn is retired when its route is no longer the current one.
type routedConn struct {
	net.Conn
	route *route
}

func (c routedConn) Retired() bool { return c.route.current.Err() != nil }

// relay opens the next hop of a connection, and returns the function that joins the two.
func (n *Node) relay(hello peer.Hello) (serve func(net.Conn), refusal error) {
	hello.From, hello.Via = n.ID(), hello.Via[1:]
	next, known := n.roster.Load().member(hello.Callee())
	if !known {
		return nil, fmt.Errorf("cannot relay to %s, which is no member", hello.Callee())
	}
	onward, err := n.network.Dial(context.Background(), next.Address, hello)
	if err != nil {
		return nil, err
	}
	pump := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_, _ = to.Close(), from.Close()
	}
	return func(incoming net.Conn) {
		go pump(onward, incoming)
		pump(incoming, onward)
	}, nil
}
