package test

import (
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

const (
	consolePolicies = "policies:\n  free:\n    limits: [2/h, 1000/day]\n    overrides: {\"staff:*\": unlimited}\n"
	wideWindow      = 1280
	narrowWindow    = 360
)

func consoleURL(t *testing.T, node *harness.Process) string { return siteOf(t, node).url + "/" }

func TestConsoleInChromium(t *testing.T) {
	t.Parallel()
	chromium := newBrowser(t)
	policies := fileWith(t, consolePolicies)
	node := harness.SluiceWith(t, harness.Options{
		Args: []string{"--ephemeral", "--http", "127.0.0.1:0", "--policies", policies},
		Env:  []string{"SLUICE_PASSWORD=console-password"},
	})
	url := strings.Replace(consoleURL(t, node), "//", "//default:console-password@", 1)
	client := node.Dial(t)
	client.Do("AUTH", "console-password")

	t.Run("overview", func(t *testing.T) {
		const key, shown = "<img src=x>\xff\n\\", `<img src=x>\xff\x0a\\`
		for range 3 {
			client.Pipeline([]string{"RL.TAKE", key, "2/h"}, []string{"RL.TAKE", key, "2/h"}, []string{"RL.CHECK", "ada", "free"})
		}
		page := chromium.open(t, url, wideWindow)
		page.await("#figures", "Allowed since start 4 Denied since start 5")
		page.await("#busiest", shown+" 6 ada free 3")
		page.await("#most-denied", shown+" 4 ada free 1")
		page.await("#policies", "free 2/h 1000/day staff:* → unlimited allow 2 1")

		page.click("#busiest button")
		page.await("#key-state", shown+" Algorithm bucket Used at last charge 2")
		page.press("#reset", "Reset.")
		assert.Zero(t, client.Do("EXISTS", key).Int)

		page.click("#busiest li:nth-child(2) button")
		page.await("#key-state", "2/h 2 of 2 – 0")
		page.press("#reset", "Reset.")
		page.press("#block", "Blocked.")
		assert.Zero(t, client.Do("RL.CHECK", "ada", "free").Items[0].Int)
		page.press("#lift", "lifted")
		assert.EqualValues(t, 1, client.Do("RL.CHECK", "ada", "free").Items[0].Int)

		require.NoError(t, os.WriteFile(policies, []byte("policies:\n  free:\n    limits: [fast]\n"), 0o600))
		page.await("#policies .alert", `invalid rule "fast"`)
		harness.Eventually(t, "the chart has both curves", func() bool {
			return evaluate[int](page, `document.querySelectorAll("#rate-plot .curve").length`) == 2
		})
	})

	t.Run("workbench", func(t *testing.T) {
		keys := client.Do("DBSIZE").Int
		page := chromium.open(t, url+"?narrow#algorithms", narrowWindow)
		page.await(".lane:nth-of-type(3)", "Allowed 40 Denied 0")
		page.await(".lane:nth-of-type(5)", "Allowed 20 Denied 20")
		page.requireNoSidewaysScroll()
		page.enter("[data-view=algorithms] [name=rule]", "1/fortnight")
		page.await(".alert", `invalid rule "1/fortnight"`)
		page.enter("[data-view=algorithms] [name=rule]", "1/m")
		page.await(".lane", "log:1/1m")
		page.click("[name=send]")
		page.await(".lane:nth-of-type(5)", "Yours at 0 ms: allowed, 0 left")
		page.click(".lane svg")
		page.await(".lane:nth-of-type(5)", "denied, retry in")

		page.enter("[data-view=algorithms] [name=rule]", "1000/s,burst=5")
		page.await(".lane:nth-of-type(1)", "Allowed 204 Denied 1,796")

		page.click(`a[href="#race"]`)
		page.await(".lane:nth-of-type(2)", "Allowed 5 Denied 35 Over the limit 0")
		page.requireNoSidewaysScroll()
		page.enter("[name=clients]", "2.5")
		page.await(".alert", "clients must be a whole number")
		page.click(`a[href="#outage"]`)
		page.await(".lane h3", "No outage Fail open Fail closed Local fallback")
		page.requireNoSidewaysScroll()
		assert.Equal(t, keys, client.Do("DBSIZE").Int, "the workbench touched real keys")
	})

	t.Run("cluster", func(t *testing.T) {
		flags := []string{"--shards", "2", "--groups", "2", "--http", "127.0.0.1:0", "--region", "eu", "--regions", "us=" + harness.Listen(t).Addr().String()}
		cluster := harness.PlanCluster(t, 3, harness.Options{Args: flags})
		for _, node := range cluster.Nodes {
			node.Options.Env = []string{"SLUICE_POLICIES=" + fileWith(t, consolePolicies+"  only-"+node.Name+": {limits: [1/s]}\n")}
		}
		cluster.Start()
		cluster.SpreadLeaders()
		leaders := cluster.AwaitLeaders()
		leader, serving := leaders[0], cluster.Nodes[slices.IndexFunc(cluster.Nodes, func(n *harness.Node) bool { return !slices.Contains(leaders, n) })]
		caller := serving.Dial(t)
		converse(t, caller, "RL.TAKE anywhere 1/h -> [1\nRL.CHECK ada free COST 3 -> [0\nRL.POLICY ASSIGNMENTS free 0 -> [\nSELECT 2 -> +OK\nRL.BLOCK eve -1 -> +OK")
		page := chromium.open(t, consoleURL(t, serving.Process), narrowWindow)
		page.await("#whose", "The whole cluster")
		page.await("#figures", "Allowed since start 1 Denied since start 1")
		page.await("#busiest", "anywhere 1")
		page.await("#blocked", "eve database 2 until lifted")
		page.await("#policies", "allow 0 1")
		page.await("#policies .alert", "The nodes hold different files")
		page.await("#cluster", "up "+serving.Address+" none 0")
		page.await("#regions", "Usage that node "+serving.Name+" sends to the others us")
		page.requireNoSidewaysScroll()
		harness.Eventually(t, "calls that another node decides show as a rate", func() bool {
			caller.Do("RL.TAKE", "anywhere", "0/h")
			return evaluate[bool](page, `parseInt(document.querySelector("#figures .denied dd").innerText) > 0`)
		})

		leader.Kill()
		page.await("#cluster", leader.Name+" down")
		page.await("#whose", "The 2 of 3 nodes")
		serving.Kill()
		page.await(".banner", "The node does not answer. What is shown below is from")
		page.await("#cluster", "this node not answering")
		page.await("#figures", "Allowed a second – Denied a second –")
		assert.Zero(t, evaluate[int](page, `document.querySelectorAll("#cluster .tag.allowed").length`), "a node still shows as up")
		assert.Equal(t, "0.45", evaluate[string](page, `getComputedStyle(document.querySelector("#figures")).opacity`))
		serving.Options.Args = append(serving.Options.Args, "--http", httpAddress(t, serving.Process))
		serving.Start()
		page.awaitGone(".banner")
	})
}

func TestConsoleCalls(t *testing.T) {
	node := harness.Sluice(t, "--ephemeral", "--http", "127.0.0.1:0", "--policies", fileWith(t, consolePolicies))
	url, client := consoleURL(t, node), node.Dial(t)
	client.Do("SET", "counter", "7")
	client.Do("RL.TAKE", strings.Repeat("k", 600), "1/h")

	const json = "application/json"
	for _, call := range []struct {
		method, path, kind, body string
		status                   int
		want                     string
	}{
		{"GET", "", "", "", 200, "<title>Sluice</title>"},
		{"GET", "console/assets/missing.js", "", "", 404, ""},
		{"GET", "console/top", "", "", 200, `k","count":1,"cut":true`},
		{"GET", "console/key/reset?key=counter", "", "", 405, ""},
		{"POST", "console/key/reset", "text/plain", `{"key": "counter"}`, 415, "must be application/json"},
		{"POST", "console/key/reset", json, `{"key": "counter", "polcy": "free"}`, 400, "unknown field"},
		{"POST", "console/key/reset", json, `{"key": "counter"} {}`, 400, "goes on after"},
		{"POST", "console/key/reset", json, `{"key": "counter", "policy": "gold"}`, 400, "unknown policy"},
		{"POST", "console/key/reset", json, `{"key": "` + strings.Repeat("k", 65<<10) + `"}`, 413, "at most 65536 bytes"},
		{"POST", "console/key/block", json, `{"key": "counter"}`, 400, "give ms"},
		{"POST", "console/key/block", json, `{"key": "counter", "ms": -1}`, 400, "WRONGTYPE"},
		{"POST", "console/key", json, `{"key": "counter"}`, 200, `{"type":"string","blocked_ms":0,"ttl_ms":-1}`},
		{"POST", "console/key", json, `{"key": "staff:ada", "policy": "free"}`, 200, `{"plan":"override","blocked_ms":0,"limits":[]}`},
		{"POST", "console/key/block", json, `{"key": "", "ms": -1}`, 200, `"Blocked."`},
		{"POST", "console/key", json, `{"key": ""}`, 200, `"blocked_ms":-1`},
		{"POST", "console/key/reset", json, `{"key": "counter", "db": 16, "confirmed": true}`, 400, "from 0 to 15"},
		{"POST", "console/key/reset", json, `{"key": "counter"}`, 200, `{"question":`},
		{"POST", "console/key/assign", json, `{"key": "counter", "plan": "pro"}`, 400, "only a subject of a policy"},
		{"POST", "console/key/assign", json, `{"key": "ada", "policy": "free", "limits": "5/m"}`, 400, "write each limit as"},
		{"POST", "console/blocked", json, `{"cursors": {"99": "0"}}`, 400, "out of range"},
		{"POST", "console/workbench/race", json, `{"clients": 1000, "limit": 1}`, 400, "1 to 12 clients"},
	} {
		request, err := http.NewRequestWithContext(t.Context(), call.method, url+call.path, strings.NewReader(call.body))
		require.NoError(t, err)
		request.Header.Set("Content-Type", call.kind)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		assert.Equal(t, call.status, response.StatusCode, "%s %.60s", call.path, call.body)
		assert.Contains(t, string(body), call.want)
		assert.Contains(t, response.Header.Get("Content-Security-Policy"), "default-src 'none'")
	}
}
