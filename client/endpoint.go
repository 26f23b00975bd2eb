package client

import (
	"context"
	"errors"
	"time"

	"github.com/sluicedb/sluice/internal/wakeup"
)

const (
	// A lost connection is dialled again this many times in quick succession, while calls wait,
	// because a load balancer may pick a node that is down for the first few.
	quickDials     = 8
	quickDialPause = time.Millisecond
)

var (
	errNotConnected = &outageError{cause: errors.New("no connection has opened yet")}
	errWrongNode    = &outageError{cause: errors.New("another server has the address of a member of the cluster")}
	errLoneNodes    = errors.New("sluice: several addresses are given, but one is a lone node's")
)

// An endpoint is the address of a node, with a goroutine that keeps a connection to it open.
type endpoint struct {
	router  *router
	address string
	// id is the member that a cluster named at this address. It is empty if the user gave the address.
	id     string
	stop   context.CancelFunc
	redial wakeup.Signal

	// The router's mutex guards the remaining fields. err is why connection is nil.
	connection  *connection
	err         error
	failedDials int
	// expectedBy is the time until which a call should wait for this connection to open.
	expectedBy clockTime
}

// addEndpoint starts to connect to an address. The caller holds the router's mutex.
func (r *router) addEndpoint(address, id string) {
	ctx, stop := context.WithCancel(r.lifetime)
	e := &endpoint{
		router: r, address: address, id: id, stop: stop, redial: wakeup.NewSignal(),
		err: errNotConnected, expectedBy: clock() + r.options.connectTimeout(),
	}
	r.endpoints = append(r.endpoints, e)
	r.background.Go(func() { e.keepConnected(ctx) })
}

func (e *endpoint) isGiven() bool { return e.id == "" }

func (e *endpoint) isMember(m member) bool {
	return m.id == e.id && (m.address == e.address || m.address == "")
}

func (e *endpoint) keepConnected(ctx context.Context) {
	// A connection that went silent stays open until the next one works, since
	// its late replies tell which calls the server has charged after all.
	var last *connection
	for ctx.Err() == nil {
		started := clock()
		c, v, err := e.connect(ctx, last != nil && last.failedWith(errSilent))
		if err != nil {
			nextDial := started + e.noteFailedDial(err)
			select {
			case <-time.After(nextDial - clock()):
			case <-e.redial:
			case <-ctx.Done():
			}
			continue
		}
		for c != nil {
			e.adopt(c, v)
			if last != nil {
				e.router.background.Go(last.close)
			}
			last = c
			c, v = e.monitor(ctx, c)
		}
	}
	if last != nil {
		last.close()
	}
}

// connect opens a connection that is fit for calls. After a silence it makes
// sure that writes are answered, since a node whose disk hangs still logs clients in.
func (e *endpoint) connect(ctx context.Context, afterSilence bool) (*connection, clusterView, error) {
	c, err := dial(ctx, e.router.options, e.address, e.lose)
	if err != nil {
		return nil, clusterView{}, err
	}
	v, err := c.fetchView(ctx)
	switch {
	case err != nil:
	case !e.isGiven() && v.selfID != e.id:
		err = errWrongNode
	case v.selfID == "" && len(e.router.options.Addresses) > 1:
		err = errLoneNodes
	default:
		c.nodeID = v.selfID
		if afterSilence {
			// The key is gone again a millisecond later. Any reply will do.
			_, _ = c.send(ctx, "RL.ADJUST", "sluice:probe", "1000000/ms", "1")
		}
		if c.hasFailed() {
			err = &outageError{cause: c.failure}
		}
	}
	if err != nil {
		e.router.background.Go(c.close)
		return nil, clusterView{}, err
	}
	return c, v, nil
}

// monitor follows a cluster's changes until the connection fails, or until it has found a better
// connection, which it returns.
func (e *endpoint) monitor(ctx context.Context, c *connection) (*connection, clusterView) {
	ticks := time.Tick(upkeepInterval)
	for {
		select {
		case <-ticks:
		case <-c.failed:
			e.lose(c) // in case it failed before it was adopted
			return nil, clusterView{}
		case <-ctx.Done():
			return nil, clusterView{}
		}
		if c.nodeID == "" {
			continue
		}
		if v, err := c.fetchView(ctx); err == nil {
			e.router.change(func() { e.router.applyView(v) })
		}
		if !e.isGiven() || e.router.routes.Load().reachLeaders() {
			continue
		}
		// If the address is a load balancer's, it may lead to a node that is not cut off.
		other, v, err := e.connect(ctx, false)
		if err != nil {
			continue
		}
		if !v.leaderless {
			return other, v
		}
		other.close()
	}
}

// adopt puts a new connection into the routes.
func (e *endpoint) adopt(c *connection, v clusterView) {
	e.router.change(func() {
		e.connection, e.failedDials, e.expectedBy = c, 0, 0
		e.router.applyView(v)
	})
}

// lose takes a connection that has failed out of the routes.
func (e *endpoint) lose(c *connection) {
	e.router.change(func() {
		if e.connection != c {
			return
		}
		e.connection, e.err = nil, &outageError{cause: c.failure}
		if errors.Is(c.failure, errSilent) {
			return
		}
		// In a rolling restart, the nodes that stopped earlier are back by now, so they are dialled
		// at once.
		for _, other := range e.router.endpoints {
			if other.connection == nil {
				other.failedDials, other.expectedBy = 0, clock()+e.router.options.Timeout
				other.redial.Send()
			}
		}
	})
}

// noteFailedDial records a failure, and returns the time from the start of that dial to the start
// of the next.
func (e *endpoint) noteFailedDial(err error) (pause time.Duration) {
	e.router.change(func() {
		e.err = err
		e.failedDials++
		if !errors.Is(err, ErrUnavailable) {
			// Quick retries do not help with a mistake, such as a wrong password.
			e.failedDials = max(e.failedDials, quickDials)
		}
		if e.failedDials >= quickDials {
			e.expectedBy = 0
		}
		const mostDoublings = 15 // enough to exceed maxBreakerPause
		pause = quickDialPause << min(max(0, e.failedDials-quickDials), mostDoublings)
	})
	return min(pause, e.router.options.BreakerPause)
}
