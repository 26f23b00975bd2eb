package test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/metadata"

	"github.com/sluicedb/sluice/client"
	"github.com/sluicedb/sluice/test/harness"
)

const scopedUsers = `users:
  ops: {role: admin, password: s3cr3t}
  team-a: {role: app, password: s3cr3t, keys: ["team-a:*", "envoy:team-a|*"], policies: [llm]}
  gateway: {role: decide, password: s3cr3t}
  prometheus: {role: monitor, password: s3cr3t}
`

const scopedPolicies = `policies:
  llm: {limits: [5/d], overrides: {"team-b:vip": [9/d]}}
  team-b-only: {limits: [5/d]}
`

func scopedFlags(t *testing.T, usersFile string) []string {
	limits := filepath.Dir(fileWith(t, "domain: team-b\ndescriptors: [{key: k, rate_limit: {unit: year, requests_per_unit: 5}}]\n"))
	return []string{"--http=127.0.0.1:0", "--grpc=127.0.0.1:0", "--users-file", usersFile, "--policies", fileWith(t, scopedPolicies), "--envoy-config", limits}
}

func logIn(t *testing.T, node *harness.Process, user string) *harness.Client {
	c := node.Dial(t)
	converse(t, c, "AUTH "+user+" s3cr3t -> +OK")
	return c
}

func TestScopesHoldOnEveryNode(t *testing.T) {
	t.Parallel()
	c := harness.PlanCluster(t, 3, harness.Options{Args: append(scopedFlags(t, fileWith(t, scopedUsers)), "--groups=2", "--shards=2")})
	c.Login = []string{"AUTH", "ops", secret}
	c.Start()
	c.SpreadLeaders()
	ops := logIn(t, c.Nodes[0].Process, "ops")
	converse(t, ops, "SET team-b:{x} v -> +OK\nSET team-a:{x} v -> +OK\nRL.CHECK team-b:1 llm -> [1")
	first, second := harness.KeyOn(0, 2, "team-a"), harness.KeyOn(1, 2, "team-a")
	for _, node := range c.Nodes {
		tenant := logIn(t, node.Process, "team-a")
		converse(t, tenant, `
			KEYS * -> ["team-a:{x}"]
			DBSIZE -> 1
			EVAL return(redis.call('get','team-a:{x}')) 1 team-a:{x} -> "v"
			EVAL return(redis.call('del','team-b:{x}')) 1 team-a:{x} -> -NOPERM
			MGET team-a:{x} team-b:{x} -> -NOPERM
			MULTI -> +OK
			EVAL return(redis.call('del','team-b:{x}')) 1 team-a:{x} -> +QUEUED
			EXEC -> [-NOPERM`)
		assert.NotContains(t, say(tenant, "RL.TOP")+say(tenant, "SCAN 0 COUNT 100")+say(tenant, "CLIENT LIST"), "team-b")

		// A pipeline that repeats a call is admitted by a quicker way.
		for _, pair := range [][2]string{
			{"GET team-a:{x}", "GET team-b:{x}"},
			{"RL.PEEK team-a:1 5/d", "RL.PEEK team-b:1 5/d"},
			{"EVAL return(redis.call('get',KEYS[1])) 1 team-a:{x}", "EVAL return(redis.call('get',KEYS[1])) 1 team-b:{x}"},
		} {
			replies := tenant.Pipeline(strings.Fields(pair[0]), strings.Fields(pair[0]), strings.Fields(pair[1]))
			assert.NotContains(t, replies[1].String(), "NOPERM")
			assert.Contains(t, replies[2].String(), "NOPERM")
		}
		replies := pipeline(tenant, "MULTI; INCR team-a:n; EXEC; MULTI; INCR team-b:n; EXEC; DEL team-a:n")
		assert.Contains(t, replies[5].String(), "EXECABORT")
		converse(t, logIn(t, node.Process, "gateway"), "RL.POLICY ADJUST team-b:1 llm -1 -> -NOPERM")
	}

	// Across groups, a reservation's steps run with the cluster's own rights.
	tenant := logIn(t, c.Nodes[0].Process, "team-a")
	own := tenant.Do("RL.RESERVE", "2", first, "llm", second, "llm").Items[1].Text
	foreign := ops.Do("RL.RESERVE", "2", first, "llm", second, "team-b-only").Items[1].Text
	converse(t, tenant, "RL.SETTLE "+own+" -> 1\nRL.SETTLE "+foreign+" -> -NOPERM\nRL.RESERVE 2 "+first+" llm "+second+" team-b-only -> -NOPERM")
}

