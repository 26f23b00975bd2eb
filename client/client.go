// Package client asks a Sluice node or cluster for rate-limit decisions. It
// decides hot keys in memory, from tokens that it has paid for, and goes on
// deciding while the server is away.
//
// An outage is not an error: the limit's [FailureMode] decides, and the
// [Decision] says that it is degraded. An error means a mistake that waiting
// will not mend, such as a bad rule or a wrong password, or that the context
// ended. A call that returns an error never allows.
package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
)

var (
	// ErrUnavailable is wrapped by each reason why the server could not decide.
	ErrUnavailable = errors.New("sluice is unavailable")
	// ErrClosed is the error of a call after Close.
	ErrClosed = errors.New("sluice: the client is closed")
)

const (
	defaultTimeout      = 250 * time.Millisecond
	defaultBreakerPause = time.Second
	maxBreakerPause     = 30 * time.Second
	upkeepInterval      = time.Second
	// minConnectTimeout is the least time that a connection is given to open. It can be longer than
	// Options.Timeout because no call waits for it.
	minConnectTimeout = 2 * time.Second
)

// Options say how to reach the server. Only Addresses is required.
type Options struct {
	// Addresses holds the HOST:PORT of a lone node, or of some nodes of a cluster.
	Addresses          []string
	Username, Password string
	TLS                *tls.Config

	// Timeout is how long the server may be silent before calls are decided without
	// it. While it keeps answering, a call waits for its turn, or until its context
	// ends. The default is 250 ms.
	Timeout time.Duration
	// BreakerPause is the longest pause between attempts to reach a node that is
	// away. No call waits for those. The default is 1 s, and the most is 30 s.
	BreakerPause time.Duration
	// Logger is told when an outage begins and ends. The default is slog's.
	Logger *slog.Logger
}

func (o *Options) connectTimeout() time.Duration { return max(minConnectTimeout, o.Timeout) }

func (o *Options) validate() error {
	switch {
	case len(o.Addresses) == 0:
		return errors.New("sluice: no address is given")
	case o.Timeout < 0:
		return errors.New("sluice: the timeout is negative")
	case o.BreakerPause < 0 || o.BreakerPause > maxBreakerPause:
		return fmt.Errorf("sluice: the breaker's pause must be from 0 to %s", maxBreakerPause)
	}
	for i, address := range o.Addresses {
		// The address is not quoted, for a URL may hold a password.
		if _, port, _ := net.SplitHostPort(address); port == "" || strings.ContainsAny(address, "@/") {
			return fmt.Errorf("sluice: address %d is not HOST:PORT", i+1)
		}
	}
	return nil
}

// A Client is safe for concurrent use. A process needs only one.
type Client struct {
	router   *router
	hot      *hotKeys
	fallback *fallback
	policies policyCache
	outages  outageLog
	// reporting lets concurrent calls on one limiter wait for the same report, or the same refresh
	// of the policies.
	reporting singleflight.Group

	lifetime context.Context
	end      context.CancelFunc
	upkeep   sync.WaitGroup
}

// New connects to the server. It fails if the server refuses the credentials or
// has a certificate that is not trusted. If the server is merely away, New
// succeeds, so that an application can start during an outage.
func New(options Options) (*Client, error) {
	if err := options.validate(); err != nil {
		return nil, err
	}
	options.Addresses = slices.Clone(options.Addresses)
	options.Timeout = cmp.Or(options.Timeout, defaultTimeout)
	options.BreakerPause = cmp.Or(options.BreakerPause, defaultBreakerPause)
	options.Logger = cmp.Or(options.Logger, slog.Default())

	c := &Client{router: openRouter(&options), fallback: newFallback(options.BreakerPause), outages: outageLog{logger: options.Logger}}
	if err := c.router.err(); errors.Is(err, ErrUnavailable) {
		options.Logger.Warn("starting without sluice", "error", err)
	} else if err != nil {
		c.router.close()
		return nil, err
	}
	c.lifetime, c.end = context.WithCancel(context.Background())
	c.hot = newHotKeys(c, c.lifetime.Done())
	c.learnPolicies(c.lifetime)
	c.startUpkeep(func() { c.learnPolicies(c.lifetime) }, true)
	c.startUpkeep(c.reportAll, true)
	c.startUpkeep(func() {
		c.hot.forgetIdle()
		c.fallback.forgetRestored()
		c.outages.checkForEnd(c.router.err() == nil)
	}, false)
	return c, nil
}

// startUpkeep runs a task once in each upkeepInterval until the client closes. A task that needs
// the server also runs as soon as the server is back after an outage.
func (c *Client) startUpkeep(task func(), needsServer bool) {
	c.upkeep.Go(func() {
		ticks := time.Tick(upkeepInterval)
		for {
			var reconnected <-chan struct{}
			if r := c.router.routes.Load(); needsServer && r.err != nil {
				reconnected = r.replaced
			}
			select {
			case <-ticks:
			case <-reconnected:
			case <-c.lifetime.Done():
				return
			}
			task()
		}
	})
}

// Close gives back the tokens that are leased but unused, reports what was
// admitted in an outage if the server is there to hear it, and disconnects.
func (c *Client) Close() {
	c.end()
	c.hot.awaitReturns()
	c.upkeep.Wait()
	c.catchUpOnPolicies(context.Background())
	c.reportAll()
	c.router.close()
}
