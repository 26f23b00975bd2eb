package gateway

import (
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/engine/command/ratelimit"
	"github.com/sluicedb/sluice/server"
)

func TestRefusalsAreToldApart(t *testing.T) {
	for reply, want := range map[string][2]bool{
		"+OK":               {false, false},
		"-ERR syntax error": {false, false},
		"-TRYAGAIN later":   {true, false},
		"-OOM full":         {true, false},
		"-NOPERM not yours": {false, true},
	} {
		err := ReadRefusal([]byte(reply + "\r\n"))
		assert.Equal(t, reply[0] == '-', err != nil, reply)
		assert.Equal(t, want, [2]bool{Unavailable(err), Forbidden(err)}, reply)
	}
}

func TestCredentials(t *testing.T) {
	var users access.Users
	users.Add(access.User{Name: access.DefaultUser}, "one")
	users.Add(access.User{Name: "ops"}, "two:parts")
	basic := func(pair string) string { return "basic " + base64.StdEncoding.EncodeToString([]byte(pair)) }
	for field, want := range map[string]string{
		"Bearer one": "default", basic(":one"): "default", basic("ops:two:parts"): "ops",
		"": "", "Bearer two:parts": "", basic("ops"): "", "Basic !": "",
	} {
		var name string
		if user := Authenticate(&users, field); user != nil {
			name = user.Name
		}
		assert.Equal(t, want, name, field)
	}
}

func TestAPolicysDecisionNamesTheLimitThatBinds(t *testing.T) {
	denial := ratelimit.Decision{Limit: 10, Wait: 500}
	decision, err := PolicyDecision(&server.Outcome{
		Decisions: []ratelimit.Decision{denial},
		Limits: []ratelimit.LimitDecision{
			{Decision: ratelimit.Decision{Granted: 1, Limit: 99}, Name: "day"},
			{Decision: denial, Name: "rpm", Quota: 10, Period: 60_000, Binds: true},
		},
	}, "llm")
	require.NoError(t, err)
	assert.Equal(t, "rpm", decision.Name)
	assert.EqualValues(t, 60_000, decision.Period)
	require.Len(t, decision.Others, 1)
	assert.Equal(t, "day", decision.Others[0].Policy)

	_, err = PolicyDecision(&server.Outcome{Reply: []byte("-ERR unknown policy\r\n")}, "llm")
	assert.EqualError(t, err, "ERR unknown policy")
}
