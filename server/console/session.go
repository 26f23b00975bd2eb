package console

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/tidwall/redcon"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/server"
	"github.com/sluicedb/sluice/server/gateway"
)

// A session is one request's user on the node.
type session struct {
	ctx    context.Context
	server *server.Server
	user   *access.User
}

type sessionKey struct{}

// withSession gives a request its session. The user is looked up once, since it may be removed meanwhile.
func withSession(r *http.Request, srv *server.Server, user *access.User) *http.Request {
	// A monitor may see all that the console shows, though it may not run the commands behind that.
	if user.Role == access.Monitor {
		user = user.As(access.Viewer)
	}
	return r.WithContext(context.WithValue(r.Context(), sessionKey{}, session{r.Context(), srv, user}))
}

func sessionOf(r *http.Request) session { return r.Context().Value(sessionKey{}).(session) }

func (s session) mayChange() bool { return s.user.Role <= access.Admin }

func (s session) policies() *policy.Set { return s.server.Config().Policies.Policies() }

// run runs commands in a database as the HTTP API does, and fails if any of them does.
func (s session) run(db int, calls ...[]string) ([]server.Outcome, error) {
	// Were SELECT to fail, the calls would run in database 0.
	if db < 0 || db >= keyspace.Databases {
		return nil, fmt.Errorf("the database must be from 0 to %d", keyspace.Databases-1)
	}
	encoded := [][][]byte{gateway.Words("select " + strconv.Itoa(db))}
	for _, words := range calls {
		args := make([][]byte, len(words))
		for i, word := range words {
			args[i] = []byte(word)
		}
		encoded = append(encoded, args)
	}
	outcomes := s.server.Decide(nil, s.user, encoded...)
	for _, outcome := range outcomes {
		if err := gateway.ReadRefusal(outcome.Reply); err != nil {
			return nil, err
		}
	}
	return outcomes[1:], nil
}

// call is run for one command that replies in RESP.
func (s session) call(db int, words ...string) (redcon.RESP, error) {
	outcomes, err := s.run(db, words)
	if err != nil {
		return redcon.RESP{}, err
	}
	return replyOf(outcomes[0]), nil
}

func replyOf(outcome server.Outcome) redcon.RESP {
	_, reply := redcon.ReadNextRESP(outcome.Reply)
	return reply
}

func items(array redcon.RESP) []redcon.RESP { return slices.Collect(array.ForEach) }
