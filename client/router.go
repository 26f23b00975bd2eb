package client

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
)

// A router sends each call to a node. It keeps a connection to each address that the user gave and
// to each member that a cluster names, and publishes those that work as routes. The given addresses
// are never dropped, because behind a load balancer or a port mapping they are the only ones within
// reach.
type router struct {
	options *Options
	routes  atomic.Pointer[routes]

	lifetime context.Context
	end      context.CancelFunc
	// background counts the goroutines that keep connections open or close them.
	background sync.WaitGroup

	mutex     sync.Mutex
	endpoints []*endpoint
	slots     []slotRange
}

// openRouter starts to connect. It returns when a node can decide, or when none is likely to soon.
func openRouter(options *Options) *router {
	r := &router{options: options}
	r.lifetime, r.end = context.WithCancel(context.Background())
	r.change(func() {
		for _, address := range options.Addresses {
			r.addEndpoint(address, "")
		}
	})
	for {
		current := r.routes.Load()
		if current.reachLeaders() || !current.awaitChange(nil, Never) {
			return r
		}
	}
}

// err returns why there is no connection, or nil if there is one.
func (r *router) err() error { return r.routes.Load().err }

// change runs an edit of the endpoints or the slot map under the mutex, and publishes the routes
// that result.
func (r *router) change(edit func()) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	edit()
	next := &routes{slots: r.slots, replaced: make(chan struct{})}
	for _, e := range r.endpoints {
		if e.connection != nil {
			next.connections = append(next.connections, e.connection)
		}
		next.expectedBy = max(next.expectedBy, e.expectedBy)
		// A mistake, such as a wrong password, must not hide behind another node's outage.
		if e.isGiven() && (next.err == nil || errors.Is(next.err, ErrUnavailable)) {
			next.err = e.err
		}
	}
	if r.lifetime.Err() != nil {
		next.connections, next.err, next.expectedBy = nil, ErrClosed, 0
	} else if len(next.connections) > 0 {
		next.err = nil
	}
	if old := r.routes.Swap(next); old != nil {
		close(old.replaced)
	}
}

// applyView updates the members and the slot map from one node's view. A node that is cut off from
// the leaders may be out of date, so its view can only add members. The caller holds the mutex.
func (r *router) applyView(v clusterView) {
	if len(v.members) > 0 && !v.leaderless {
		r.slots = v.slots
		r.endpoints = slices.DeleteFunc(r.endpoints, func(e *endpoint) bool {
			left := !e.isGiven() && !slices.ContainsFunc(v.members, e.isMember)
			if left {
				e.stop()
			}
			return left
		})
	}
	for _, m := range v.members {
		if m.address != "" && !slices.ContainsFunc(r.endpoints, func(e *endpoint) bool { return e.address == m.address }) {
			r.addEndpoint(m.address, m.id)
		}
	}
}

func (r *router) close() {
	r.change(r.end)
	r.background.Wait()
}
