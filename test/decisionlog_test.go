package test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/test/harness"
)

const loggedPolicies = `policies:
  llm: {limits: {day: 10/d, tokens: {rule: 1000/d, unit: tokens}}, plans: {pro: {day: 100/d}}}
  closed: {limits: {none: 0/m}}
  secret: {limits: [1/m], secret: true}
  login: {limits: {tries: 0/m}, penalty: [1h]}
  trial: {limits: {none: 0/m}, shadow: true}
`

var loggedTime, loggedCount = regexp.MustCompile(`^\{"time":"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z",`), regexp.MustCompile(`,"count":\d+`)

// loggedEvents sums the lines of decision logs, which it gives without their time, count and quotes.
func loggedEvents(t *testing.T, paths ...string) map[string]int {
	events := make(map[string]int)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		for line := range strings.Lines(string(content)) {
			fields := struct{ Count int }{1}
			require.NoError(t, json.Unmarshal([]byte(line), &fields), line)
			line = loggedCount.ReplaceAllString(loggedTime.ReplaceAllString(line, ""), "")
			events[strings.TrimSuffix(strings.ReplaceAll(line, `"`, ""), "}\n")] += fields.Count
		}
	}
	return events
}

func decisionLogFlags(t *testing.T) []string {
	users := fileWith(t, "users:\n  default: {role: admin, password: s3cr3t}\n  ops: {role: admin, password: s3cr3t}")
	return []string{"--decision-log", "decisions.log", "--users-file", users, "--http", "127.0.0.1:0",
		"--policies", fileWith(t, loggedPolicies), "--envoy-config", envoyFolder(t)}
}

// causeEvents calls a node through each interface, and returns what must be logged.
func causeEvents(t *testing.T, node *harness.Process) map[string]int {
	c, s, login := node.Dial(t), siteOf(t, node), "Authorization: Bearer "+secret
	first, second := harness.KeyOn(0, 2, "k"), harness.KeyOn(1, 2, "k")
	converse(t, c, `
		AUTH ops s3cr3t -> +OK
		RL.TAKE day 5/d COST 3 -> [1
		RL.TAKE day 5/d -> [1
		RL.TAKE day 5/d ID x -> [1
		RL.TAKE day 5/d -> [0
		RL.LEASE day 5/d 3 -> [0
		RL.PEEK day 5/d -> [0
		RL.TAKE short 1/m -> [1
		CL.THROTTLE cell 0 1 60 2 -> [1
		RL.ACQUIRE slots 0 1000 me -> [0
		RL.TAKEALL `+first+` 9/m 1 `+second+` 0/m 1 -> [0
		RL.RESERVE 2 `+first+` llm `+second+` closed -> [0
		RL.BLOCK day -1 -> +OK
		RL.TAKE day 5/d -> [0
		RL.BLOCK day 0 -> +OK
		SET text x -> +OK
		DEL day text missing -> 2
		RL.CHECK ada llm UNIT tokens 900 -> [1
		RL.POLICY ADJUST ada llm 500 UNIT tokens -> [0
		RL.CHECK ada llm -> [0
		RL.POLICY GRANT ada llm tokens 50 ID pay -> [
		RL.POLICY GRANT ada llm tokens 50 ID pay -> [
		RL.POLICY ASSIGN ada llm PLAN gold -> -ERR
		RL.POLICY ASSIGN ada llm PLAN pro TTL 90000 -> [
		RL.POLICY ASSIGN ada llm -> [
		RL.CHECK eve login -> [0
		RL.CHECK eve login -> [0
		RL.CHECK eve trial -> [1
		RL.POLICY BLOCK sk-1 secret 60000 -> +OK
		RL.POLICY RESET sk-1 secret -> +OK
		SELECT 1 -> +OK`)
	c.Do("EVAL", "for i = 1, 3 do redis.call('RL.TAKE', KEYS[1], '0/s') end", "1", "scripted")
	c.Do("FLUSHDB")
	s.converse(`
		/v1/take {"key":"web","rule":"0/s"} -> 429
		/console/key/reset {"key":"ada","policy":"llm"} -> 200
		/json {"domain":"edge","descriptors":[{"entries":[{"key":"user","value":"banned"}]}]} -> 429`, login, "Content-Type: application/json")
	s.converse("/v1/forward-auth?policy=closed&key_header=X-Key -> 429", "Sec-Sluice-"+login, "X-Key: sk-2", "X-Forwarded-For: 192.0.2.1")
	digest := func(key string) string { return string(policy.AppendDigest(nil, []byte(key))) }
	return map[string]int{
		"event:threshold,key:day,rule:5/d,percent:80,user:ops":                                  1,
		"event:threshold,key:day,rule:5/d,percent:100,user:ops":                                 1,
		"event:denied,key:day,rule:5/d,user:ops":                                                2,
		"event:denied,key:cell,rule:1/60s,burst=1,user:ops":                                     1,
		"event:denied,key:slots,rule:concurrent:0,user:ops":                                     1,
		"event:denied,key:" + second + ",rule:0/m,user:ops":                                     1,
		"event:denied,key:" + second + ",policy:closed,name:none,rule:0/m,user:ops":             1,
		"event:blocked,key:day,ms:-1,user:ops":                                                  1,
		"event:denied,key:day,rule:5/d,blocked:true,user:ops":                                   1,
		"event:unblocked,key:day,user:ops":                                                      1,
		"event:reset,key:day,user:ops":                                                          1,
		"event:threshold,key:ada,policy:llm,name:tokens,rule:1000/d,percent:80,user:ops":        1,
		"event:threshold,key:ada,policy:llm,name:tokens,rule:1000/d,percent:100,user:ops":       1,
		"event:denied,key:ada,policy:llm,name:tokens,rule:1000/d,user:ops":                      1,
		"event:granted,key:ada,policy:llm,name:tokens,amount:50,id:pay,user:ops":                1,
		"event:assigned,key:ada,policy:llm,plan:pro,ttl_ms:90000,user:ops":                      1,
		"event:assigned,key:ada,policy:llm,removed:true,user:ops":                               1,
		"event:denied,key:eve,policy:login,name:tries,rule:0/m,user:ops":                        1,
		"event:blocked,key:eve,policy:login,ms:3600000,penalty:true,user:ops":                   1,
		"event:denied,key:eve,policy:login,name:tries,rule:0/m,blocked:true,user:ops":           1,
		"event:shadow_denied,key:eve,policy:trial,name:none,rule:0/m,user:ops":                  1,
		"event:blocked,key:" + digest("sk-1") + ",policy:secret,ms:60000,user:ops":              1,
		"event:reset,key:" + digest("sk-1") + ",policy:secret,user:ops":                         1,
		"event:denied,key:scripted,db:1,rule:0/s,user:ops":                                      3,
		"event:reset,key:*,db:1,command:flushdb,user:ops":                                       1,
		"event:denied,key:web,rule:bucket:0/1s,user:default":                                    1,
		"event:reset,key:ada,policy:llm,user:default":                                           1,
		"event:denied,key:envoy:edge|user=banned|365d,rule:fixed:0/365d,user:default":           1,
		"event:denied,key:" + digest("sk-2") + ",policy:closed,name:none,rule:0/m,user:default": 1,
	}
}

