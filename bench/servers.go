//go:build linux

package main

import (
	"fmt"
	"net/netip"
	"strings"
)

type program int

const (
	sluiceProgram program = iota
	redisProgram
	// floorProgram is this one: see serveRESP.
	floorProgram
	// earlierSluice is the release that --earlier names.
	earlierSluice
)

// A server is a way to start one of the programs.
type server struct {
	name    string
	program program
	flags   []string
}

var (
	sluice        = server{"Sluice", sluiceProgram, []string{"--ephemeral"}}
	durableSluice = server{"Sluice, journal", sluiceProgram, nil}
	loggingSluice = server{"Sluice, decision log", sluiceProgram, []string{"--ephemeral", "--decision-log=decisions.log"}}
	durableRedis  = server{"Redis, appendonly", redisProgram, []string{"--save", "", "--appendonly", "yes"}}
	redis         = server{"Redis", redisProgram, []string{"--save", "", "--appendonly", "no"}}
	floorServer   = server{"The floor", floorProgram, nil}

	earlierCluster  = server{"The earlier Sluice, 3 nodes, its 6 groups", earlierSluice, nil}
	replicatedRedis = server{"Redis, 2 replicas", redisProgram, redis.flags}
	syncedRedis     = server{"Redis, 2 replicas, appendfsync always", redisProgram, []string{"--save", "", "--appendonly", "yes", "--appendfsync", "always"}}
)

func clustered(flags ...string) server {
	return server{strings.Join(append([]string{"Sluice, 3 nodes"}, flags...), " "), sluiceProgram, flags}
}

func grouped(groups int) server { return clustered(fmt.Sprintf("--groups=%d", groups)) }

func sharded(shards int) server {
	flag := fmt.Sprintf("--shards=%d", shards)
	return server{"Sluice " + flag, sluiceProgram, []string{"--ephemeral", flag}}
}

func (s server) args(addr netip.AddrPort) []string {
	var listen string
	switch s.program {
	case sluiceProgram, earlierSluice:
		listen = fmt.Sprintf("serve --listen %s", addr)
	case redisProgram:
		listen = fmt.Sprintf("--bind %s --port %d", addr.Addr(), addr.Port())
	case floorProgram:
		listen = fmt.Sprintf("--floor-listen %s", addr)
	}
	return append(strings.Fields(listen), s.flags...)
}
