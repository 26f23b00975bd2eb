package client

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
)

// A link is the way to the server. It keeps a connection to each address that
// the user gave and to each member that a cluster names, and publishes those
// that work as routes. The given addresses are never dropped, for behind a load
// balancer or a port mapping they are the only ones within reach.
type link struct {
	options *Options
	routes  atomic.Pointer[routes]

	lifetime context.Context
	end      context.CancelFunc
	keepers  sync.WaitGroup

	mutex sync.Mutex
	nodes []*node
	slots []slotRange
}

// openLink returns when a node can decide, or when none is likely to soon.
func openLink(options *Options) *link {
	l := &link{options: options}
	l.lifetime, l.end = context.WithCancel(context.Background())
	l.change(func() {
		for _, address := range options.Addresses {
			l.addNode(address, "")
		}
	})
	for r := l.routes.Load(); !r.reachLeaders() && r.awaitChange(nil, Never); {
		r = l.routes.Load()
	}
	return l
}

// err returns why the link has no connection, or nil.
func (l *link) err() error { return l.routes.Load().err }

// change edits the nodes or the slot map, and publishes the routes that result.
func (l *link) change(edit func()) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	edit()
	r := &routes{slots: l.slots, replaced: make(chan struct{})}
	for _, n := range l.nodes {
		if n.connection != nil {
			r.connections = append(r.connections, n.connection)
		}
		// A mistake, such as a wrong password, must not hide behind another node's outage.
		if r.expectedBy = max(r.expectedBy, n.expectedBy); n.isGiven() && (r.err == nil || errors.Is(r.err, ErrUnavailable)) {
			r.err = n.err
		}
	}
	if l.lifetime.Err() != nil {
		r.connections, r.err, r.expectedBy = nil, ErrClosed, 0
	} else if len(r.connections) > 0 {
		r.err = nil
	}
	if old := l.routes.Swap(r); old != nil {
		close(old.replaced)
	}
}

// learn takes in a node's view, under the link's mutex. One that is cut off
// from the leaders may name further members, but has no say beyond that.
func (l *link) learn(v view) {
	if len(v.members) > 0 && !v.leaderless {
		l.slots = v.slots
		l.nodes = slices.DeleteFunc(l.nodes, func(n *node) bool {
			left := !n.isGiven() && !slices.ContainsFunc(v.members, n.isMember)
			if left {
				n.stop()
			}
			return left
		})
	}
	for _, m := range v.members {
		if m.address != "" && !slices.ContainsFunc(l.nodes, func(n *node) bool { return n.address == m.address }) {
			l.addNode(m.address, m.id)
		}
	}
}

func (l *link) close() {
	l.change(l.end)
	l.keepers.Wait()
}