func TestTheDecisionLogOfALoneNode(t *testing.T) {
	t.Parallel()
	node := harness.Sluice(t, decisionLogFlags(t)...)
	want, path := causeEvents(t, node), filepath.Join(node.Dir, "decisions.log")
	harness.Eventually(t, "all is written", func() bool {
		return strings.Contains(siteOf(t, node).ask("/metrics", "", "Authorization: Bearer "+secret).body, "\nsluice_decision_log_written_total 32\n")
	})
	assert.Equal(t, want, loggedEvents(t, path))

	require.NoError(t, os.Rename(path, path+".1"))
	node.Signal(syscall.SIGHUP)
	harness.Eventually(t, "there is a new file", func() bool {
		_, err := os.Stat(path)
		return err == nil
	})
	converse(t, node.Dial(t), "AUTH s3cr3t -> +OK\nRL.BLOCK late 5 -> +OK")
	node.Signal(syscall.SIGTERM)
	require.Zero(t, node.Wait())
	assert.Equal(t, map[string]int{"event:blocked,key:late,ms:5,user:default": 1}, loggedEvents(t, path))
}

func TestAClusterLogsEachEventOnce(t *testing.T) {
	t.Parallel()
	c := harness.PlanCluster(t, 3, harness.Options{Args: append(decisionLogFlags(t), "--shards=2", "--groups=2")})
	c.Login = []string{"AUTH", secret}
	c.Start()
	c.SpreadLeaders()
	want := causeEvents(t, c.Follower(0).Process)
	var paths []string
	for _, node := range c.Nodes {
		node.Signal(syscall.SIGTERM)
		paths = append(paths, filepath.Join(node.Dir, "decisions.log"))
	}
	for _, node := range c.Nodes {
		node.Wait()
	}
	assert.Equal(t, want, loggedEvents(t, paths...))
}

func TestADecisionLogThatCannotBeOpenedStopsTheStart(t *testing.T) {
	t.Parallel()
	output, code := harness.Run(t, harness.Binary(t), harness.Options{Args: []string{"serve", "--listen=127.0.0.1:0", "--decision-log=missing/log"}})
	assert.NotZero(t, code)
	assert.Contains(t, output, "--decision-log: open missing/log: no such file or directory")
}
