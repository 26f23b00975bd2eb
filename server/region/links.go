package region

import (
	"context"
	"crypto/tls"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/memory"
)

const (
	// interval is the longest that a change waits to be sent.
	interval = 100 * time.Millisecond
	// step is the time from one stripe of the changeQueue to the next.
	step = interval / stripeCount
	// chunkSize is how many tallies are read or sent at once.
	chunkSize = 1024
)

// Config describes a node's links.
type Config struct {
	// Regions maps the other regions' names to the RESP addresses of their nodes.
	Regions map[string][]string
	// Credentials returns those for a new connection.
	Credentials func() *Credentials
	// Policies returns this node's own.
	Policies func() *policy.Set
	Log      *slog.Logger
}

// Credentials say how to log in to the other regions.
type Credentials struct {
	// With no Password, links do not log in. TLS may be nil.
	User, Password string
	TLS            *tls.Config
}

// A Node is the node whose usage is shared.
type Node interface {
	Call(replies []byte, user *access.User, calls ...[][]byte) []byte
	// Terms returns a number for each group, which changes whenever this node
	// takes the group over, and is 0 while it does not lead it.
	Terms() []uint64
	// SoleTerm returns 0 unless all changes are committed by this node. Otherwise it
	// returns a number that stays the same for as long as no change can have been undone.
	SoleTerm() uint64
}

// Links are a node's links to the other regions.
type Links struct {
	changeQueue
	links []*regionLink
}

// New returns links that do nothing until Run.
func New(config Config) *Links {
	ls := new(Links)
	ls.start()
	for name, addresses := range config.Regions {
		ls.links = append(ls.links, newLink(name, addresses, &config))
	}
	slices.SortFunc(ls.links, func(a, b *regionLink) int { return strings.Compare(a.name, b.name) })
	return ls
}

// Shares is part of command.Regions.
func (ls *Links) Shares() int64 {
	for _, l := range ls.links {
		if l.cutOff.Load() {
			return int64(len(ls.links) + 1)
		}
	}
	return 1
}

// A Status describes the link to one region.
type Status struct {
	Region string `json:"region"`
	Up     bool   `json:"up"`
	// Lag is the age of the oldest usage that the region has not acknowledged.
	Lag time.Duration `json:"lag_ns"`
	// Backlog counts the tallies that wait for it. With Resyncing, all do.
	Backlog   int  `json:"backlog"`
	Resyncing bool `json:"resyncing"`
	// Sent counts the tallies that it has acknowledged.
	Sent int64 `json:"sent"`
	// Unshared counts those of them with a limit that it does not have.
	Unshared int64 `json:"unshared"`
}

// Status describes the links, in the order of their names. ls may be nil.
func (ls *Links) Status() (statuses []Status) {
	if ls != nil {
		for _, l := range ls.links {
			statuses = append(statuses, l.status())
		}
	}
	return statuses
}

// Run sends usage until ctx is done. Then it takes up to a second to send what is left.
func (ls *Links) Run(ctx context.Context, node Node) {
	defer runtime.KeepAlive(memory.Ballast())
	sending, stop := context.WithCancel(context.WithoutCancel(ctx))
	var links sync.WaitGroup
	for _, l := range ls.links {
		links.Go(func() { l.run(sending, node) })
	}
	defer links.Wait()
	defer stop()

	started, sent, terms := time.Now(), 0, node.Terms()
	ticker := time.NewTicker(step)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			ls.distribute(0, stripeCount, 0, false)
			ls.awaitEmpty(ticker.C)
			return
		case <-ticker.C:
		}
		// The stripes that are due follow from the clock, so that one missed tick does not make all later ones late.
		due, earlier := int(time.Since(started)/step), terms
		if due/stripeCount > sent/stripeCount {
			terms = node.Terms()
		}
		// The node that led a group before may have died with usage unsent.
		ls.distribute(max(sent, due-stripeCount), due, node.SoleTerm(), tookOver(earlier, terms))
		sent = due
	}
}

func tookOver(earlier, terms []uint64) bool {
	for group, term := range terms {
		if term != 0 && term != earlier[group] {
			return true
		}
	}
	return false
}

// distribute gives all links the stripes of the steps from first up to, but not including, end.
func (ls *Links) distribute(first, end int, soleTerm uint64, resync bool) {
	var due changes
	for i := first; i < end; i++ {
		due.merge(ls.stripes[i%stripeCount].take(soleTerm))
	}
	for _, p := range due.prepared {
		p.users.Store(int32(len(ls.links)))
	}
	for _, l := range ls.links {
		l.add(due, time.Now().Add(-interval), resync || due.overflowed)
		l.wake()
	}
}

func (ls *Links) awaitEmpty(tick <-chan time.Time) {
	const patience = time.Second
	for range patience / step {
		if !slices.ContainsFunc(ls.Status(), func(s Status) bool { return s.Up && s.Backlog > 0 }) {
			return
		}
		<-tick
	}
}
