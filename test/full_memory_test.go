package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

func scantMemoryFlags(t *testing.T, more ...string) []string {
	return envoyFlags(t, append([]string{"--http=127.0.0.1:0", "--max-memory=2MiB"}, more...)...)
}

// fillMemory sends rounds of new keys until every key of a round is refused.
func fillMemory(t *testing.T, client *harness.Client) {
	for round := range 100 {
		takes := make([][]string, 500)
		for i := range takes {
			takes[i] = []string{"RL.TAKE", fmt.Sprintf("%0200d:%d", round, i), "1/d"}
		}
		refused := 0
		for _, reply := range client.Pipeline(takes...) {
			if strings.Contains(reply.String(), "OOM") {
				refused++
			}
		}
		if refused == len(takes) {
			return
		}
	}
	require.Fail(t, "memory does not fill")
}

// checkGatewaysLimit gives each new caller another rule, so that no two share a limiter.
func checkGatewaysLimit(t *testing.T, node *harness.Process) {
	siteOf(t, node).converse(`
		/v1/take {"key":"new","rule":"2/d"} -> 200 "remaining":1
		/v1/take {"key":"new","rule":"2 per day","id":"a"} -> 200 "remaining":0
		/v1/take {"key":"new","rule":"2/d"} -> 429
		/v1/take {"key":"new","policy":"closed","cost":5} -> 200 "remaining":0
		/v1/take {"key":"new","policy":"closed"} -> 429`)
	siteOf(t, node).converse(`
		/v1/forward-auth?policy=open -> 200
		/v1/forward-auth?policy=open -> 200
		/v1/forward-auth?policy=open -> 429`, noCredentials, "X-Forwarded-For: 192.0.2.1")
	dialGRPC(t, node).converse(`
		edge user=new tenant=new -> OK 2/3 9/10
		edge user=new*2 sluice_policy=crowd,id=new -> OK 0/3 999/1000
		edge user=new tenant=new -> OVER_LIMIT !0/3 9/10`)
	converse(t, node.Dial(t), "RL.TAKE new 2/d -> -OOM")
}

func TestGatewaysGoOnLimitingWhenMemoryIsFull(t *testing.T) {
	t.Parallel()
	node := harness.PlanLoneNode(t, scantMemoryFlags(t, "--shards=1")...)
	node.Start()
	fillMemory(t, node.Dial(t))
	checkGatewaysLimit(t, node.Process)
	assert.NotNil(t, node.AwaitLog(`level=WARN msg="memory is full`))
	assert.NotContains(t, siteOf(t, node.Process).expectMetrics("shared_decisions_total "), "shared_decisions_total 0")

	node.Kill()
	node.Start()
	siteOf(t, node.Process).converse(`/v1/take {"key":"new","rule":"2/d"} -> 429`)
}

func TestAClusterGoesOnLimitingWhenMemoryIsFull(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t, 3, scantMemoryFlags(t, "--groups=3")...)
	fillMemory(t, c.Nodes[0].Dial(t))
	checkGatewaysLimit(t, c.Nodes[0].Process)

	c.Nodes[0].Kill()
	c.AwaitLeaders()
	siteOf(t, c.Nodes[1].Process).converse(`/v1/take {"key":"new","policy":"closed"} -> 429`)
}
