package server

import (
	"context"
	"crypto/x509"

	"github.com/sluicedb/sluice/engine/access"
)

var noUsers = new(access.Users)

// Users returns the node's accounts as they now stand.
func (s *Server) Users() *access.Users {
	if s.config.Users == nil {
		return noUsers
	}
	return s.config.Users.Current()
}

// Trusts reports whether a TLS connection may go on, given the chains that its handshake has verified.
// It must end once the authority of its client's certificate has been removed.
func (s *Server) Trusts(verified [][]*x509.Certificate) bool {
	return s.config.ClientAuthorities == nil || s.config.ClientAuthorities().Trust(verified)
}

// closeRevokedLogins closes the connections whose user or password has left the files, until ctx is done.
func (s *Server) closeRevokedLogins(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.config.Users.Changed():
		}
		users, closed := s.Users(), make(map[string]int)
		for _, c := range s.clients.all() {
			if user := c.Published().User; user != nil && users.Renew(user) == nil {
				c.kill()
				closed[user.Name]++
			}
		}
		for name, count := range closed {
			s.config.Log.Info("closed the connections whose user or password was removed", "user", name, "connections", count)
		}
	}
}

// refreshUser gives a connection the rights that its user has in a new version of the
// accounts. Its driver calls it before it reads requests, so none runs with outdated rights.
func (c *conn) refreshUser(users *access.Users) {
	c.users = users
	if c.User == nil {
		return
	}
	c.SetUser(users.Renew(c.User))
	if c.User == nil {
		c.kill()
	}
}
