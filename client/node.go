package client

import (
	"context"
	"errors"
	"time"
)

const (
	// A lost connection is dialled again so many times in quick succession, while
	// calls wait. A load balancer may pick a node that is down for the first few.
	quickDials     = 8
	quickDialPause = time.Millisecond
)

var (
	errNotConnected = &outage{cause: errors.New("no connection has opened yet")}
	errStranger     = &outage{cause: errors.New("another server has the address of a member of the cluster")}
	errLoneNodes    = errors.New("sluice: several addresses are given, but one is a lone node's")
)

// A node is an address, with a goroutine that keeps a connection to it open.
type node struct {
	link    *link
	address string
	// id is the member that a cluster named at this address. It is empty if the user gave the address.
	id     string
	stop   context.CancelFunc
	redial chan struct{}

	// The link's mutex guards the rest. err is why connection is nil.
	connection  *connection
	err         error
	failedDials int
	expectedBy  moment
}

// addNode needs the link's mutex.
func (l *link) addNode(address, id string) {
	ctx, stop := context.WithCancel(l.lifetime)
	n := &node{
		link: l, address: address, id: id, stop: stop, redial: make(chan struct{}, 1),
		err: errNotConnected, expectedBy: clock() + l.options.patience(),
	}
	l.nodes = append(l.nodes, n)
	l.keepers.Go(func() { n.keepConnected(ctx) })
}

func (n *node) isGiven() bool { return n.id == "" }

func (n *node) isMember(m member) bool {
	return m.id == n.id && (m.address == n.address || m.address == "")
}

func (n *node) keepConnected(ctx context.Context) {
	// A connection that went silent stays open until the next one works, since
	// its late replies tell which calls the server has charged after all.
	var last *connection
	for ctx.Err() == nil {
		started := clock()
		c, v, err := n.connect(ctx, last != nil && last.wentSilent())
		if err != nil {
			select {
			case <-time.After(started + n.noteFailedDial(err) - clock()):
			case <-n.redial:
			case <-ctx.Done():
			}
			continue
		}
		for c != nil {
			n.adopt(c, v)
			if last != nil {
				n.link.keepers.Go(last.close)
			}
			last = c
			c, v = n.tend(ctx, c)
		}
	}
	if last != nil {
		last.close()
	}
}

// connect opens a connection that is fit for calls. After a silence it makes
// sure that writes are answered, since a node whose disk hangs still logs clients in.
func (n *node) connect(ctx context.Context, afterSilence bool) (*connection, view, error) {
	c, err := dial(ctx, n.link.options, n.address, n.lose)
	if err != nil {
		return nil, view{}, err
	}
	v, err := c.survey(ctx)
	switch {
	case err != nil:
	case !n.isGiven() && v.selfID != n.id:
		err = errStranger
	case v.selfID == "" && len(n.link.options.Addresses) > 1:
		err = errLoneNodes
	default:
		if c.nodeID = v.selfID; afterSilence {
			// The key is gone again a millisecond later. Any reply will do.
			_, _ = c.send(ctx, "RL.ADJUST", "sluice:probe", "1000000/ms", "1")
		}
		if c.hasFailed() {
			err = &outage{cause: c.failure}
		}
	}
	if err != nil {
		n.link.keepers.Go(c.close)
		return nil, view{}, err
	}
	return c, v, nil
}

// tend follows a cluster's changes until the connection fails, or until it has
// found a better one, which it returns.
func (n *node) tend(ctx context.Context, c *connection) (*connection, view) {
	for ticks := time.Tick(upkeepInterval); ; {
		select {
		case <-ticks:
		case <-c.failed:
			n.lose(c) // in case it failed before it was adopted
			return nil, view{}
		case <-ctx.Done():
			return nil, view{}
		}
		if c.nodeID == "" {
			continue
		}
		if v, err := c.survey(ctx); err == nil {
			n.link.change(func() { n.link.learn(v) })
		}
		if !n.isGiven() || n.link.routes.Load().reachLeaders() {
			continue
		}
		// If the address is a load balancer's, it may lead to a node that is not cut off.
		if other, v, err := n.connect(ctx, false); err == nil && !v.leaderless {
			return other, v
		} else if err == nil {
			other.close()
		}
	}
}

func (n *node) adopt(c *connection, v view) {
	n.link.change(func() {
		n.connection, n.failedDials, n.expectedBy = c, 0, 0
		n.link.learn(v)
	})
}

// lose takes a connection that has failed out of the routes.
func (n *node) lose(c *connection) {
	n.link.change(func() {
		if n.connection != c {
			return
		}
		n.connection, n.err = nil, &outage{cause: c.failure}
		if errors.Is(c.failure, errSilent) {
			return
		}
		// In a rolling restart, the nodes that stopped earlier are back by now.
		for _, other := range n.link.nodes {
			if other.connection == nil {
				other.failedDials, other.expectedBy = 0, clock()+n.link.options.Timeout
				signal(other.redial)
			}
		}
	})
}

// noteFailedDial returns the time from the start of that dial to the next.
func (n *node) noteFailedDial(err error) (pause time.Duration) {
	n.link.change(func() {
		if n.failedDials++; !errors.Is(err, ErrUnavailable) {
			n.failedDials = max(n.failedDials, quickDials)
		}
		if n.err = err; n.failedDials >= quickDials {
			n.expectedBy = 0
		}
		const mostDoublings = 15 // which pass maxBreakerPause
		pause = quickDialPause << min(max(0, n.failedDials-quickDials), mostDoublings)
	})
	return min(pause, n.link.options.BreakerPause)
}