func TestScopesAndRolesHoldOnEveryInterface(t *testing.T) {
	t.Parallel()
	node := harness.Sluice(t, append(scopedFlags(t, fileWith(t, scopedUsers)), "--ephemeral")...)
	s, envoy := siteOf(t, node), dialGRPC(t, node)
	fieldsOf := func(user string) []string {
		return []string{"Authorization: " + basic(user, secret), "Sec-Sluice-Authorization: " + basic(user, secret), "Content-Type: application/json", "X-Forwarded-For: 192.0.2.1"}
	}
	const teamB = `{"key":"team-b:1","policy":"llm"}`

	s.converse(`
		/v1/take `+teamB+` -> 200
		/v1/take {"key":"team-a:1","policy":"team-b-only"} -> 200
		/v1/usage `+teamB+` -> 200 "used":1
		/v1/forward-auth?policy=llm -> 200
		/v1/reset `+teamB+` -> 403 NOPERM
		/v1/adjust {"key":"team-b:1","policy":"llm","delta":-1} -> 403
		/v1/block {"key":"k","ms":5} -> 403
		/v1/assign `+teamB+` -> 403
		/metrics -> 403
		/console/status -> 403`, fieldsOf("gateway")...)
	s.converse(`
		/metrics -> 200 policy="team-b-only"
		/ -> 200
		/console/top -> 200 team-b:1
		/console/key `+teamB+` -> 200 "used":1
		/console/key {"key":"k"} -> 200
		/console/key/reset `+teamB+` -> 403
		/console/key/block {"key":"k","ms":5} -> 403
		/v1/take `+teamB+` -> 403
		/v1/reset `+teamB+` -> 403
		/v1/forward-auth?policy=llm -> 403
		/json {"domain":"team-b","descriptors":[{"entries":[{"key":"k","value":"v"}]}]} -> 403`, fieldsOf("prometheus")...)
	s.converse(`
		/v1/take {"key":"team-a:1","policy":"llm"} -> 200
		/v1/take `+teamB+` -> 403
		/v1/take {"key":"team-a:1","policy":"team-b-only"} -> 403 'team-b-only' policy
		/v1/takeall {"limits":[{"key":"team-a:2","rule":"1/d","cost":1},{"key":"team-b:2","rule":"1/d","cost":1}]} -> 403
		/v1/reset {"key":"policy:llm:{team-b:1}"} -> 403
		/v1/forward-auth?policy=llm -> 403
		/console/key `+teamB+` -> 403
		/console/key/reset `+teamB+` -> 403
		/console/top -> 200 team-a:1
		/metrics -> 200 policy="llm"`, fieldsOf("team-a")...)
	for _, path := range []string{"/metrics", "/console/top", "/console/status"} {
		assert.NotContains(t, s.ask(path, "", fieldsOf("team-a")...).body, "team-b", path)
	}
	s.converse("/v1/forward-auth?policy=llm&key_header=X-Api-Key -> 200", append(fieldsOf("team-a"), "X-Api-Key: team-a:key")...)
	s.converse("/v1/forward-auth?policy=llm&key_header=X-Api-Key -> 403", append(fieldsOf("team-a"), "X-Api-Key: team-b:s3cr3t")...)

	for _, step := range []struct{ user, request, want string }{
		{"team-a", "any sluice_policy=llm,user=team-a:3 sluice_policy=llm,user=team-b:3", "PermissionDenied"},
		{"team-a", "any sluice_policy=llm,user=team-a:3", "OK 4/5"},
		{"team-a", "team-b k=v", "PermissionDenied"},
		{"prometheus", "team-b k=v", "PermissionDenied"},
		{"gateway", "team-b k=v", "OK 4/5"},
		{"gateway", "team-b k=v*-1", "PermissionDenied"},
		{"ops", "team-b k=v*-1", "OK 5/5"},
	} {
		assert.Equal(t, step.want, envoy.askWith(metadata.AppendToOutgoingContext(t.Context(), "authorization", basic(step.user, secret)), step.request), step)
	}
	s.converse("/v1/usage "+teamB+` -> 200 "used":1`, fieldsOf("ops")...)
	assert.NotContains(t, node.Log(), secret)
}

func TestSubscribersKeepToTheirScopeAsItChanges(t *testing.T) {
	t.Parallel()
	file := fileWith(t, scopedUsers)
	node := harness.Sluice(t, "--ephemeral", "--users-file", file)
	ops, subscriber, tenant := logIn(t, node, "ops"), logIn(t, node, "team-a"), logIn(t, node, "team-a")
	converse(t, subscriber, "PSUBSCRIBE * -> -NOPERM\nSUBSCRIBE team-b:news -> -NOPERM\nPSUBSCRIBE team-a:* -> [")
	converse(t, tenant, "PUBLISH team-a:old first -> 1\nSET team-a:old v -> +OK")
	require.Contains(t, subscriber.Receive().String(), "first")

	replaceFile(t, node, file, strings.Replace(scopedUsers, `"team-a:*"`, `"team-a:new"`, 1), "reloaded the users")
	converse(t, tenant, "GET team-a:old -> -NOPERM")
	converse(t, ops, "PUBLISH team-a:old second -> 1\nPUBLISH team-a:new third -> 1")
	assert.Contains(t, subscriber.Receive().String(), "third")
}

func TestTheGoClientWorksForADeciderWithAScope(t *testing.T) {
	t.Parallel()
	users := fileWith(t, strings.Replace(scopedUsers, "team-a: {role: app", "team-a: {role: decide", 1))
	node := harness.Sluice(t, append(scopedFlags(t, users), "--ephemeral")...)
	c, err := client.New(client.Options{Addresses: []string{node.Address}, Username: "team-a", Password: secret, Timeout: harness.Patience})
	require.NoError(t, err)
	defer c.Close()
	llm := client.Policy{Name: "llm"}

	reservation, err := c.Reserve(t.Context(), []client.Subject{{Key: "team-a:1", Policy: llm}})
	require.NoError(t, err)
	settled, err := c.Settle(t.Context(), reservation.Ticket)
	require.NoError(t, err)
	assert.True(t, settled)
	decision, err := c.Check(t.Context(), "team-a:1", llm)
	require.NoError(t, err)
	assert.EqualValues(t, 3, decision.Remaining)

	// A refusal is no outage, so the client must not decide in the server's place.
	decision, err = c.Check(t.Context(), "team-b:1", llm)
	require.ErrorContains(t, err, "NOPERM")
	assert.False(t, decision.Allowed)
}
