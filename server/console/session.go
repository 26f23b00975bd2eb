package console

import (
	"context"
	"net/http"
	"slices"

	"github.com/tidwall/redcon"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/server"
	"github.com/sluicedb/sluice/server/gateway"
)

// A session is one request's user on the node.
type session struct {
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
	return r.WithContext(context.WithValue(r.Context(), sessionKey{}, session{srv, user}))
}

func sessionOf(r *http.Request) session { return r.Context().Value(sessionKey{}).(session) }

// call runs a command as RESP would.
func (s session) call(words ...string) (redcon.RESP, error) {
	args := make([][]byte, len(words))
	for i, word := range words {
		args[i] = []byte(word)
	}
	raw := s.server.Call(nil, s.user, args)
	_, reply := redcon.ReadNextRESP(raw)
	return reply, gateway.ReadRefusal(raw)
}

func items(array redcon.RESP) []redcon.RESP { return slices.Collect(array.ForEach) }
