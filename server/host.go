package server

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/policy"
)

// host is the server as commands see it.
type host struct{ *Server }

func (h host) Broker() command.Broker { return h.broker }

func (h host) SentinelName() string { return h.config.SentinelName }

func (h host) Policies() *policy.Set { return h.config.Policies.Policies() }

func (h host) Regions() command.Regions {
	if h.config.Regions == nil {
		return nil
	}
	return h.config.Regions
}

func (h host) EnvoyFiles() (files []command.Field) {
	if h.config.EnvoyFiles != nil {
		for _, file := range h.config.EnvoyFiles() {
			files = append(files, command.Field{Name: file.Path, Value: string(file.Content)})
		}
	}
	return files
}

func (h host) Clients() []command.Client {
	var clients []command.Client
	for _, c := range h.clients.all() {
		clients = append(clients, command.Client{Profile: c.Published(), ID: c.ID, Address: c.address, Age: time.Since(c.opened)})
	}
	slices.SortFunc(clients, func(a, b command.Client) int { return cmp.Compare(a.ID, b.ID) })
	return clients
}

func (h host) Kill(id int64) {
	if c := h.clients.find(id); c != nil {
		c.kill()
	}
}

func (h host) RequestSnapshot() error {
	if h.config.Journal == nil {
		return errors.New("this node keeps no journal to take a snapshot for; use sluice backup")
	}
	h.config.Journal.RequestSnapshot()
	return nil
}
