package command

import (
	"errors"
	"math/rand/v2"

	"github.com/sluicedb/sluice/protocol"
)

// A Watch is a session's handle on a watched key. The key's shard keeps the
// watch itself, under the token. If it has lost that, EXEC fails as if the key had changed.
type Watch struct {
	Token       uint64
	Shard, Slot int
}

func watchKeys(c *Context) error {
	s, names := c.Session, c.Args[1:]
	if s.transaction != nil {
		return errors.New("ERR WATCH inside MULTI is not allowed")
	}
	first := s.nextWatchToken()
	if err := c.addWatches(names); err != nil {
		return err
	}
	for i, name := range names {
		c.Open(name).Watch(first + uint64(i))
	}
	c.Reply.OK()
	return nil
}

// nextWatchToken starts at a random number, so that no two sessions of a cluster share a token.
func (s *Session) nextWatchToken() uint64 {
	if s.watchToken == 0 {
		s.watchToken = rand.Uint64()>>1 + 1
	}
	return s.watchToken
}

// addWatches gives the session handles with the next tokens.
func (c *Context) addWatches(names [][]byte) error {
	s, size := c.Session, c.Session.size
	for _, name := range names {
		size += watchCost + len(name)
	}
	if size > MaxSessionBytes {
		return errSessionSize
	}
	for _, name := range names {
		s.watches = append(s.watches, Watch{s.watchToken, c.ShardOf(name), protocol.Slot(name)})
		s.watchToken++
	}
	s.size = size
	return nil
}

func unwatch(c *Context) error {
	c.EndTransaction()
	c.Reply.OK()
	return nil
}

// Unwatch returns the requests that free watches in a cluster, one for each shard.
func (t *Table) Unwatch(watches []Watch) (requests []Request) {
	byShard := make(map[int][]Watch)
	for _, watch := range watches {
		byShard[watch.Shard] = append(byShard[watch.Shard], watch)
	}
	for shard, watches := range byShard {
		part := Extent{First: shard, End: shard + 1}
		requests = append(requests, Request{Profile: &Profile{User: clusterUser}, Call: t.NewCall("unwatch"), Watches: watches, Part: part})
	}
	return requests
}
