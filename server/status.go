package server

import (
	"github.com/sluicedb/sluice/memory"
	"github.com/sluicedb/sluice/shard"
)

// Config returns what the server was made with.
func (s *Server) Config() *Config { return &s.config }

// ClientMemory returns the account that every front end charges its connections to.
func (s *Server) ClientMemory() *memory.ClientAccount { return s.clients.memory }

// Counts returns the totals of the calls that have run on this node.
func (s *Server) Counts() *shard.Counts { return s.config.Shards.Counts() }

// Connections returns how many RESP connections are open, and how many were refused.
func (s *Server) Connections() (open, rejected int64) {
	count, _, rejected := s.clients.counts()
	return int64(count), rejected
}

// Terms is part of region.Node.
func (s *Server) Terms() []uint64 {
	if s.config.Cluster == nil {
		return nil
	}
	terms := make([]uint64, s.config.Shards.Len())
	for group := range terms {
		if hosted := s.config.Cluster.Node().Replica(group); hosted != nil && hosted.Leads() {
			terms[group] = hosted.Term()
		}
	}
	return terms
}

// SoleTerm is part of region.Node.
func (s *Server) SoleTerm() uint64 {
	cluster := s.config.Cluster
	if cluster == nil {
		return 1
	}
	if hosted := cluster.Node().Replica(0); hosted != nil && hosted.Extent().End-hosted.Extent().First == s.config.Shards.Len() {
		return hosted.LeadingTerm()
	}
	return 0
}

// DiskErr returns why the node's disk cannot be relied on at present, or nil.
func (s *Server) DiskErr() error {
	switch {
	case s.config.Cluster != nil:
		return s.config.Cluster.Node().DiskErr()
	case s.config.Journal != nil:
		return s.config.Journal.Err()
	}
	return nil
}
